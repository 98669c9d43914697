//! Whole commands that write to PostgreSQL, beside psql and pgloader.

use std::time::Duration;

use remand_tests::{Postgres, Project};

use crate::command::{self, clear, load, run};
use crate::report::{Figure, medians};
use crate::{Result, work};

const ROWS: u64 = 1_000_000;
const SINK: &str = r#"sink = { type = "postgres", url_env = "PG", table = "orders" }"#;
const COPY: &str = r"\copy orders FROM 'in.csv' (FORMAT csv, HEADER)";
/// Every sound amount is a key, and -1.00 is none.
const PRICES: &str = "
    CREATE TABLE prices (amount numeric(10,2) PRIMARY KEY);
    INSERT INTO prices SELECT cents / 100.0 FROM generate_series(0, 499999) AS cents; ANALYZE prices";
const FOREIGN_KEY: &str = "
    ALTER TABLE orders DROP CONSTRAINT orders_amount_check, ADD FOREIGN KEY (amount) REFERENCES prices";

struct Bench(Postgres);

pub(crate) fn loads() -> Result<Vec<Figure>> {
    let bench = Bench(Postgres::new());
    bench.0.sql(PRICES);
    let mut figures = vec![bench.clean()?];
    figures.extend(bench.storms("a CHECK", "")?);
    figures.extend(bench.storms("a foreign key", FOREIGN_KEY)?);
    Ok(figures)
}

pub(crate) fn beside_sql() -> Result<Vec<Figure>> {
    let bench = Bench(Postgres::new());
    Ok(vec![bench.upsert()?, bench.replay()?, bench.forward()?])
}

pub(crate) fn beside_pgloader() -> Result<Vec<Figure>> {
    let (bench, rows) = (Bench(Postgres::new()), ROWS / 10);
    let (project, bad) = bench.project(SINK, rows, 0.01);
    let (file, url) = (project.path("in.csv"), bench.0.url());
    // It is slower still with its default batches of 25,000.
    let options =
        "skip header = 1, fields terminated by ',', on error resume next, batch rows = 100";
    let file = file.display();
    project.write(
        "in.load",
        format!("LOAD CSV FROM '{file}' INTO {url} TARGET TABLE orders WITH {options};"),
    );
    let mut pgloader = project.program("pgloader");
    pgloader.args(["--quiet", "--root-dir"]).arg(project.path("rejects")).arg("in.load");

    let ours = bench.fill("", rows - bad, || load(&project, "in.csv", rows, bad))?;
    let theirs = bench.fill("", rows - bad, || Ok(run(&mut pgloader)?.0))?;
    Ok(vec![Figure::race("100k rows to PostgreSQL, 1% breaking a CHECK", ours, "pgloader", theirs)])
}

impl Bench {
    fn clean(&self) -> Result<Figure> {
        let (project, _) = self.project(SINK, ROWS, 0.0);
        let ours = || self.fill("", ROWS, || load(&project, "in.csv", ROWS, 0));
        let theirs = || self.fill("", ROWS, || self.psql(&project, &[COPY]));
        let [ours, theirs] = medians(5, [&ours, &theirs])?;
        Ok(Figure::race("`load`, 1M rows to PostgreSQL", ours, r"psql's \copy", theirs))
    }

    fn storms(&self, broken: &str, set_up: &str) -> Result<[Figure; 2]> {
        let projects = [0.0, 0.01, 0.2].map(|share| self.project(SINK, ROWS, share));
        let [a, b, c] = projects.each_ref().map(|(project, bad)| {
            move || self.fill(set_up, ROWS - bad, || load(project, "in.csv", ROWS, *bad))
        });
        let [clean, few, many] = medians(3, [&a, &b, &c])?;
        Ok([(1, few), (20, many)].map(|(percent, time)| {
            let work = format!("1M rows to PostgreSQL, {percent}% breaking {broken}");
            Figure::race(&work, time, "none bad", clean)
        }))
    }

    fn upsert(&self) -> Result<Figure> {
        let (project, _) = self.project(&SINK.replace(" }", ", key = ['id'] }"), ROWS, 0.0);
        let half_there = format!(
            "ALTER TABLE orders ADD PRIMARY KEY (id); INSERT INTO orders SELECT generate_series(0, {ROWS} - 1, 2)"
        );
        let changes =
            ["customer", "city", "amount", "day", "note"].map(|it| format!("{it} = excluded.{it}"));
        let statements = [
            "CREATE TEMPORARY TABLE stage (LIKE orders)",
            &COPY.replace("orders", "stage"),
            &format!(
                "INSERT INTO orders TABLE stage ON CONFLICT (id) DO UPDATE SET {}",
                changes.join(", ")
            ),
        ];
        let ours = || self.fill(&half_there, ROWS, || load(&project, "in.csv", ROWS, 0));
        let theirs = || self.fill(&half_there, ROWS, || self.psql(&project, &statements));
        let [ours, theirs] = medians(3, [&ours, &theirs])?;
        Ok(Figure::race(
            "An upsert of 1M rows, half of them new",
            ours,
            r"\copy and INSERT",
            theirs,
        ))
    }

