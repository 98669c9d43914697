//! From a failure to a durable row, 1,000 rows to a sync. Only Remand also asks a policy.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Duration;

use remand::{Attempts, Engine, Filter, Outcome};
use uuid::Uuid;

use crate::report::{Figure, medians, timed};
use crate::{Peers, Result, work};

const ROWS: u64 = 300_000;
/// How many rows each contestant writes between two syncs.
pub const ROWS_PER_SYNC: usize = 1000;
/// The bad columns of each row.
pub const COLUMNS: &str = r#"[{"name":"amount","value":"n/a"}]"#;

pub(crate) fn run(peers: &dyn Peers) -> Result<Vec<Figure>> {
    let payloads = work::payloads(ROWS);
    let in_scratch = |contestant: &dyn Fn(&Path, &[String]) -> Result<Duration>| {
        contestant(tempfile::tempdir()?.path(), &payloads)
    };
    let sqlite = |dir: &Path, payloads: &[String]| peers.sqlite(dir, payloads);
    let [ours, sqlite, file] =
        medians(5, [&|| in_scratch(&remand), &|| in_scratch(&sqlite), &|| in_scratch(&file)])?;
    let work = "300k failures to durable rows";
    Ok(vec![
        Figure::race(work, ours, "SQLite", sqlite),
        Figure::race(work, ours, "an append-only file", file),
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
