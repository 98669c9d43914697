//! What an error row says, and what is never blamed on a row.

use std::io;

use datafusion::common::{DataFusionError, exec_err};
use remand::{Class, Row};
use remand_datafusion::{NO_TABLE, Options, engine_error};

use crate::guarded::{Guarded, payload};

fn columns(row: &Row) -> Vec<String> {
    row.columns.iter().map(|it| format!("{}={}", it.name, it.value.as_deref().unwrap())).collect()
}

#[tokio::test]
async fn the_row_holds_what_it_takes_to_reproduce_the_failure() {
    let orders = Guarded::orders("").await;
    orders.answer("SELECT o.id, 1 + o.total / o.units FROM orders o").await.unwrap();

    let row = orders.only_error();
    assert_eq!((&*row.table, &*row.stage, row.class), ("orders", "expression", Class::Data));
    assert_eq!(
        (row.job.as_deref(), row.operator.as_deref()),
        (Some("nightly"), Some("projection"))
    );
    assert_eq!(payload(&row), r#"{"id":2,"total":5,"units":0}"#);
    assert_eq!(columns(&row), ["total=5", "units=0"]);
    assert_eq!(row.attributes["failed"], "total / units");

    let again = format!("SELECT {} FROM orders", row.attributes["expression"]);
    assert_eq!(orders.answer(&again).await.unwrap(), ["2", "4", "4"]);
}

#[tokio::test]
async fn only_the_column_that_was_read_is_at_fault_in_a_join_or_a_case() {
    for sql in [
        "SELECT a.amount, b.amount::int FROM orders a JOIN orders b ON a.id + 1 = b.id",
        "SELECT id, total, CASE WHEN units > 0 THEN amount::int ELSE 0 END FROM orders",
    ] {
        let orders = Guarded::orders("").await;
        orders.answer(sql).await.unwrap();
        let row = orders.only_error();
        assert_eq!((&*row.code, columns(&row)), ("cast.invalid", vec!["amount=n/a".into()]));
    }
}

#[tokio::test]
async fn the_message_holds_every_cause_once() {
    #[derive(Debug, thiserror::Error)]
    #[error("no rate")]
    struct NoRate(#[source] std::num::ParseIntError);

    let orders = Guarded::orders("").await;
    orders.define_lookup(|key| {
        let rate = if key == 2 { "" } else { "1" };
        rate.parse().map_err(|cause| DataFusionError::External(Box::new(NoRate(cause))))
    });
    orders.answer("SELECT lookup(id) + 1 FROM orders").await.unwrap();
    assert_eq!(orders.only_error().message, "no rate: cannot parse integer from empty string");
}

#[tokio::test]
async fn whole_rows_keeps_the_columns_that_the_query_does_not_read() {
    for sql in [
        "SELECT total / units FROM orders",
        "SELECT 1 FROM orders o WHERE o.total / o.units > 1",
        "SELECT sum(total / units) FROM orders WHERE id < 3",
        "SELECT total + 1, (total + 1) / units FROM orders",
    ] {
        let orders = Guarded::orders_with("", Options::new().whole_rows(true)).await;
        orders.answer(sql).await.unwrap();
        let whole = r#"{"id":2,"total":5,"units":0,"amount":"0"}"#;
        assert_eq!(payload(&orders.only_error()), whole, "{sql}");
    }
}

#[tokio::test]
async fn a_part_that_expressions_share_is_written_out() {
    let orders = Guarded::orders("").await;
    orders
        .answer("SELECT amount::int + 1, 100 / amount::int FROM orders WHERE id < 3")
        .await
        .unwrap();
    let row = orders.only_error();
    assert_eq!(
        (payload(&row), columns(&row)),
        (r#"{"id":2,"amount":"0"}"#, vec!["amount=0".into()])
    );
    assert!(!format!("{:?}", row.attributes).contains("__"), "{:?}", row.attributes);
}

#[tokio::test]
async fn each_cause_has_its_code_and_each_operator_its_name() {
    let orders = Guarded::orders("").await;
    orders.define_lookup(|key| if key == 4 { exec_err!("no such key") } else { Ok(key) });
    for (sql, code, operator) in [
        ("SELECT total % units FROM orders", "expr.divide_by_zero", "projection"),
        ("SELECT (id - 9223372036854775807 - 2) / -1 FROM orders", "expr.overflow", "projection"),
        ("SELECT id FROM orders WHERE amount::int > 1", "cast.invalid", "filter"),
        ("SELECT sum((total * 15)::tinyint) FROM orders", "cast.range", "aggregate"),
        ("SELECT lookup(id) FROM orders", "expr.failed", "projection"),
        (
            "SELECT 1 FROM orders a JOIN orders b ON a.id = b.id AND a.total / b.units > 0",
            "expr.divide_by_zero",
            "join",
        ),
    ] {
        let earlier = orders.errors().len();
        orders.answer(sql).await.unwrap();
        let errors = orders.errors();
        let [row] = &errors[earlier..] else { panic!("{sql}: {errors:?}") };
        assert_eq!((&*row.code, row.operator.as_deref()), (code, Some(operator)), "{sql}");
    }
}

#[tokio::test]
async fn a_failure_goes_to_the_table_that_its_column_came_from() {
    let orders = Guarded::orders("").await;
    orders
        .session
        .sql("CREATE TABLE rates (id BIGINT, rate TEXT) AS VALUES (1, '?')")
        .await
        .unwrap();
    orders.answer("SELECT total, r.rate::int FROM orders JOIN rates r USING (id)").await.unwrap();
    orders.answer("SELECT 1 / column1 FROM (VALUES (0), (1))").await.unwrap();
    let tables: Vec<_> = orders.errors().into_iter().map(|row| row.table).collect();
    assert_eq!(tables, ["rates", NO_TABLE]);

    let orders = Guarded::orders_with("", Options::new().table("prices")).await;
    orders.answer("SELECT total / units FROM orders").await.unwrap();
    assert_eq!(orders.only_error().table, "prices");
}

#[tokio::test]
async fn the_query_of_an_insert_is_guarded() {
    let orders = Guarded::orders("").await;
    orders.session.sql("CREATE TABLE prices (price BIGINT NOT NULL)").await.unwrap();
    orders.answer("INSERT INTO prices SELECT total / units FROM orders").await.unwrap();
    assert_eq!(orders.answer("SELECT * FROM prices").await.unwrap(), ["1", "3", "3"]);
    assert_eq!(orders.only_error().code, "expr.divide_by_zero");
}

#[tokio::test]
async fn memory_io_and_bugs_fail_the_query_and_no_row() {
    let errors: [fn() -> DataFusionError; 4] = [
        || DataFusionError::ResourcesExhausted("out of memory".into()),
        || io::Error::from(io::ErrorKind::StorageFull).into(),
        || DataFusionError::External(Box::new(io::Error::from(io::ErrorKind::PermissionDenied))),
        || DataFusionError::Internal("a bug".into()),
    ];
    for error in errors {
        let orders = Guarded::orders("").await;
        orders.define_lookup(move |key| if key == 2 { Err(error()) } else { Ok(key) });
        let failed = orders.answer("SELECT lookup(id) FROM orders").await.unwrap_err();
        assert_eq!(failed.find_root().to_string(), error().to_string());
        assert_eq!(orders.errors(), []);
    }
}

#[tokio::test]
async fn a_wrong_query_and_an_uncovered_operator_fail_as_in_plain_datafusion() {
    let orders = Guarded::orders("").await;
    for sql in [
        "SELECT missing FROM orders",
        "SELECT id + 1 / 0 FROM orders",
        "SELECT total / id + 'x'::int FROM orders",
        "SELECT id FROM orders WHERE regexp_like(amount, '(')",
        "SELECT id FROM orders WHERE amount ~ '('",
        "SELECT 1 FROM orders a LEFT JOIN orders b ON a.id = b.id AND a.total / a.units > 1",
        "SELECT a.id, b.id FROM orders a LEFT JOIN orders b ON a.total / b.units > 1",
    ] {
        let failed = orders.answer(sql).await.expect_err(sql);
        assert!(engine_error(&failed).is_none(), "{sql}: {failed}");
        assert_eq!(orders.errors(), [], "{sql}");
    }
}

#[tokio::test]
async fn a_query_that_cannot_fail_keeps_its_plan() {
    let orders = Guarded::orders("").await;
    let plan = async |sql| orders.answer(&format!("EXPLAIN {sql}")).await.unwrap().concat();
    assert!(!plan("SELECT id + total FROM orders WHERE amount = '4'").await.contains("Guard"));
    assert!(plan("SELECT id / total FROM orders").await.contains("GuardExec"));
}
