//! Checkpoints that would outlive their rows, or the reverse.

use std::process::Stdio;

use remand_tests::support::orders;
use remand_tests::{Postgres, Running, wait_until};

use super::{APPEND, COLUMNS, assert_refused, load_all, project, trigger};
use crate::postgres::{assert_each_once, row_count};

const SHAPE: &str = "remand_checkpoints (target text, key text, checkpoint text, commit_id text,
    committed timestamptz, incarnation text, PRIMARY KEY (target, key))";

fn partitioned(persistence: &str) -> String {
    format!(
        "CREATE TABLE orders ({COLUMNS}) PARTITION BY RANGE (id);
         CREATE {persistence} TABLE low PARTITION OF orders FOR VALUES FROM (0) TO (5);
         CREATE TABLE high PARTITION OF orders FOR VALUES FROM (5) TO (100)"
    )
}

fn behind_a_view(persistence: &str) -> String {
    format!("CREATE {persistence} TABLE held ({COLUMNS}); CREATE VIEW orders AS TABLE held")
}

#[test]
fn a_crash_that_empties_an_unlogged_table_stops_its_load() {
    let mut server = Postgres::new();
    let plain = format!("CREATE UNLOGGED TABLE orders ({COLUMNS})");
    for (table, holder) in [
        (plain, "orders"),
        (partitioned("UNLOGGED"), "orders"),
        (behind_a_view("UNLOGGED"), "held"),
    ] {
        let pause = trigger(
            "BEFORE INSERT",
            "IF NEW.id = 25 THEN PERFORM pg_advisory_xact_lock(1); END IF",
        );
        let pause = pause.replace("ON orders", &format!("ON {holder}"));
        let project = project(&server, &format!("{table}; {pause}"), APPEND);
        project.reconfigure("[load.t]", "[load.t]\nbatch_size = 10");
        project.reconfigure(
            "[tables.t]",
            "[tables.t]\nretry = { max_attempts = 1000, max_delay = '200ms' }",
        );
        project.write("in.csv", orders(40, |_| false));

        let hold = "SELECT pg_advisory_lock(1), pg_sleep(600)";
        let _holder = Running::start(server.psql().args(["-c", hold]).stderr(Stdio::null()));
        wait_until("the lock is held", || {
            server.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'") == "1"
        });
        let mut load = project.start("load", "load t in.csv");
        wait_until("it is in mid-file", || row_count(&server) == 20);
        server.crash();
        server.start();
        assert_eq!(load.wait().code(), Some(3));
        assert!(project.read("load.err").contains("unlogged"), "{}", project.read("load.err"));

        project.run("load t in.csv").exits(2).says("emptied or replaced");
        server.sql("DELETE FROM orders");
        project.run("load t in.csv --force").exits(0);
        assert_each_once(&server, 40);
    }
}

#[test]
fn a_partitioned_table_or_a_view_that_was_emptied_is_noticed_and_one_that_was_tended_is_not() {
    let server = Postgres::new();
    let tend =
        "DROP TABLE low; CREATE TABLE higher PARTITION OF orders FOR VALUES FROM (100) TO (200)";
    for (table, change, is_noticed) in [
        (partitioned(""), "TRUNCATE orders", true),
        (behind_a_view(""), "TRUNCATE held", true),
        (partitioned(""), tend, false),
        (partitioned("UNLOGGED"), "CHECKPOINT", false),
    ] {
        let project = project(&server, &table, APPEND);
        load_all(&project, "1,a,1\n7,b,1\n");
        server.sql(change);
        let again = project.run("load t in.csv").exits(0).says("already loaded");
        assert_eq!((again.out + &again.err).contains("emptied"), is_noticed, "{change}");
    }
}

#[test]
fn an_incarnation_of_only_the_tables_id_and_file_still_matches() {
    let server = Postgres::new();
    let plain = |persistence| format!("CREATE {persistence} TABLE orders ({COLUMNS})");
    for table in [plain(""), plain("UNLOGGED"), partitioned("")] {
        let project = project(&server, &table, APPEND);
        load_all(&project, "1,a,1\n");
        server.sql(
            "UPDATE remand_checkpoints
             SET incarnation = concat_ws(':', 'orders'::regclass::oid, pg_relation_filenode('orders'))",
        );
        let again = project.run("load t in.csv").exits(0).says("already loaded");
        assert!(!(again.out + &again.err).contains("emptied"), "{table}");
    }
}

#[test]
fn a_checkpoint_table_that_would_lose_checkpoints_is_refused() {
    let server = Postgres::new();
    let discards = trigger("BEFORE INSERT", "RETURN NULL").replace("orders", "remand_checkpoints");
    for (sql, cause) in [
        (format!("CREATE UNLOGGED TABLE {SHAPE}"), "SET LOGGED"),
        ("CREATE TABLE remand_checkpoints (job text, at int)".into(), "set checkpoint_table"),
        (
            format!("CREATE TABLE {}", SHAPE.replace("PRIMARY KEY (target, key)", "x int")),
            "set checkpoint_table",
        ),
        (
            format!("CREATE TABLE {}", SHAPE.replace("PRIMARY", "x int NOT NULL, PRIMARY")),
            "set checkpoint_table",
        ),
        (format!("CREATE TABLE {SHAPE}; {discards}"), "hides its rows"),
    ] {
        let sql = format!("CREATE TABLE orders ({COLUMNS}); {sql}");
        assert_refused(&project(&server, &sql, APPEND), cause);
        assert_eq!(row_count(&server), 0);
    }
    // A crash takes both, so they still agree.
    let both = format!("CREATE UNLOGGED TABLE orders ({COLUMNS}); CREATE UNLOGGED TABLE {SHAPE}");
    load_all(&project(&server, &both, APPEND), "1,a,1\n");
}
