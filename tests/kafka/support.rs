//! What the tests of Kafka share. Each has a topic named as its group.

use remand_tests::kafka::{Kafka, Message};
use remand_tests::support::{JSON_LINES, POSTGRES, loader};
use remand_tests::{Finished, Postgres, Project, Running, Signal};
use serde_json::Value;

/// A dead worker is noticed within seconds.
pub(crate) const QUICK: &str = "session.timeout.ms = 3000, heartbeat.interval.ms = 300";

pub(crate) fn source(topic: &str) -> String {
    format!(
        "source = {{ type = 'kafka', url_env = 'KAFKA', topic = '{topic}', group = '{topic}', properties = {{ {QUICK} }} }}"
    )
}

/// Reads `id`, `name` and `amount` from the topic into `out.jsonl`.
pub(crate) fn consumer(kafka: &Kafka, topic: &str, table: &str, load: &str) -> Project {
    let mut project = loader(table, &format!("{}\n{load}", source(topic)));
    project.set_env("KAFKA", kafka.brokers());
    project
}

/// Has it write to the server's table `orders`, with more keys in the sink.
pub(crate) fn into(mut project: Project, server: &Postgres, more: &str) -> Project {
    project.reconfigure(JSON_LINES, &POSTGRES.replace(" }", &format!("{more} }}")));
    project.set_env("PG", server.url());
    project
}

pub(crate) fn order(id: u64, amount: &str) -> Message {
    Message::new(id, format!(r#"{{"id":{id},"name":"n{id}","amount":"{amount}"}}"#))
}

/// Runs a worker until it has caught up.
#[track_caller]
pub(crate) fn run(project: &Project) -> Finished {
    let code = project.start("run", "consume t --until-idle 500ms --json").wait().code();
    Finished { code, out: project.read("run.out"), err: project.read("run.err") }
}

#[track_caller]
pub(crate) fn drain(project: &Project) -> Value {
    run(project).exits(0).json()
}

#[track_caller]
pub(crate) fn stop(mut worker: Running) {
    worker.signal(Signal::TERM);
    assert_eq!(worker.wait().code(), Some(0));
}

pub(crate) fn count(server: &Postgres, from: &str) -> u64 {
    server.sql(&format!("SELECT count(*) FROM {from}")).parse().unwrap()
}
