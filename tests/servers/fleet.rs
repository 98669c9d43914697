//! One error table for many workers.

use remand_tests::{Nats, Postgres, wait_until};

use crate::postgres::{row_count, server_with};
use crate::stream::{SOURCE, messages, wait_until_acknowledged};
use remand_tests::support::{loader, loader_into, sized};

const FORWARD: &str = "[store.forward]\nurl_env = 'PG'";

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
