//! The PostgreSQL sink, against a real server.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use remand_tests::{Postgres, Running, wait_until};
use serde_json::json;

use remand_tests::support::{
    HEADER, counts, loader_into, numbers, orders, rules, run_and_kill, sized, texts,
};

pub(crate) const TABLE: &str = "CREATE TABLE orders (id int, name text, amount numeric(10,2))";

pub(crate) fn server_with(sql: &str) -> Postgres {
    let server = Postgres::new();
    server.sql(sql);
    server
}

pub(crate) fn row_count(server: &Postgres) -> u64 {
    server.sql("SELECT count(*) FROM orders").parse().unwrap()
}

#[track_caller]
pub(crate) fn assert_each_once(server: &Postgres, rows: u64) {
    assert_eq!(
        server.sql("SELECT count(*), count(DISTINCT id) FROM orders"),
        format!("{rows}|{rows}")
    );
}

#[test]
fn one_bad_row_costs_one_row_and_keeps_its_cause_bytes_and_line() {
    let server = server_with(
        "CREATE TABLE orders (id int CONSTRAINT not_500 CHECK (id <> 500), name text, amount numeric)",
    );
    let project = loader_into(&server, "", "");
    project.write("in.csv", orders(1000, |_| false));
    assert_eq!(counts(&project.json("load t in.csv")), [1000, 999, 1, 0]);
    assert_each_once(&server, 999);
    let row = project.errors("").remove(0);
    assert_eq!(
        [&row["class"], &row["code"], &row["stage"], &row["payload"]],
        ["data", "sink.check", "sink", "500,n500,1.50"]
    );
    assert_eq!(
        [&row["attributes"]["sqlstate"], &row["attributes"]["constraint"]],
        ["23514", "not_500"]
    );
    assert_eq!(
        (&row["line"], &row["columns"]),
        (&json!(501), &json!([{ "name": "id", "value": "500" }]))
    );
}

#[test]
fn a_deferred_foreign_key_rejects_the_same_lines_at_every_batch_size() {
    let server = server_with(
        "CREATE TABLE known AS SELECT id FROM generate_series(1, 600) id WHERE id % 37 > 1; ALTER TABLE known ADD PRIMARY KEY (id);
         CREATE TABLE orders (id int REFERENCES known DEFERRABLE INITIALLY DEFERRED, name text, amount numeric)",
    );
    let unknown: Vec<u64> = (1..=600).filter(|id| id % 37 <= 1).map(|id| id + 1).collect();
    for batch_size in [2, 200, 25_000] {
        server.sql("TRUNCATE orders; DROP TABLE IF EXISTS remand_checkpoints");
        let project = loader_into(&server, "", &format!("batch_size = {batch_size}"));
        project.write("in.csv", orders(600, |_| false));
        project.run("load t in.csv").exits(0);
        assert_eq!(numbers(&project.errors("--code sink.foreign_key"), "line"), unknown);
        assert_each_once(&server, 600 - unknown.len() as u64);
    }
}

