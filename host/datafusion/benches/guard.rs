//! Plain DataFusion beside a guarded session, with 0%, 0.1% and 10% of the rows failing.
//!
//! Plain DataFusion cannot run a query with a failing row, so it is given the good rows alone. Both
//! must come to the same answer. The arguments are the number of rows, the number of rounds, and any
//! other numbers of failing rows per thousand.

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use datafusion::arrow::compute::sum;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::datasource::MemTable;
use datafusion::prelude::{SessionConfig, SessionContext};
use remand::{Config, Engine};
use remand_datafusion::{Options, attach};
use tokio::runtime::{Builder, Runtime};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const QUERIES: [(&str, &str); 3] = [
    ("projection", "SELECT total / units, id FROM orders"),
    ("filter", "SELECT id FROM orders WHERE CAST(amount AS BIGINT) > 500"),
    ("aggregate", "SELECT sum(total / units) FROM orders GROUP BY id % 100"),
];
const FAILING_PER_THOUSAND: [i64; 3] = [0, 1, 100];
const BATCH: usize = 8192;

fn main() -> Result<()> {
    let mut numbers = std::env::args().filter_map(|argument| argument.parse().ok());
    let (rows, rounds) = (numbers.next().unwrap_or(1_000_000), numbers.next().unwrap_or(9));
    let chosen: Vec<_> = numbers.collect();
    let shares = if chosen.is_empty() { &FAILING_PER_THOUSAND } else { &chosen[..] };
    let runtime = Builder::new_current_thread().enable_all().build()?;

    println!("{rows} rows, one partition, the best of {rounds} rounds");
    println!("query       failing    plain ms  guarded ms  ratio");
    for per_thousand in shares.iter().copied() {
        let mut random = fastrand::Rng::with_seed(1);
        let all: Vec<_> = (0..rows).map(|id| (id, random.i64(0..1000) < per_thousand)).collect();
        let good: Vec<_> = all.iter().copied().filter(|(_, fails)| !fails).collect();
        let (plain, failing) = (session(&good)?, (all.len() - good.len()) as u64);

        for (name, sql) in QUERIES {
            let (scratch, mut config) = (tempfile::tempdir()?, Config::default());
            config.store.path = scratch.path().join("errors");
            let (engine, guarded) = (Engine::open(config)?, session(&all)?);
            attach(&guarded, &engine, Options::new())?;

            let (mut plain_best, mut guarded_best) = (Duration::MAX, Duration::MAX);
            for round in 1..=rounds as u64 {
                let (plain_time, expected) = measure(&runtime, &plain, sql)?;
                let (guarded_time, answer) = measure(&runtime, &guarded, sql)?;
                assert_eq!(checksum(&answer), checksum(&expected), "{sql}");
                assert_eq!(engine.table("orders")?.status().counts.recorded, round * failing);
                plain_best = plain_best.min(plain_time);
                guarded_best = guarded_best.min(guarded_time);
            }
            let [plain_ms, guarded_ms] =
                [plain_best, guarded_best].map(|it| it.as_secs_f64() * 1e3);
            let (percent, ratio) = (per_thousand as f64 / 10.0, guarded_ms / plain_ms);
            println!("{name:<11} {percent:>6}% {plain_ms:>11.1} {guarded_ms:>11.1} {ratio:>6.2}");
        }
    }
    Ok(())
}

/// From the SQL text to the last row. Never inlined, so that callgrind can count it alone.
#[inline(never)]
fn measure(
    runtime: &Runtime,
    session: &SessionContext,
    sql: &str,
) -> Result<(Duration, Vec<RecordBatch>)> {
    let start = Instant::now();
    let answer = runtime.block_on(async { session.sql(sql).await?.collect().await })?;
    Ok((start.elapsed(), answer))
}

fn checksum(answer: &[RecordBatch]) -> (usize, i64) {
    let total = |batch: &RecordBatch| sum(batch.column(0).as_primitive::<Int64Type>());
    (answer.iter().map(RecordBatch::num_rows).sum(), answer.iter().filter_map(total).sum())
}

/// A table with a row for each id, which fails every query or none.
fn session(rows: &[(i64, bool)]) -> Result<SessionContext> {
    let batch = |rows: &[(i64, bool)]| {
        let numbers = |value: fn(&(i64, bool)) -> i64| -> ArrayRef {
            Arc::new(Int64Array::from_iter_values(rows.iter().map(value)))
        };
        let amount = |&(id, fails): &(i64, bool)| match fails {
            true => "n/a".to_owned(),
            false => (id % 1000).to_string(),
        };
        RecordBatch::try_from_iter([
            ("id", numbers(|(id, _)| *id)),
            ("total", numbers(|(id, _)| id * 7 % 10_007)),
            ("units", numbers(|&(id, fails)| if fails { 0 } else { 1 + id % 9 })),
            ("amount", Arc::new(StringArray::from_iter_values(rows.iter().map(amount)))),
        ])
    };
    let batches = rows.chunks(BATCH).map(batch).collect::<std::result::Result<Vec<_>, _>>()?;
    let schema = batches.first().ok_or("the table needs some good rows")?.schema();
    let session = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
    session.register_table("orders", Arc::new(MemTable::try_new(schema, vec![batches])?))?;
    Ok(session)
}
