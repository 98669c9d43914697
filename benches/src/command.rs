//! Running `remand` and its peers as whole commands.

use std::fs;
use std::process::Command;
use std::time::Duration;

use remand_tests::{Finished, Project};

use crate::report::timed;
use crate::{Result, work};

pub(crate) const JSON_LINES: &str = r#"sink = { type = "jsonl", path = "out.jsonl" }"#;
const OUTPUTS: [&str; 3] = ["errors", "out.jsonl", ".out.jsonl.checkpoints"];

/// A project with orders in `in.csv`, and how many of them are bad.
pub(crate) fn project(sink: &str, rows: u64, share: f64, bad_amount: &str) -> (Project, u64) {
    let project = Project::new(&format!("[load.t]\n{}\n{sink}\n", work::COLUMNS));
    let (csv, bad) = work::csv(rows, share, bad_amount);
    project.write("in.csv", csv);
    (project, bad)
}

/// Loads `files` into a new store, and checks the counts.
pub(crate) fn load(project: &Project, files: &str, rows: u64, bad: u64) -> Result<Duration> {
    clear(project, &OUTPUTS);
    let (time, done) = run(&mut project.command(&format!("load t {files} --json")))?;
    let counts = done.json();
    assert_eq!([&counts["written"], &counts["recorded"]], [rows - bad, bad]);
    assert_eq!(project.json("errors summary")["rows"], bad);
    Ok(time)
}

/// Also flushes what the last contestant left unsynced, so that the next does not pay for it.
pub(crate) fn clear(project: &Project, names: &[&str]) {
    for path in names.iter().map(|name| project.path(name)) {
        let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
    }
    Finished::of(project.program("sync").args(["-f", "."])).exits(0);
}

pub(crate) fn run(command: &mut Command) -> Result<(Duration, Finished)> {
    timed(|| Ok(Finished::of(command).exits(0)))
}

/// The peak memory of `remand` with these arguments, and its JSON.
pub(crate) fn peak_memory(project: &Project, arguments: &str) -> Result<(u64, serde_json::Value)> {
    let mut command = project.program("time");
    command.args(["--format=%M", "--output=peak"]).arg(Project::binary());
    let (_, done) = run(command.args(arguments.split_whitespace()).arg("--json"))?;
    Ok((project.read("peak").trim().parse::<u64>()? * 1024, done.json()))
}
