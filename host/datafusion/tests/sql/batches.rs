//! Many bad rows in a batch, and many batches with bad rows.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::datasource::MemTable;
use datafusion::prelude::SessionConfig;
use futures_util::StreamExt;
use remand::{ErrorTable, Filter, Row};
use remand_datafusion::{Options, engine_error};

use crate::guarded::{Guarded, payload};

const BATCHES: usize = 40;
const PRICES: &str = "SELECT 6 / units FROM orders";

/// One partition, in which each batch has one good row and one bad.
fn orders(config: &str) -> Guarded {
    let session = SessionConfig::new().with_target_partitions(1);
    let orders = Guarded::new(config, session, Options::new());
    let units: ArrayRef = Arc::new(Int64Array::from(vec![0, 2]));
    let batch = RecordBatch::try_from_iter([("units", units)]).unwrap();
    let table = MemTable::try_new(batch.schema(), vec![vec![batch; BATCHES]]).unwrap();
    orders.session.register_table("orders", Arc::new(table)).unwrap();
    orders
}

#[tokio::test]
async fn rows_that_are_found_together_are_described_as_those_found_alone() {
    let guarded = Guarded::new("", SessionConfig::new().with_target_partitions(1), Options::new());
    guarded.define_lookup(Ok);
    let create = "CREATE TABLE t (id BIGINT, s TEXT, n BIGINT, f DOUBLE) AS VALUES \
                  (1, '1', 1, 1.5), (2, 'x', 0, 'NaN'), (3, 'x', NULL, 1e30), (4, 'é\"', 300, NULL), \
                  (5, NULL, 0, 0), (6, '0', -1, 'inf'), (7, '2024-02-30', 7, 2), (8, '1e9', 0, 3)";
    guarded.session.sql(create).await.unwrap();
    let mut earlier = 0;
    let mut outcome = async |sql: String| {
        let answer = guarded.answer(&sql).await.expect(&sql);
        let errors = guarded.errors().split_off(earlier);
        earlier += errors.len();
        assert!(!errors.is_empty(), "{sql}");
        let said = |it: &Row| {
            format!("{:?}", (&it.code, &it.message, &it.columns, &it.attributes, payload(it)))
        };
        (answer, errors.iter().map(said).collect::<Vec<_>>())
    };
    for expr in [
        "s::int / n",
        "s::double",
        "s::decimal(5, 2) % n::decimal(4, 1)",
        "s::date",
        "s::timestamp",
        "s::boolean",
        "n::tinyint, f::int",
        "f::decimal(6, 2)",
        "abs(id % n) IN (0, 1, 2, 3)",
        "n = 0 OR s::int > 0",
        "n <> 0 AND id / n > s::int",
        "CASE n WHEN 0 THEN 0 ELSE s::int END",
    ] {
        // A volatile function has its batch searched by halving.
        let alone = outcome(format!("SELECT lookup(id), {expr} FROM t")).await;
        assert_eq!(outcome(format!("SELECT id, {expr} FROM t")).await, alone, "{expr}");
    }
}

#[tokio::test]
async fn no_batch_moves_on_before_its_error_rows_are_on_disk() {
    let orders = orders("");
    let mut batches = orders.session.sql(PRICES).await.unwrap().execute_stream().await.unwrap();
    for received in 1..=BATCHES {
        assert_eq!(batches.next().await.unwrap().unwrap().num_rows(), 1);
        if [1, 2, BATCHES].contains(&received) {
            // A copy of the open store is what a kill would leave.
            let name = format!("copy-{received}");
            let copy = orders.project.program("cp").args(["-r", "errors", &name]).status();
            assert!(copy.unwrap().success());
            let copy = ErrorTable::open(orders.project.path(&name)).unwrap();
            assert!(copy.rows(&Filter::new()).map(Result::unwrap).count() >= received);
        }
    }
    assert!(batches.next().await.is_none());
}

#[tokio::test]
async fn an_escalation_comes_after_the_batches_before_it_and_ends_the_reading() {
    let orders = orders("defaults.budget.max_errors = 5");
    let batches = orders.session.sql(PRICES).await.unwrap().execute_stream().await.unwrap();
    let batches: Vec<_> = batches.collect().await;
    let [good @ .., Err(error)] = &batches[..] else { panic!("{batches:?}") };
    assert!(good.len() == 5 && good.iter().all(Result::is_ok), "{good:?}");
    assert!(engine_error(error).is_some(), "{error}");
    assert_eq!(orders.errors().len(), 6);
}

#[tokio::test]
async fn under_a_limit_no_batch_is_read_ahead() {
    let orders = orders("");
    assert_eq!(orders.answer(&format!("{PRICES} LIMIT 2")).await.unwrap(), ["3", "3"]);
    assert_eq!(orders.errors().len(), 2);
}
