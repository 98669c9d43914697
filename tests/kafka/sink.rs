//! A topic as a sink, and for `dead_letters`.

use remand_tests::kafka::{Kafka, Message};
use remand_tests::support::{JSON_LINES, counts, loader, orders, texts};
use remand_tests::{Signal, wait_until};

use crate::support::{consumer, drain, order};

fn topic(name: &str) -> String {
    format!("{{ type = 'kafka', url_env = 'KAFKA', topic = '{name}' }}")
}

#[test]
fn keys_headers_and_tombstones_are_kept_and_a_message_that_the_topic_refuses_costs_one_record() {
    let kafka = Kafka::shared();
    kafka.create("raw", 1, &[]);
    kafka.create("clean", 1, &[("max.message.bytes", "3000"), ("cleanup.policy", "compact")]);
    kafka.create("clean.dlq", 1, &[("max.message.bytes", "4000")]);
    let large = Message::new(900, format!(r#"{{"id":900,"name":"{}"}}"#, "x".repeat(5000)));
    let odd = [
        order(901, "1.005").with("trace", "abc"),
        large,
        Message { key: None, ..order(902, "1") },
        Message::tombstone(903),
    ];
    kafka
        .publish("raw", (0..200).map(|id| order(id, "1").with("a", "1").with("a", "2")).chain(odd));
    let project = consumer(&kafka, "raw", "", &format!("dead_letters = {}", topic("clean.dlq")));
    project.reconfigure(JSON_LINES, &topic("clean"));
    project
        .run("check")
        .exits(0)
        .says("into Kafka topic clean, with dead letters to Kafka topic clean.dlq");
    assert_eq!(counts(&drain(&project)), [204, 201, 3, 0]);
    assert_eq!(
        texts(&project.errors(""), "code"),
        ["cast.range", "sink.too_large", "sink.not_null"]
    );

    let (clean, on_0) = (kafka.read("clean"), |it| Message { partition: Some(0), ..it });
    assert_eq!(
        clean[7],
        on_0(Message::new(7, r#"{"id":7,"name":"n7","amount":1}"#).with("a", "1").with("a", "2"))
    );
    assert_eq!(clean[200..], [on_0(Message::tombstone(903))]);

    let letters = kafka.read("clean.dlq");
    let said = ["topic", "partition", "offset", "stage", "exception.class.name"]
        .map(|it| letters[0].header(&format!("__connect.errors.{it}")).unwrap());
    assert_eq!(said, ["raw", "0", "200", "VALUE_CONVERTER", "cast.range"]);
    assert_eq!(
        (&letters[0].value, letters[0].header("trace")),
        (&order(901, "1.005").value, Some("abc"))
    );
    assert_eq!(
        (letters.len(), &letters[1].value, letters[1].header("remand.omitted").is_some()),
        (3, &None, true)
    );

    project.reconfigure("decimal(10,2)", "decimal(10,3)");
    assert_eq!(project.json("replay t")["resolved"], 1);
    let replayed =
        Message::new(901, r#"{"id":901,"name":"n901","amount":1.005}"#).with("trace", "abc");
    assert_eq!(
        (kafka.read("clean").pop(), kafka.read("clean.dlq").len()),
        (Some(on_0(replayed)), 3)
    );
}

#[test]
fn a_file_is_loaded_into_a_topic_once_and_waits_for_a_broker_that_hangs() {
    let kafka = Kafka::alone();
    kafka.create("loaded", 1, &[]);
    let mut project = loader("", "");
    project.reconfigure(JSON_LINES, &topic("loaded"));
    project.set_env("KAFKA", kafka.brokers());
    project.write("in.csv", orders(100, |id| id == 5));
    kafka.signal(Signal::STOP);
    let mut load = project.start("load", "load t in.csv");
    wait_until("it notices", || project.read("load.err").contains("the sink failed"));
    kafka.signal(Signal::CONT);
    assert_eq!(load.wait().code(), Some(0), "{}", project.read("load.err"));
    project.run("load t in.csv").exits(0).says("already loaded");
    assert_eq!((kafka.read("loaded").len(), project.errors("").len()), (99, 1));
}
