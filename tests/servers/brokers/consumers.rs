//! Each setting of a consumer works, or is refused by its name.

use remand_tests::support::{assert_has, numbers};
use remand_tests::{Nats, wait_until};
use serde_json::json;

use super::{
    assert_drains, assert_ends, assert_refused, delete_consumer, good, padded, remake_stream,
    set_consumer, stored, wait_until_drained,
};
use crate::stream::{consumer, let_go, messages, stalling_consumer, stop, wait_for_log};

const SECOND: u64 = 1_000_000_000;

#[test]
fn headers_only_is_refused_before_a_work_queue_loses_a_message() {
    let nats = Nats::new(1);
    remake_stream(&nats, &json!({ "retention": "workqueue" }));
    set_consumer(&nats, &json!({ "headers_only": true }));
    nats.publish(good(1..=5));
    let project = consumer(&nats, "", "");
    assert_refused(&project, "has headers_only");
    assert_eq!((stored(&nats), project.errors("").len()), (5.into(), 0));
}

#[test]
fn headers_only_that_is_set_under_a_running_worker_stops_it() {
    let nats = Nats::new(1);
    remake_stream(&nats, &json!({ "retention": "workqueue" }));
    set_consumer(&nats, &json!({}));
    nats.publish(good(1..=1));
    let project = consumer(&nats, "", "");
    let mut worker = project.start("worker", "consume t");
    wait_until_drained(&nats, &project, &mut worker);
    set_consumer(&nats, &json!({ "headers_only": true }));
    nats.publish(good(2..=6));
    assert_ends(&project, worker, 2, "has headers_only");
    assert_eq!((stored(&nats), project.errors("").len()), (5.into(), 0));
}

#[test]
fn a_setting_that_a_worker_cannot_work_under_is_refused_by_name() {
    let nats = Nats::new(1);
    nats.publish(padded(1..=5, 2000));
    let project = consumer(&nats, "", "");
    for (settings, words) in [
        (json!({ "deliver_subject": "pushed" }), "deliver_subject"),
        (json!({ "ack_policy": "none" }), "ack_policy \"none\""),
        (json!({ "ack_policy": "all" }), "ack_policy \"all\""),
        (json!({ "max_deliver": 3 }), "max_deliver of 3"),
        (json!({ "max_deliver": 3, "backoff": [SECOND, 2 * SECOND] }), "max_deliver of 3"),
        (json!({ "filter_subject": "" }), "filter_subject"),
        (json!({ "max_bytes": 1000 }), "larger than its max_bytes of 1000"),
    ] {
        set_consumer(&nats, &settings);
        assert_refused(&project, words);
        delete_consumer(&nats);
    }
    assert_eq!((project.written().len(), project.errors("").len()), (0, 0));
}

#[test]
fn a_worker_keeps_within_a_consumers_limits() {
    let nats = Nats::new(1);
    nats.publish(good(1..=1500));
    for settings in [
        json!({ "max_batch": 1000 }),
        json!({ "max_batch": 7 }),
        json!({ "max_bytes": 2000 }),
        json!({ "max_expires": SECOND / 50 }),
        json!({ "max_ack_pending": 20 }),
        json!({ "max_ack_pending": -1, "max_waiting": 1 }),
        json!({ "mem_storage": true, "sample_freq": "100", "description": "theirs" }),
    ] {
        set_consumer(&nats, &settings);
        assert_drains(&nats, &consumer(&nats, "", ""), 1..=1500);
        delete_consumer(&nats);
    }
}

#[test]
fn a_limit_that_is_set_under_a_running_worker_is_kept_too() {
    let nats = Nats::new(1);
    set_consumer(&nats, &json!({}));
    nats.publish(good(1..=1));
    let project = consumer(&nats, "", "");
    let mut worker = project.start("worker", "consume t");
    wait_until_drained(&nats, &project, &mut worker);
    set_consumer(&nats, &json!({ "max_batch": 3 }));
    nats.publish(good(2..=3000));
    wait_until_drained(&nats, &project, &mut worker);
    stop(worker);
    assert_eq!(numbers(&project.written(), "id"), Vec::from_iter(1..=3000));
}