    /// The peer keeps its rejects in a table, from which it moves them, and marks them as resolved.
    fn replay(&self) -> Result<Figure> {
        let (project, _) = self.project(SINK, ROWS, 0.0);
        let ours = || {
            self.record_all(&project)?;
            self.fill("", ROWS, || Ok(run(&mut project.command("replay t"))?.0))
        };
        let (columns, rejects) = ("id, customer, city, amount, day, note", work::SQL_COLUMNS);
        let set_up = [
            &format!(
                "DROP TABLE IF EXISTS rejects; CREATE TABLE rejects ({rejects}, status text DEFAULT 'open')"
            ),
            &*COPY.replace("orders", &format!("rejects ({columns})")),
        ];
        let resolve = format!(
            "WITH sent AS (UPDATE rejects SET status = 'resolved' WHERE status = 'open' RETURNING *) \
             INSERT INTO orders SELECT {columns} FROM sent"
        );
        let theirs = || {
            self.psql(&project, &set_up)?;
            self.fill("", ROWS, || self.psql(&project, &[&resolve]))
        };
        let [ours, theirs] = medians(3, [&ours, &theirs])?;
        Ok(Figure::race("`replay` of 1M rows to PostgreSQL", ours, "UPDATE and INSERT", theirs))
    }

    /// The peer sends the very rows that forwarding has made, and upserts them likewise.
    fn forward(&self) -> Result<Figure> {
        let rows = ROWS / 5;
        let (project, _) = self.project(SINK, rows, 0.0);
        let config = project.read("remand.toml");
        let into_empty_table = |work: &dyn Fn() -> Result<Duration>| {
            self.0.sql(
                "DO $$ BEGIN TRUNCATE remand_errors; EXCEPTION WHEN undefined_table THEN END $$",
            );
            self.0.sql("CHECKPOINT");
            let time = work()?;
            assert_eq!(self.0.sql("SELECT count(*) FROM remand_errors").parse::<u64>()?, rows);
            Ok(time)
        };
        let ours = || {
            project.write("remand.toml", &config);
            self.record_all(&project)?;
            project.write("remand.toml", format!("store.forward.url_env = 'PG'\n{config}"));
            into_empty_table(&|| Ok(run(&mut project.command("errors forward"))?.0))
        };
        let statements = [
            "CREATE TEMPORARY TABLE stage (LIKE remand_errors)",
            r"\copy stage FROM 'rows.txt'",
            "INSERT INTO remand_errors TABLE stage ON CONFLICT (record_key) DO UPDATE SET status = excluded.status",
        ];
        let theirs = || {
            self.psql(&project, &[r"\copy remand_errors TO 'rows.txt'"])?;
            into_empty_table(&|| self.psql(&project, &statements))
        };
        let [ours, theirs] = medians(3, [&ours, &theirs])?;
        Ok(Figure::race(
            "Forwarding 200k rows to the fleet's table",
            ours,
            r"\copy and INSERT",
            theirs,
        ))
    }

    /// Leaves a new store with an open row for each record, which the config then takes.
    fn record_all(&self, project: &Project) -> Result<()> {
        clear(project, &["errors"]);
        project.reconfigure(r#""note", type = "text""#, r#""note", type = "int""#);
        self.fill("", 0, || {
            project.run("load t in.csv").exits(3);
            Ok(Duration::ZERO)
        })?;
        project.reconfigure(r#""note", type = "int""#, r#""note", type = "text""#);
        Ok(())
    }

    fn project(&self, sink: &str, rows: u64, share: f64) -> (Project, u64) {
        let (mut project, bad) = command::project(sink, rows, share, "-1.00");
        project.set_env("PG", self.0.url());
        (project, bad)
    }

    /// Times `work` on a new table, which must then have so many rows with a note.
    fn fill(
        &self,
        set_up: &str,
        rows: u64,
        work: impl FnOnce() -> Result<Duration>,
    ) -> Result<Duration> {
        let columns = work::SQL_COLUMNS;
        self.0.sql(&format!(
            "DROP TABLE IF EXISTS orders, remand_checkpoints; CREATE TABLE orders ({columns}); {set_up}"
        ));
        self.0.sql("CHECKPOINT");
        let time = work()?;
        assert_eq!(self.0.sql("SELECT count(note) FROM orders").parse::<u64>()?, rows);
        Ok(time)
    }

    fn psql(&self, project: &Project, statements: &[&str]) -> Result<Duration> {
        let mut psql = self.0.psql();
        psql.args(statements.iter().flat_map(|it| ["-c", it])).current_dir(project.path(""));
        Ok(run(&mut psql)?.0)
    }
}
