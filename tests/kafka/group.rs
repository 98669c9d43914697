//! Several workers, into PostgreSQL.

use fastrand::Rng;
use remand_tests::kafka::{Kafka, Message};
use remand_tests::support::{assert_once_and_in_order, numbers, rules, sized, texts};
use remand_tests::{Postgres, Project, Running, Signal, wait_until};

use crate::support::{QUICK, consumer, count, drain, into, run, stop};

/// An order's `amount` must be among `parents`, which has only 0.
fn warehouse() -> Postgres {
    let server = Postgres::new();
    server.sql(
        "CREATE TABLE parents (id numeric PRIMARY KEY); INSERT INTO parents VALUES (0);
         CREATE TABLE orders (id int, name text, amount numeric(10,2) REFERENCES parents, arrival serial)",
    );
    server
}

const FORWARD: &str =
    "[store]\nforward = { type = 'postgres', url_env = 'PG', table = 'fleet' }\n[tables.t]";

/// A machine with a store of its own.
fn machine(kafka: &Kafka, server: &Postgres, topic: &str, backoff: &str) -> Project {
    let policy = rules(&format!(
        "{{ code = 'sink.foreign_key', decide = 'retry', backoff = '{backoff}', max_backoff = '{backoff}' }}, \
         {{ class = 'transient', decide = 'retry', backoff = '100ms', max_backoff = '500ms' }}, {{ decide = 'record' }}"
    ));
    let retry =
        "retry = { park = true, max_attempts = 100000, max_delay = '1h', max_elapsed = '2h' }";
    into(consumer(kafka, topic, &format!("{policy}\n{retry}"), "batch_size = 500"), server, "")
}

