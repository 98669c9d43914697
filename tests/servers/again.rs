//! Running a job again, into PostgreSQL or from a stream.

use remand_tests::support::{
    HEADER, counts, loader_into, numbers, orders, rules, texts, wait_for_rows,
};
use remand_tests::{Finished, Nats, Postgres, Project, Signal, wait_until};

use crate::postgres::{assert_each_once, row_count, server_with};
use crate::stream::{consumer, messages, stop, wait_until_acknowledged};

const KEYED: &str = "CREATE TABLE orders (id int PRIMARY KEY, name text, amount numeric(10,2))";

/// A project that upserts into a table made anew.
fn upsert(server: &Postgres, more_keys: &str) -> Project {
    server.sql(&format!("DROP TABLE IF EXISTS orders, remand_checkpoints; {KEYED}"));
    let project = loader_into(server, "", "");
    project.reconfigure("'orders'", &format!("'orders', key = ['id']{more_keys}"));
    project
}

#[track_caller]
fn load(project: &Project, file: &str, records: &str) -> Finished {
    project.write(file, format!("{HEADER}{records}"));
    project.run(&format!("load t {file}")).exits(0)
}

fn accept_na(project: &Project) {
    project.reconfigure("[load.t]", "[load.t]\nnull = ['', 'n/a']");
}

fn table(server: &Postgres) -> String {
    server.sql("SELECT string_agg(concat_ws(',', id, name, amount), ' ' ORDER BY id) FROM orders")
}

#[test]
fn a_mended_file_supersedes_its_earlier_rows() {
    let server = Postgres::new();
    let project = upsert(&server, "");
    load(&project, "in.csv", "1,a,1\n2,b,n/a\nx,c,1\n");
    load(&project, "in.csv", "1,a,1\n2,b,99.50\nx,c,1\n").says("dismissed 2");
    assert_eq!(numbers(&project.errors("--status open"), "line"), [4]);
    accept_na(&project);
    project.run("replay t").exits(0);
    assert_eq!(table(&server), "1,a,1.00 2,b,99.50");

    // A rolling export has most of the last one's records, and not the one that failed.
    let project = upsert(&server, "");
    load(&project, "in.csv", "1,a,n/a\n2,b,2\n3,c,3\n4,d,4\n");
    load(&project, "in.csv", "2,b,2\n3,c,3\n4,d,4\n5,e,5\n").says("still has 1 open row");
    assert_eq!(texts(&project.errors("--status open"), "payload"), ["1,a,n/a"]);
}

#[test]
fn rows_that_are_made_again_keep_their_place_among_the_records_of_their_key() {
    let server = Postgres::new();
    let project = upsert(&server, "");
    load(&project, "monday.csv", "1,old,n/a\n1,new,1\n2,monday,n/a\n");
    std::fs::remove_dir_all(project.path("errors")).unwrap();
    load(&project, "tuesday.csv", "3,c,3\n2,tuesday,n/a\n");
    project.run("load t monday.csv --recover").exits(0).says("made 2");
    accept_na(&project);
    assert_eq!(project.json("replay t")["resolved"], 1);
    assert_eq!(table(&server), "1,new,1.00 2,tuesday 3,c,3.00");
}

#[test]
fn records_that_wait_for_a_retry_do_not_make_the_rest_of_their_batch_go_again() {
    let server = server_with(
        "CREATE TABLE known AS SELECT id FROM generate_series(1, 4000) id WHERE id % 100 > 0; ALTER TABLE known ADD PRIMARY KEY (id);
         CREATE TABLE orders (id int REFERENCES known, name text, amount numeric, sent serial)",
    );
    let table = rules("{ decide = 'retry', backoff = '1ms' }") + "\nretry.max_attempts = 2";
    let project = loader_into(&server, &table, "");
    project.write("in.csv", orders(4000, |_| false));
    assert_eq!(counts(&project.json("load t in.csv")), [4000, 3960, 40, 0]);
    let sent: u64 = server.sql("SELECT last_value FROM orders_sent_seq").parse().unwrap();
    assert!(sent < 10 * 4000, "{sent}");
}

