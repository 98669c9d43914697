//! Reading the fleet's table, and having workers carry out what is asked there.

use remand_tests::pgbouncer::PgBouncer;
use remand_tests::support::{
    HEADER, assert_has, loader, loader_into, numbers, orders, rules, sized, texts,
};
use remand_tests::{Finished, Nats, Postgres, Project, Ui, wait_until};
use serde_json::{Value, json};

use crate::fleet::FORWARD;
use crate::postgres::{TABLE, server_with};
use crate::stream::{SOURCE, messages, stop};

const IMPATIENT: &str = "[store.forward]\nurl_env = 'PG'\ntake_over_after = '0s'";

/// A machine of its own, which has loaded these records.
fn machine(server: &Postgres, forward: &str, file: &str, records: &str) -> Project {
    let project = loader_into(server, "", forward);
    project.write(file, format!("{HEADER}{records}"));
    project.json(&format!("load t {file}"));
    project
}

fn statuses(rows: &[Value]) -> String {
    texts(rows, "status").join(" ")
}

fn amounts(server: &Postgres) -> String {
    server.sql(
        "SELECT string_agg(id || '=' || amount, ' ' ORDER BY id) FROM orders WHERE amount <> 1",
    )
}

#[test]
fn it_reads_as_the_store_does_also_for_rows_of_the_release() {
    let server = server_with(TABLE);
    let project = loader_into(
        &server,
        &rules("{ value = '$*', decide = 'retry', set.amount = '1' }"),
        FORWARD,
    );
    let records = b"{\"id\":1}\n{\"id\":2,\"amount\":\"N/a\"}\n{\"id\":3,\"amount\":\"$5\"}\nraw \0\n\xff\n{\"id\":\"x\",\"amount\":\"50%\"}\n{\"id\":1}";
    project.write("in.jsonl", records);
    project.json("load t in.jsonl");
    project.json("replay t --code cast.* --set name=new");
    project.json("errors dismiss --code parse.encoding --reason binary");
    project.json("errors forward");
    server.sql("UPDATE remand_errors SET fingerprint = NULL");
    let id = texts(&project.errors(""), "id").remove(0);
    let cause = texts(&project.errors(""), "fingerprint").remove(0);
    let commands = [
        format!("list --cause {cause}"),
        format!("show {id}"),
        "list --newest --code cast.* --column amount --since 1h".into(),
        "list --search n/A --table t --source in.jsonl --status open".into(),
        "list --code %".into(),
        "list --search '".into(),
        "list".into(),
        "causes".into(),
        "values".into(),
        "summary".into(),
    ];
    for command in commands {
        let [here, there] =
            ["", "--fleet"].map(|flag| project.lines(&format!("errors {command} {flag}")));
        assert_eq!(there, here, "{command}");
    }
    let [here, there] = ["", "--fleet"]
        .map(|flag| project.run(&format!("errors export --format fields {flag}")).exits(0).out);
    assert_eq!(there, here);

    server.sql(
        "INSERT INTO remand_errors (record_key, id, time) VALUES ('x', gen_random_uuid(), now())",
    );
    project.run("errors list --fleet").exits(0).says("no worker wrote");
    assert_eq!(project.lines("errors causes --fleet"), project.lines("errors causes"));
    loader("", "").run("errors list --fleet").exits(2).says("store.forward");
}

#[test]
fn each_worker_sees_to_its_own_rows_once_and_in_order_also_after_it_was_down() {
    let server = server_with(TABLE);
    let a = machine(&server, FORWARD, "a.csv", "1,a,1\n2,a,$2\n3,a,n/a\n");
    let b = machine(&server, FORWARD, "b.csv", "4,b,1\n5,b,$5\n6,b,n/a\n");
    let desk = loader_into(&server, "", FORWARD);
    let fix = "replay t --fleet --search $ --replace amount [$] 1";
    assert_eq!(
        (&desk.json(&format!("{fix} --dry-run"))["resolved"], amounts(&server)),
        (&json!(2), "".into())
    );
    assert_eq!(desk.json("errors dismiss --fleet --search n/a --reason no")["asked"], 2);
    for _ in 0..2 {
        assert_eq!(desk.json(fix)["asked"], 2);
    }

    a.json("errors forward");
    assert_eq!(
        (amounts(&server), statuses(&a.errors(""))),
        ("2=12.00".into(), "resolved dismissed".into())
    );
    assert_eq!(numbers(&desk.lines("errors history --fleet"), "pending"), [1, 1, 1]);
    desk.json("errors reopen --fleet --all");
    b.write("next.csv", format!("{HEADER}7,b,1\n"));
    b.json("load t next.csv");
    a.json("errors forward");
    assert_eq!(
        (amounts(&server), statuses(&desk.errors("--fleet"))),
        ("2=12.00 5=15.00".into(), "resolved open resolved dismissed".into())
    );
    let outcomes = desk.lines("errors history --fleet").into_iter().map(|it| it["outcome"].clone());
    assert_eq!(numbers(&Vec::from_iter(outcomes), "changed"), [1, 0, 2, 2]);
    b.run("errors history").says("through the fleet");

    desk.json("errors purge --fleet --status resolved");
    a.json("errors forward");
    assert_eq!((a.errors("").len(), b.errors("").len(), desk.errors("--fleet").len()), (1, 2, 3));
    assert!(!desk.path("errors").exists());
}

