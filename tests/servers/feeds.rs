//! Feeds into PostgreSQL, and from a stream.

use remand_tests::support::{assert_has, counts, loader_into, orders, rules};
use remand_tests::{Nats, Postgres, Project, Signal, wait_until};
use serde_json::json;

use crate::stream::{stop, wait_for_log, wait_until_acknowledged};

const ORDERS: &str = "CREATE TABLE orders (id int PRIMARY KEY, name text, amount numeric(10,2))";

fn empty(server: &Postgres) -> Project {
    let mut project = Project::empty();
    project.set_env("DATABASE_URL", server.url());
    project
}

#[test]
fn init_prints_a_table_that_takes_the_file() {
    let (server, long) = (Postgres::new(), "é".repeat(40));
    let project = empty(&server);
    project.write(
        "in.csv",
        format!("Order,{long} a,{long} b,\"Day \"\"x\"\"\"\n1,1e-9,yes,2026-02-03\n2,2.5,no,\n"),
    );
    let sql = project.run("init --table t --from in.csv --create-table --key order").exits(0).out;
    assert_eq!(project.run("init --table t --create-table").exits(0).out, sql);
    server.sql(&sql);
    assert_eq!(counts(&project.json("load t in.csv")), [2, 2, 0, 0]);
    assert_eq!(server.sql("SELECT * FROM t"), "1|1e-09|t|2026-02-03\n2|2.5|f|");

    project.reconfigure(&format!("name = \"{}\"", "é".repeat(31)), &format!("name = \"{long}\""));
    project.run("check").exits(2).says("cuts a name at 63 bytes");
}

