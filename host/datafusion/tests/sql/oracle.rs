//! For generated tables, a guarded query returns what plain DataFusion returns on the good rows, and
//! the error table holds exactly the others. Which rows are good is worked out here, without SQL.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::datasource::MemTable;
use datafusion::prelude::{SessionConfig, SessionContext};
use fastrand::Rng;
use remand_datafusion::Options;
use serde_json::Value;

use crate::guarded::{Guarded, answer, payload};

const SEEDS: u64 = 12;

#[derive(Clone)]
pub(crate) struct Record {
    pub(crate) id: i64,
    pub(crate) a: Option<i64>,
    pub(crate) b: Option<i64>,
    pub(crate) s: Option<String>,
}

impl Record {
    pub(crate) fn random(id: i64, bad_share: f64, random: &mut Rng) -> Record {
        let mut pick = |bad: &[i64], good| match (random.f64() < bad_share, random.u8(..10)) {
            (true, _) => random.choice(bad).copied(),
            (false, 0) => None,
            (false, _) => Some(random.i64(good)),
        };
        let (a, b) = (pick(&[i64::MIN, 40_000], -999..999), pick(&[0, -1], 1..9));
        let s = pick(&[0, -1, 1 << 40], 1..99)
            .map(|it| if it < 0 { "n/a".into() } else { it.to_string() });
        Record { id, a, b, s }
    }

    pub(crate) fn has_null(&self) -> bool {
        self.a.is_none() || self.b.is_none() || self.s.is_none()
    }

    fn division_fails(&self) -> bool {
        self.a.zip(self.b).is_some_and(|(a, b)| a.checked_div(b).is_none())
    }

    fn cast_fails(&self) -> bool {
        self.s.as_ref().is_some_and(|s| s.parse::<i32>().is_err())
    }

    fn cast_fails_or_is_zero(&self) -> bool {
        self.cast_fails() || self.s.as_deref() == Some("0")
    }
}

