//! The manual is run, block by block, in a copy of `docs/quickstart`.
//!
//! | A block marked | Is |
//! |---|---|
//! | `console` | run: each `$` line must succeed, and print the lines below it, in order; one that ends in `&` runs until the page ends |
//! | `file=PATH`, after its language | written to that file |
//! | `toml` | checked as a config |
//! | `sh` | an installation, which `tests/install` or `tests/python/install` makes |

#![allow(clippy::unwrap_used, reason = "these are parts of tests")]

use std::fs::{self, File};
use std::process::Command;

use crate::support::for_guests;
use crate::{Finished, Project, Running, repository, wait_until};

/// The one page that starts in an empty directory.
const TUTORIAL: &str = "docs/tutorial.md";
const INSTALLERS: [&str; 4] = ["cargo install ", "pip install ", "rustup ", "sudo "];

/// What a page's commands take beside `remand`. Each kind of page is followed by one test target.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Needs {
    /// The target `all`.
    Nothing,
    /// The target `toolchain`.
    Compiler,
    /// The target `sql`.
    SqlProgram,
    /// The target `kafka`, which has PostgreSQL and NATS too.
    Servers,
}

/// The pages of one kind, the README among them.
pub fn pages_that_need(needed: Needs) -> Vec<String> {
    let all = pages().into_iter().chain(["README.md".to_owned()]);
    let chosen: Vec<String> = all.filter(|page| needs(page) == needed).collect();
    assert!(!chosen.is_empty(), "no page needs {needed:?}");
    chosen
}

/// Does all that the pages of one kind say.
pub fn follow_pages_that_need(needed: Needs) {
    for page in pages_that_need(needed) {
        follow(&if page == TUTORIAL { Project::empty() } else { quickstart() }, &page);
    }
}

/// A copy of `docs/quickstart`.
pub fn quickstart() -> Project {
    let mut project = Project::empty();
    for name in ["orders.csv", "remand.toml"] {
        fs::copy(repository().join("docs/quickstart").join(name), project.path(name)).unwrap();
    }
    project.set_env("DATABASE_URL", "postgres://localhost");
    project
}

/// Does all that one page says.
pub fn follow(project: &Project, page: &str) {
    println!("{page}");
    let mut background = Vec::new();
    for (tag, body) in fenced(&read(page)) {
        match (tag, tag.split_once(" file=")) {
            (_, Some((_, path))) => project.write(path, format!("{body}\n")),
            ("console", _) => {
                let steps = format!("\n{body}");
                background.extend(steps.split("\n$ ").skip(1).filter_map(|it| run(project, it)));
            }
            ("toml", _) => {
                project.write("block.toml", body);
                let checked = project.run("--config block.toml check no-table");
                if cfg!(feature = "kafka") || !checked.err.contains("built without Kafka") {
                    checked.exits(0);
                }
            }
            ("sh", _) => {
                let installs = |line: &str| INSTALLERS.iter().any(|it| line.starts_with(it));
                assert!(body.lines().all(installs), "no test would run this:\n{body}");
            }
            _ => {}
        }
    }
}

fn shell(project: &Project, command: &str) -> Command {
    let programs = Project::binary().parent().unwrap().display().to_string();
    let mut shell = project.program("bash");
    for_guests(shell.args(["-c", &format!("PATH={programs}:$PATH; exec 2>&1; {command}")]));
    shell
}

/// Returns the command if it goes on in the background.
fn run(project: &Project, step: &str) -> Option<Running> {
    let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
    let Some(command) = command.strip_suffix(" &") else {
        let printed = Finished::of(&mut shell(project, command)).exits(0).out;
        let missing = first_missing(shown, &printed);
        assert_eq!(missing, None, "`{command}` does not print that line, but:\n{printed}");
        return None;
    };
    let log = File::create(project.path("background.log")).unwrap();
    let mut running = Running::start(shell(project, &format!("exec env {command}")).stdout(log));
    wait_until(&format!("`{command}` prints {shown:?}"), || {
        assert!(!running.has_ended(), "{}", project.read("background.log"));
        first_missing(shown, &project.read("background.log")).is_none()
    });
    Some(running)
}

fn first_missing<'a>(shown: &'a str, printed: &str) -> Option<&'a str> {
    let mut lines = printed.lines().map(lasting_words);
    shown.lines().find(|line| {
        let words = lasting_words(line);
        !words.is_empty() && !lines.any(|it| it == words)
    })
}

/// A line without its ids, times, hashes, sizes, fuel and charts.
fn lasting_words(line: &str) -> Vec<&str> {
    let words: Vec<&str> = line.split_whitespace().collect();
    let is_measure = |index: usize| {
        words.get(index + 1).is_some_and(|unit| ["fuel", "KiB", "MiB", "B"].contains(unit))
    };
    let varies = |word: &str| {
        word.len() >= 12
            && word.chars().all(|it| it.is_ascii_hexdigit() || "-:TZ()·▁▂▃▄▅▆▇█".contains(it))
    };
    words
        .iter()
        .enumerate()
        .filter(|(index, word)| !is_measure(*index) && !varies(word))
        .map(|it| *it.1)
        .collect()
}

/// The pages under `docs/`.
pub fn pages() -> Vec<String> {
    let names = repository()
        .join("docs")
        .read_dir()
        .unwrap()
        .map(|it| it.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.ends_with(".md")).map(|name| format!("docs/{name}")).collect()
}

fn needs(page: &str) -> Needs {
    let text = read(page);
    let commands = || text.lines().filter_map(|line| line.strip_prefix("$ "));
    let runs = |words: &[&str]| commands().any(|line| words.iter().any(|it| line.contains(it)));
    if runs(&["remand sql", "remand-sql"]) {
        Needs::SqlProgram
    } else if runs(&["remand policy build", "cargo "]) {
        Needs::Compiler
    } else if runs(&["remand consume", "psql ", "curl ", "--fleet"]) {
        Needs::Servers
    } else {
        Needs::Nothing
    }
}

/// The fenced blocks of a page that are in `language`.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = read(page);
    fenced(&text).filter(|(tag, _)| *tag == language).map(|(_, body)| format!("{body}\n")).collect()
}

/// Each block's tag and body.
fn fenced(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split("\n```").skip(1).step_by(2).filter_map(|it| it.split_once('\n'))
}

fn read(page: &str) -> String {
    fs::read_to_string(repository().join(page)).unwrap()
}