#[test]
fn another_worker_replays_the_rows_of_a_lost_disk_and_a_restored_one_catches_up() {
    let server = Postgres::new();
    let [gone, other] = [(); 2].map(|()| {
        let mut project = loader("limits.payload = '20 B'", IMPATIENT);
        project.set_env("PG", server.url());
        project
    });
    // Only its header says which column is which.
    gone.write(
        "in.csv",
        format!("amount;id;name\n1;1;a\nn/a;2;b\nx;3;c\nn/a;4;{}\n", "d".repeat(30)),
    );
    gone.json("load t in.csv");
    other.json("replay t --fleet --search n/a --set amount=9");
    other.json("errors dismiss --fleet --search x;3 --reason no");
    for _ in 0..2 {
        other.json("errors forward");
        assert_eq!(other.written(), [json!({ "id": 2, "name": "b", "amount": 9 })]);
        assert_eq!(statuses(&other.errors("--fleet")), "resolved dismissed open");
    }
    // The row that was cut has waited for its file.
    gone.json("errors forward");
    assert_eq!(
        (numbers(&gone.written(), "id"), statuses(&gone.errors(""))),
        (vec![1, 4], "resolved dismissed resolved".into())
    );
}

#[test]
fn a_take_over_that_is_stopped_keeps_its_progress_and_its_corrections_reach_the_owner() {
    let server = Postgres::new();
    let [gone, other] = [(); 2].map(|()| {
        let mut project = loader("", &format!("batch_size = 1\n{IMPATIENT}"));
        project.set_env("PG", server.url());
        project
    });
    gone.write("in.csv", orders(100, |id| id > 1) + "x,last,n/a\n");
    gone.json("load t in.csv");
    other.json("replay t --fleet --set amount=2");
    let mut stopped = other.start("stopped", "errors forward");
    wait_until("it has begun", || other.read("out.jsonl").contains('\n'));
    stopped.signal(remand_tests::Signal::TERM);
    assert!(matches!(stopped.wait().code(), Some(0 | 143)), "{}", other.read("stopped.err"));
    other.json("errors forward");
    gone.json("errors forward");
    assert_eq!(
        (numbers(&other.written(), "id"), gone.written().len()),
        (Vec::from_iter(2..=100), 1)
    );
    assert_eq!(texts(&gone.errors("--status open"), "edited_payload"), ["x,last,2"]);
}

#[test]
fn a_replay_that_cannot_run_holds_nothing_up_and_a_purge_takes_only_its_rows() {
    let server = server_with(TABLE);
    let worker = machine(&server, FORWARD, "a.csv", "1,a,1\n2,a,x\n3,a,y\n4,a,x\n");
    worker.json("errors dismiss --search ,x --reason no");
    worker.json("errors forward");
    worker.json("replay t --fleet --set amount=2");
    server.sql("DROP TABLE orders");
    worker.json("errors dismiss --fleet --status open --reason no");
    assert_eq!(worker.json("errors purge --fleet --status dismissed --search ,a,")["asked"], 2);
    worker.json("errors forward");
    for flag in ["", "--fleet"] {
        assert_eq!(
            texts(&worker.errors(&format!("--status dismissed {flag}")), "payload"),
            ["3,a,y"]
        );
    }
    let deeds = worker.lines("errors history --fleet");
    assert_eq!(
        (numbers(&deeds, "pending"), &deeds[0]["selection"]),
        (vec![0; 3], &json!({ "status": "dismissed" }))
    );
    assert_has(&deeds[2]["outcome"]["skipped_because"], "orders");
}

