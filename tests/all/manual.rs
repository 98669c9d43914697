//! The manual is run, block by block, in a copy of `docs/quickstart`.
//!
//! | A block marked | Is |
//! |---|---|
//! | `console` | run: each `$` line must succeed, and print the lines below it, in order |
//! | `file=PATH`, after its language | written to that file |
//! | `toml` | checked as a config |
//! | `sh` | not run, as it needs a server; `remand` must accept its arguments |

use std::fs;

use remand_tests::{Finished, Project, repository};

use crate::support::{assert_has, blocks, for_guests};

fn follow(page: &str) {
    let mut project = Project::empty();
    for name in ["orders.csv", "remand.toml"] {
        fs::copy(repository().join("docs/quickstart").join(name), project.path(name)).unwrap();
    }
    project.set_env("WAREHOUSE_URL", "postgres://localhost");
    let text = fs::read_to_string(repository().join(page)).unwrap();
    for (tag, body) in text.split("\n```").skip(1).step_by(2).filter_map(|it| it.split_once('\n')) {
        match (tag, tag.split_once(" file=")) {
            (_, Some((_, path))) => project.write(path, body),
            ("console", _) => {
                format!("\n{body}").split("\n$ ").skip(1).for_each(|step| run(&project, step))
            }
            ("toml", _) => {
                project.write("block.toml", body);
                project.run("--config block.toml check no-table").exits(0);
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

fn pages() -> Vec<String> {
    let names = repository()
        .join("docs")
        .read_dir()
        .unwrap()
        .map(|it| it.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.ends_with(".md")).map(|name| format!("docs/{name}")).collect()
}

#[test]
fn every_page_does_what_it_says() {
    follow("README.md");
    pages().iter().for_each(|page| follow(page));
}

#[test]
fn the_readme_lists_every_page_and_every_link_leads_somewhere() {
    let readme = fs::read_to_string(repository().join("README.md")).unwrap();
    pages().iter().for_each(|page| assert_has(&readme, &format!("]({page})")));
    for page in
        pages().iter().map(String::as_str).chain(["README.md"]).map(|page| repository().join(page))
    {
        let text = fs::read_to_string(&page).unwrap();
        for link in text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next()) {
            assert!(
                link.contains("://") || page.with_file_name(link).exists(),
                "{link} in {page:?}"
            );
        }
    }
}

#[test]
fn the_embedding_example_is_printed_whole_and_meets_all_four_outcomes() {
    let source = fs::read_to_string(repository().join("host/examples/flaky_sink.rs")).unwrap();
    assert_eq!(blocks("docs/embedding.md", "rust")[0], source);
    let (project, example) =
        (Project::empty(), Project::binary().with_file_name("examples/flaky_sink"));
    assert_eq!(
        Finished::of(&mut project.program(example)).exits(0).out,
        blocks("docs/embedding.md", "text")[0]
    );
}
