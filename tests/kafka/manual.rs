//! The pages whose commands need servers.

use remand_tests::kafka::{Kafka, Message};
use remand_tests::manual::{Needs, blocks, follow, pages_that_need, quickstart};
use remand_tests::support::assert_has;
use remand_tests::{Nats, Postgres, Signal, wait_until};

/// As Connect writes it. `letters.rs` has letters of the real one.
fn letter() -> Message {
    let headers = [
        ("topic", "billing"),
        ("partition", "0"),
        ("offset", "41"),
        ("exception.class.name", "com.fasterxml.jackson.core.JsonParseException"),
        ("exception.message", "Unexpected end-of-input"),
    ];
    headers.iter().fold(Message::new(7, r#"{"id": 7"#), |letter, (name, value)| {
        letter.with(&format!("__connect.errors.{name}"), value)
    })
}

#[test]
fn every_page_that_needs_a_server_does_what_it_says() {
    let (kafka, nats) = (Kafka::shared(), Nats::new(1));
    ["orders", "billing", "billing.dlq"].iter().for_each(|topic| kafka.create(topic, 1, &[]));
    kafka.publish("billing.dlq", [letter()]);
    let topic = blocks("docs/kafka.md", "json").remove(0);
    kafka.publish("orders", topic.lines().map(|order| Message::new("key", order)));
    nats.publish(blocks("docs/streams.md", "json").remove(0).lines());

    for page in pages_that_need(Needs::Servers) {
        let (mut project, server) = (quickstart(), Postgres::new());
        project.set_env("DATABASE_URL", server.url());
        project.set_env("KAFKA_BROKERS", kafka.brokers());
        project.set_env("NATS_URL", nats.url());
        follow(&project, &page);
    }
}

/// Does what systemd would with the unit's commands.
#[test]
fn the_manuals_unit_starts_reloads_and_stops_a_worker() {
    let unit = blocks("docs/systemd.md", "ini").remove(0);
    let command = |key: &str| {
        let line = unit.lines().find_map(|line| line.strip_prefix(key)).unwrap();
        line.replace("/usr/local/bin/remand ", "").replace("/etc/remand/", "").replace("%i", "t")
    };
    let kafka = Kafka::shared();
    kafka.create("systemd", 1, &[]);
    let project = crate::support::consumer(&kafka, "systemd", "", "");
    let mut worker = project.start("worker", &command("ExecStart="));
    kafka.publish("systemd", [crate::support::order(1, "1")]);
    wait_until("it works", || project.written().len() == 1);
    assert_has(project.run(&command("ExecReload=")).exits(0).out, "eloaded");
    worker.signal(Signal::TERM);
    assert_eq!(worker.wait().code(), Some(0));
}