#[test]
fn a_replay_leaves_a_key_alone_that_was_written_after_its_record_failed() {
    let server = Postgres::new();
    let project = upsert(&server, "");
    load(&project, "monday.csv", "1,old,1\n2,monday,n/a\n1,new,n/a\n3,old,n/a\n3,new,3\n");
    load(&project, "tuesday.csv", "2,tuesday,2\n").says("1 error row dismissed");
    accept_na(&project);
    assert_eq!(project.json("replay t")["resolved"], 1);
    assert_eq!(table(&server), "1,new 2,tuesday,2.00 3,new,3.00");
    let notes = texts(&project.errors("--status dismissed"), "note");
    assert_eq!(notes, ["a later record of its key was written"; 2]);

    // The same holds between replays, and between records of one version.
    let project = upsert(&server, "");
    load(&project, "monday.csv", "0,a,1\n1,monday,n/a\n");
    load(&project, "tuesday.csv", "0,a,1\n1,tuesday,n/a\n");
    accept_na(&project);
    assert_eq!(project.json("replay t --source tuesday.csv")["outdated"], 1);
    assert_eq!(project.json("replay t")["replayed"], 0);

    let project = upsert(&server, ", version = 'name'");
    load(&project, "monday.csv", "0,v1,1\n1,v1,n/a\n2,v2,n/a\n");
    load(&project, "tuesday.csv", "1,v1,1\n2,v1,1\n");
    accept_na(&project);
    project.run("replay t").exits(0);
    assert_eq!(table(&server), "0,v1,1.00 1,v1,1.00 2,v2");
}

#[test]
fn a_replay_says_how_many_rows_it_replaces_and_can_spare_them() {
    let server = Postgres::new();
    let project = upsert(&server, "");
    load(&project, "in.csv", "1,a,1\n2,b,n/a\n3,c,n/a\n3,d,n/a\n");
    server.sql("INSERT INTO orders VALUES (2, 'by hand', 2)");
    accept_na(&project);
    project
        .run("replay t --dry-run")
        .exits(0)
        .says("1 resolved row would replace")
        .says("--keep-existing");
    let report = project.json("replay t --keep-existing");
    assert_eq!([&report["resolved"], &report["skipped"], &report["replaced"]], [2, 1, 0]);
    assert_eq!(table(&server), "1,a,1.00 2,by hand,2.00 3,d");
    assert_eq!(project.json("replay t")["replaced"], 1);
}

#[test]
fn an_upsert_replaces_a_cut_record_unless_the_cut_fell_in_its_key() {
    let server = Postgres::new();
    for (cut, is_named) in [("95,b,12", false), ("9", true)] {
        let project = upsert(&server, "");
        project.reconfigure("[load.t]", "[load.t]\nheader = false");
        if is_named {
            project.reconfigure("  { name = 'name', type = 'text' },\n  { name = 'amount', type = 'decimal(10,2)' },\n", "");
        }
        project.write("in.csv", cut);
        project.run("load t in.csv").exits(0);
        project.write("in.csv", format!("{cut}34\n"));
        let said = project.run("load t in.csv --continue").exits(0).err;
        assert_eq!(said.contains("line 1 was loaded before it was whole"), is_named, "{said}");
        assert_eq!(table(&server), if is_named { "9 934" } else { "95,b,1234.00" });
    }
}

#[test]
fn rows_that_the_sink_refused_come_back_after_the_store_is_lost_and_replay_once() {
    let server = server_with(
        "CREATE TABLE orders (id int CONSTRAINT odd CHECK (id % 2 = 1), name text, amount numeric)",
    );
    let project = loader_into(&server, "", "");
    project.write("in.csv", orders(6, |_| false));
    project.run("load t in.csv").exits(0);
    server.sql("ALTER TABLE orders DROP CONSTRAINT odd");
    for resolved in [3, 0] {
        std::fs::remove_dir_all(project.path("errors")).unwrap();
        project.run("load t in.csv --recover").exits(0).says("made 3");
        assert_eq!(project.json("replay t")["resolved"], resolved);
        assert_each_once(&server, 6);
    }
}

