//! The four decisions inside a query.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{DataFusionError, Result};
use datafusion::datasource::MemTable;
use datafusion::logical_expr::async_udf::{AsyncScalarUDF, AsyncScalarUDFImpl};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::prelude::SessionConfig;
use remand::{Class, Error, EscalationKind, Status};
use remand_datafusion::{Options, attach, engine_error};

use crate::guarded::{Guarded, payload};

const PRICES: &str = "SELECT id, total / units FROM orders";

fn rule(rule: &str) -> String {
    format!("[tables.orders]\npolicy = 'builtin:rules'\nsettings.rules = [{{ {rule} }}]")
}

fn timed_out() -> DataFusionError {
    io::Error::from(io::ErrorKind::TimedOut).into()
}

#[track_caller]
fn escalation(result: Result<Vec<String>>) -> EscalationKind {
    match engine_error(&result.unwrap_err()) {
        Some(Error::Escalated(cause)) => cause.kind(),
        other => panic!("no escalation: {other:?}"),
    }
}

#[tokio::test]
async fn drop_counts_the_row_and_keeps_nothing() {
    let orders = Guarded::orders("defaults.policy = 'builtin:drop'").await;
    assert_eq!(orders.answer(PRICES).await.unwrap(), ["1,3", "3,3", "4,1"]);
    assert_eq!((orders.counts().records, orders.counts().dropped), (4, 1));
    assert_eq!(orders.errors(), []);
}

#[tokio::test]
async fn escalate_fails_the_query_and_keeps_the_row() {
    let orders = Guarded::orders("defaults.policy = 'builtin:escalate'").await;
    assert_eq!(escalation(orders.answer(PRICES).await), EscalationKind::Decided);
    assert_eq!(orders.only_error().code, "expr.divide_by_zero");
}

#[tokio::test]
async fn a_spent_budget_fails_the_query() {
    let orders = Guarded::orders("defaults.budget.max_errors = 1").await;
    let answer = orders.answer("SELECT total / units, amount::int FROM orders").await;
    assert_eq!(escalation(answer), EscalationKind::OverBudget);
}

#[tokio::test]
async fn a_row_under_two_guards_is_counted_once() {
    let orders = Guarded::orders("").await;
    orders.answer("SELECT total / units FROM orders WHERE amount::int >= 0").await.unwrap();
    assert_eq!((orders.counts().records, orders.counts().recorded), (4, 2));
}

#[tokio::test]
async fn an_edit_to_null_nulls_the_failed_expression_and_keeps_the_row() {
    let orders = Guarded::orders(&rule("decide = 'retry', set_null = ['*']")).await;
    let sql = "SELECT id, units, total / units, coalesce(amount::int, -1) FROM orders";
    let answer = orders.answer(sql).await.unwrap();
    assert_eq!(answer, ["1,2,3,10", "2,0,NULL,0", "3,3,3,-1", "4,8,1,4"]);
    let statuses: Vec<_> = orders.errors().iter().map(|row| row.status).collect();
    assert_eq!(statuses, [Status::Repaired; 2]);
}

#[tokio::test]
async fn an_edit_may_put_null_where_the_inputs_have_none() {
    let orders =
        Guarded::orders(&rule("decide = 'retry', set_null = ['*']").replace("orders", "'*'")).await;
    let create =
        "CREATE TABLE strict (a BIGINT NOT NULL, b BIGINT NOT NULL) AS VALUES (6, 2), (5, 0)";
    orders.session.sql(create).await.unwrap();
    for (sql, expected) in [
        ("SELECT a / b AS q FROM strict ORDER BY q", &["3", "NULL"][..]),
        ("SELECT a FROM strict UNION ALL SELECT a / b FROM strict", &["3", "5", "6", "NULL"]),
        ("SELECT a / b, count(*) FROM strict GROUP BY 1", &["3,1", "NULL,1"]),
        ("SELECT count(a / b), sum(a / b), count(*) FROM strict", &["1,3,2"]),
        ("SELECT CASE WHEN a > 0 THEN 12 / b ELSE 0 END FROM strict", &["6", "NULL"]),
        ("SELECT x.a / x.b, x.a / y.b FROM strict x, strict y WHERE y.a = 6", &["3,3", "NULL,2"]),
        ("SELECT a FROM strict WHERE a / b > 0", &["6"]),
    ] {
        assert_eq!(orders.answer(sql).await.unwrap(), expected, "{sql}");
    }
}

#[tokio::test]
async fn an_edit_that_sets_a_value_reaches_only_the_failed_expression() {
    let orders = Guarded::orders(&rule("decide = 'retry', set.units = '1'")).await;
    let answer = orders.answer("SELECT units, total / units FROM orders WHERE id = 2").await;
    assert_eq!(answer.unwrap(), ["0,5"]);
}

#[tokio::test]
async fn an_edit_that_does_not_help_ends_in_a_record() {
    let orders = Guarded::orders(&rule("decide = 'retry', set.units = 'many'")).await;
    assert_eq!(orders.answer(PRICES).await.unwrap(), ["1,3", "3,3", "4,1"]);
    assert_eq!(orders.only_error().status, Status::Open);
}

