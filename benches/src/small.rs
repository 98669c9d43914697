//! What a little work costs: short files, and small writers.

use std::fmt::Write;

use remand::{Attempts, Engine, Outcome};
use remand_tests::Project;
use remand_tests::support::files_below;

use crate::command::{JSON_LINES, load, peak_memory, project, run};
use crate::report::{Figure, medians};
use crate::{Result, work};

const FILES: u64 = 10_000;
const ROWS_OF_A_WRITER: u64 = 20;

pub(crate) fn startup() -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for (share, which) in [(0.0, "none"), (0.3, "some")] {
        let (project, bad) = project(JSON_LINES, 9, share, "n/a");
        let [first] = medians(11, [&|| load(&project, "in.csv", 9, bad)])?;
        let [later] = medians(11, [&|| Ok(run(&mut project.command("load t in.csv --force"))?.0)])?;
        let work = format!("`load` of 10 lines, {which} bad");
        figures.push(Figure::plain(&format!("{work}, creating the store"), first));
        figures.push(Figure::plain(&format!("{work}, into a store that exists"), later));
    }
    figures.push(many_files()?);
    Ok(figures)
}

fn many_files() -> Result<Figure> {
    let (project, bad) = project(JSON_LINES, 9 * FILES, 0.01, "n/a");
    let (text, mut names) = (project.read("in.csv"), String::new());
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    for (number, records) in lines[1..].chunks(9).enumerate() {
        project.write(&format!("{number}.csv"), lines[0].to_owned() + &records.concat());
        write!(names, "{number}.csv ")?;
    }
    let time = load(&project, &names, 9 * FILES, bad)?;
    Ok(Figure::plain("`load` of 10,000 files of 10 lines, 1% bad", time))
}

pub(crate) fn writers() -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for writers in [50, 500] {
        let project = with_writers(writers)?;
        let (memory, summary) = peak_memory(&project, "errors summary")?;
        assert_eq!(summary["rows"], writers * ROWS_OF_A_WRITER);
        let [time] = medians(5, [&|| Ok(run(&mut project.command("errors summary"))?.0)])?;
        let work = format!("`errors summary` of {writers} writers with 20 rows each");
        figures.extend([Figure::plain(&work, time), Figure::megabytes("Memory meanwhile", memory)]);
    }
    let project = with_writers(1)?;
    // A change opens the database, which a read of so few rows does not.
    project.run("errors dismiss --table t0 --reason seen").exits(0);
    assert_eq!(project.errors("--status dismissed").len() as u64, ROWS_OF_A_WRITER);
    let files = files_below(&project.path("errors/writers"));
    let bytes: usize = files.iter().map(|(_, contents)| contents.len()).sum();
    figures.push(Figure::amount(
        "The disk of one such writer, once read and changed",
        bytes as f64 / 1e3,
        "KB",
    ));
    Ok(figures)
}

/// Each writer has a table of its own, as after a load of each.
fn with_writers(count: u64) -> Result<Project> {
    let (project, payloads) = (Project::new(""), work::payloads(ROWS_OF_A_WRITER));
    // While an engine is open, the next does not compile the policy again.
    let mut last = None;
    for name in (0..count).map(|index| format!("t{index}")) {
        let mut config = work::config(&project.path(""));
        config.store.writer.clone_from(&name);
        let table = last.insert(Engine::open(config)?).table(&name)?;
        for (line, payload) in (1..).zip(&payloads) {
            let outcome = table.handle(&work::failure(payload, line), &mut Attempts::new())?;
            assert!(matches!(outcome, Outcome::Recorded(_)));
        }
    }
    Ok(project)
}