#[test]
fn a_consumer_starts_where_its_deliver_policy_says() {
    let nats = Nats::new(1);
    nats.publish(good(1..=9));
    let since = nats.api("STREAM.MSG.GET.ORDERS", &json!({ "seq": 1 }))["message"]["time"].take();
    for (settings, first) in [
        (json!({ "deliver_policy": "last" }), 9),
        (json!({ "deliver_policy": "last_per_subject" }), 9),
        (json!({ "deliver_policy": "by_start_sequence", "opt_start_seq": 4 }), 4),
        (json!({ "deliver_policy": "by_start_time", "opt_start_time": since }), 1),
    ] {
        set_consumer(&nats, &settings);
        let log = assert_drains(&nats, &consumer(&nats, "", ""), first..=9);
        assert!(!log.contains("left the stream"), "{log}");
        delete_consumer(&nats);
    }
    set_consumer(&nats, &json!({ "deliver_policy": "new" }));
    nats.publish(good(10..=12));
    assert_drains(&nats, &consumer(&nats, "", ""), 10..=12);
}

#[test]
fn messages_replayed_at_their_original_pace_come_once_and_in_order() {
    let nats = Nats::new(1);
    nats.publish(good(1..=3));
    // The broker will keep a request waiting for as long, and say nothing.
    std::thread::sleep(std::time::Duration::from_secs(3));
    nats.publish(good(4..=6));
    set_consumer(&nats, &json!({ "replay_policy": "original", "ack_wait": 3600 * SECOND }));
    assert_drains(&nats, &consumer(&nats, "", ""), 1..=6);
}

#[test]
fn an_inactive_threshold_is_warned_of() {
    let nats = Nats::new(1);
    nats.publish(good(1..=3));
    set_consumer(&nats, &json!({ "inactive_threshold": 3600 * SECOND }));
    assert_has(assert_drains(&nats, &consumer(&nats, "", ""), 1..=3), "inactive_threshold");
}

#[test]
fn a_very_short_ack_wait_is_warned_of() {
    let nats = Nats::new(1);
    set_consumer(&nats, &json!({ "ack_wait": SECOND / 100 }));
    let project = consumer(&nats, "", "");
    let mut worker = project.start("worker", "consume t");
    wait_for_log(&project, &mut worker, "so short an ack_wait");
    stop(worker);
}

#[test]
fn a_worker_waits_its_turn_under_max_waiting() {
    let nats = Nats::new(1);
    set_consumer(&nats, &json!({ "max_waiting": 1 }));
    let (project, rival) = (consumer(&nats, "", ""), consumer(&nats, "", ""));
    let mut workers = [&project, &rival].map(|it| it.start("worker", "consume t"));
    wait_until("one of them is kept waiting", || {
        [&project, &rival].iter().any(|it| it.read("worker.err").contains("max_waiting"))
    });
    nats.publish(good(1..=100));
    wait_until_drained(&nats, &project, &mut workers[0]);
    workers.into_iter().for_each(stop);
    assert_eq!(project.written().len() + rival.written().len(), 100);
}

#[test]
fn a_deleted_consumer_stops_its_worker() {
    let nats = Nats::new(1);
    nats.publish(messages(1..=3, |id| id == 2));
    let project = stalling_consumer(&nats, "");
    let mut worker = project.start("worker", "consume t");
    wait_for_log(&project, &mut worker, "retrying");
    delete_consumer(&nats);
    let_go(&project, &worker);
    assert_ends(&project, worker, 1, "its consumer `remand-t` was deleted");
}

#[test]
fn a_name_that_cannot_stand_in_a_subject_is_refused() {
    let nats = Nats::new(1);
    for (old, new, words) in [
        ("'ORDERS'", "'ORDERS.A'", "`stream` must be"),
        ("'ORDERS'", "'ORDERS', consumer = 'a b'", "`consumer` must be"),
        ("'orders'", "'orders..a'", "`subject` must be"),
    ] {
        let project = consumer(&nats, "", "");
        project.reconfigure(old, new);
        assert_refused(&project, words);
    }
}