#[test]
fn names_and_values_stay_text_and_a_nul_costs_one_row() {
    let server = server_with(r#"CREATE TABLE "o""; DROP x" (id int, "na""me" text, amount jsonb)"#);
    let project = loader_into(&server, "", "");
    project.reconfigure("'orders'", r#"'o"; DROP x'"#);
    project.reconfigure("name = 'name'", r#"name = 'na"me', from = 'name'"#);
    project.reconfigure("decimal(10,2)", "json");
    project.write(
        "in.csv",
        format!("{HEADER}1,\"\n\\.\n\",1\n2,a\0b,1\n3,c,\"\"\"\\u0000\"\"\"\n4,\\N\t'); --,1\n"),
    );
    assert_eq!(counts(&project.json("load t in.csv")), [4, 2, 2, 0]);
    assert_eq!(
        server.sql(r#"SELECT json_agg("na""me" ORDER BY id) FROM "o""; DROP x""#),
        r#"["\n\\.\n", "\\N\t'); --"]"#
    );
    assert_eq!(texts(&project.errors(""), "code"), ["cast.invalid", "sink.invalid"]);
}

#[test]
fn an_outage_in_mid_load_leaves_no_error_rows_and_every_row_once() {
    let mut server = server_with(TABLE);
    let project = loader_into(
        &server,
        "retry = { max_attempts = 1000, max_delay = '200ms' }",
        "batch_size = 10",
    );
    project.write("in.csv", orders(10_000, |_| false));
    let mut load = project.start("load", "load t in.csv");
    wait_until("it has begun", || row_count(&server) > 0);
    server.crash();
    wait_until("it retries", || project.read("load.err").contains("sink.unavailable"));
    server.start();
    assert_eq!(load.wait().code(), Some(0));
    assert_each_once(&server, 10_000);
    assert_eq!(project.errors("").len(), 0);
}

#[test]
fn kills_neither_lose_nor_double_a_row() {
    let server =
        server_with("CREATE TABLE orders (id int CHECK (id % 11 > 0), name text, amount numeric)");
    let (project, rows) = (loader_into(&server, "", "batch_size = 20"), sized(3000, 30_000));
    project.write("in.csv", orders(rows, |id| id % 7 == 0));
    let (mut rng, mut kills) = (fastrand::Rng::with_seed(1), 0);
    while !run_and_kill(&project, "load t in.csv", &mut rng, &|| row_count(&server)) {
        kills += 1;
    }
    let bad: Vec<u64> =
        (1..=rows).filter(|id| id % 7 == 0 || id % 11 == 0).map(|id| id + 1).collect();
    let mut lines = numbers(&project.errors(""), "line");
    lines.sort_unstable();
    assert_eq!((lines, kills > 0), (bad.clone(), true));
    assert_each_once(&server, rows - bad.len() as u64);
}

#[test]
fn a_load_does_not_silently_go_on_into_a_table_that_was_emptied_or_replaced() {
    for replace in ["TRUNCATE orders", &format!("DROP TABLE orders; {TABLE}")] {
        let server = server_with(TABLE);
        let project = loader_into(&server, "policy = 'builtin:escalate'", "");
        project.write("in.csv", orders(5, |id| id == 3));
        project.run("load t in.csv").exits(3);
        project.reconfigure("escalate", "drop");
        server.sql(replace);
        project.run("load t in.csv").exits(2).says("emptied or replaced");
        project.run("load t in.csv --force").exits(0);
        assert_each_once(&server, 4);
        project.run("load t in.csv").exits(0).says("is already loaded; --force");
        server.sql(replace);
        project.run("load t in.csv").exits(0).says("emptied or replaced");
    }
}

/// Relays to `port`, and cuts the connection at every third COMMIT: in turn before and after the
/// server has it.
fn cutting_relay(port: u16) -> u16 {
    let (listener, commits) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicU32::new(1)));
    let own_port = listener.local_addr().unwrap().port();
    let relay = move |mut client: TcpStream| {
        let (mut server, commits) =
            (TcpStream::connect(("127.0.0.1", port)).unwrap(), Arc::clone(&commits));
        let (mut replies, mut to_client) =
            (server.try_clone().unwrap(), client.try_clone().unwrap());
        std::thread::spawn(move || std::io::copy(&mut replies, &mut to_client));
        std::thread::spawn(move || {
            let mut buffer = [0; 65_536];
            while let Ok(len @ 1..) = client.read(&mut buffer) {
                let is_commit = buffer[..len].ends_with(b"\x0bCOMMIT\0");
                let turn = if is_commit { commits.fetch_add(1, Ordering::Relaxed) % 6 } else { 1 };
                if turn % 3 == 0 {
                    let _ = client.shutdown(Shutdown::Both);
                }
                if turn == 0 || server.write_all(&buffer[..len]).is_err() {
                    break;
                }
            }
            server.shutdown(Shutdown::Write)
        });
    };
    std::thread::spawn(move || listener.incoming().flatten().for_each(relay));
    own_port
}

#[test]
fn a_connection_lost_during_commit_neither_loses_nor_doubles_a_row() {
    let server = server_with(TABLE);
    let mut project = loader_into(&server, "", "batch_size = 10");
    project.set_env(
        "PG",
        server.url().replace(&server.port.to_string(), &cutting_relay(server.port).to_string())
            + "?sslmode=disable",
    );
    project.write("in.csv", orders(100, |id| id % 10 == 0));
    let report = project.json("load t in.csv");
    assert_eq!(counts(&report), [100, 90, 10, 0]);
    assert!(report["retried"].as_u64() >= Some(4), "{report}");
    assert_each_once(&server, 90);
    assert_eq!(project.errors("").len(), 10);
}

#[test]
fn a_serialization_failure_is_retried_and_a_duplicate_can_be_dropped() {
    let server = server_with(
        "CREATE TABLE orders (id int UNIQUE, name text, amount numeric); CREATE SEQUENCE calls;
         CREATE FUNCTION flaky() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           IF nextval('calls') = 2 THEN RAISE serialization_failure; END IF; RETURN NEW; END $$;
         CREATE TRIGGER flaky BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION flaky()",
    );
    let project = loader_into(&server, &rules("{ code = 'sink.unique', decide = 'drop' }"), "");
    project.write("in.csv", orders(3, |_| false) + "2,again,1\n");
    let report = project.json("load t in.csv");
    assert_eq!((counts(&report), &report["retried"]), ([4, 3, 0, 1], &json!(1)));
    assert_eq!(server.sql("SELECT name FROM orders WHERE id = 2"), "n2");
}

#[test]
fn a_load_that_loses_a_deadlock_tries_its_batch_again() {
    let server = server_with("CREATE TABLE orders (id int UNIQUE, name text, amount numeric)");
    let has_session = |that: &str| {
        server.sql(&format!("SELECT count(*) FROM pg_stat_activity WHERE {that}")) == "1"
    };
    // The load takes 1 and waits for 2; the rival takes 2, and asks for 1 once the load waits.
    let rival = "SET deadlock_timeout = '1h'; BEGIN; INSERT INTO orders VALUES (2);
        DO $$ BEGIN WHILE NOT EXISTS (SELECT FROM pg_locks WHERE NOT granted) LOOP PERFORM pg_sleep(0.01); END LOOP; END $$;
        INSERT INTO orders VALUES (1); ROLLBACK";
    server.sql("ALTER DATABASE postgres SET deadlock_timeout = '3s'");
    let mut rival = Running::start(server.psql().args(["-c", rival]).stdout(Stdio::null()));
    wait_until("the rival has its row", || has_session("wait_event = 'PgSleep'"));

    let project = loader_into(&server, "", "");
    project.write("in.csv", orders(3, |_| false));
    let done = project.run("load t in.csv --json").exits(0).says("sink.deadlock");
    assert_eq!((counts(&done.json()), rival.wait().code()), ([3, 3, 0, 0], Some(0)));
    assert_each_once(&server, 3);
}

#[test]
fn an_upsert_keeps_the_order_of_a_key_and_never_lets_an_old_version_win() {
    let server = server_with(
        "CREATE TABLE orders (id int PRIMARY KEY, name text CONSTRAINT fussy CHECK (name <> 'old'), amount numeric)",
    );
    let project = loader_into(&server, "", "");
    project.reconfigure("table = 'orders'", "table = 'orders', key = ['id'], version = 'amount'");
    project
        .write("in.csv", format!("{HEADER}1,old,1\n2,first,5\n1,new,2\n2,second,5\n2,stale,4\n"));
    assert_eq!(counts(&project.json("load t in.csv")), [5, 4, 1, 0]);
    server.sql("ALTER TABLE orders DROP CONSTRAINT fussy");
    assert_eq!(project.json("replay t")["resolved"], 1);
    assert_eq!(server.sql("SELECT name FROM orders ORDER BY id"), "new\nsecond");
}

#[test]
fn a_replay_keeps_the_order_of_a_key_within_a_file_and_between_files() {
    let server = server_with(
        "CREATE TABLE orders (id int PRIMARY KEY, name text CONSTRAINT fussy CHECK (name <> 'old'), amount numeric)",
    );
    let project = loader_into(&server, "", "");
    project.reconfigure("table = 'orders'", "table = 'orders', key = ['id']");
    for records in ["8,a,1\n1,old,1\n1,new,n/a\n2,old,n/a\n", "2,new,n/a\n9,a,1\n"] {
        project.write("in.csv", format!("{HEADER}{records}"));
        project.run("load t in.csv").exits(0);
    }
    server.sql("ALTER TABLE orders DROP CONSTRAINT fussy");
    project.reconfigure("[load.t]", "[load.t]\nnull = ['n/a']");
    assert_eq!(project.json("replay t")["resolved"], 4);
    assert_eq!(server.sql("SELECT name FROM orders WHERE id < 3"), "new\nnew");
}

#[test]
fn a_row_that_a_trigger_discards_is_recorded() {
    for keys in ["", ", key = ['id']", ", key = ['id'], version = 'amount'"] {
        let server = server_with(
            "CREATE TABLE orders (id int PRIMARY KEY, name text, amount numeric);
             CREATE FUNCTION discard() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; END $$;
             CREATE TRIGGER discard BEFORE INSERT ON orders FOR EACH ROW WHEN (NEW.id % 700 = 2) EXECUTE FUNCTION discard()",
        );
        let project = loader_into(&server, "", "");
        project.reconfigure("'orders'", &format!("'orders', checkpoint_table = 'marks'{keys}"));
        project.write("in.csv", orders(1500, |_| false));
        assert_eq!(counts(&project.json("load t in.csv")), [1500, 1497, 3, 0]);
        assert_eq!(numbers(&project.errors("--code sink.rejected"), "line"), [3, 703, 1403]);
        assert_each_once(&server, 1497);
        assert_eq!(server.sql("SELECT key FROM marks"), "load t in.csv");
    }
}

#[test]
fn the_database_never_rounds_or_shifts_a_value() {
    let server = server_with("CREATE DOMAIN tenths AS numeric(5,1); CREATE DOMAIN price AS tenths");
    let project = |declared: &str, column: &str| {
        server.sql(&format!(
            "DROP TABLE IF EXISTS orders; CREATE TABLE orders (id int, name text, amount {column})"
        ));
        let project = loader_into(&server, "", "");
        project.reconfigure("decimal(10,2)", declared);
        project
    };
    for (declared, column) in
        [("decimal(5,2)", "price"), ("double", "real"), ("timestamp", "timestamptz")]
    {
        project(declared, column).run("check").exits(2).says("silently change");
    }
    let project = project("timestamp", "timestamp(1)");
    project.write(
        "in.csv",
        format!("{HEADER}1,a.25,2024-12-31 23:59:59.50\n2,b,2024-12-31 23:59:59.96\n3,c,\n"),
    );
    assert_eq!(counts(&project.json("load t in.csv")), [3, 2, 1, 0]);
    assert_eq!(numbers(&project.errors("--code sink.range --column amount"), "line"), [3]);
}

#[test]
fn two_stores_keep_their_replays_apart() {
    let server = server_with(TABLE);
    for file in ["a.csv", "b.csv"] {
        let project = loader_into(&server, "", "");
        project.write(file, orders(2, |id| id == 2));
        project.run(&format!("load t {file}")).exits(0);
        project.reconfigure("[load.t]", "[load.t]\nnull = ['n/a']");
        assert_eq!(project.json("replay t")["resolved"], 1);
    }
    assert_eq!(server.sql("SELECT count(*) FROM remand_checkpoints WHERE key LIKE 'replay%'"), "2");
}

#[test]
fn a_dry_run_meets_the_real_constraints_and_leaves_nothing() {
    let server =
        server_with("CREATE TABLE orders (id int CHECK (id < 3), name text, amount numeric)");
    let project = loader_into(&server, "", "");
    project.write("in.csv", orders(3, |id| id > 1));
    project.run("load t in.csv").exits(0);
    project.reconfigure("[load.t]", "[load.t]\nnull = ['n/a']");
    let (before, report) = (project.errors(""), project.json("replay t --dry-run"));
    assert_eq!([&report["resolved"], &report["failed"]], [1, 1]);
    let example = &report["failed_because"][0]["example"];
    assert!(example.to_string().contains("orders_id_check"), "{example}");
    assert_eq!(
        report["failed_because"],
        json!([{ "code": "sink.check", "column": "id", "rows": 1, "example": example }])
    );
    assert_eq!(row_count(&server), 1);
    server.sql("DROP TABLE orders");
    project.run("replay t --dry-run").exits(1).says("does not exist");
    assert_eq!(project.errors(""), before);
}

#[test]
fn check_verifies_the_table_its_columns_and_grants_and_a_load_escalates() {
    let server = server_with("CREATE ROLE loader LOGIN PASSWORD 'x'");
    let mut project = loader_into(&server, "", "");
    project.set_env("PG", format!("postgres://loader:x@127.0.0.1:{}/postgres", server.port));
    project.write("in.csv", orders(1, |_| false));
    let steps = [
        ("does not exist", "CREATE TABLE orders (id int, amount numeric(5,0))"),
        ("grant INSERT", "GRANT INSERT ON orders TO loader"),
        ("silently change", "ALTER TABLE orders ALTER amount TYPE numeric"),
        ("no column \"name\"", "ALTER TABLE orders ADD name text"),
        ("cannot keep checkpoints", "GRANT CREATE ON SCHEMA public TO loader"),
    ];
    for (problem, mend) in steps {
        project.run("check").exits(2).says(problem);
        project.run("load t in.csv").exits(3).says(problem);
        server.sql(mend);
    }
    project.run("check").exits(0);
    assert_eq!(texts(&project.errors(""), "class"), ["fatal"; 5]);

    for url in [
        server.url().replace("postgres:pa", "nobody:pa"),
        server.url() + "?sslmode=x",
        server.url().replace("://", ":/"),
    ] {
        project.set_env("PG", url);
        assert!(!project.run("check").exits(2).err.contains(Postgres::PASSWORD));
    }
}

#[test]
fn the_rows_that_break_one_constraint_are_one_cause_whatever_their_values_are() {
    let server = Postgres::new();
    server.sql("CREATE TABLE orders (id int, name text, amount numeric, CONSTRAINT once UNIQUE (id, name, amount))");
    let project = remand_tests::support::loader_into(&server, "", "");
    project.write("in.csv", "id,name,amount\n".to_owned() + &"1,a,1\n2,b-2,2.5\n".repeat(6));
    project.json("load t in.csv");
    let cause = project.json("errors causes");
    assert_eq!([&cause["constraint"], &cause["column"]], ["once", "id, name, amount"]);
    assert_eq!(cause["rows"], 10);
}
