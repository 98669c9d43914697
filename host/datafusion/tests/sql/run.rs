//! `remand-sql run`.

use remand_tests::{Finished, Project, Running, Signal, wait_until};
use serde_json::json;

use crate::store::{remand_sql, run};

const ORDERS: &str =
    "id,total,units,note\n001,6,2,\"two\nlines\"\n002,5,0,\n003,9,n/a,\n004,8,8,ok\n";
const PRICES: &str = "SELECT id, total::int / units::int AS price FROM orders ORDER BY id";

fn project(config: &str) -> Project {
    let project = Project::new(config);
    project.write("orders.csv", ORDERS);
    project
}

fn run_sql(project: &Project, flags: &str, sql: &str) -> Finished {
    let arguments: Vec<_> = ["run", sql].into_iter().chain(flags.split_whitespace()).collect();
    run(project, &arguments)
}

fn files(project: &Project) -> Vec<String> {
    let entries = std::fs::read_dir(project.path("")).unwrap();
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn good_rows_are_written_and_the_others_recorded_whole() {
    let project = project("");
    let flags = "-i orders=orders.csv -o prices.csv --job nightly --json";
    let report = run_sql(&project, flags, PRICES).exits(0).json();
    assert_eq!(
        report,
        json!({ "written": 2, "recorded": 2, "dropped": 0, "retried": 0, "repaired": 0 })
    );
    assert_eq!(project.read("prices.csv"), "id,price\n001,3\n004,1\n");

    let [zero, word] = project.errors("--table orders").try_into().unwrap();
    assert_eq!((&zero["code"], &zero["job"]), (&json!("expr.divide_by_zero"), &json!("nightly")));
    assert_eq!(zero["payload"], r#"{"id":"002","total":"5","units":"0","note":null}"#);
    assert_eq!(word["columns"], json!([{ "name": "units", "value": "n/a" }]));
}

#[test]
fn parquet_is_written_and_read() {
    let project = project("");
    let typed = "SELECT id, total::int AS total, units::int AS units FROM orders";
    run_sql(&project, "-i orders=orders.csv -o a[1]%.parquet", typed).exits(0).says("3 written");
    let sql = "SELECT id, total / units AS price FROM typed WHERE total / units > 1";
    run_sql(&project, "-i typed=a[1]%.parquet -o out.jsonl", sql).exits(0).says("1 recorded");
    assert_eq!(project.written(), [json!({ "id": "001", "price": 3 })]);
    let [row] = project.errors("--table typed").try_into().unwrap();
    assert_eq!(row["payload"], r#"{"id":"002","total":5,"units":0}"#);
}

#[test]
fn without_a_file_rows_go_to_standard_output_and_the_counts_do_not() {
    let project = project("tables.orders.policy = 'builtin:drop'");
    project.write("orders.tsv", "7\t1\n7\t0\n");
    Finished::of(project.program("gzip").arg("orders.tsv")).exits(0);
    let flags = r"-i orders=orders.tsv.gz --no-header --delimiter \t --csv";
    let done = run_sql(&project, flags, "SELECT column_1::int / column_2::int AS q FROM orders");
    assert_eq!(done.exits(0).says("1 written, 0 recorded, 1 dropped").out, "q\n7\n");
}

#[test]
fn an_escalation_exits_3_and_leaves_the_old_output() {
    let project = project("tables.orders.policy = 'builtin:escalate'");
    project.write("prices.csv", "old");
    let failed = run_sql(&project, "-i orders=orders.csv -o prices.csv --json", PRICES);
    assert_eq!(failed.exits(3).says("escalated expr.divide_by_zero").json()["written"], 0);
    assert_eq!((project.read("prices.csv"), project.errors("").len()), ("old".into(), 1));
    assert_eq!(files(&project), ["errors", "orders.csv", "prices.csv", "remand.toml"]);
}

#[test]
fn a_run_in_which_every_row_fails_exits_3() {
    let project = project("");
    let sql = "SELECT id::date FROM orders";
    run_sql(&project, "-i orders=orders.csv -o days.csv", sql).exits(3).says("every row");
    assert!(!project.path("days.csv").exists());
}

#[test]
fn an_interrupt_ends_a_backoff_and_leaves_no_draft() {
    let project = project(
        "[tables.orders]\npolicy = 'builtin:rules'\nretry = { max_delay = '1h', max_elapsed = '9h' }\n\
         settings.rules = [{ decide = 'retry', backoff = '1h' }]",
    );
    let arguments = ["run", "-i", "orders=orders.csv", "-o", "prices.csv", PRICES];
    let mut running = Running::start(&mut remand_sql(&project, &arguments));
    wait_until("it backs off", || project.run("status --json").out.contains(r#""retried":1"#));
    running.signal(Signal::INT);
    assert_eq!(running.wait().code(), Some(130));
    assert_eq!(files(&project), ["errors", "orders.csv", "remand.toml"]);
}

#[test]
fn wrong_input_says_what_is_wrong_and_blames_no_row() {
    let project = project("");
    project.write("ragged.csv", "id,total,units\n1,6,2\n2,5\n");
    project.write("fake.parquet", ORDERS);
    let fails = |flags, sql, code, text| _ = run_sql(&project, flags, sql).exits(code).says(text);
    fails("-i orders.csv", PRICES, 2, "orders=orders.csv");
    fails("-i orders=missing.csv", PRICES, 1, "missing.csv: No such file");
    fails("-i orders=.", PRICES, 2, "regular file");
    fails("-i orders=orders.csv -i orders=ragged.csv", PRICES, 2, "twice");
    fails("-i orders=fake.parquet", PRICES, 1, "fake.parquet");
    fails("-i orders=ragged.csv", PRICES, 1, "remand load");
    fails("-i orders=orders.csv -o out.xlsx", PRICES, 2, ".parquet");
    fails("-i orders=orders.csv -o missing/out.csv", PRICES, 1, "missing/out.csv");
    fails("-i orders=orders.csv", "SELECT total / units FROM orders", 2, "until you cast them");
    fails("-i orders=orders.csv", "COPY orders TO 'copy.csv'", 2, "read-only");
    assert!(project.errors("").is_empty());
}
