//! `remand load`, from start to exit.

use std::fs;
use std::process::Command;
use std::time::Duration;

use remand_tests::{Finished, Postgres, Project};

use crate::report::{Figure, medians, timed};
use crate::{Result, work};

const ROWS: u64 = 1_000_000;
const JSON_LINES: &str = r#"sink = { type = "jsonl", path = "out.jsonl" }"#;
const POSTGRES: &str = r#"sink = { type = "postgres", url_env = "PG", table = "orders" }"#;

const DUCKDB: &str = "
    COPY (FROM read_csv('in.csv', header = true, auto_detect = false, store_rejects = true, columns = {
        id: 'BIGINT', customer: 'VARCHAR', city: 'VARCHAR', amount: 'DECIMAL(10,2)', day: 'DATE', note: 'VARCHAR'
    })) TO 'duck.jsonl' (FORMAT json);
    CREATE TABLE rejects AS FROM reject_errors;
    SELECT count(*) FROM rejects;";

pub(crate) fn into_json_lines() -> Result<Vec<Figure>> {
    let race = |(share, aim): (f64, f64)| {
        let (project, bad) = project(JSON_LINES, ROWS, share, "n/a");
        let lines = |name| project.read(name).lines().count() as u64;
        let remand = || {
            let time = load(&project, ROWS, bad)?;
            assert_eq!(lines("out.jsonl"), ROWS - bad);
            Ok(time)
        };
        let duckdb = || {
            clear(&project, &["duck.db", "duck.jsonl"]);
            let (time, done) = run(project.program("duckdb").args([
                "duck.db",
                "-noheader",
                "-list",
                "-c",
                DUCKDB,
            ]))?;
            assert_eq!((done.out.trim().parse::<u64>()?, lines("duck.jsonl")), (bad, ROWS - bad));
            Ok(time)
        };
        let [ours, theirs] = medians(3, [&remand, &duckdb])?;
        Ok(Figure::race(
            &format!("`load`, 1M rows to JSON Lines, {}% bad", 100.0 * share),
            ours,
            "DuckDB",
            theirs,
            aim,
        ))
    };
    [(0.0, 1.5), (0.01, 2.0), (0.5, 5.0)].into_iter().map(race).collect()
}

pub(crate) fn into_postgres() -> Result<Vec<Figure>> {
    let server = Postgres::new();
    let race = |rows: u64, share: f64, rounds: usize, peer: &dyn Fn(&Project) -> Command| {
        let (mut project, bad) = project(POSTGRES, rows, share, "-1.00");
        project.set_env("PG", server.url());
        let into_new_table = |load: &dyn Fn() -> Result<Duration>| {
            server.sql(&format!(
                "DROP TABLE IF EXISTS orders, remand_checkpoints; CREATE TABLE orders ({})",
                work::SQL_COLUMNS
            ));
            server.sql("CHECKPOINT");
            let time = load()?;
            assert_eq!(server.sql("SELECT count(*) FROM orders").parse::<u64>()?, rows - bad);
            Ok(time)
        };
        medians(
            rounds,
            [&|| into_new_table(&|| load(&project, rows, bad)), &|| {
                into_new_table(&|| Ok(run(&mut peer(&project))?.0))
            }],
        )
    };
    let [clean, copy] = race(ROWS, 0.0, 3, &|project| {
        let mut psql = server.psql();
        psql.args(["-c", r"\copy orders FROM 'in.csv' (FORMAT csv, HEADER)"])
            .current_dir(project.path(""));
        psql
    })?;
    let [dirty, pgloader] = race(ROWS / 10, 0.01, 1, &|project| {
        let (file, url) = (project.path("in.csv"), server.url());
        // It is slower still with its default batches of 25,000.
        let options =
            "skip header = 1, fields terminated by ',', on error resume next, batch rows = 100";
        project.write(
            "in.load",
            format!(
                "LOAD CSV FROM '{}' INTO {url} TARGET TABLE orders WITH {options};",
                file.display()
            ),
        );
        let mut pgloader = project.program("pgloader");
        pgloader.args(["--quiet", "--root-dir"]).arg(project.path("rejects")).arg("in.load");
        pgloader
    })?;
    Ok(vec![
        Figure::race("`load`, 1M rows to PostgreSQL", clean, r"psql's \copy", copy, 1.0 / 1.3),
        Figure::race(
            "100k rows to PostgreSQL, 1% breaking a CHECK",
            dirty,
            "pgloader",
            pgloader,
            3.0,
        ),
    ])
}

pub(crate) fn startup() -> Result<Vec<Figure>> {
    let (project, bad) = project(JSON_LINES, 9, 0.3, "n/a");
    let [first] = medians(11, [&|| load(&project, 9, bad)])?;
    let [later] = medians(11, [&|| Ok(run(&mut project.command("load t in.csv --force"))?.0)])?;
    Ok(vec![
        Figure::bound(
            "`load` of 10 lines, creating the store",
            first.as_secs_f64() * 1e3,
            200.0,
            "ms",
        ),
        Figure::bound(
            "`load` of 10 lines, into a store that exists",
            later.as_secs_f64() * 1e3,
            200.0,
            "ms",
        ),
    ])
}

fn project(sink: &str, rows: u64, share: f64, bad_amount: &str) -> (Project, u64) {
    let project = Project::new(&format!("[load.t]\n{}\n{sink}\n", work::COLUMNS));
    let (csv, bad) = work::csv(rows, share, bad_amount);
    project.write("in.csv", csv);
    (project, bad)
}

fn load(project: &Project, rows: u64, bad: u64) -> Result<Duration> {
    clear(project, &["errors", "out.jsonl", ".out.jsonl.checkpoints"]);
    let (time, done) = run(&mut project.command("load t in.csv --json"))?;
    let counts = done.json();
    assert_eq!([&counts["written"], &counts["recorded"]], [rows - bad, bad]);
    assert_eq!(project.json("errors summary")["rows"], bad);
    Ok(time)
}

/// Also flushes what the last contestant left unsynced, so that the next does not pay for it.
fn clear(project: &Project, names: &[&str]) {
    for path in names.iter().map(|name| project.path(name)) {
        let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
    }
    Finished::of(project.program("sync").args(["-f", "."])).exits(0);
}

fn run(command: &mut Command) -> Result<(Duration, Finished)> {
    timed(|| Ok(Finished::of(command).exits(0)))
}