#[test]
fn a_statement_timeout_shorter_than_a_batch_makes_smaller_writes() {
    let server = server_with(
        "CREATE TABLE orders (id int, name text, amount numeric);
         CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(0.01); RETURN NEW; END $$;
         CREATE TRIGGER slow BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION slow();
         ALTER DATABASE postgres SET statement_timeout = '1s'",
    );
    let project = loader_into(&server, "", "");
    project.write("in.csv", orders(200, |id| id % 50 == 0));
    let done = project.run("load t in.csv --json").exits(0).says("sink.timeout");
    assert_eq!(counts(&done.json()), [200, 196, 4, 0]);
    assert_each_once(&server, 196);
    assert_eq!(numbers(&project.errors(""), "line"), [51, 101, 151, 201]);
}

#[test]
fn no_transaction_is_open_while_a_record_waits_for_its_retry() {
    let server = server_with(
        "CREATE TABLE known (id int PRIMARY KEY); INSERT INTO known VALUES (1), (2), (4), (5);
         CREATE TABLE orders (id int REFERENCES known, name text, amount numeric)",
    );
    let table = rules("{ code = 'sink.foreign_key', decide = 'retry', backoff = '30s' }");
    let project = loader_into(&server, &table, "");
    project.write("in.csv", orders(5, |id| id == 5));
    let mut waiting = project.start("load", "load t in.csv");
    wait_until("the records before it are committed", || row_count(&server) == 2);
    let open = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'remand' AND xact_start IS NOT NULL";
    wait_until("the commit is over", || server.sql(open) == "0");
    server.sql("BEGIN; LOCK orders NOWAIT; COMMIT");
    waiting.signal(Signal::KILL);
    waiting.wait();

    project.reconfigure("'30s'", "'100ms'");
    let mut load = project.start("load", "load t in.csv --json");
    wait_until("it retries", || project.read("load.err").contains("retrying"));
    server.sql("INSERT INTO known VALUES (3)");
    assert_eq!(load.wait().code(), Some(0));
    assert_eq!(server.sql("SELECT string_agg(id::text, ' ') FROM orders"), "1 2 3 4");
    assert_eq!(numbers(&project.errors(""), "line"), [6]);
}

#[test]
fn a_row_says_repaired_only_once_the_sink_has_its_record() {
    let server = server_with("CREATE TABLE orders (id int, name text, amount numeric)");
    let repair = rules("{ value = 'n/a', decide = 'retry', set_null = ['amount'] }");
    let project = loader_into(&server, &repair, "");
    project.write("empty.csv", HEADER);
    project.run("load t empty.csv").exits(0);
    server.sql(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           IF EXISTS (SELECT FROM orders) THEN RAISE insufficient_privilege; END IF; RETURN NEW; END $$;
         CREATE TRIGGER refuse BEFORE INSERT ON remand_checkpoints FOR EACH ROW EXECUTE FUNCTION refuse()",
    );
    project.write("in.csv", orders(1, |_| true));
    let piped = std::fs::File::open(project.path("in.csv")).unwrap();
    Finished::of(project.command("load t").stdin(piped)).exits(3);
    project.run("load t in.csv").exits(3);
    assert_eq!(texts(&project.errors("--column amount"), "status"), ["open"; 2]);

    server.sql("DROP TRIGGER refuse ON remand_checkpoints");
    assert_eq!(project.json("load t in.csv")["repaired"], 1);
    assert_eq!(texts(&project.errors("--column amount"), "status"), ["open", "repaired"]);
    assert_eq!(row_count(&server), 1);
}

