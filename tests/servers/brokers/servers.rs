//! The limits and permissions of a server and of an account, and a server that is frozen.

use remand_tests::support::{assert_has, loader, numbers, wait_for_rows};
use remand_tests::{Nats, Project, Signal, wait_until};
use serde_json::json;

use super::{
    assert_drains, assert_ends, assert_refused, delete_consumer, good, padded, set_consumer,
    wait_until_drained,
};
use crate::stream::{
    CONSUMER, SOURCE, consumer, let_go, messages, stalling_consumer, stop, wait_for_log,
};

/// A user for a config file. The test's own is `remand`.
fn user(name: &str, permissions: &str) -> String {
    format!("{{ user: {name}, password: {:?}, permissions: {{ {permissions} }} }}", Nats::PASSWORD)
}

fn restart_with(nats: &mut Nats, settings: &str, users: &[String]) {
    let users = [&[user("remand", "")], users].concat().join(",");
    nats.restart_under(&format!("{settings}\nauthorization {{ users: [{users}] }}"));
}

fn consumer_as(nats: &Nats, name: &str) -> Project {
    let mut project = consumer(nats, "", "");
    project.set_env("NATS", nats.url().replace("remand:", &format!("{name}:")));
    project
}

#[test]
fn a_user_who_may_not_acknowledge_is_stopped_with_the_subject() {
    let mut nats = Nats::new(1);
    restart_with(&mut nats, "", &[user("mute", "publish: { deny: '$JS.ACK.>' }")]);
    nats.publish(good(1..=500));
    let project = consumer_as(&nats, "mute");
    project.reconfigure("'2s'", "'1m'");
    assert_refused(&project, "Publish to \"$JS.ACK.ORDERS.remand-t.");
    let written = numbers(&project.written(), "id");
    assert!(written.is_sorted_by(|a, b| a < b), "{written:?}");
}

#[test]
fn the_manuals_permissions_are_enough_and_each_that_is_missing_is_named() {
    let manual =
        std::fs::read_to_string(remand_tests::repository().join("docs/streams.md")).unwrap();
    let rows = manual.lines().filter(|line| line.starts_with("| publish to"));
    let listed: Vec<String> = (rows.flat_map(|row| row.split('`')))
        .filter(|text| text.starts_with("$JS.") && !text.contains("MSG.GET"))
        .map(|it| {
            it.replace("NAME", CONSUMER).replace("SOURCE", "ORDERS").replace("SUBJECT", "orders")
        })
        .collect();
    assert_eq!(listed.len(), 5);
    let allowed = |name: &str, lacking: &str, inbox: &str| {
        let publish: Vec<_> = listed.iter().filter(|subject| *subject != lacking).collect();
        user(name, &format!("publish: {publish:?}, subscribe: '{inbox}'"))
    };
    let mut users = vec![allowed("least", "", "_INBOX.>"), allowed("deaf", "", "other")];
    users.extend(
        listed.iter().enumerate().map(|(at, it)| allowed(&format!("u{at}"), it, "_INBOX.>")),
    );
    let mut nats = Nats::new(1);
    restart_with(&mut nats, "", &users);
    nats.publish(good(1..=5));

    for (at, subject) in listed.iter().enumerate() {
        let words = format!("Publish to \"{}", subject.trim_end_matches('>'));
        assert_refused(&consumer_as(&nats, &format!("u{at}")), &words);
        nats.request(&format!("$JS.API.CONSUMER.DELETE.ORDERS.{CONSUMER}"), "").unwrap();
    }
    assert_refused(&consumer_as(&nats, "deaf"), "Subscription to \"_INBOX.");
    assert_drains(&nats, &consumer_as(&nats, "least"), 1..=5);
}

#[test]
fn a_user_who_may_only_answer_can_acknowledge() {
    let mut nats = Nats::new(1);
    restart_with(&mut nats, "", &[user("polite", "publish: '$JS.API.>', allow_responses: true")]);
    nats.publish(good(1..=5));
    let project = consumer_as(&nats, "polite");
    project.reconfigure("'2s'", "'1h'");
    assert_drains(&nats, &project, 1..=5);
}

