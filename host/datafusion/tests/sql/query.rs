//! `remand-sql query`, and with it the table `errors`.

use std::collections::BTreeSet;
use std::time::Duration;

use remand::Filter;
use remand_tests::{Finished, Project};
use serde_json::Value;

use crate::store::{Server, record, run, sample, writer};

fn csv(project: &Project, sql: &str) -> String {
    run(project, &["query", "--csv", sql]).exits(0).out
}

#[test]
fn no_text_of_a_csv_is_a_formula_and_numbers_stay_numbers() {
    let project = Project::new("");
    record(&writer(&project, "orders"), "orders", "parse.columns", b"=1+1");
    assert_eq!(csv(&project, "SELECT payload, -1 AS n FROM errors"), "payload,n\n'=1+1,-1\n");
}

#[test]
fn remand_sql_hands_over_and_reads_all_writers() {
    let project = sample();
    let sql = "SELECT table_name, count(*) AS rows FROM errors GROUP BY 1 ORDER BY 1";
    let asked =
        |flags| Finished::of(project.command(flags).args(["sql", "query", sql])).exits(0).out;
    assert_eq!(asked(""), "table_name  rows\norders      3\nraw         4\n");
    assert!(asked("--json").starts_with("{\"table_name\":\"orders\",\"rows\":3}\n"));
}

#[test]
fn the_columns_are_the_fields_of_a_rows_json() {
    let project = sample();
    let sql = "SELECT * FROM errors WHERE code = 'sink.unique'";
    let in_sql = run(&project, &["query", "--json", sql]).exits(0).json();
    let [in_json] = project.errors("--code sink.unique").try_into().unwrap();

    let name = |key: &String| if key == "table" { "table_name".into() } else { key.clone() };
    let names = |row: &Value| row.as_object().unwrap().keys().map(name).collect::<BTreeSet<_>>();
    assert_eq!(names(&in_sql), names(&in_json));
    for (key, expected) in in_json.as_object().unwrap() {
        let value = &in_sql[name(key)];
        match &**key {
            "columns" | "attributes" | "headers" => {
                assert_eq!(&value.as_str().unwrap().parse::<Value>().unwrap(), expected);
            }
            "time" => {
                let time = |it: &Value| humantime::parse_rfc3339(it.as_str().unwrap()).unwrap();
                assert_eq!(time(value), time(expected));
            }
            _ => assert_eq!(value, expected, "{key}"),
        }
    }
}

#[test]
fn json_can_be_queried_by_field() {
    let sql = "SELECT payload -> 'customer' ->> 'name' AS name, payload -> 'id' AS id, \
               columns -> 0 ->> 'name' AS at_fault FROM errors WHERE (payload ->> 'id')::int = 2";
    assert_eq!(csv(&sample(), sql), "name,id,at_fault\nBo,2,amount\n");
}

#[test]
fn a_cause_chooses_its_rows_in_its_own_spelling_only() {
    let project = sample();
    let largest = csv(
        &project,
        "SELECT fingerprint, count(*) FROM errors GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 1",
    );
    let (cause, rows) = largest.lines().last().unwrap().split_once(',').unwrap();
    let count = |cause: &str| {
        csv(&project, &format!("SELECT count(*) AS n FROM errors WHERE fingerprint = '{cause}'"))
    };
    assert_eq!(
        [count(cause), count(&cause.to_uppercase())].map(|it| it.trim().to_owned()),
        [format!("n\n{rows}"), "n\n0".into()]
    );
}

#[test]
fn an_empty_store_has_a_header_and_no_rows() {
    assert_eq!(csv(&Project::new(""), "SELECT id, code FROM errors"), "id,code\n");
}

#[test]
fn control_characters_are_spelled_out() {
    let project = sample();
    let shown = run(&project, &["query", "SELECT payload FROM errors WHERE code = 'raw.escape'"]);
    assert_eq!(shown.exits(0).out, "payload\n\\u{1b}[2J\\nnext\n");
    let sql = "SELECT payload::int FROM errors WHERE code = 'raw.escape'";
    run(&project, &["query", sql]).exits(1).says("\\u{1b}[2J");
}