/// A query, and whether a record makes it fail.
type Case = (&'static str, fn(&Record) -> bool);

const CASES: [Case; 17] = [
    ("SELECT id, a / b FROM t", Record::division_fails),
    ("SELECT id, s FROM t WHERE s::int > 50", Record::cast_fails),
    ("SELECT id, a::smallint FROM t", |it| it.a.is_some_and(|a| i16::try_from(a).is_err())),
    ("SELECT id, a / b, s::int FROM t", |it| it.division_fails() || it.cast_fails()),
    ("SELECT id, a / b FROM t WHERE s::int > 50", |it| {
        let passes = |s: &String| s.parse().is_ok_and(|s: i32| s > 50);
        it.cast_fails() || it.s.as_ref().is_some_and(passes) && it.division_fails()
    }),
    ("SELECT id FROM t WHERE a / b > 1 AND b <> 0", |it| it.b != Some(0) && it.division_fails()),
    ("SELECT id, CASE WHEN b > 0 THEN a / b ELSE s::int END FROM t", |it| {
        it.b.is_none_or(|b| b <= 0) && it.cast_fails()
    }),
    ("SELECT id, s::int + 1, 100 / s::int FROM t", Record::cast_fails_or_is_zero),
    ("SELECT id FROM t WHERE s::int + 100 / s::int > 30", Record::cast_fails_or_is_zero),
    ("SELECT s::int % 3, count(*), sum(id), max(a / b) FROM t GROUP BY 1", |it| {
        it.division_fails() || it.cast_fails()
    }),
    ("SELECT count(*), min(id), max(id), max(a / b) FROM t", Record::division_fails),
    ("SELECT id, a / b FROM t ORDER BY id DESC LIMIT 7", Record::division_fails),
    ("SELECT id, bar FROM t JOIN bars ON id % 3 = slot AND a / b > bar", Record::division_fails),
    ("SELECT x.id, a / b, bar FROM t x LEFT JOIN bars ON x.id = slot", Record::division_fails),
    ("SELECT id, a / b FROM t UNION ALL SELECT slot, bar FROM bars", Record::division_fails),
    ("SELECT id, a / b + (SELECT max(bar) FROM bars) FROM t", Record::division_fails),
    (
        "WITH q AS (SELECT id, a / b AS q FROM t) SELECT id, rank() OVER (ORDER BY q) FROM q",
        Record::division_fails,
    ),
];

/// Spreads the records over partitions, in batches of any size. If they hold no null, the columns
/// are `NOT NULL`.
pub(crate) async fn register(session: &SessionContext, records: &[Record], random: &mut Rng) {
    let nullable = records.iter().any(Record::has_null);
    let batch = |records: &[Record]| {
        let numbers = |get: fn(&Record) -> Option<i64>| -> ArrayRef {
            Arc::new(records.iter().map(get).collect::<Int64Array>())
        };
        let s = Arc::new(records.iter().map(|it| it.s.as_deref()).collect::<StringArray>());
        RecordBatch::try_from_iter_with_nullable([
            ("id", numbers(|it| Some(it.id)), false),
            ("a", numbers(|it| it.a), nullable),
            ("b", numbers(|it| it.b), nullable),
            ("s", s, nullable),
        ])
        .unwrap()
    };
    let mut partitions = vec![Vec::new(); random.usize(1..4)];
    for records in records.chunks(random.usize(1..200)) {
        let partition = random.usize(..partitions.len());
        partitions[partition].push(batch(records));
    }
    let table = MemTable::try_new(batch(&[]).schema(), partitions).unwrap();
    session.deregister_table("t").unwrap();
    session.register_table("t", Arc::new(table)).unwrap();
    let bars = "CREATE TABLE IF NOT EXISTS bars (slot BIGINT, bar BIGINT) \
                AS VALUES (0, -50), (1, 0), (2, 50)";
    session.sql(bars).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn the_answer_is_that_of_the_good_rows_and_the_errors_are_the_others() {
    let mut failures = [0; CASES.len()];
    for seed in 0..SEEDS {
        let mut random = Rng::with_seed(seed);
        let bad_share = [0.0, 0.01, 0.2, 1.0][seed as usize % 4];
        let records = (0..random.i64(1..400)).map(|id| Record::random(id, bad_share, &mut random));
        let records: Vec<_> = records.collect();
        let config = SessionConfig::new()
            .with_target_partitions(random.usize(1..5))
            .with_batch_size(random.usize(16..300));
        let guarded = Guarded::new("", config, Options::new().whole_rows(seed % 3 == 0));
        register(&guarded.session, &records, &mut random).await;
        let plain = SessionContext::new();

        for ((sql, fails), failures) in CASES.iter().zip(&mut failures) {
            let (bad, good): (Vec<_>, Vec<_>) = records.iter().cloned().partition(fails);
            // Plain DataFusion evaluates this one's division before the condition that protects it.
            let plain_sql = sql.replace("a / b > 1 AND b <> 0", "a / nullif(b, 0) > 1");
            register(&plain, &good, &mut random).await;
            let expected = answer(&plain, &plain_sql).await.unwrap();

            let earlier = guarded.errors().len();
            assert_eq!(guarded.answer(sql).await.unwrap(), expected, "seed {seed}: {sql}");
            let id = |row| serde_json::from_str::<Value>(payload(row)).unwrap()["id"].as_i64();
            let errors = guarded.errors();
            let mut recorded: Vec<_> = errors[earlier..].iter().map(id).collect();
            recorded.sort();
            let bad: Vec<_> = bad.iter().map(|it| Some(it.id)).collect();
            assert_eq!(recorded, bad, "seed {seed}: {sql}");
            assert!(errors.iter().all(|row| row.table == "t"), "seed {seed}: {sql}");
            *failures += bad.len();
        }
    }
    assert!(failures.iter().all(|count| *count > 0), "some query never failed: {failures:?}");
}
