//! From a failure to a durable row, 1,000 rows to a sync. Only Remand also asks a policy.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use remand::{Attempts, Engine, Filter, Outcome};
use rusqlite::{Connection, params};
use uuid::Uuid;

use crate::report::{Figure, medians, timed};
use crate::{Result, work};

const ROWS: u64 = 300_000;
const ROWS_PER_SYNC: usize = 1000;
const COLUMNS: &str = r#"[{"name":"amount","value":"n/a"}]"#;

pub(crate) fn run() -> Result<Vec<Figure>> {
    let payloads = work::payloads(ROWS);
    let in_scratch = |contestant: fn(&Path, &[String]) -> Result<Duration>| {
        contestant(tempfile::tempdir()?.path(), &payloads)
    };
    let [ours, sqlite, file] =
        medians(5, [&|| in_scratch(remand), &|| in_scratch(sqlite), &|| in_scratch(file)])?;
    let work = "300k failures to durable rows";
    Ok(vec![
        Figure::race(work, ours, "SQLite", sqlite, 2.5),
        Figure::race(work, ours, "an append-only file", file, 0.5),
    ])
}

fn remand(dir: &Path, payloads: &[String]) -> Result<Duration> {
    let engine = Engine::open(work::config(dir))?;
    let table = engine.table("orders")?;
    let (time, ()) = timed(|| {
        for group in payloads.chunks(ROWS_PER_SYNC) {
            for (line, payload) in (1..).zip(group) {
                let outcome = table.handle(&work::failure(payload, line), &mut Attempts::new())?;
                assert!(matches!(outcome, Outcome::Recorded(_)));
            }
            engine.sync()?;
        }
        Ok(())
    })?;
    assert_eq!(engine.errors().summary(&Filter::new())?.rows, ROWS);
    Ok(time)
}

fn sqlite(dir: &Path, payloads: &[String]) -> Result<Duration> {
    let mut database = Connection::open(dir.join("errors.db"))?;
    database.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
         CREATE TABLE errors (id BLOB PRIMARY KEY, time, table_name, job, operator, stage, class, code, severity,
             message, columns, source, line, payload, payload_len, truncated, attempts, policy, policy_sha256,
             reason, status);
         CREATE INDEX by_cause ON errors (table_name, code, time);",
    )?;
    let insert = "INSERT INTO errors VALUES (?, ?, 'orders', NULL, NULL, 'parse', 'data', ?, 'error', ?, ?, \
                  'orders.jsonl', ?, ?, 250, 0, 1, 'builtin:standard', ?, '', 'open')";
    let (time, ()) = timed(|| {
        for group in payloads.chunks(ROWS_PER_SYNC) {
            let transaction = database.transaction()?;
            let mut insert = transaction.prepare_cached(insert)?;
            for (line, payload) in (1i64..).zip(group) {
                let (id, time) = (
                    Uuid::now_v7().into_bytes(),
                    SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis() as i64,
                );
                insert.execute(params![
                    id,
                    time,
                    work::CODE,
                    work::MESSAGE,
                    COLUMNS,
                    line,
                    payload,
                    [7u8; 32]
                ])?;
            }
            drop(insert);
            transaction.commit()?;
        }
        Ok(())
    })?;
    assert_eq!(
        database.query_row("SELECT count(*) FROM errors", [], |row| row.get::<_, i64>(0))?,
        ROWS as i64
    );
    Ok(time)
}

fn file(dir: &Path, payloads: &[String]) -> Result<Duration> {
    let path = dir.join("errors.log");
    let mut file = BufWriter::with_capacity(1 << 20, File::create(&path)?);
    let (time, ()) = timed(|| {
        for group in payloads.chunks(ROWS_PER_SYNC) {
            for (line, payload) in (1..).zip(group) {
                let (id, code, message) = (Uuid::now_v7(), work::CODE, work::MESSAGE);
                writeln!(
                    file,
                    "{id}\torders\tparse\tdata\t{code}\terror\t{message}\t{COLUMNS}\torders.jsonl\t{line}\t{payload}"
                )?;
            }
            file.flush()?;
            file.get_ref().sync_data()?;
        }
        Ok(())
    })?;
    assert_eq!(std::fs::read_to_string(path)?.lines().count() as u64, ROWS);
    Ok(time)
}
