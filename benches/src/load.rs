//! `remand load` into JSON Lines, from start to exit.

use remand_tests::Project;

use crate::Result;
use crate::command::{JSON_LINES, clear, load, peak_memory, project, run};
use crate::report::{Figure, medians};

const ROWS: u64 = 1_000_000;

const DUCKDB: &str = "
    COPY (FROM read_csv('in.csv', header = true, auto_detect = false, store_rejects = true, columns = {
        id: 'BIGINT', customer: 'VARCHAR', city: 'VARCHAR', amount: 'DECIMAL(10,2)', day: 'DATE', note: 'VARCHAR'
    })) TO 'duck.jsonl' (FORMAT json);
    CREATE TABLE rejects AS FROM reject_errors;
    SELECT count(*) FROM rejects;";

pub(crate) fn into_json_lines() -> Result<Vec<Figure>> {
    let shares = [0.0, 0.01, 0.5];
    let projects = shares.map(|share| project(JSON_LINES, ROWS, share, "n/a"));
    let lines = |project: &Project, name| project.read(name).lines().count() as u64;
    let remand = |(project, bad): &(Project, u64)| {
        let time = load(project, "in.csv", ROWS, *bad)?;
        assert_eq!(lines(project, "out.jsonl"), ROWS - bad);
        Ok(time)
    };
    let duckdb = |(project, bad): &(Project, u64)| {
        clear(project, &["duck.db", "duck.jsonl"]);
        let arguments = ["duck.db", "-noheader", "-list", "-c", DUCKDB];
        let (time, done) = run(project.program("duckdb").args(arguments))?;
        assert_eq!(
            (done.out.trim().parse::<u64>()?, lines(project, "duck.jsonl")),
            (*bad, ROWS - bad)
        );
        Ok(time)
    };
    let [a, b, c] = projects.each_ref().map(|project| move || remand(project));
    let [x, y, z] = projects.each_ref().map(|project| move || duckdb(project));
    let [clean, x, few, y, storm, z] = medians(5, [&a, &x, &b, &y, &c, &z])?;

    let work = |share: f64| format!("`load`, 1M rows to JSON Lines, {}% bad", 100.0 * share);
    let races = shares.into_iter().zip([(clean, x), (few, y), (storm, z)]);
    let mut figures: Vec<_> = races
        .map(|(share, (ours, theirs))| Figure::race(&work(share), ours, "DuckDB", theirs))
        .collect();
    figures.push(Figure::race(&work(0.5), storm, "none bad", clean));
    figures.push(large_rows()?);
    Ok(figures)
}

fn large_rows() -> Result<Figure> {
    const ROWS: u64 = 15_000;
    let (project, _) = project(JSON_LINES, 0, 0.0, "");
    let mut rng = fastrand::Rng::with_seed(1);
    let row = |id| {
        let note: String = (0..50_000).map(|_| rng.alphanumeric()).collect();
        format!("{id},ann,Oslo,n/a,2025-01-01,{note}\n")
    };
    let rows: String = (0..ROWS).map(row).collect();
    project.write("in.csv", project.read("in.csv") + &rows + "0,ann,Oslo,1,2025-01-01,\n");
    let (bytes, counts) = peak_memory(&project, "load t in.csv")?;
    assert_eq!(counts["recorded"], ROWS);
    Ok(Figure::megabytes("Memory, recording 15,000 rows of 50 KB that do not compress", bytes))
}