#[test]
fn a_worker_keeps_within_a_servers_limits() {
    let mut nats = Nats::new(1);
    nats.publish(good(1..=2500));
    for limits in ["max_request_batch: 1000", "max_ack_pending: 100"] {
        restart_with(&mut nats, &format!("jetstream {{ limits {{ {limits} }} }}"), &[]);
        assert_drains(&nats, &consumer(&nats, "", ""), 1..=2500);
        delete_consumer(&nats);
    }
}

#[test]
fn a_worker_keeps_within_an_accounts_limits_or_says_which_is_too_low() {
    let mut nats = Nats::new(1);
    let mut restart = |limits: &str| {
        let users = user("remand", "");
        nats.restart_under(&format!(
            "jetstream {{ limits {{ max_ack_pending: 500 }} }}
             accounts {{ A {{ users: [{users}], jetstream {{ max_ack_pending: 50 }}, limits {{ {limits} }} }} }}"
        ));
        nats.api("STREAM.CREATE.ORDERS", &json!({ "name": "ORDERS", "subjects": ["orders"] }));
        consumer(&nats, "", "")
    };
    assert_refused(&restart("max_payload: 100"), "payload");
    assert_refused(&restart("max_subscriptions: 1"), "maximum subscriptions");
    let project = restart("max_subscriptions: 2");
    nats.publish(good(1..=500));
    assert_drains(&nats, &project, 1..=500);
}

#[test]
fn a_message_is_read_however_it_compares_with_max_payload() {
    let mut nats = Nats::new(1);
    nats.publish(good(1..=500).chain(padded(501..=503, 900_000)).chain(good(504..=600)));
    for max_payload in ["1MB", "4KB"] {
        restart_with(&mut nats, &format!("max_payload: {max_payload}"), &[]);
        set_consumer(&nats, &json!({}));
        assert_drains(&nats, &consumer(&nats, "", ""), 1..=600);
        delete_consumer(&nats);
    }
}

#[test]
fn a_worker_that_is_dropped_as_a_slow_consumer_asks_for_less() {
    let mut nats = Nats::new(1);
    nats.publish(padded(1..=1000, 8000));
    restart_with(&mut nats, "max_payload: 16KB\nmax_pending: 48KB", &[]);
    let project = consumer(&nats, "", "");
    let mut worker = project.start("worker", "consume t");
    wait_until_drained(&nats, &project, &mut worker);
    stop(worker);
    let written = std::collections::BTreeSet::from_iter(numbers(&project.written(), "id"));
    assert!(written.into_iter().eq(1..=1000));
}

#[test]
fn a_broker_that_is_frozen_at_the_start_ends_the_worker() {
    let nats = Nats::new(1);
    let project = consumer(&nats, "", "");
    nats.signal(0, Signal::STOP);
    let worker = project.start("worker", "consume t");
    assert_ends(&project, worker, 1, "cannot connect to NATS: timed out");
}

#[test]
fn a_stop_does_not_wait_for_a_broker_to_say_hello() {
    let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut project = loader("", SOURCE);
    project.set_env("NATS", format!("nats://{}", mute.local_addr().unwrap()));
    let worker = project.start("worker", "consume t");
    mute.set_nonblocking(true).unwrap();
    let mut connection = None;
    wait_until("the worker connects", || {
        connection = mute.accept().ok();
        connection.is_some()
    });
    stop(worker);
}

#[test]
fn a_broker_that_freezes_is_logged_and_waited_for_but_holds_up_no_stop() {
    let nats = Nats::new(1);
    nats.publish(good(1..=5));
    let project = stalling_consumer(&nats, "");
    let mut worker = project.start("worker", "consume t");
    wait_until_drained(&nats, &project, &mut worker);
    nats.signal(0, Signal::STOP);
    wait_for_log(&project, &mut worker, "NATS does not answer; waiting");
    nats.signal(0, Signal::CONT);

    nats.publish(messages(6..=6, |_| true));
    wait_for_log(&project, &mut worker, "retrying");
    nats.signal(0, Signal::STOP);
    let_go(&project, &worker);
    wait_for_rows(&project, 1);
    stop(worker);
    assert_has(project.read("worker.err"), "messages in this worker's hands will come again");
    assert_eq!(numbers(&project.written(), "id"), [1, 2, 3, 4, 5]);
}
