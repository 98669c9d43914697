//! One error table for many workers.

use remand_tests::{Finished, Nats, Postgres, Project, wait_until};

use crate::postgres::{TABLE, row_count, server_with};
use crate::stream::{SOURCE, messages, wait_until_acknowledged};
use remand_tests::pgbouncer::PgBouncer;
use remand_tests::support::{
    LiveLoad, SECRET, assert_has, loader, loader_into, noise, orders, sized, texts,
};

pub(crate) const FORWARD: &str = "[store.forward]\nurl_env = 'PG'";

#[test]
fn rows_wait_out_an_outage_and_later_changes_follow() {
    let mut server = Postgres::new();
    let mut project = loader("", FORWARD);
    project.set_env("PG", server.url());
    let records: [&[u8]; 5] = [
        b"{\"id\":1}",
        b"{\"id\":2,\"amount\":\"n/a\"}",
        b"raw \0",
        b"{\"id\":\"\\u0000\"}",
        b"\xff",
    ];
    project.write("in.jsonl", records.join(&b'\n'));
    server.crash();
    project.run("load t in.jsonl").exits(0).says("not forwarded yet");
    assert_eq!(project.json("status")["writers"][0]["unforwarded"], 4);

    server.start();
    assert_eq!(project.json("errors forward")["forwarded"], 4);
    assert_eq!(
        server.sql("SELECT line FROM remand_errors WHERE payload_json ->> 'amount' = 'n/a'"),
        "2"
    );
    let payloads = server
        .sql("SELECT payload, payload_base64 FROM remand_errors WHERE line > 2 ORDER BY line");
    assert_eq!(payloads, "raw ␀|cmF3IAA=\n{\"id\":\"\\u0000\"}|\n|/w==");

    project.run("errors dismiss --code parse.encoding --reason binary").exits(0);
    project.reconfigure("[load.t]", "[load.t]\nnull = ['n/a']");
    project.run("replay t").exits(0);
    assert_eq!(
        server.sql("SELECT string_agg(status, ' ' ORDER BY line) FROM remand_errors"),
        "resolved open open dismissed"
    );
}

#[test]
fn a_message_that_two_workers_recorded_is_one_row() {
    let (nats, server) = (Nats::new(1), Postgres::new());
    nats.publish(messages(1..=1, |_| true));
    let mut project = loader("policy = 'builtin:escalate'", &format!("{SOURCE}\n{FORWARD}"));
    project.set_env("PG", server.url());
    project.set_env("NATS", nats.url());
    project.run("consume t --worker a").exits(3);
    project.run("consume t --worker b").exits(3);
    assert_eq!(project.errors("").len(), 2);
    assert_eq!(server.sql("SELECT writer, sequence FROM remand_errors"), "b|1");
}

#[test]
fn through_kills_of_workers_a_broker_and_the_database_every_message_ends_in_one_place() {
    const MISHAPS: u64 = 12;
    let (total, is_bad) = (sized(24_000, 1_000_000), |id| id % 50 == 0);
    let mut server =
        server_with("CREATE TABLE orders (id int PRIMARY KEY, name text, amount numeric)");
    let (mut nats, mut rng) = (Nats::new(3), fastrand::Rng::with_seed(1));
    nats.publish(messages(1..=total, is_bad));
    let load = format!("batch_size = {}\n{SOURCE}\n{FORWARD}", sized(50, 2000));
    let mut project =
        loader_into(&server, "retry = { max_attempts = 1000, max_delay = '500ms' }", &load);
    project.reconfigure("table = 'orders'", "table = 'orders', key = ['id'], version = 'amount'");
    project.set_env("NATS", nats.url());

    let start =
        |index: usize| project.start(&format!("w{index}"), &format!("consume t --worker w{index}"));
    let mut workers = [0, 1, 2].map(start);
    // A worker that cannot reach its stream at start-up ends, and its supervisor starts it again.
    let supervise = |workers: &mut [remand_tests::Running; 3]| {
        for (index, worker) in workers
            .iter_mut()
            .enumerate()
            .filter_map(|(index, it)| it.has_ended().then_some((index, it)))
        {
            assert_eq!(worker.wait().code(), Some(1), "{}", project.read(&format!("w{index}.err")));
            *worker = start(index);
        }
    };
    for mishap in 1..=MISHAPS {
        wait_until("the workers get on", || {
            supervise(&mut workers);
            row_count(&server) >= total * mishap / (MISHAPS + 2)
        });
        match (mishap, rng.usize(..3)) {
            (4, _) => nats.kill(1),
            (7, _) => nats.start(1),
            (9, _) => {
                server.crash();
                server.start();
            }
            (_, victim) => {
                workers[victim].0.kill().unwrap();
                workers[victim] = start(victim);
            }
        }
    }
    wait_until("every good message is written", || {
        supervise(&mut workers);
        row_count(&server) == total - total / 50
    });
    wait_until_acknowledged(&nats);
    drop(workers);
    project.run("errors forward").exits(0);

    let places = "SELECT id, id % 50 > 0 FROM orders UNION ALL SELECT sequence, sequence % 50 = 0 FROM remand_errors";
    let found = server.sql(&format!("SELECT count(*), count(DISTINCT id), bool_and(belongs) FROM ({places}) places (id, belongs)"));
    assert_eq!(found, format!("{total}|{total}|t"));
}