fn order(id: u64, key: u64, amount: &str) -> Message {
    Message::new(key, format!(r#"{{"id":{id},"name":"key{key}","amount":"{amount}"}}"#))
}

#[track_caller]
fn assert_running(workers: &mut [Running], machines: &[Project]) {
    for (worker, machine) in workers.iter_mut().zip(machines) {
        assert!(!worker.has_ended(), "{}", machine.read("worker.err"));
    }
}

#[test]
fn three_workers_lose_and_double_nothing_through_kills_a_pause_and_a_restart_of_the_broker() {
    const ROUNDS: u64 = 10;
    let (mut kafka, server, mut rng) = (Kafka::alone(), warehouse(), Rng::with_seed(1));
    kafka.create("storm", 6, &[]);
    let machines = [(); 3].map(|()| machine(&kafka, &server, "storm", "3s"));
    machines.iter().for_each(|it| it.reconfigure("[tables.t]", FORWARD));
    let start = |at: usize| machines[at].start("worker", "consume t -v");
    let (mut workers, per_round, mut bad) = ([0, 1, 2].map(start), sized(3000, 50_000), 0);

    for round in 0..ROUNDS {
        // Of the messages, 2% are bad, and 1% wait for a parent that comes in the next round.
        let messages = (round * per_round..(round + 1) * per_round).map(|id| {
            let amount = match rng.u8(..100) {
                0 | 1 => "n/a".to_owned(),
                2 => (round + 1).to_string(),
                _ => "0".to_owned(),
            };
            bad += u64::from(amount == "n/a");
            order(id, rng.u64(..per_round), &amount)
        });
        let (messages, before) = (messages.collect::<Vec<_>>(), count(&server, "orders"));
        kafka.publish("storm", messages);
        wait_until("the workers are busy", || {
            assert_running(&mut workers, &machines);
            count(&server, "orders") > before
        });
        let victim = rng.usize(..3);
        match round {
            3 | 7 => {
                workers[victim].signal(Signal::STOP);
                wait_until("the others have its partitions", || kafka.lag("storm", "storm") == 0);
                workers[victim].signal(Signal::CONT);
            }
            5 => {
                // A worker that finds no broker at its start does not wait for one.
                wait_until("each worker has joined", || {
                    machines.iter().all(|it| it.read("worker.err").contains("assigns partitions"))
                });
                kafka.kill();
                kafka.start();
            }
            _ => {
                workers[victim].signal(Signal::KILL);
                workers[victim].wait();
                workers[victim] = start(victim);
            }
        }
        server.sql(&format!("INSERT INTO parents SELECT {round} WHERE {round} > 0"));
    }
    server.sql(&format!("INSERT INTO parents VALUES ({ROUNDS})"));

    let good = ROUNDS * per_round - bad;
    wait_until("all is in the sink and the fleet's table", || {
        assert_running(&mut workers, &machines);
        std::thread::sleep(std::time::Duration::from_millis(300));
        count(&server, "orders") >= good
            && kafka.lag("storm", "storm") == 0
            && count(&server, "fleet WHERE status = 'open'") == bad
            && count(&server, "fleet WHERE status = 'waiting'") == 0
    });
    workers.into_iter().for_each(stop);
    assert_once_and_in_order(&server, good);
    assert_eq!(machines.iter().map(|it| it.errors("--status open").len() as u64).sum::<u64>(), bad);
    assert_eq!(count(&server, "remand_checkpoints WHERE key LIKE 'waiting %'"), 0);
}

#[test]
fn the_fleets_table_keeps_the_row_of_a_partitions_later_owner() {
    let (kafka, server) = (Kafka::shared(), warehouse());
    kafka.create("tenures", 1, &[]);
    kafka.publish("tenures", [order(1, 1, "n/a")]);
    let run = || {
        let machine =
            into(consumer(&kafka, "tenures", "policy = 'builtin:escalate'", ""), &server, "");
        machine.reconfigure("[tables.t]", FORWARD);
        machine.run("consume t").exits(3);
    };
    // With the count set back, a worker is one that has slept through its successor's claim.
    let set_claims = |claims: u64| {
        server.sql(&format!(
            "UPDATE remand_checkpoints SET checkpoint = jsonb_set(checkpoint::jsonb, '{{claims}}', '{claims}')"
        ))
    };
    run();
    for (claims, standing) in [(9, "10"), (8, "10"), (10, "11")] {
        set_claims(claims);
        run();
        assert_eq!(server.sql("SELECT attributes ->> 'remand.tenure' FROM fleet"), standing);
    }
}

#[test]
fn waiting_records_follow_their_partition_without_the_old_disk_and_a_dismissal_holds() {
    let (kafka, server) = (Kafka::shared(), warehouse());
    kafka.create("handover", 1, &[]);
    kafka.publish(
        "handover",
        [order(1, 1, "7"), order(2, 1, "0"), order(3, 2, "0"), order(4, 3, "8"), order(5, 3, "0")],
    );
    let first = machine(&kafka, &server, "handover", "1h");
    assert_eq!(drain(&first)["waiting"], 4);
    let rows = first.errors("");
    drain(&first);
    assert_eq!(
        first.errors("").iter().map(|it| &it["id"]).collect::<Vec<_>>(),
        rows.iter().map(|it| &it["id"]).collect::<Vec<_>>()
    );

    let worker = first.start("worker", "consume t");
    first.json(&format!("errors dismiss {} --reason wrong", rows[2]["id"].as_str().unwrap()));
    wait_until("its key is free", || count(&server, "orders") == 2);
    drop((worker, first));
    kafka.delete_before("handover", 5);

    kafka.publish("handover", [order(6, 1, "0")]);
    let second = machine(&kafka, &server, "handover", "1h");
    drain(&second);
    assert_eq!(numbers(&second.errors(""), "attempts"), [1, 0, 0]);
    server.sql("INSERT INTO parents VALUES (7), (8)");
    second.json("errors retry --all");
    second.run("replay t --due").exits(2).says("only `consume` sends them");
    drain(&second);
    assert_eq!(
        server.sql("SELECT string_agg(id::text, ' ' ORDER BY arrival) FROM orders"),
        "3 5 1 2 6"
    );
}

#[test]
fn an_outage_longer_than_the_poll_interval_keeps_the_partitions_and_shows_as_lag() {
    let (kafka, mut server) = (Kafka::shared(), warehouse());
    kafka.create("outage", 2, &[]);
    let machines = [(); 2].map(|()| machine(&kafka, &server, "outage", "1s"));
    machines[0].reconfigure(QUICK, &format!("{QUICK}, max.poll.interval.ms = 3000"));
    let first = machines[0].start("worker", "consume t -v");
    kafka.publish("outage", (0..10).map(|id| order(id, id, "0")));
    wait_until("it has both partitions", || count(&server, "orders") == 10);

    server.crash();
    kafka.publish("outage", (10..50).map(|id| order(id, id, "0")));
    wait_until("the lag shows", || {
        machines[0].json("status")["writers"][0]["tables"][0]["lag"] == 40
    });
    std::thread::sleep(std::time::Duration::from_secs(7));
    let log = machines[0].read("worker.err");
    assert!(log.contains("assigns partitions") && !log.contains("takes partitions away"), "{log}");

    let second = machines[1].start("worker", "consume t -v");
    server.start();
    wait_until("the second has joined", || {
        machines[0].read("worker.err").contains("takes partitions away")
    });
    kafka.publish("outage", (50..90).map(|id| order(id, id, "0")));
    wait_until("every partition flows", || count(&server, "orders") >= 90);
    [first, second].into_iter().for_each(stop);
    assert_once_and_in_order(&server, 90);
}

#[test]
fn a_worker_that_freezes_in_a_transaction_neither_blocks_the_next_nor_commits() {
    let (kafka, server) = (Kafka::shared(), warehouse());
    kafka.create("frozen", 1, &[]);
    server.sql(
        "CREATE TABLE slow AS SELECT true AS is_on;
         CREATE FUNCTION nap() RETURNS trigger LANGUAGE plpgsql AS
           'BEGIN WHILE (SELECT is_on FROM slow) AND NEW.id = 1 LOOP PERFORM pg_sleep(0.05); END LOOP; RETURN NEW; END';
         CREATE TRIGGER nap BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION nap()",
    );
    kafka.publish("frozen", [order(1, 1, "0"), order(2, 1, "n/a"), order(3, 1, "0")]);
    let [old, new] = [(); 2].map(|()| machine(&kafka, &server, "frozen", "1s"));
    let frozen = old.start("worker", "consume t");
    wait_until("it is writing", || {
        count(&server, "pg_stat_activity WHERE wait_event = 'PgSleep'") == 1
    });
    frozen.signal(Signal::STOP);
    server.sql("UPDATE slow SET is_on = false");
    assert_eq!(drain(&new)["written"], 2);

    frozen.signal(Signal::CONT);
    kafka.publish("frozen", [order(4, 1, "0")]);
    wait_until("the old worker goes on from the stored offset", || count(&server, "orders") >= 3);
    stop(frozen);
    assert_once_and_in_order(&server, 3);
    assert_eq!([old.errors("").len(), new.errors("").len()], [0, 1]);
}

#[test]
fn a_waiting_record_is_given_up_only_with_the_commit_that_removes_its_copy() {
    let (kafka, server) = (Kafka::shared(), warehouse());
    ["given-up", "given-up.dlq"].into_iter().for_each(|topic| kafka.create(topic, 1, &[]));
    kafka.publish("given-up", [order(1, 1, "7"), order(2, 1, "0")]);
    let project = machine(&kafka, &server, "given-up", "1h");
    project.reconfigure(
        "batch_size",
        "dead_letters = { type = 'kafka', url_env = 'KAFKA', topic = 'given-up.dlq' }\nbatch_size",
    );
    project.reconfigure("100000", "2");
    drain(&project);
    server.sql(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''not now''; END';
         CREATE TRIGGER refuse BEFORE DELETE ON remand_checkpoints FOR EACH ROW EXECUTE FUNCTION refuse()",
    );
    project.json("errors retry --all");
    run(&project).exits(3).says("not now");
    assert_eq!(project.errors("--status waiting").len(), 2);

    server.sql("DROP TRIGGER refuse ON remand_checkpoints");
    drain(&project);
    assert_eq!(texts(&project.errors("--source given-up"), "status"), ["open", "resolved"]);
    assert_eq!((count(&server, "orders"), kafka.read("given-up.dlq").len()), (1, 1));
}