#[tokio::test]
async fn a_retry_evaluates_the_row_again_after_its_backoff() {
    let orders = Guarded::orders(&rule("decide = 'retry', backoff = '400ms'")).await;
    let first_call = Mutex::new(None);
    orders.define_lookup(move |key| {
        let outage = first_call.lock().unwrap().get_or_insert_with(Instant::now).elapsed();
        if key == 2 && outage < Duration::from_secs(1) { Err(timed_out()) } else { Ok(key * 10) }
    });
    let answer = orders.answer("SELECT lookup(id) FROM orders").await.unwrap();
    assert_eq!(answer, ["10", "20", "30", "40"]);
    assert!((1..=4).contains(&orders.counts().retried), "{:?}", orders.counts());
    assert_eq!(orders.errors(), []);
}

#[tokio::test]
async fn an_outage_escalates_and_does_not_fill_the_error_table() {
    let orders = Guarded::orders("defaults.retry = { max_attempts = 2 }").await;
    orders.define_lookup(|_| Err(timed_out()));
    let answer = orders.answer("SELECT lookup(id) FROM orders").await;
    assert_eq!(escalation(answer), EscalationKind::RetriesExhausted);
    assert_eq!(orders.only_error().class, Class::Transient);
}

/// The identity, from a service that never answers for 3.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Remote(Signature);

impl ScalarUDFImpl for Remote {
    fn name(&self) -> &str {
        "remote"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Int64)
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        panic!("an async function was called as a blocking one")
    }
}

#[async_trait]
impl AsyncScalarUDFImpl for Remote {
    async fn invoke_async_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let keys = call.args[0].to_array(call.number_rows)?;
        if keys.as_primitive::<Int64Type>().values().contains(&3) {
            let answer = tokio::time::timeout(Duration::from_millis(1), std::future::pending());
            return answer.await.map_err(|late| DataFusionError::External(late.into()));
        }
        Ok(keys.into())
    }
}

#[tokio::test]
async fn an_async_functions_time_out_costs_one_row() {
    let orders = Guarded::orders(&rule("code = 'expr.timeout', decide = 'record'")).await;
    let remote = Remote(Signature::exact(vec![DataType::Int64], Volatility::Volatile));
    orders.session.register_udf(AsyncScalarUDF::new(Arc::new(remote)).into_scalar_udf());

    assert_eq!(orders.answer("SELECT remote(id) + 1 FROM orders").await.unwrap(), ["2", "3", "5"]);
    let row = orders.only_error();
    assert_eq!((payload(&row), &*row.attributes["expression"]), (r#"{"id":3}"#, "remote(id)"));
    let answer = orders.answer("SELECT id FROM orders WHERE remote(id) > 1").await;
    assert_eq!(answer.unwrap(), ["2", "4"]);
}

#[tokio::test]
async fn one_partitions_backoff_does_not_hold_up_another() {
    let config = SessionConfig::new().with_target_partitions(2);
    let orders = Guarded::new(&rule("decide = 'retry', backoff = '50ms'"), config, Options::new());
    let batch = |id| {
        RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![id])) as ArrayRef)])
            .unwrap()
    };
    let table = MemTable::try_new(batch(0).schema(), vec![vec![batch(0)], vec![batch(1)]]).unwrap();
    orders.session.register_table("orders", Arc::new(table)).unwrap();

    // Each row fails until the other has been tried.
    let (tried, calls) = ([false, false].map(AtomicBool::new), Arc::new(AtomicUsize::new(0)));
    let counted = Arc::clone(&calls);
    orders.define_lookup(move |key| {
        counted.fetch_add(1, SeqCst);
        tried[key as usize].store(true, SeqCst);
        if tried[1 - key as usize].load(SeqCst) { Ok(key) } else { Err(timed_out()) }
    });
    assert_eq!(orders.answer("SELECT lookup(id) FROM orders").await.unwrap(), ["0", "1"]);
    assert!(orders.counts().retried >= 1 && calls.load(SeqCst) >= 3);
}

#[tokio::test]
async fn rows_are_on_disk_when_the_answer_comes_even_under_a_limit() {
    let orders = Guarded::orders("").await;
    assert_eq!(orders.answer(&format!("{PRICES} LIMIT 2")).await.unwrap(), ["1,3", "3,3"]);

    // A copy of the open store is what a kill would leave.
    let copy = orders.project.program("cp").args(["-r", "errors", "copy"]).status().unwrap();
    assert!(copy.success());
    let copy = remand::ErrorTable::open(orders.project.path("copy")).unwrap();
    assert_eq!(copy.rows(&remand::Filter::new()).map(Result::unwrap).count(), 1);
}

#[tokio::test]
async fn attaching_twice_is_refused() {
    let orders = Guarded::orders("").await;
    let again = attach(&orders.session, &orders.engine, Options::new()).unwrap_err();
    assert!(again.to_string().contains("already attached"), "{again}");
}