/// A loader of JSON lines that forwards to `url`.
fn forwarder(url: String) -> Project {
    let mut project = loader("", FORWARD);
    project.set_env("PG", url);
    project
}

/// Records one row for each of `amounts`, none of which is a number.
fn record(project: &Project, file: &str, amounts: &[&str]) -> Finished {
    let bad = amounts.iter().map(|amount| format!("\n{{\"id\":2,\"amount\":\"{amount}\"}}"));
    project.write(file, format!("{{\"id\":1,\"name\":\"{file}\"}}{}", bad.collect::<String>()));
    project.run(&format!("load t {file}")).exits(0)
}

fn fleet_count(server: &Postgres) -> String {
    server.sql("SELECT count(*) FROM remand_errors")
}

#[test]
fn a_row_that_the_table_refuses_goes_in_a_form_that_fits_or_is_set_aside_by_its_id() {
    let server = Postgres::new();
    let project = forwarder(server.url());
    record(&project, "first.jsonl", &["first"]);
    server.sql(
        "TRUNCATE remand_errors; CREATE INDEX ON remand_errors (payload);
         ALTER TABLE remand_errors ADD CHECK (payload NOT LIKE '%banned%'), ADD CHECK (line <> 4);
         CREATE FUNCTION picky() RETURNS trigger LANGUAGE plpgsql AS $$
           BEGIN RAISE 'not %', new.payload USING errcode = 'ZZ123'; END $$;
         CREATE CONSTRAINT TRIGGER picky AFTER INSERT ON remand_errors INITIALLY DEFERRED
           FOR EACH ROW WHEN (new.line = 5) EXECUTE FUNCTION picky()",
    );
    let long: String = noise(1, 3000).iter().map(|byte| format!("{byte:02x}")).collect();
    let done = record(&project, "in.jsonl", &[&long, "banned", SECRET, SECRET, "a", "b"]);
    let forms = "SELECT line, attributes ->> 'remand.form', length(payload), truncated, code \
                 FROM remand_errors ORDER BY line";
    assert_eq!(
        server.sql(forms),
        "2|cut|1000|t|cast.invalid\n3|bare||t|cast.invalid\n6||21|f|cast.invalid\n7||21|f|cast.invalid"
    );
    let ids = texts(&project.errors(""), "id");
    for (id, fate) in ids[1..].iter().zip(["were cut", "without its", "set aside", "set aside"]) {
        assert_has(done.err.lines().find(|line| line.contains(id)).unwrap(), fate);
    }
    assert!(!done.err.contains(SECRET), "{}", done.err);

    // The row that was set aside is alone in this delivery.
    project.run(&format!("errors dismiss {} --reason seen", ids[3])).exits(0);
    project.run("errors forward").exits(0);
    assert_eq!(project.json("status")["writers"][0]["unforwarded"], 0);

    server.sql("ALTER TABLE remand_errors ADD team text NOT NULL DEFAULT ''");
    server.sql("ALTER TABLE remand_errors ALTER team DROP DEFAULT");
    record(&project, "last.jsonl", &["c", "d"]).says("takes no row").says("column team");
    server.sql("ALTER TABLE remand_errors DROP team");
    assert_eq!(project.json("errors forward")["forwarded"], 2);
    assert_eq!(fleet_count(&server), "6");
}

#[test]
fn a_row_that_cannot_be_taken_back_holds_up_no_other() {
    let server = server_with(&format!(
        "{TABLE}; CREATE TABLE gate AS SELECT true AS is_shut;
         CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           WHILE (SELECT is_shut FROM gate) LOOP PERFORM pg_sleep(0.05); END LOOP; RETURN new; END $$;
         CREATE TRIGGER wait BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION wait()"
    ));
    let project = loader_into(&server, "", FORWARD);
    project.write("in.csv", orders(3, |id| id > 1));
    let killed = project.start("killed", "load t in.csv");
    wait_until("the rows of a batch that never commits are forwarded", || {
        Finished::of(server.psql().args(["-c", "SELECT count(*) FROM remand_errors"])).out == "2\n"
    });
    drop(killed);
    let pinned = server.sql(
        "UPDATE gate SET is_shut = false; CREATE TABLE tickets (id uuid REFERENCES remand_errors (id));
         INSERT INTO tickets SELECT id FROM remand_errors WHERE line = 3 RETURNING id",
    );
    project.run("load t in.csv").exits(0).says("keeps a row that was taken back").says(&pinned);
    assert_eq!(server.sql("SELECT line FROM remand_errors ORDER BY line"), "3\n3\n4");
}

