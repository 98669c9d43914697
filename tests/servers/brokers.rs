//! Streams, consumers and servers that somebody else set up.

mod consumers;
mod links;
mod servers;
mod streams;

use std::ops::RangeInclusive;

use remand_tests::support::{assert_has, numbers};
use remand_tests::{Nats, Project, Running, wait_until};
use serde_json::{Value, json};

use crate::stream::{CONSUMER, messages, stop};

fn good(ids: RangeInclusive<u64>) -> impl Iterator<Item = String> {
    messages(ids, |_| false)
}

/// Good messages with a name of this many bytes.
fn padded(ids: RangeInclusive<u64>, bytes: usize) -> impl Iterator<Item = String> {
    ids.map(move |id| json!({ "id": id, "name": "x".repeat(bytes) }).to_string())
}

fn with(mut usual: Value, settings: &Value) -> Value {
    usual.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    usual
}

/// Deletes the stream, and makes it anew with these settings.
fn remake_stream(nats: &Nats, settings: &Value) {
    nats.api("STREAM.DELETE.ORDERS", &Value::Null);
    let usual = json!({ "name": "ORDERS", "subjects": ["orders"] });
    nats.api("STREAM.CREATE.ORDERS", &with(usual, settings));
}

/// Gives the worker's consumer these settings, and makes it if there is none.
#[track_caller]
fn set_consumer(nats: &Nats, settings: &Value) {
    let usual =
        json!({ "durable_name": CONSUMER, "ack_policy": "explicit", "filter_subject": "orders" });
    let request = json!({ "stream_name": "ORDERS", "config": with(usual, settings) });
    nats.api(&format!("CONSUMER.DURABLE.CREATE.ORDERS.{CONSUMER}"), &request);
}

fn delete_consumer(nats: &Nats) {
    nats.api(&format!("CONSUMER.DELETE.ORDERS.{CONSUMER}"), &Value::Null);
}

fn stored(nats: &Nats) -> Value {
    nats.api("STREAM.INFO.ORDERS", &Value::Null)["state"]["messages"].take()
}

#[track_caller]
fn wait_until_drained(nats: &Nats, project: &Project, worker: &mut Running) {
    wait_until("every message is acknowledged", || {
        assert!(!worker.has_ended(), "{}", project.read("worker.err"));
        nats.outstanding(CONSUMER) == Some(0)
    });
}

/// Runs a worker until the stream is drained, checks that it wrote just `ids`, in order, and returns
/// its log.
#[track_caller]
fn assert_drains(nats: &Nats, project: &Project, ids: RangeInclusive<u64>) -> String {
    let mut worker = project.start("worker", "consume t");
    wait_until_drained(nats, project, &mut worker);
    stop(worker);
    assert_eq!(numbers(&project.written(), "id"), Vec::from_iter(ids));
    project.read("worker.err")
}

/// Checks that a worker ends by itself, with this code and these words.
#[track_caller]
fn assert_ends(project: &Project, mut worker: Running, code: i32, words: &str) {
    assert_eq!(worker.wait().code(), Some(code), "{}", project.read("worker.err"));
    assert_has(project.read("worker.err"), words);
}

#[track_caller]
fn assert_refused(project: &Project, words: &str) {
    assert_ends(project, project.start("worker", "consume t"), 2, words);
}
