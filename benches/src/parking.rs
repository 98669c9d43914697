//! Parked retries, into PostgreSQL: what they cost the other records, their memory, and their timing.

use std::fmt::Write;
use std::time::Duration;

use remand_tests::{Finished, Postgres, Project, Signal, peak_memory, wait_until};

use crate::report::{Figure, medians, timed};
use crate::{Result, work};

const ROWS: u64 = 1_000_000;
const RECORD: &str = "decide = 'record'";

pub(crate) fn run() -> Result<Vec<Figure>> {
    let server = Postgres::new();
    let mut figures =
        vec![flow(&server, "n/a", "do not decode")?, flow(&server, "-1.00", "break a CHECK")?];
    figures.extend(million(&server)?);
    figures.push(lateness(&server)?);
    Ok(figures)
}

fn retry_after(delay: &str) -> String {
    format!("decide = 'retry', backoff = '{delay}', max_backoff = '{delay}'")
}

/// A new table, and a project that loads `csv` into it under one rule.
fn project(server: &Postgres, rule: &str, csv: &str) -> Project {
    let columns = work::SQL_COLUMNS;
    server.sql(&format!(
        "DROP TABLE IF EXISTS orders, remand_checkpoints; CREATE TABLE orders ({columns})"
    ));
    server.sql("CHECKPOINT");
    let mut project = Project::new(&format!(
        "[tables.t]\npolicy = 'builtin:rules'\nsettings.rules = [{{ {rule} }}]\n\
         retry = {{ park = true, max_delay = '1h', max_elapsed = '1d' }}\n\
         [load.t]\n{}\norder_key = ['id']\nsink = {{ type = 'postgres', url_env = 'PG', table = 'orders' }}\n",
        work::COLUMNS
    ));
    project.set_env("PG", server.url());
    project.write("in.csv", csv);
    project
}

fn flow(server: &Postgres, bad_amount: &str, fault: &str) -> Result<Figure> {
    let (csv, bad) = work::csv(ROWS, 0.01, bad_amount);
    let load = |rule: &str, fate: &str| {
        let project = project(server, rule, &csv);
        let (time, counts) = timed(|| Ok(project.json("load t in.csv")))?;
        assert_eq!([&counts["written"], &counts[fate]], [ROWS - bad, bad]);
        Ok(time)
    };
    let [parked, recorded] =
        medians(5, [&|| load(&retry_after("1m"), "waiting"), &|| load(RECORD, "recorded")])?;
    let work = format!("1M rows to PostgreSQL, of which 1% {fault} and wait a minute");
    Ok(Figure::race(&work, parked, "recorded instead", recorded))
}

fn million(server: &Postgres) -> Result<[Figure; 2]> {
    let project = project(server, &retry_after("1h"), &work::csv(ROWS, 1.0, "n/a").0);
    let megabytes = |until: &dyn Fn() -> bool, command| {
        let mut load = project.start("load", command);
        wait_until("the load gets there", until);
        let peak = peak_memory(load.0.id());
        load.signal(Signal::TERM);
        load.wait();
        peak as f64 / 1e6
    };
    let parking = megabytes(
        &|| project.read("load.err").contains("waiting rows (1000000)"),
        "load t in.csv --wait",
    );

    project.reconfigure(&retry_after("1h"), "decide = 'retry', set.amount = '0'");
    project.reconfigure("park = true", "park = true, due_per_second = 1e6, burst = 1000000");
    assert_eq!(project.json("errors retry --all")["due"], ROWS);
    let has_all = || {
        std::thread::sleep(Duration::from_secs(1));
        server.sql("SELECT count(*) FROM orders") == ROWS.to_string()
    };
    // Its silent input keeps it running.
    let sending = megabytes(&has_all, "load t");
    Ok([
        Figure::amount("Memory, parking 1M rows", parking, "MB"),
        Figure::amount("Memory, sending 1M rows that are due at once", sending, "MB"),
    ])
}

/// Rows are parked, and come due while another load is busy with a large file.
fn lateness(server: &Postgres) -> Result<Figure> {
    let project = project(server, &retry_after("4s"), &work::csv(20_000, 0.01, "-1.00").0);
    // Its ids start with nines, so that none waits behind a parked one.
    project.write(
        "large.csv",
        work::csv(2 * ROWS, 0.0, "").0.replace('\n', "\n99999").trim_end_matches('9'),
    );
    project.json("load t in.csv");
    let waiting = project.errors("--status waiting");
    let mut due = String::new();
    for row in &waiting {
        let id = row["payload"].as_str().and_then(|it| it.split(',').next()).ok_or("no payload")?;
        write!(due, ",({id}, '{}'::timestamptz)", row["next_attempt"].as_str().ok_or("no time")?)?;
    }
    server.sql(
        "ALTER TABLE orders DROP CONSTRAINT orders_amount_check, ADD arrived timestamptz DEFAULT clock_timestamp()",
    );
    Finished::of(&mut project.command("load t large.csv --wait")).exits(0);
    let found = server.sql(&format!(
        "SELECT count(*), max(extract(epoch FROM arrived - due)) \
         FROM orders JOIN (VALUES {}) AS waiting (id, due) USING (id) WHERE amount < 0",
        &due[1..]
    ));
    let (rows, seconds) = found.split_once('|').ok_or("two columns")?;
    assert_eq!(rows.parse::<usize>()?, waiting.len());
    Ok(Figure::amount(
        "The longest that a due row waits in a busy load",
        seconds.parse::<f64>()? * 1e3,
        "ms",
    ))
}