#[test]
fn workers_that_race_and_die_send_each_record_once() {
    let server = server_with("CREATE TABLE orders (id int, name text, amount numeric)");
    let total = sized(601, 20_001);
    let gone = machine(&server, IMPATIENT, "in.csv", &orders(total, |id| id > 1)[HEADER.len()..]);
    let [a, b] =
        [(); 2].map(|()| loader_into(&server, "", &format!("batch_size = 20\n{IMPATIENT}")));
    a.json("replay t --fleet --set amount=2");
    let sent = || server.sql("SELECT count(*), count(DISTINCT id) FROM orders");
    let killed = a.start("killed", "errors forward");
    wait_until("it has begun", || sent() != "1|1");
    drop(killed);
    wait_until("nothing is pending", || {
        let racers = [&a, &b, &gone].map(|project| project.start("racer", "errors forward"));
        // One that has waited too long for another's claim gives up, until its next run.
        let codes = racers.map(|mut it| it.wait().code());
        codes == [Some(0); 3] && a.lines("errors history --fleet")[0]["pending"] == 0
    });
    assert_eq!(
        (sent(), server.sql("SELECT DISTINCT status FROM remand_errors")),
        (format!("{total}|{total}"), "resolved".into())
    );
    assert_eq!(gone.json("errors summary --status open")["rows"], 0);
}

#[test]
fn the_page_has_a_running_worker_mend_and_send_rows_through_a_pooler_and_an_outage() {
    let (nats, mut server) = (Nats::new(1), server_with(TABLE));
    let pooler = PgBouncer::new(&server, "transaction", "");
    nats.publish(messages(1..=3, |id| id > 1));
    let [worker, desk] = [(); 2].map(|()| {
        let forward = FORWARD.replace("'PG'", "'FLEET'");
        let mut project =
            loader_into(&server, "shadow = 'builtin:drop'", &format!("{SOURCE}\n{forward}"));
        project.set_env("NATS", nats.url());
        project.set_env("FLEET", pooler.url());
        project
    });
    let running = worker.start("worker", "consume t");
    let ui = Ui::start(&desk, "--fleet");
    wait_until("the rows arrive", || ui.get("overview")["causes"][0]["open"] == 2);
    wait_until("the shadow is heard", || ui.get("shadow")["disagreements"][0]["failures"] == 2);
    let cause = ui.get("causes")["causes"][0].clone();
    let detail = ui.get(&format!("causes/{}", cause["fingerprint"].as_str().unwrap()));
    assert_eq!(detail["values"], json!([{ "value": "n/a", "rows": 2 }]));

    let fix =
        json!({ "kind": "replay", "fixes": [{ "column": "amount", "op": "set", "value": "2" }] });
    let plan = ui.preview(json!({ "cause": cause["fingerprint"] }), fix);
    assert_eq!(plan["preview"]["changed"], 2);
    server.crash();
    server.start();
    wait_until("the page reads again", || ui.call("causes", None).0 == 200);
    ui.confirm(&plan);
    assert_eq!(
        (&ui.wait_for(&plan)["outcome"]["changed"], amounts(&server)),
        (&json!(2), "2=2.00 3=2.00".into())
    );
    let row = ui.get(&format!("rows/{}", cause["example_id"].as_str().unwrap()));
    assert_eq!(row["history"][0]["by"], "on call, on the page");
    stop(running);
}

#[test]
fn a_role_that_may_only_read_is_told_what_it_lacks_and_a_server_that_hangs_ends_the_wait() {
    let server = server_with(TABLE);
    let owner = machine(&server, FORWARD, "a.csv", "1,a,1\n2,a,n/a\n");
    server.sql("CREATE ROLE reader LOGIN PASSWORD 'x'; GRANT SELECT ON remand_errors TO reader");
    let mut reader = loader("", FORWARD);
    reader.set_env(
        "PG",
        format!("postgres://reader:x@127.0.0.1:{}/postgres?connect_timeout=2", server.port),
    );
    assert_eq!(reader.lines("errors causes --fleet"), owner.lines("errors causes"));
    reader
        .run("errors dismiss --fleet --all --reason no")
        .exits(1)
        .says("can grant SELECT, INSERT and UPDATE");
    server.sql("UPDATE remand_errors SET fingerprint = NULL");
    reader.run("errors causes --fleet").exits(1).says("once as the table's owner");

    let _frozen = server.freeze();
    assert_has(
        Finished::of(&mut reader.command("errors list --fleet")).exits(1).err,
        "the fleet's table",
    );
}