#[test]
fn a_table_without_a_version_is_migrated_by_its_owner_and_a_later_version_is_refused() {
    let server = server_with(include_str!("fleet/version_0.sql"));
    let comment = || server.sql("SELECT col_description('remand_errors'::regclass, 1)");
    let old_row = || {
        server
            .sql("SELECT jsonb_strip_nulls(to_jsonb(r)) FROM remand_errors r WHERE writer = 'old'")
    };
    let shape = || Finished::of(server.psql().args(["-c", "\\d remand_errors"])).exits(0).out;
    let write_as_version_0 = || server.sql(include_str!("fleet/version_0_writes.sql"));
    write_as_version_0();
    server.sql(
        "COMMENT ON COLUMN remand_errors.record_key IS 'Ann''s \\ key';
         CREATE ROLE worker LOGIN PASSWORD 'x';
         GRANT SELECT, INSERT, UPDATE, DELETE ON remand_errors TO worker",
    );
    let before = (old_row(), shape());

    let guest = forwarder(format!("postgres://worker:x@127.0.0.1:{}/postgres", server.port));
    record(&guest, "a.jsonl", &["a"]);
    assert_eq!((fleet_count(&server), comment()), ("2".into(), "Ann's \\ key".into()));

    let owner = forwarder(server.url());
    for file in ["b.jsonl", "c.jsonl"] {
        record(&owner, file, &["b"]);
        assert_eq!(comment(), "Ann's \\ key\nremand fleet table, version 1");
    }
    assert_eq!((&old_row(), before.1.contains("fingerprint")), (&before.0, false));
    assert_has(shape(), "fingerprint");
    record(&guest, "d.jsonl", &["d"]);
    server.sql("DELETE FROM remand_errors WHERE writer = 'old'");
    write_as_version_0();
    assert_eq!((fleet_count(&server), old_row()), ("5".into(), before.0));

    // It is migrated under a worker that is connected already.
    let mut live = LiveLoad::start(&owner, "");
    live.send("1,e,n/a\n");
    wait_until("its row arrives", || fleet_count(&server) == "6");
    server.sql("COMMENT ON COLUMN remand_errors.record_key IS 'remand fleet table, version 2'");
    live.send("2,f,n/a\n");
    live.finish();
    owner
        .run("errors forward")
        .exits(1)
        .says("of version 2, and this remand knows up to version 1");
    assert_eq!(
        (fleet_count(&server), comment()),
        ("6".into(), "remand fleet table, version 2".into())
    );

    server.sql("DROP TABLE remand_errors");
    owner.run("errors forward").exits(0);
    assert_eq!(comment(), "remand fleet table, version 1");
}

#[test]
fn behind_a_pooler_each_row_reaches_its_own_table_durably_and_no_state_is_left() {
    let server = server_with(
        "ALTER DATABASE postgres SET synchronous_commit = off;
         CREATE TABLE commits (setting text);
         CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           INSERT INTO commits VALUES (current_setting('synchronous_commit')); RETURN NULL; END $$",
    );
    for mode in ["transaction", "session"] {
        let size = if mode == "session" { 2 } else { 1 };
        let pooler = PgBouncer::new(&server, mode, &format!("default_pool_size = {size}"));
        let tables = ["a", "b"].map(|name| format!("{mode}_{name}"));
        let projects = tables.each_ref().map(|table| {
            let project = forwarder(pooler.url());
            project.reconfigure(FORWARD, &format!("{FORWARD}\ntable = '{table}'"));
            project
        });
        let mut loads = projects.each_ref().map(|project| LiveLoad::start(project, ""));
        for round in 1..=3 {
            for (load, table) in loads.iter_mut().zip(&tables) {
                load.send(&format!("{round},{table},n/a\n"));
                let own = format!("SELECT count(*) FROM {table} WHERE payload LIKE '%{table}%'");
                wait_until("the row arrives", || {
                    Finished::of(server.psql().args(["-c", &own])).out.trim() == round.to_string()
                });
                server.sql(&format!(
                    "CREATE OR REPLACE TRIGGER note AFTER INSERT ON {table} EXECUTE FUNCTION note()"
                ));
                // The worker's next transaction gets a backend that has never seen it.
                if mode == "transaction" && round == 2 {
                    pooler.admin("RECONNECT");
                }
            }
        }
        loads.into_iter().for_each(LiveLoad::finish);
        for project in &projects {
            assert!(!project.read("load.err").contains("forward"), "{}", project.read("load.err"));
        }
        let state =
            "SELECT current_setting('synchronous_commit'), count(*) FROM pg_prepared_statements";
        assert_eq!(Finished::of(pooler.psql().args(["-c", state])).out.trim(), "off|0");
    }
    assert_eq!(server.sql("SELECT DISTINCT setting FROM commits"), "on");
}
