//! Generated queries give the answers and the error rows that are worked out here, without SQL.

use std::collections::BTreeMap;

use datafusion::prelude::SessionConfig;
use fastrand::Rng;
use remand_datafusion::Options;
use serde_json::Value;

use crate::guarded::{Guarded, payload};
use crate::model::{Condition, Number, Trial};
use crate::oracle::{Record, register};

const SEEDS: u64 = 12;
const REPAIR: &str = "[tables.t]\npolicy = 'builtin:rules'\nretry.max_attempts = 20\n\
                      settings.rules = [{ decide = 'retry', set_null = ['*'] }]";

/// The random parts of a query.
struct Parts {
    x: Number,
    y: Number,
    filter: Condition,
    protective: Condition,
    conditions: Vec<Condition>,
}

/// A record's id, and the two values that a query reads from it.
type Read = (i64, [Option<i64>; 2]);

struct Shape {
    /// With `$x`, `$y`, `$filter`, `$protective` and `$conditions` for the parts.
    sql: &'static str,
    reads: fn(&Parts, &mut Trial<'_>) -> [Option<i64>; 2],
    answer: fn(Vec<Read>) -> Vec<Vec<Option<i64>>>,
}

const SHAPES: [Shape; 14] = [
    Shape {
        sql: "SELECT id, $x AS x, $y AS y FROM t WHERE $conditions",
        reads: x_and_y,
        answer: |rows| rows.into_iter().map(|(id, [x, y])| vec![Some(id), x, y]).collect(),
    },
    Shape {
        sql: "SELECT id, coalesce(x, 1) FROM (SELECT id, $x AS x FROM t WHERE $conditions)",
        reads: x_alone,
        answer: |rows| rows.into_iter().map(|(id, [x, _])| vec![Some(id), x.or(Some(1))]).collect(),
    },
    Shape {
        sql: "SELECT count(id), max(id), sum($x) FILTER (WHERE $filter), \
              max($x) FILTER (WHERE $filter) AS most FROM t WHERE $conditions",
        reads: |parts, trial| [filtered_x(parts, trial), None],
        answer: |rows| {
            let (last, most) = (rows.iter().map(|it| it.0).max(), xs(&rows).max());
            vec![vec![Some(rows.len() as i64), last, sum(&rows), most]]
        },
    },
    Shape {
        sql: "SELECT 0 + $y, max(id), sum($x) FROM t WHERE $conditions GROUP BY 1",
        reads: x_and_y,
        answer: |rows| by_y(&rows).map(|(y, rows)| totals(y, &rows)).collect(),
    },
    Shape {
        sql: "SELECT 0 + $y, max(id), sum($x) FROM t WHERE $conditions GROUP BY ROLLUP (0 + $y) \
              HAVING max(id) >= 0",
        reads: x_and_y,
        answer: |rows| {
            let all = (!rows.is_empty()).then(|| totals(None, &rows));
            by_y(&rows).map(|(y, rows)| totals(y, &rows)).chain(all).collect()
        },
    },
    Shape {
        sql: "SELECT id FROM t WHERE $conditions ORDER BY $x NULLS FIRST, id LIMIT 9",
        reads: x_alone,
        answer: |mut rows| {
            rows.sort_by_key(|(id, [x, _])| (*x, *id));
            ids(rows.into_iter().take(9))
        },
    },
    Shape {
        sql: "SELECT id, $x FROM t WHERE $conditions ORDER BY id DESC LIMIT 5",
        reads: x_alone,
        answer: |rows| rows.iter().rev().take(5).map(|(id, [x, _])| vec![Some(*id), *x]).collect(),
    },
    Shape {
        sql: "SELECT id, max(id) OVER (), sum($x) FILTER (WHERE $filter) OVER (PARTITION BY $y) \
              FROM t WHERE $conditions",
        reads: |parts, trial| [filtered_x(parts, trial), trial.number(&parts.y)],
        answer: |rows| {
            let (last, groups) = (rows.last().map(|it| it.0), BTreeMap::from_iter(by_y(&rows)));
            rows.iter().map(|(id, [_, y])| vec![Some(*id), last, sum(&groups[y])]).collect()
        },
    },
    Shape {
        sql: "SELECT id, row_number() OVER (ORDER BY $y NULLS FIRST, id), sum($x) OVER () \
              FROM t WHERE $conditions",
        reads: x_and_y,
        answer: |mut rows| {
            rows.sort_by_key(|(id, [_, y])| (*y, *id));
            rows.iter()
                .zip(1..)
                .map(|(it, place)| vec![Some(it.0), Some(place), sum(&rows)])
                .collect()
        },
    },
    Shape {
        sql: "SELECT id, bar FROM t JOIN bars ON $x = slot WHERE $conditions",
        reads: x_alone,
        answer: |rows| {
            rows.iter().filter_map(|it| Some(vec![Some(it.0), Some(bar(it.1[0])?)])).collect()
        },
    },
    Shape {
        sql: "SELECT id, bar FROM t LEFT JOIN bars ON $protective AND $x = slot WHERE $conditions",
        reads: |parts, trial| {
            [trial.holds(&parts.protective).then(|| trial.number(&parts.x)).flatten(), None]
        },
        answer: |rows| rows.into_iter().map(|(id, [x, _])| vec![Some(id), bar(x)]).collect(),
    },
    Shape {
        sql: "SELECT id FROM t WHERE $conditions AND $x IN (SELECT slot FROM bars)",
        reads: x_alone,
        answer: |rows| ids(rows.into_iter().filter(|(_, [x, _])| bar(*x).is_some())),
    },
    Shape {
        sql: "SELECT id FROM t WHERE $conditions AND $x NOT IN (SELECT slot FROM bars)",
        reads: x_alone,
        answer: |rows| ids(rows.into_iter().filter(|(_, [x, _])| x.is_some() && bar(*x).is_none())),
    },
    Shape {
        sql: "SELECT DISTINCT id FROM t JOIN bars ON id % 3 = slot AND $x > bar WHERE $conditions",
        reads: x_alone,
        answer: |rows| ids(rows.into_iter().filter(|(id, [x, _])| *x > bar(Some(id % 3)))),
    },
];

fn x_alone(parts: &Parts, trial: &mut Trial<'_>) -> [Option<i64>; 2] {
    [trial.number(&parts.x), None]
}

fn x_and_y(parts: &Parts, trial: &mut Trial<'_>) -> [Option<i64>; 2] {
    [trial.number(&parts.x), trial.number(&parts.y)]
}

fn filtered_x(parts: &Parts, trial: &mut Trial<'_>) -> Option<i64> {
    trial.holds(&parts.filter).then(|| trial.number(&parts.x)).flatten()
}

fn xs(rows: &[Read]) -> impl Iterator<Item = i64> {
    rows.iter().filter_map(|(_, [x, _])| *x)
}

fn sum(rows: &[Read]) -> Option<i64> {
    xs(rows).reduce(i64::wrapping_add)
}

fn totals(key: Option<i64>, rows: &[Read]) -> Vec<Option<i64>> {
    vec![key, rows.last().map(|it| it.0), sum(rows)]
}

fn by_y(rows: &[Read]) -> impl Iterator<Item = (Option<i64>, Vec<Read>)> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    rows.iter().for_each(|row| groups.entry(row.1[1]).or_default().push(*row));
    groups.into_iter()
}

