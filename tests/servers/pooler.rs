//! PostgreSQL behind PgBouncer.

use std::io::Write;
use std::process::Stdio;

use remand_tests::pgbouncer::PgBouncer;
use remand_tests::support::{HEADER, counts, loader_into, orders};
use remand_tests::{Finished, Postgres, Project, Running, wait_until};

use crate::postgres::{TABLE, assert_each_once, server_with};

fn loader_through(pooler: &PgBouncer, server: &Postgres, table: &str, load: &str) -> Project {
    let mut project = loader_into(server, table, load);
    project.set_env("PG", pooler.url());
    project
}

#[track_caller]
fn sql(pooler: &PgBouncer, sql: &str) -> String {
    Finished::of(pooler.psql().args(["-c", sql])).exits(0).out.trim_end().to_owned()
}

#[test]
fn loads_that_share_connections_each_write_into_their_own_table() {
    let server = Postgres::new();
    for (mode, settings) in [
        ("transaction", "default_pool_size = 1"),
        ("transaction", "default_pool_size = 2\nserver_round_robin = 1"),
        ("session", ""),
    ] {
        let pooler = PgBouncer::new(&server, mode, settings);
        let tables = [("a", ""), ("b", ""), ("c", ", key = ['id']"), ("d", ", key = ['id']")];
        server.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public");
        let loads = tables.map(|(table, key)| {
            server.sql(&format!(
                "CREATE TABLE {table} (id int PRIMARY KEY CHECK (id % 50 > 0), name text, amount numeric)"
            ));
            let project = loader_through(&pooler, &server, "", "batch_size = 10");
            project.reconfigure("'orders'", &format!("'{table}'{key}"));
            let records: String = (1..=300).map(|id| format!("{id},{table},1\n")).collect();
            project.write("in.csv", format!("{HEADER}{records}"));
            (project.start("load", "load t in.csv"), project, table)
        });
        for (mut load, project, table) in loads {
            assert_eq!(load.wait().code(), Some(0), "{}", project.read("load.err"));
            let held = server.sql(&format!("SELECT name, count(*) FROM {table} GROUP BY name"));
            assert_eq!((held, project.errors("").len()), (format!("{table}|294"), 6));
        }
    }
}

#[test]
fn nothing_outlives_a_transaction_and_nothing_is_needed_from_an_earlier_one() {
    const STATE: &str = "SELECT pg_backend_pid(), current_setting('synchronous_commit'),
        (SELECT count(*) FROM pg_prepared_statements),
        ARRAY(SELECT name FROM pg_settings WHERE source = 'session' AND name !~ '^(application|client)_'),
        (SELECT count(*) FROM pg_class WHERE relpersistence = 't'),
        (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory')";
    let server = server_with("ALTER DATABASE postgres SET synchronous_commit = off");
    for settings in ["", "server_reset_query_always = 1"] {
        let pooler =
            PgBouncer::new(&server, "transaction", &format!("default_pool_size = 1\n{settings}"));
        for key in ["", ", key = ['id']"] {
            server.sql(
                "DROP TABLE IF EXISTS orders, remand_checkpoints;
                 CREATE TABLE orders (id int PRIMARY KEY CHECK (id <> 7), name text, amount numeric,
                                      durability text DEFAULT current_setting('synchronous_commit'))",
            );
            let project = loader_through(&pooler, &server, "", "batch_size = 10");
            project.reconfigure("'orders'", &format!("'orders'{key}"));
            project.write("in.csv", orders(50, |id| id % 10 == 0));
            // What a careless client leaves behind, under the names that the driver picks.
            let leftovers: String = (0..5).map(|n| format!("PREPARE s{n} AS SELECT 1;")).collect();
            sql(&pooler, &format!("DEALLOCATE ALL; {leftovers}"));
            let before = sql(&pooler, STATE);
            project.run("check").exits(0);
            assert_eq!(counts(&project.json("load t in.csv")), [50, 44, 6, 0]);
            project.reconfigure("[load.t]", "[load.t]\nnull = ['n/a']");
            assert_eq!(project.json("replay t")["resolved"], 5);
            assert_each_once(&server, 49);
            assert_eq!(server.sql("SELECT DISTINCT durability FROM orders"), "on");
            assert_eq!(sql(&pooler, STATE), before);
            assert_eq!(project.run("replay t --dry-run --json").json()["failed"], 1);
        }
    }
}

#[test]
fn statement_mode_and_a_wrong_login_are_refused_by_name() {
    let server = server_with(TABLE);
    let pooler = PgBouncer::new(&server, "statement", "");
    let mut project = loader_through(&pooler, &server, "", "");
    project.write("in.csv", orders(3, |_| false));
    project.run("check").exits(2).says("set its pool_mode");
    project.run("load t in.csv").exits(3).says("statement mode");
    assert_each_once(&server, 0);
    project.set_env("PG", pooler.url().replace(Postgres::PASSWORD, "wrong"));
    project.run("load t in.csv").exits(3).says("sink.denied");
}

#[test]
fn a_pooler_without_a_free_connection_is_waited_for() {
    let server = server_with(TABLE);
    for (settings, words) in [
        ("default_pool_size = 1\nquery_wait_timeout = 0.2", "query_wait_timeout"),
        ("max_client_conn = 1", "max_client_conn"),
    ] {
        server.sql("TRUNCATE orders; DROP TABLE IF EXISTS remand_checkpoints");
        let pooler = PgBouncer::new(&server, "transaction", "");
        sql(&pooler, "SELECT 1");
        let mut hog = Running::start(pooler.psql().stdin(Stdio::piped()));
        writeln!(hog.0.stdin.as_mut().unwrap(), "BEGIN;").unwrap();
        wait_until("the connection is taken", || {
            server.sql("SELECT count(*) FROM pg_stat_activity WHERE state ~ 'in transaction'")
                == "1"
        });
        for setting in settings.lines() {
            pooler.admin(&format!("SET {}'", setting.replace("= ", "= '")));
        }

        let retries = "retry = { max_attempts = 1000, max_delay = '200ms' }";
        let project = loader_through(&pooler, &server, retries, "");
        project.write("in.csv", orders(3, |_| false));
        let mut load = project.start("load", "load t in.csv");
        wait_until("it is turned away", || project.read("load.err").contains(words));
        drop(hog.0.stdin.take());
        assert_eq!(load.wait().code(), Some(0), "{}", project.read("load.err"));
        assert_each_once(&server, 3);
        assert_eq!(project.errors("").len(), 0);
    }
}
