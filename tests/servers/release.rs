//! What a release has left in a server. A `make`, here or beside each fixture, says how it came to be.

use remand_tests::release::{Surface, assert_rows_are_as_listed, left_by, unpacked};
use remand_tests::support::{counts, loader, loader_into, numbers, orders, texts};
use remand_tests::{Nats, Postgres, Project, Signal, wait_until};
use serde_json::Value;

/// A server with the fixture's tables.
fn restore_database(project: &mut Project) -> Postgres {
    let server = Postgres::restored(&project.path("database.sql"));
    project.set_env("PG", server.url());
    server
}

/// A broker with the fixture's stream and consumer.
fn restore_broker(project: &mut Project) -> Nats {
    let (mut nats, files) = (Nats::new(1), project.path("broker").display().to_string());
    nats.kill(0);
    nats.start_with(0, &[&Nats::LOGIN[..], &["-sd", &files]].concat());
    project.set_env("NATS", nats.url());
    nats
}

/// Runs a worker until its consumer has nothing left, and returns its report.
fn drain(project: &Project, nats: &Nats, table: &str, worker: &str) -> String {
    let mut running = project.start("worker", &format!("consume {table} --worker {worker} --json"));
    wait_until("every message is acknowledged", || {
        assert!(!running.has_ended(), "{}", project.read("worker.err"));
        nats.outstanding(&format!("remand-{table}")) == Some(0)
    });
    running.signal(Signal::TERM);
    assert_eq!(running.wait().code(), Some(0), "{}", project.read("worker.err"));
    project.read("worker.out")
}

fn sorted(mut numbers: Vec<u64>) -> Vec<u64> {
    numbers.sort_unstable();
    numbers
}

/// The order in a row's payload.
fn order_of(row: &Value) -> u64 {
    row["payload"].as_str().unwrap().split(',').next().unwrap().parse().unwrap()
}

#[test]
fn a_killed_append_and_a_killed_upsert_go_on_with_every_record_once() {
    let mut project = unpacked("postgres");
    let server = restore_database(&mut project);
    assert_rows_are_as_listed(&project);
    project.reconfigure("null = [", "null = ['wait', ");

    for table in ["appended", "upserted"] {
        let written = || -> Vec<u64> {
            let ids = server.sql(&format!("SELECT id FROM {table} ORDER BY id"));
            ids.lines().map(|id| id.parse().unwrap()).collect()
        };
        let report = project.json(&format!("load {table} first.csv second.csv"));
        assert_eq!(counts(&report), [30, 26, 4, 0], "{table}");

        // The release has replayed order 7, and had recorded order 56 past its checkpoint.
        let (bad, good): (Vec<u64>, Vec<u64>) = (1..=80).partition(|id| id % 7 == 0);
        let rows = project.errors(&format!("--table {table}"));
        assert_eq!(sorted(rows.iter().map(order_of).collect()), bad, "{table}");
        assert_eq!(written(), sorted([good, vec![7]].concat()), "{table}");

        let config = project.read("remand.toml");
        project.reconfigure("null = [", "null = ['n/a', ");
        assert_eq!(project.json(&format!("replay {table}"))["resolved"], 10, "{table}");
        assert_eq!(written(), Vec::from_iter(1..=80), "{table}");
        project.write("remand.toml", config);
    }
}

#[test]
fn messages_in_flight_come_again_and_acknowledged_ones_do_not() {
    let mut project = unpacked("stream");
    let nats = restore_broker(&mut project);
    assert_rows_are_as_listed(&project);
    let consumer = nats.consumer("remand-t").unwrap();
    assert_eq!(consumer["ack_floor"]["stream_seq"], 20);
    assert!(consumer["num_ack_pending"].as_u64() >= Some(10), "{consumer}");

    project.reconfigure("null = [", "null = ['wait', ");
    let report = serde_json::from_str(&drain(&project, &nats, "t", "a")).unwrap();
    assert_eq!(counts(&report), [60, 51, 9, 0]);
    let (bad, good): (Vec<u64>, Vec<u64>) = (1..=80).partition(|id| id % 7 == 0);
    assert_eq!(sorted(numbers(&project.written(), "id")), good);
    // Delivery is at least once, and the release had recorded message 21 but not acknowledged it.
    let recorded = sorted(numbers(&project.errors(""), "sequence"));
    assert!(recorded == bad || recorded == sorted([bad, vec![21]].concat()), "{recorded:?}");
}

