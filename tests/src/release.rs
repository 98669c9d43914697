//! What release 0.1.0 stored and printed, as `tests/fixtures/0.1.0` keeps it.

#![allow(clippy::unwrap_used, reason = "these are parts of tests")]

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::{Finished, Project, repository};

fn fixture(name: &str) -> PathBuf {
    repository().join("tests/fixtures/0.1.0").join(name)
}

/// The user's directory in one of the release's archives.
pub fn unpacked(name: &str) -> Project {
    let (project, archive) = (Project::empty(), fixture(&format!("{name}.tar.gz")));
    Finished::of(project.program("tar").arg("-xzf").arg(archive)).exits(0);
    project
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

    /// Checks that this has every line of the release's snapshot `name`. Under
    /// `tests/fixtures/0.1.0/snapshot`, a snapshot that is missing is written first.
    #[track_caller]
    pub fn assert_keeps(&self, name: &str) {
        let path = fixture(&format!("{name}.txt"));
        if std::env::var_os("REMAND_SNAPSHOT").is_some()
            && let Ok(mut file) = File::create_new(&path)
        {
            self.0.iter().for_each(|fact| writeln!(file, "{fact}").unwrap());
        }
        let promised = fs::read_to_string(&path).unwrap();
        assert!(!promised.is_empty(), "{path:?} is empty");
        let lost: Vec<&str> = promised.lines().filter(|fact| !self.0.contains(*fact)).collect();
        assert!(lost.is_empty(), "the release had these, and they must stay: {lost:#?}");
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
        for entry in entries(&help, "Options:") {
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
