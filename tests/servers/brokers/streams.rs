//! Kinds of stream, and streams that change under a worker.

use remand_tests::support::{assert_has, numbers};
use remand_tests::{Nats, Signal, wait_until};
use serde_json::{Value, json};

use super::{
    assert_drains, assert_ends, assert_refused, good, remake_stream, set_consumer, stored,
    wait_until_drained,
};
use crate::stream::{consumer, let_go, messages, stalling_consumer, stop, wait_for_log};

#[test]
fn a_work_queue_made_anew_gets_no_acknowledgement_of_the_old_ones_messages() {
    let (nats, work_queue) = (Nats::new(1), json!({ "retention": "workqueue" }));
    remake_stream(&nats, &work_queue);
    nats.publish(messages(1..=20, |id| id == 2));
    let project = stalling_consumer(&nats, "batch_size = 10");
    let mut worker = project.start("worker", "consume t");
    wait_for_log(&project, &mut worker, "retrying");

    // So that it never sees the stream missing.
    worker.signal(Signal::STOP);
    remake_stream(&nats, &work_queue);
    set_consumer(&nats, &json!({ "ack_wait": 1_000_000_000 }));
    nats.publish(good(101..=130));
    worker.signal(Signal::CONT);
    let_go(&project, &worker);
    assert_ends(&project, worker, 1, "the stream `ORDERS` was deleted and made anew");
    assert_eq!(stored(&nats), 30);
}

#[test]
fn a_stream_that_was_edited_between_restarts_is_not_taken_for_a_new_one() {
    let mut nats = Nats::new(1);
    set_consumer(&nats, &json!({}));
    // Past any drift of a time of creation.
    std::thread::sleep(std::time::Duration::from_millis(1100));
    nats.stop(0);
    nats.start(0);
    nats.api("STREAM.UPDATE.ORDERS", &json!({ "name": "ORDERS", "subjects": ["orders", "more"] }));
    nats.publish(good(1..=5));
    let project = consumer(&nats, "", "");
    let mut worker = project.start("worker", "consume t");
    wait_until_drained(&nats, &project, &mut worker);
    nats.stop(0);
    nats.start(0);
    nats.publish(good(6..=9));
    wait_until_drained(&nats, &project, &mut worker);
    stop(worker);
    assert_eq!(numbers(&project.written(), "id"), Vec::from_iter(1..=9));
}

#[test]
fn a_work_queue_and_an_interest_stream_are_emptied() {
    let nats = Nats::new(1);
    for retention in ["workqueue", "interest"] {
        remake_stream(&nats, &json!({ "retention": retention, "storage": "memory" }));
        set_consumer(&nats, &json!({}));
        nats.publish(good(1..=500));
        let log = assert_drains(&nats, &consumer(&nats, "", ""), 1..=500);
        assert!(!log.contains("left the stream"), "{log}");
        wait_until("the stream is empty", || stored(&nats) == 0);
    }
}

#[test]
fn a_stream_that_takes_no_other_consumer_says_why() {
    let nats = Nats::new(1);
    for (settings, words) in [
        (json!({ "retention": "workqueue" }), "not unique on workqueue"),
        (json!({ "max_consumers": 1 }), "maximum consumers"),
    ] {
        remake_stream(&nats, &settings);
        set_consumer(&nats, &json!({}));
        let project = consumer(&nats, "", "");
        project.reconfigure("'ORDERS'", "'ORDERS', consumer = 'second'");
        assert_refused(&project, words);
    }
}

#[test]
fn messages_that_a_limit_discards_unread_are_counted_in_the_log() {
    let nats = Nats::new(1);
    remake_stream(&nats, &json!({ "max_msgs": 10 }));
    nats.publish(good(1..=5));
    assert_drains(&nats, &consumer(&nats, "", ""), 1..=5);
    nats.publish(good(6..=40));
    let log = assert_drains(&nats, &consumer(&nats, "", ""), 31..=40);
    assert_has(&log, "left the stream before they were delivered");
    assert_has(&log, "messages=25");
}

#[test]
fn a_worker_goes_on_after_a_purge_and_counts_what_it_missed() {
    let nats = Nats::new(1);
    nats.publish(messages(1..=50, |id| id == 1));
    set_consumer(&nats, &json!({ "max_ack_pending": 10, "ack_wait": 3_600_000_000_000_u64 }));
    let project = stalling_consumer(&nats, "");
    let mut worker = project.start("worker", "consume t");
    wait_for_log(&project, &mut worker, "retrying");
    worker.signal(Signal::STOP);
    nats.api("STREAM.PURGE.ORDERS", &Value::Null);
    nats.publish(good(51..=55));
    worker.signal(Signal::CONT);
    let_go(&project, &worker);
    wait_until_drained(&nats, &project, &mut worker);
    stop(worker);
    assert_eq!(numbers(&project.written(), "id"), Vec::from_iter((2..=10).chain(51..=55)));
    assert_has(project.read("worker.err"), "messages=40");
}

#[test]
fn a_mirror_is_read_like_its_origin() {
    let nats = Nats::new(1);
    nats.api("STREAM.DELETE.ORDERS", &Value::Null);
    nats.api("STREAM.CREATE.ORIGIN", &json!({ "name": "ORIGIN", "subjects": ["orders"] }));
    nats.publish(good(1..=100));
    nats.api("STREAM.CREATE.ORDERS", &json!({ "name": "ORDERS", "mirror": { "name": "ORIGIN" } }));
    wait_until("the mirror has caught up", || stored(&nats) == 100);
    assert_drains(&nats, &consumer(&nats, "", ""), 1..=100);
}