#[test]
fn a_fleets_table_keeps_its_rows_and_gets_each_later_one_once() {
    let mut project = unpacked("fleet");
    let (server, nats) = (restore_database(&mut project), restore_broker(&mut project));
    assert_rows_are_as_listed(&project);
    let fleet = |table: &str| {
        let sql = "SELECT id, status FROM remand_errors WHERE table_name";
        server.sql(&format!("{sql} = '{table}' ORDER BY id"))
    };
    let local = |project: &Project| {
        let line = |row: &Value| ["id", "status"].map(|key| row[key].as_str().unwrap()).join("|");
        project.errors("--table t").iter().map(line).collect::<Vec<_>>().join("\n")
    };

    // The owner's view has the release's columns, whatever is added to the table.
    let untouched = "SELECT * FROM open_errors WHERE source = 'first.csv' AND line > 6 ORDER BY id";
    let before = server.sql(untouched);
    assert_eq!((fleet("t").lines().count(), before.lines().count()), (6, 3));
    assert_eq!(project.json("errors forward")["forwarded"], 4);
    assert_eq!((fleet("t"), server.sql(untouched)), (local(&project), before));

    project.reconfigure(r#"decide = "escalate""#, r#"decide = "record""#);
    // Another worker records message 4 again, which is still one row of the fleet's.
    drain(&project, &nats, "messages", "b");
    let messages = "SELECT sequence, writer FROM remand_errors WHERE table_name = 'messages'";
    assert_eq!(server.sql(&format!("{messages} ORDER BY 1")), "4|b\n7|b");

    project.reconfigure("null = [", "null = ['n/a', ");
    assert_eq!(project.json("replay t")["resolved"], 6);
    assert_eq!(fleet("t"), local(&project));
    assert_eq!(server.sql("SELECT DISTINCT table_name FROM open_errors"), "messages");
    assert_eq!(server.sql("SELECT to_regclass('by_code')"), "by_code");
}

#[test]
fn every_json_field_of_a_worker_and_of_forwarding_stays() {
    let (nats, server, mut surface) = (Nats::new(1), Postgres::new(), Surface::default());
    nats.publish([r#"{"id":1}"#, r#"{"id":"two"}"#]);
    let source = "source = { type = 'jetstream', url_env = 'NATS', stream = 'ORDERS' }";
    let mut project = loader("", &format!("{source}\n[store.forward]\nurl_env = 'PG'"));
    project.set_env("NATS", nats.url());
    project.set_env("PG", server.url());
    surface.add_json("consume", &drain(&project, &nats, "t", "a"));

    server.sql("CREATE TABLE orders (id int CHECK (id > 0), name text, amount numeric)");
    project
        .reconfigure("'jsonl', path = 'out.jsonl'", "'postgres', url_env = 'PG', table = 'orders'");
    project.write("in.csv", "id,name,amount\n0,a,1\n1,b,1\n");
    project.run("load t in.csv").exits(0);
    for command in ["errors list", "errors forward", "status"] {
        surface.add_json(command, &project.run(&format!("{command} --json")).exits(0).out);
    }
    surface.assert_keeps("json-servers");
}

/// A load into PostgreSQL, one action that its worker has carried out, and one that it has not.
fn make_fleet() -> Project {
    let server = Postgres::new();
    server.sql("CREATE TABLE orders (id int, name text, amount numeric)");
    let mut project = loader_into(&server, "", "[store.forward]\nurl_env = 'PG'");
    project.set_env("REMAND_USER", "on call");
    project.write("in.csv", orders(4, |id| id > 1));
    project.json("load t in.csv");
    project.json("replay t --fleet --search n2 --set amount=2");
    project.json("errors forward");
    project.json("replay t --fleet --search n3 --set amount=3");
    project.write("database.sql", server.dump());
    project
}

#[test]
fn a_fleet_of_0_1_1_carries_out_what_was_asked_and_sends_nothing_twice() {
    let mut project = left_by("0.1.1", "fleet", make_fleet);
    let server = restore_database(&mut project);
    assert_rows_are_as_listed(&project);
    let pending = || numbers(&project.lines("errors history --fleet"), "pending");
    assert_eq!(pending(), [1, 0]);
    project.run("load t in.csv").exits(0).says("already loaded");
    project.json("errors forward");
    assert_eq!(pending(), [0, 0]);
    assert_eq!(texts(&project.errors("--fleet"), "status"), ["resolved", "resolved", "open"]);
    assert_eq!(server.sql("SELECT id, amount FROM orders ORDER BY id"), "1|1.50\n2|2\n3|3");
}