fn ids(rows: impl Iterator<Item = Read>) -> Vec<Vec<Option<i64>>> {
    rows.map(|(id, _)| vec![Some(id)]).collect()
}

/// What the table `bars` holds.
fn bar(slot: Option<i64>) -> Option<i64> {
    slot.filter(|slot| (0..3).contains(slot)).map(|slot| 50 * (slot - 1))
}

impl Parts {
    fn random(random: &mut Rng) -> Parts {
        Parts {
            x: Number::random(2, random),
            y: Number::random(1, random),
            filter: Condition::random(1, random),
            protective: Condition::protective(random),
            conditions: (0..random.u8(..4)).map(|_| Condition::random(1, random)).collect(),
        }
    }

    fn sql(&self, shape: &Shape) -> String {
        let conditions = self.conditions.iter().map(|it| format!(" AND {it}"));
        (shape.sql.replace("$x", &self.x.to_string()))
            .replace("$y", &self.y.to_string())
            .replace("$filter", &self.filter.to_string())
            .replace("$protective", &self.protective.to_string())
            .replace("$conditions", &format!("true{}", conditions.collect::<String>()))
    }

    /// The sorted lines of the answer, and the ids of the records that fail.
    fn expect(&self, shape: &Shape, records: &[Record], repairs: bool) -> (Vec<String>, Vec<i64>) {
        let (mut rows, mut failed) = (Vec::new(), Vec::new());
        for record in records {
            let mut trial = Trial { record, has_failed: false };
            let read = trial.meets_all(&self.conditions).then(|| (shape.reads)(self, &mut trial));
            rows.extend(read.filter(|_| repairs || !trial.has_failed).map(|it| (record.id, it)));
            failed.extend(trial.has_failed.then_some(record.id));
        }
        let cell = |value: Option<i64>| value.map_or("NULL".into(), |it| it.to_string());
        let line = |row: Vec<_>| row.into_iter().map(cell).collect::<Vec<_>>().join(",");
        let mut lines: Vec<_> = (shape.answer)(rows).into_iter().map(line).collect();
        lines.sort();
        (lines, failed)
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn generated_queries_give_the_answers_and_the_errors_of_the_model() {
    let mut failures = [0; SHAPES.len()];
    for seed in 0..SEEDS {
        let mut random = Rng::with_seed(seed);
        let (repairs, has_nulls) = (seed % 2 == 0, seed % 4 < 2);
        let records = (0..40).map(|id| Record::random(id, 0.15, &mut random));
        let records: Vec<_> = records.filter(|it| has_nulls || !it.has_null()).collect();
        let config = SessionConfig::new().with_target_partitions(random.usize(1..4));
        let options = Options::new().whole_rows(random.bool());
        let guarded = Guarded::new(if repairs { REPAIR } else { "" }, config, options);
        register(&guarded.session, &records, &mut random).await;

        let mut earlier = 0;
        for (shape, failures) in SHAPES.iter().zip(&mut failures) {
            let parts = Parts::random(&mut random);
            let (sql, (lines, failed)) = (parts.sql(shape), parts.expect(shape, &records, repairs));
            let answer = guarded.answer(&sql).await.map_err(|error| error.to_string());
            let errors = guarded.errors().split_off(earlier);
            earlier += errors.len();

            let id = |row| serde_json::from_str::<Value>(payload(row)).unwrap()["id"].as_i64();
            let mut kept: Vec<_> = errors.iter().map(|row| id(row).unwrap()).collect();
            kept.sort();
            if repairs {
                // The row stays, and so may be repaired at more than one step.
                kept.dedup();
            }
            assert_eq!((answer, &kept), (Ok(lines), &failed), "seed {seed}: {sql}");
            assert!(errors.iter().all(|row| !payload(row).contains("__")), "seed {seed}: {sql}");
            *failures += failed.len();
        }
    }
    assert!(failures.iter().all(|count| *count > 0), "some shape never failed: {failures:?}");
}