#[test]
fn wrong_input_says_what_is_wrong() {
    let project = sample();
    run(&project, &["query", "SELEC 1"]).exits(2).says("found: SELEC");
    run(&project, &["query", "SELECT cod FROM errors"]).exits(2).says("errors.code");
    run(&project, &["query", "SELECT 1; SELECT 2"]).exits(2).says("one statement");
    run(&project, &["query", "COPY errors TO 'out.csv'"]).exits(2).says("read-only");
    run(&project, &["query", "--max-memory", "much", "SELECT 1"]).exits(2).says("512MiB");
    run(&Project::empty(), &["query", "SELECT 1"]).exits(2).says("remand init");
    let endless = "SELECT sum(value) FROM generate_series(1, 1000000000000000)";
    run(&project, &["query", "--timeout", "200ms", endless]).exits(1).says("--timeout");
}

#[test]
fn a_deep_expression_is_answered_or_refused_and_never_overflows_the_stack() {
    let (project, sum) = (Project::new(""), |terms| format!("SELECT 0{} AS n", "+1".repeat(terms)));
    assert_eq!(csv(&project, &sum(255)), "n\n255\n");
    for terms in [256, 4090, 50_000] {
        run(&project, &["query", &sum(terms)]).exits(2).says("too large");
    }
}

#[test]
fn filters_order_and_limit_reach_the_scan() {
    let sql = "EXPLAIN SELECT message FROM errors \
               WHERE time > now() - interval '1 hour' AND time < '2200-01-01' \
               AND table_name = 'orders' AND status = 'open' AND code = 'sink.unique' \
               AND id >= '00000000-0000-7000-8000-000000000000' ORDER BY time DESC LIMIT 2";
    let plans = run(&sample(), &["query", sql]).exits(0).out;
    let plan = plans.split_once("physical_plan").unwrap().1;
    assert!(plan.contains("newest first, limit=2"), "{plan}");
    assert!(!plan.contains("FilterExec") && !plan.contains("SortExec"), "{plan}");
}

#[tokio::test]
async fn a_pushed_down_condition_chooses_the_rows_that_sql_would() {
    let project = Project::new("");
    let writers = [writer(&project, "one"), writer(&project, "two")];
    let mut random = fastrand::Rng::with_seed(8);
    for _ in 0..60 {
        let (table, code) =
            (["a", "b", "c\0"][random.usize(..3)], ["x.y", "x.*"][random.usize(..2)]);
        record(&writers[random.usize(..2)], table, code, b"row");
        std::thread::sleep(Duration::from_micros(random.u64(..1000)));
    }
    let errors = writers[0].errors();
    writers.iter().for_each(|writer| _ = (writer.serve().unwrap(), writer.sync().unwrap()));
    let ids: Vec<_> = errors.rows(&Filter::new()).map(|row| row.unwrap().id).collect();
    errors.dismiss(ids.iter().copied().step_by(3), "seen").unwrap();

    let server = Server::start(project, "");
    let client = server.driver().await;
    let mut rows_seen = 0;
    for _ in 0..150 {
        let mut condition = || {
            let id = random.choice(&ids).unwrap();
            let time = id.time() + Duration::from_micros([0, 0, 1, 999][random.usize(..4)]);
            let op = ["=", "<", "<=", ">", ">=", "<>"][random.usize(..6)];
            match random.u8(..7) {
                0 => format!("id {op} '{id}'"),
                1 => format!("'{}' {op} id", id.to_string().to_uppercase()),
                2 | 3 => format!("time {op} '{}'", humantime::format_rfc3339_micros(time)),
                4 => format!("table_name = '{}'", ["a", "b", "c␀"][random.usize(..3)]),
                5 => format!("code = '{}'", ["x.y", "x.*"][random.usize(..2)]),
                _ => format!("status = '{}'", ["open", "dismissed", "OPEN"][random.usize(..3)]),
            }
        };
        let rest = format!(
            "WHERE {} AND {} ORDER BY id {} LIMIT {}",
            condition(),
            condition(),
            ["ASC", "DESC"][random.usize(..2)],
            random.u8(1..40)
        );
        let ids = async |from| {
            let rows = client.query(&format!("SELECT id FROM {from} {rest}"), &[]).await.unwrap();
            rows.iter().map(|row| row.get(0)).collect::<Vec<String>>()
        };
        // Nothing is pushed through a limit.
        let expected = ids("(SELECT * FROM errors LIMIT 1000)").await;
        assert_eq!(ids("errors").await, expected, "{rest}");
        rows_seen += expected.len();
    }
    assert!(rows_seen > 500, "only {rows_seen} rows were compared");
}
