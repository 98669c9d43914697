//! An error table in SQLite.

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use remand_benches::{CODE, COLUMNS, MESSAGE, ROWS_PER_SYNC, Result, timed};
use rusqlite::{Connection, params};
use uuid::Uuid;

pub(crate) fn write(dir: &Path, payloads: &[String]) -> Result<Duration> {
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
                insert
                    .execute(params![id, time, CODE, MESSAGE, COLUMNS, line, payload, [7u8; 32]])?;
            }
            drop(insert);
            transaction.commit()?;
        }
        Ok(())
    })?;
    assert_eq!(
        database.query_row("SELECT count(*) FROM errors", [], |row| row.get::<_, i64>(0))?,
        payloads.len() as i64
    );
    Ok(time)
}
