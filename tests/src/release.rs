//! What each release stored and printed, as its directory in `tests/fixtures` keeps it.
//!
//! With `REMAND_SNAPSHOT=VERSION`, the tests first write those of its files that are missing.

#![allow(clippy::unwrap_used, reason = "these are parts of tests")]

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::{Finished, Project, repository};

const RELEASES: [&str; 2] = ["0.1.0", "0.1.1"];

fn fixture(release: &str, name: &str) -> PathBuf {
    repository().join("tests/fixtures").join(release).join(name)
}

fn is_to_be_made(release: &str, path: &Path) -> bool {
    std::env::var("REMAND_SNAPSHOT").is_ok_and(|it| it == release) && !path.exists()
}

/// The user's directory in one of the archives of release 0.1.0.
pub fn unpacked(name: &str) -> Project {
    unpack(&fixture("0.1.0", &format!("{name}.tar.gz")))
}

/// The user's directory as `make` left it under `release`, with its rows in `rows.jsonl`.
pub fn left_by(release: &str, name: &str, make: impl FnOnce() -> Project) -> Project {
    let archive = fixture(release, &format!("{name}.tar.gz"));
    if is_to_be_made(release, &archive) {
        let project = make();
        project.write("rows.jsonl", project.run("errors list --json").exits(0).out);
        let options = "--owner=0 --group=0 --numeric-owner --exclude=reserve --exclude=run.* -czf";
        Finished::of(project.program("tar").args(options.split(' ')).arg(&archive).arg("."))
            .exits(0);
    }
    unpack(&archive)
}

fn unpack(archive: &Path) -> Project {
    let project = Project::empty();
    Finished::of(project.program("tar").arg("-xzf").arg(archive)).exits(0);
    project
}

/// Checks that `now` has all that `then` had, at any depth.
#[track_caller]
pub fn assert_includes(now: &Value, then: &Value) {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            then.iter().for_each(|(key, value)| assert_includes(&now[key], value));
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_includes(now, then));
        }
        _ => assert_eq!(now, then),
    }
}

/// Checks that the store has the rows of `rows.jsonl`, each with every field that it had.
#[track_caller]
pub fn assert_rows_are_as_listed(project: &Project) {
    let (rows, listed) = (project.errors(""), project.read("rows.jsonl"));
    assert_eq!(rows.len(), listed.lines().count());
    for (row, then) in rows.iter().zip(listed.lines()) {
        let then: Value = serde_json::from_str(then).unwrap();
        for (key, value) in then.as_object().unwrap() {
            assert_eq!(&row[key], value, "{key}");
        }
    }
    assert_eq!(project.json("errors summary")["rows"], rows.len());
}

/// What a script can rely on, as one fact to a line. Later releases may only add facts.
#[derive(Debug, Default)]
pub struct Surface(BTreeSet<String>);

impl Surface {
    /// The commands, arguments, flags, choices and defaults that a program's help shows.
    pub fn of_flags(program: &Path) -> Surface {
        let mut surface = Surface::default();
        surface.add_command(program, &[]);
        surface
    }

    /// Adds the path and the type of each field in `printed`, which is JSON Lines.
    #[track_caller]
    pub fn add_json(&mut self, command: &str, printed: &str) {
        assert!(!printed.is_empty(), "`{command}` printed nothing");
        for line in printed.lines() {
            self.add_fields(&format!("{command}: "), &serde_json::from_str(line).unwrap());
        }
    }

    /// Adds any other fact.
    pub fn add(&mut self, fact: String) {
        self.0.insert(fact);
    }

    /// The names, types and choices in a JSON Schema or an OpenAPI document.
    pub fn of_schema(schema: &Value) -> Surface {
        let mut surface = Surface::default();
        surface.add_schema("", schema, schema, &[]);
        surface
    }

    /// Checks that this has every line of each release's snapshot `name`.
    #[track_caller]
    pub fn assert_keeps(&self, name: &str) {
        let mut promised = String::new();
        for release in RELEASES {
            let path = fixture(release, &format!("{name}.txt"));
            if is_to_be_made(release, &path) {
                let added = self.0.iter().filter(|fact| !promised.lines().any(|it| it == *fact));
                fs::write(&path, added.map(|fact| format!("{fact}\n")).collect::<String>())
                    .unwrap();
            }
            promised += &fs::read_to_string(&path).unwrap_or_default();
        }
        assert!(!promised.is_empty(), "no release has the snapshot {name}");
        let lost: Vec<&str> = promised.lines().filter(|fact| !self.0.contains(*fact)).collect();
        assert!(lost.is_empty(), "a release had these, and they must stay: {lost:#?}");
    }