#[test]
fn a_replay_that_escalates_leaves_the_rows_past_it_untouched() {
    let server =
        server_with("CREATE TABLE orders (id int CHECK (id <> 3), name text, amount numeric)");
    let project = loader_into(&server, "", "");
    load(&project, "in.csv", "1,a,1\n2,b,x\n3,c,1\n4,d,x\n5,e,y\n");
    let export = project.run("errors export").exits(0).out;
    project.write("fixed", export.replace("5,e,y", "5,e,1"));
    let before = project.errors("--column amount");
    let decide = rules("{ code = 'sink.check', decide = 'escalate' }, { decide = 'drop' }");
    project.reconfigure("[tables.t]", &format!("[tables.t]\n{decide}"));
    project.run("replay t --edited fixed").exits(3);
    let after = project.errors("--column amount");
    assert_eq!((&after[0]["status"], &after[1..]), (&"dismissed".into(), &before[1..]));
}

/// Runs a worker until the stream has nothing left for it.
fn consume_all(project: &Project, nats: &Nats) {
    let worker = project.start("worker", "consume t");
    wait_until_acknowledged(nats);
    stop(worker);
}

#[test]
fn the_rows_of_an_escalated_message_never_send_it_twice() {
    for then in ["it goes through", "it is replayed first", "it is recorded", "it is dropped"] {
        let nats = Nats::new(1);
        nats.publish(messages(1..=3, |id| id == 2));
        let project = consumer(&nats, "policy = 'builtin:escalate'", "");
        (0..2).for_each(|_| _ = project.run("consume t").exits(3));
        match then {
            "it is recorded" => project.reconfigure("escalate", "standard"),
            "it is dropped" => project.reconfigure("escalate", "drop"),
            _ => accept_na(&project),
        }
        if then == "it is replayed first" {
            assert_eq!(project.json("replay t")["resolved"], 1);
        }
        consume_all(&project, &nats);
        if then == "it is recorded" {
            accept_na(&project);
            assert_eq!(project.json("replay t")["resolved"], 1);
        }
        let mut ids = numbers(&project.written(), "id");
        ids.sort_unstable();
        assert_eq!(ids, if then == "it is dropped" { &[1, 3][..] } else { &[1, 2, 3] }, "{then}");
        assert_eq!(project.errors("--status open").len(), 0, "{then}");
    }
}

#[test]
fn a_table_is_replayed_beside_its_worker_into_the_same_file() {
    let nats = Nats::new(1);
    nats.publish(messages(1..=400, |id| id % 2 == 0));
    let project = consumer(&nats, "", "batch_size = 10");
    let worker = project.start("worker", "consume t");
    wait_for_rows(&project, 200);
    accept_na(&project);

    let mut replay = project.start("replay", "replay t --rate 100");
    wait_until("the replay has begun", || project.read("out.jsonl").contains(":2,"));
    nats.publish(messages(401..=2000, |_| false));
    assert_eq!(replay.wait().code(), Some(0), "{}", project.read("replay.err"));
    wait_until_acknowledged(&nats);
    stop(worker);
    let mut ids = numbers(&project.written(), "id");
    ids.sort_unstable();
    assert!(ids.into_iter().eq(1..=2000));
    assert_eq!(project.errors("--status resolved").len(), 200);
}

#[test]
fn a_large_message_is_kept_whole_and_a_cut_or_masked_one_is_fetched_again() {
    let message = format!(r#"{{"id":1,"name":"{}","amount":"n/a"}}"#, "x".repeat(70_000));
    for table in ["", "settings.keep_bytes = 20", "store_values = false"] {
        let nats = Nats::new(1);
        nats.publish([&message, &message.replace(":1,", ":2,")]);
        let project = consumer(&nats, table, "");
        consume_all(&project, &nats);
        assert_eq!(project.errors("")[0]["payload"] == *message, table.is_empty());

        nats.request("$JS.API.STREAM.MSG.DELETE.ORDERS", r#"{"seq":2}"#).unwrap();
        accept_na(&project);
        let replayed = project.run("replay t").exits(0);
        assert_eq!(replayed.err.contains("ORDERS no longer has"), !table.is_empty());
        assert_eq!(project.written().len(), if table.is_empty() { 2 } else { 1 });
        assert_eq!(project.written()[0]["name"].as_str().unwrap().len(), 70_000);
    }
}