#[test]
fn init_reads_the_columns_types_and_key_of_somebody_elses_table() {
    let server = Postgres::new();
    server.sql(
        r#"CREATE SCHEMA "Sales"; CREATE DOMAIN cents AS numeric(8,2);
        CREATE TABLE "Sales".orders (region varchar(2), "OrderId" smallint, price cents NOT NULL, day date, weight real,
            tags text[], made timestamptz DEFAULT now(), twice int GENERATED ALWAYS AS ("OrderId" * 2) STORED,
            PRIMARY KEY (region, "OrderId"))"#,
    );
    let project = empty(&server);
    project.write("in.csv", "Order ID;Region;Price;Day;Weight;Extra\n1;NA;1,50;13/02/2026;NA;x\n1;NA;2,50;14/02/2026;0.5;y\n");
    let said = project.run("init --postgres Sales.orders --from in.csv").exits(0);
    said.says(r#"the primary key ["region", "OrderId"]"#).says("no column for { name = \"extra\"");
    assert_eq!(counts(&project.json("load orders in.csv")), [2, 2, 0, 0]);
    assert_eq!(
        server.sql(r#"SELECT region, price, day, made IS NULL FROM "Sales".orders"#),
        "NA|2.50|2026-02-14|f"
    );

    project.run("init --table bare --postgres Sales.orders").exits(0);
    project.run("check bare").exits(0);
    project.run("init --postgres missing").exits(2).says("--create-table");
}

#[test]
fn json_arrays_and_times_of_any_precision_load() {
    let server = Postgres::new();
    server.sql("CREATE TABLE t (tags text[], grid numeric(3,1)[], things jsonb[], at timestamptz, fine timestamp)");
    let project = empty(&server);
    project.run("init --postgres t").exits(0);
    project.reconfigure("type = \"timestamptz\"", "type = \"timestamptz\", format = \"epoch_ms\"");
    let records = [
        json!({ "tags": ["a,b", "\"\\\n", null, "NULL", 1], "grid": [[1.5, 2], [3, 4]], "things": [[1], "x"], "at": 1770091506007u64 }),
        json!({ "tags": "{old,way}", "fine": "2026-02-03T04:05:06.1234567" }),
        json!({ "grid": [1.25] }),
    ];
    project.write("in.jsonl", records.each_ref().map(|it| it.to_string()).join("\n"));
    assert_eq!(counts(&project.json("load t in.jsonl")), [3, 1, 2, 0]);
    assert_has(project.errors("")[0]["message"].as_str().unwrap(), "cut_to = \"microseconds\"");
    project.reconfigure("type = \"timestamp\"", "type = \"timestamp\", cut_to = \"microseconds\"");
    assert_eq!(project.json("replay t")["resolved"], 1);

    let found = server
        .sql("SELECT json_build_array(tags, grid, things, at AT TIME ZONE 'UTC', fine) FROM t");
    let found: Vec<serde_json::Value> = found.lines().map(|it| it.parse().unwrap()).collect();
    let first = json!([
        ["a,b", "\"\\\n", null, "NULL", "1"],
        [[1.5, 2.0], [3.0, 4.0]],
        [[1], "x"],
        "2026-02-03T04:05:06.007",
        null
    ]);
    assert_eq!(
        found,
        [first, json!([["old", "way"], null, null, null, "2026-02-03T04:05:06.123456"])]
    );
}

#[test]
fn a_dry_run_meets_the_real_constraints_and_creates_nothing() {
    let server = Postgres::new();
    server.sql(&format!("{ORDERS}; INSERT INTO orders VALUES (3)"));
    let project = loader_into(&server, "", "batch_size = 2");
    project.write("in.csv", orders(5, |_| false) + "1,again,1\n");
    project
        .run("load t in.csv --dry-run")
        .exits(0)
        .says("6 read, 4 written")
        .says("2  sink.unique");
    assert_eq!(server.sql("SELECT count(*), to_regclass('remand_checkpoints') FROM orders"), "1|");
    assert_eq!(counts(&project.json("load t in.csv")), [6, 4, 2, 0]);
}

#[test]
fn a_file_that_is_all_or_nothing_outlasts_a_kill_and_a_crash_of_the_server() {
    let mut server = Postgres::new();
    server.sql(&format!("{ORDERS}; INSERT INTO orders VALUES (7)"));
    let stall = "decide = 'retry', backoff = '100ms', max_backoff = '100ms'";
    let policy = rules(&format!(
        "{{ value = 'wait', {stall} }}, {{ class = 'transient', decide = 'retry', backoff = '50ms' }}"
    ));
    let project = loader_into(
        &server,
        &format!("{policy}\nretry.max_attempts = 10000"),
        "all_or_nothing = true\nbatch_size = 10",
    );
    project.write("in.csv", orders(50, |id| id == 3) + "51,a,wait\n52,a,1\n");
    let stalled = || {
        let mut load = project.start("worker", "load t in.csv --json");
        wait_for_log(&project, &mut load, "retrying");
        load
    };
    let mut load = stalled();
    assert_eq!(server.sql("SELECT count(*) FROM orders"), "1");
    load.signal(Signal::KILL);
    load.wait();

    let mut load = stalled();
    server.crash();
    server.start();
    assert_eq!(server.sql("SELECT count(*) FROM orders"), "1");
    project.reconfigure(stall, "decide = 'record'");
    load.signal(Signal::HUP);
    assert_eq!(load.wait().code(), Some(0), "{}", project.read("worker.err"));
    assert_has(project.read("worker.err"), "the file starts again");
    assert_eq!(counts(&project.read("worker.out").parse().unwrap()), [52, 49, 3, 0]);
    assert_eq!(
        (server.sql("SELECT count(*) FROM orders"), project.errors("").len()),
        ("50".into(), 3)
    );
}

#[test]
fn a_stream_is_a_sample_and_its_worker_tells_of_drift_and_takes_a_new_date_format() {
    let nats = Nats::new(1);
    nats.publish(["not JSON", "{\"id\":1,\n\"order\":{\"day\":\"2026-02-03\"}}"]);
    let mut project = Project::empty();
    project.set_env("NATS_URL", nats.url());
    project.run("init --stream NONE").exits(1).says("stream not found");
    project.run("init --table t --stream ORDERS").exits(0).says("remand consume t");
    project.reconfigure("t.jsonl", "out.jsonl");
    project
        .reconfigure("columns = [", "columns = [{ name = 'n', type = 'bigint', fill = 'offset' },");

    let mut worker = project.start("worker", "consume t");
    let late = r#"{"id":2,"order":{"day":"13/02/2026","rush":true}}"#;
    nats.publish([late, late]);
    wait_for_log(
        &project,
        &mut worker,
        r#"{ name = "order_rush", path = "/order/rush", type = "bool" }"#,
    );
    wait_until("both have failed", || project.errors("").len() == 3);
    project.reconfigure("type = \"date\"", "type = \"date\", format = \"%d/%m/%Y\"");
    project.run("reload").exits(0);
    nats.publish([late]);
    wait_until_acknowledged(&nats);
    stop(worker);
    let right = [
        json!({ "n": 2, "id": 1, "order_day": "2026-02-03" }),
        json!({ "n": 5, "id": 2, "order_day": "2026-02-13" }),
    ];
    assert_eq!(
        (project.written(), project.read("worker.err").matches("order_rush").count()),
        (right.into(), 1)
    );
}

#[test]
fn init_gives_each_of_a_tables_columns_its_own_field() {
    let server = Postgres::new();
    for (table, columns, file, sample, row) in [
        (
            "whole",
            "id int, meta jsonb",
            "in.jsonl",
            r#"{"id":1,"meta":{"a":{"b":2}}}"#,
            r#"1|{"a": {"b": 2}}"#,
        ),
        ("placed", "b int, a int, row int", "in.csv", "a,b\n1,7,8\n", "8|7|1"),
        ("typed", "id int, n int, s text", "in.csv", "id,n,s\n1,NA,NA\n", "1||NA"),
    ] {
        server.sql(&format!("CREATE TABLE {table} ({columns})"));
        let project = empty(&server);
        project.write(file, sample);
        project.run(&format!("init --postgres {table} --from {file}")).exits(0);
        assert_eq!(counts(&project.json(&format!("load {table} {file}"))), [1, 1, 0, 0]);
        assert_eq!(server.sql(&format!("SELECT * FROM {table}")), row);
    }
}
