//! The manual is run, block by block, in a copy of `docs/quickstart`.
//!
//! | A block marked | Is |
//! |---|---|
//! | `console` | run: each `$` line must succeed, and print the lines below it, in order |
//! | `file=PATH`, after its language | written to that file |
//! | `toml` | checked as a config |
//! | `sh` | not run, as it needs a server; `remand` must accept its arguments |

#![allow(clippy::unwrap_used, reason = "these are parts of tests")]

use std::fs;

use crate::support::for_guests;
use crate::{Finished, Project, repository};

/// What a page's commands take beside `remand`. Each kind of page is followed by one test target.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Needs {
    /// The target `all`.
    Nothing,
    /// The target `toolchain`.
    Compiler,
    /// The target `sql`.
    SqlProgram,
}

/// Does all that the pages of one kind say.
pub fn follow_pages_that_need(needed: Needs) {
    let all = pages().into_iter().chain(["README.md".to_owned()]);
    let chosen: Vec<String> = all.filter(|page| needs(page) == needed).collect();
    assert!(!chosen.is_empty(), "no page needs {needed:?}");
    chosen.iter().for_each(|page| follow(page));
}

/// Does all that one page says.
pub fn follow(page: &str) {
    let mut project = Project::empty();
    for name in ["orders.csv", "remand.toml"] {
        fs::copy(repository().join("docs/quickstart").join(name), project.path(name)).unwrap();
    }
    project.set_env("WAREHOUSE_URL", "postgres://localhost");
    for (tag, body) in fenced(&read(page)) {
        match (tag, tag.split_once(" file=")) {
            (_, Some((_, path))) => project.write(path, body),
            ("console", _) => {
                format!("\n{body}").split("\n$ ").skip(1).for_each(|step| run(&project, step))
            }
            ("toml", _) => {
                project.write("block.toml", body);
                let checked = project.run("--config block.toml check no-table");
                // The tests of Kafka run those pages again.
                if cfg!(feature = "kafka") || !checked.err.contains("built without Kafka") {
                    checked.exits(0);
                }
            }
            ("sh", _) => {
                for command in body.lines().filter_map(|line| line.strip_prefix("remand ")) {
                    shell(&project, &format!("remand --config nowhere {command}")).says("nowhere");
                }
            }
            _ => {}
        }
    }
}

fn shell(project: &Project, command: &str) -> Finished {
    let script = format!(
        "PATH={}:$PATH; exec 2>&1; {command}",
        Project::binary().parent().unwrap().display()
    );
    Finished::of(for_guests(project.program("bash").args(["-c", &script])))
}

fn run(project: &Project, step: &str) {
    let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
    let printed = shell(project, command).exits(0).out;
    let mut lines = printed.lines().map(lasting_words);
    for line in shown.lines().map(lasting_words).filter(|words| !words.is_empty()) {
        assert!(lines.any(|it| it == line), "`{command}` does not print {line:?}, but:\n{printed}");
    }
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
    let runs = |commands: [&str; 2]| commands.iter().any(|it| text.contains(&format!("\n$ {it} ")));
    if runs(["remand sql", "remand-sql"]) {
        Needs::SqlProgram
    } else if runs(["remand policy build", "cargo"]) {
        Needs::Compiler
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