    /// A definition counts where it is used, since its name is not promised.
    fn add_schema(&mut self, path: &str, part: &Value, root: &Value, within: &[&str]) {
        const FREE: [&str; 7] =
            ["description", "summary", "title", "examples", "version", "definitions", "components"];
        match part {
            Value::Object(fields) => {
                let is_free = |key: &str| FREE.contains(&key) && !path.ends_with("/properties");
                for (key, field) in fields.iter().filter(|(key, _)| !is_free(key)) {
                    match (key.as_str(), field.as_str()) {
                        ("$ref", Some(name)) if within.contains(&name) => {}
                        ("$ref", Some(name)) => {
                            let named = root.pointer(name.trim_start_matches('#')).unwrap();
                            self.add_schema(path, named, root, &[within, &[name]].concat());
                        }
                        ("allOf" | "anyOf" | "oneOf", _) => {
                            self.add_schema(path, field, root, within)
                        }
                        _ => self.add_schema(&format!("{path}/{key}"), field, root, within),
                    }
                }
            }
            Value::Array(items) => {
                items.iter().for_each(|item| self.add_schema(path, item, root, within));
            }
            value => self.add(format!("{path} has {value}")),
        }
    }

    fn add_fields(&mut self, path: &str, value: &Value) {
        let kind = match value {
            Value::Null => return,
            Value::Bool(_) => "a boolean",
            Value::Number(number) if number.is_f64() => "a fraction",
            Value::Number(_) => "an integer",
            Value::String(_) => "a string",
            Value::Array(items) => {
                items.iter().for_each(|item| self.add_fields(&format!("{path}[]"), item));
                "an array"
            }
            Value::Object(fields) => {
                // The manual calls the attributes with this prefix internal.
                for (key, field) in fields.iter().filter(|(key, _)| !key.starts_with("remand.")) {
                    let path = format!("{path}.{key}");
                    if field.is_null() {
                        self.add(format!("{path} is null"));
                    }
                    self.add_fields(&path, field);
                }
                "an object"
            }
        };
        self.add(format!("{} is {kind}", path.trim_end()));
    }

    fn add_command(&mut self, program: &Path, words: &[&str]) {
        let help = Finished::of(Command::new(program).args(words).arg("-h")).exits(0).out;
        let name = [&[program.file_name().unwrap().to_str().unwrap()], words].concat().join(" ");
        // Stated whole, so that one more required argument makes it another fact.
        self.add(format!("{name}: requires {:?}", required(&help)));
        for (place, entry) in (1..).zip(entries(&help, "Arguments:")) {
            let argument = format!("{name}: argument {place}");
            if entry.split(' ').next().unwrap().ends_with("...") {
                self.add(format!("{argument} repeats"));
            }
            self.add_with_values(argument, &entry);
        }
        let headings = help.lines().filter(|line| line.ends_with(':') && !line.starts_with(' '));
        let all = headings.flat_map(|heading| entries(&help, heading));
        for entry in all.filter(|entry| entry.starts_with('-')) {
            let spellings = entry.split(' ').take_while(|word| word.starts_with('-'));
            let takes_value = entry.split(' ').nth(spellings.clone().count()).unwrap_or_default();
            let value = if takes_value.starts_with('<') { " VALUE" } else { "" };
            for flag in spellings.map(|word| word.trim_end_matches([',', '.'])) {
                self.add_with_values(format!("{name}: {flag}{value}"), &entry);
            }
        }
        for entry in entries(&help, "Commands:") {
            match entry.split(' ').next().unwrap() {
                "help" => self.add(format!("{name} help")),
                command => self.add_command(program, &[words, &[command]].concat()),
            }
        }
    }

    fn add_with_values(&mut self, subject: String, entry: &str) {
        let note = |label| Some(entry.split_once(label)?.1.split_once(']')?.0);
        for choice in note("[possible values: ").into_iter().flat_map(|list| list.split(", ")) {
            self.add(format!("{subject} may be {choice}"));
        }
        // One of several words is a description, which may be reworded.
        if let Some(default) = note("[default: ").filter(|text| !text.contains(' ')) {
            self.add(format!("{subject} is {default} by default"));
        }
        self.add(subject);
    }
}

/// The flags that the usage line demands, and `_` for each value or argument that it does.
fn required(help: &str) -> Vec<&str> {
    let usage = help.lines().find(|line| line.starts_with("Usage: ")).unwrap();
    let demanded = usage.split(' ').filter(|word| word.starts_with(['-', '<']));
    demanded.map(|word| if word.starts_with('<') { "_" } else { word }).collect()
}

/// The entries of a section of the help, each on one line and with single spaces.
fn entries(help: &str, heading: &str) -> Vec<String> {
    let section = help.lines().skip_while(|line| *line != heading).skip(1);
    let mut entries: Vec<Vec<&str>> = Vec::new();
    for line in section.take_while(|line| line.is_empty() || line.starts_with(' ')) {
        let goes_on = line.is_empty() || line.starts_with("       ");
        match entries.last_mut() {
            Some(entry) if goes_on => entry.extend(line.split_whitespace()),
            _ => entries.push(line.split_whitespace().collect()),
        }
    }
    entries.iter().map(|words| words.join(" ")).collect()
}
