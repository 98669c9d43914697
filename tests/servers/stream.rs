//! `remand consume`, against a real broker.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use nkeys::KeyPair;
use remand_tests::{Nats, Project, Running, wait_until};
use serde_json::{Value, json};

use remand_tests::support::{counts, loader, make_certificates, numbers, rules, wait_for_rows};

pub(crate) const SOURCE: &str = "source = { type = 'jetstream', url_env = 'NATS', stream = 'ORDERS', subject = 'orders', ack_wait = '2s' }";
pub(crate) const CONSUMER: &str = "remand-t";

/// Orders whose id is their sequence number.
pub(crate) fn messages(
    ids: std::ops::RangeInclusive<u64>,
    is_bad: fn(u64) -> bool,
) -> impl Iterator<Item = String> {
    ids.map(move |id| {
        format!(r#"{{"id":{id},"amount":{}}}"#, if is_bad(id) { r#""n/a""# } else { "1" })
    })
}

pub(crate) fn wait_until_acknowledged(nats: &Nats) {
    wait_until("every message is acknowledged", || nats.outstanding(CONSUMER) == Some(0));
}

#[track_caller]
pub(crate) fn stop(mut worker: Running) {
    worker.signal(remand_tests::Signal::TERM);
    assert_eq!(worker.wait().code(), Some(0));
}

pub(crate) fn consumer(nats: &Nats, table: &str, load: &str) -> Project {
    let mut project = loader(table, &format!("{SOURCE}\n{load}"));
    project.set_env("NATS", nats.url());
    project
}

/// A [`consumer`] whose worker stalls at a bad message until [`let_go`]. Its deadline never passes, so
/// no redelivery makes up for a lost word to the broker.
pub(crate) fn stalling_consumer(nats: &Nats, load: &str) -> Project {
    let retries = "retry = { max_attempts = 10000, max_elapsed = '1h' }";
    let project = consumer(nats, &format!("{}\n{retries}", rules(&format!("{{ {STALL} }}"))), load);
    project.reconfigure("'2s'", "'1h'");
    project
}

const STALL: &str = "decide = 'retry', backoff = '100ms', max_backoff = '100ms'";

pub(crate) fn let_go(project: &Project, worker: &Running) {
    project.reconfigure(STALL, "decide = 'record'");
    worker.signal(remand_tests::Signal::HUP);
}

/// Waits until the process started as `worker` has logged `text`.
#[track_caller]
pub(crate) fn wait_for_log(project: &Project, worker: &mut Running, text: &str) {
    wait_until(&format!("the log says {text:?}"), || {
        let (has_ended, log) = (worker.has_ended(), project.read("worker.err"));
        assert!(log.contains(text) || !has_ended, "no {text:?} in: {log}");
        log.contains(text)
    });
}

fn wait_until_held(nats: &Nats, messages: u64) {
    wait_until("the worker holds its messages", || {
        nats.consumer(CONSUMER).is_some_and(|info| info["num_ack_pending"] == messages)
    });
}

#[test]
fn a_worker_starts_at_the_beginning_and_acknowledges_what_it_wrote_while_the_broker_was_down() {
    let mut nats = Nats::new(1);
    nats.publish(messages(1..=100, |id| id == 50));
    let project = stalling_consumer(&nats, "");
    let mut worker = project.start("worker", "consume t --worker a --json");
    wait_for_log(&project, &mut worker, "retrying");
    wait_until_held(&nats, 100);
    nats.stop(0);
    let_go(&project, &worker);
    wait_until("it has written", || project.read("out.jsonl").contains(":100,"));
    wait_for_log(&project, &mut worker, "NATS does not answer");
    nats.start(0);
    nats.publish(messages(101..=200, |_| false));
    wait_until("every message is acknowledged", || {
        assert!(!worker.has_ended(), "{}", project.read("worker.err"));
        nats.outstanding(CONSUMER) == Some(0)
    });
    stop(worker);

    assert_eq!(
        counts(&serde_json::from_str(&project.read("worker.out")).unwrap()),
        [200, 199, 1, 0]
    );
    assert!(numbers(&project.written(), "id").into_iter().eq((1..=200).filter(|id| *id != 50)));
    let rows = project.errors("--source ORDERS");
    assert_eq!(numbers(&rows, "sequence"), [50]);
    assert!(!project.read("worker.err").contains(Nats::PASSWORD));

    project.reconfigure("[load.t]", "[load.t]\nnull = ['n/a']");
    assert_eq!(project.json("replay t")["resolved"], 1);
}

#[test]
fn a_stopped_worker_acknowledges_what_it_wrote_and_gives_back_the_rest() {
    let nats = Nats::new(1);
    nats.publish(messages(1..=20, |id| id == 5));
    let project = stalling_consumer(&nats, "batch_size = 10");
    let mut worker = project.start("worker", "consume t");
    wait_for_log(&project, &mut worker, "retrying");
    wait_until_held(&nats, 20);
    stop(worker);
    assert_eq!(numbers(&project.written(), "id"), [1, 2, 3, 4]);
    assert_eq!(nats.outstanding(CONSUMER), Some(16));

    // Only what was given back can come before this one.
    nats.publish(messages(21..=21, |_| false));
    project.reconfigure(STALL, "decide = 'record'");
    let worker = project.start("worker", "consume t");
    wait_until("it has the last", || project.read("out.jsonl").contains(":21,"));
    stop(worker);
    assert_eq!(numbers(&project.written(), "id"), Vec::from_iter((1..=21).filter(|id| *id != 5)));
}

#[test]
fn an_escalation_exits_3_and_leaves_its_message_unacknowledged() {
    let nats = Nats::new(1);
    nats.publish(messages(1..=5, |id| id == 3));
    let project = consumer(&nats, "policy = 'builtin:escalate'", "");
    assert_eq!(counts(&project.run("consume t --json").exits(3).json()), [3, 2, 1, 0]);
    assert_eq!(nats.outstanding(CONSUMER), Some(3));
}

#[test]
fn a_backoff_outlives_the_deadline_without_a_redelivery_and_a_kill_loses_nothing() {
    let nats = Nats::new(1);
    nats.publish(messages(1..=1000, |id| id == 2));
    let project =
        consumer(&nats, &rules("{ decide = 'retry', backoff = '30s' }"), "batch_size = 10");
    project.reconfigure("'2s'", "'3s'");
    let stuck = project.start("stuck", "consume t");
    wait_until("it backs off", || project.read("stuck.err").contains("retrying"));
    std::thread::sleep(std::time::Duration::from_secs(4));

    // Another worker gets all but what the first one holds.
    project.reconfigure("out.jsonl", "{worker}.jsonl");
    project.reconfigure("decide = 'retry', backoff = '30s'", "decide = 'record'");
    let other = project.start("other", "consume t --worker other");
    wait_until("it has the rest", || project.read("other.jsonl").contains(":1000,"));
    let held = 1000 - project.read("other.jsonl").lines().count();
    assert!((10..=30).contains(&held), "{held}");
    assert_eq!(
        (project.errors("").len(), &nats.consumer(CONSUMER).unwrap()["num_redelivered"]),
        (0, &0.into())
    );

    drop(stuck);
    wait_for_rows(&project, 1);
    wait_until_acknowledged(&nats);
    stop(other);
    assert_eq!(project.read("other.jsonl").lines().count(), 999);
}

#[test]
fn a_wrong_stream_or_password_is_a_clear_error() {
    let nats = Nats::new(1);
    let mut project = consumer(&nats, "", "");
    project.reconfigure("'ORDERS'", "'OTHER'");
    project.run("consume t").exits(2).says("the stream `OTHER`");
    project.set_env("NATS", nats.url().replace("remand:", "nobody:"));
    assert!(!project.run("consume t").exits(1).says("authorization").err.contains(Nats::PASSWORD));
}

#[test]
fn tls_and_credentials_come_from_the_usual_variables() {
    let mut nats = Nats::new(1);
    nats.publish(messages(1..=1, |_| false));
    let mut project = consumer(&nats, "", "");
    make_certificates(&project);
    let [certificate, key] =
        ["server.pem", "server.key"].map(|name| project.path(name).display().to_string());
    nats.kill(0);
    nats.start_with(
        0,
        &[&Nats::LOGIN[..], &["--tls", "--tlscert", &certificate, "--tlskey", &key]].concat(),
    );

    project.set_env("NATS", format!("tls://localhost:{}", nats.url().rsplit(':').next().unwrap()));
    project.set_env("NATS_USER", "remand");
    project.set_env("NATS_PASSWORD", Nats::PASSWORD);
    project.set_env("NATS_CA", "other.pem");
    project.run("consume t").exits(1).says("certificate");
    project.set_env("NATS_CA", "ca.pem");
    let worker = project.start("worker", "consume t");
    wait_until("the row is written", || project.written().len() == 1);
    stop(worker);
}

/// A project for a server that has this config in place of its user and password.
fn consumer_under(nats: &mut Nats, config: &str) -> Project {
    let mut project = consumer(nats, "", "");
    project.write("nats.conf", config);
    nats.kill(0);
    nats.start_with(0, &["-c", &project.path("nats.conf").display().to_string()]);
    project.set_env("NATS", format!("nats://{}", nats.url().rsplit('@').next().unwrap()));
    project.run("consume t").exits(1).says("authorization");
    project
}

#[test]
fn an_nkey_logs_a_worker_in() {
    let (mut nats, user) = (Nats::new(1), KeyPair::new_user());
    nats.publish(messages(1..=1, |_| false));
    let config = format!("authorization {{ users = [{{ nkey: {} }}] }}", user.public_key());
    let mut project = consumer_under(&mut nats, &config);
    project.write("user.nk", user.seed().unwrap() + "\n");
    project.set_env("NATS_NKEY", "user.nk");
    let worker = project.start("worker", "consume t");
    wait_until("the row is written", || project.written().len() == 1);
    stop(worker);
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, mut claims: Value) -> String {
    claims["version"] = 2.into();
    let header = json!({ "typ": "JWT", "alg": "ed25519-nkey" });
    let body = json!({ "iat": 1, "iss": issuer.public_key(), "sub": subject.public_key(), "nats": claims });
    let signed = [header, body].map(|part| BASE64.encode(part.to_string())).join(".");
    format!("{signed}.{}", BASE64.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

#[test]
fn a_credentials_file_logs_a_worker_in_to_its_account() {
    let (operator, user) = (KeyPair::new_operator(), KeyPair::new_user());
    let [system, account] = [(); 2].map(|()| KeyPair::new_account());
    let preload = |account: &KeyPair, storage: i64| {
        let limits =
            json!({ "subs": -1, "data": -1, "payload": -1, "conn": -1, "disk_storage": storage });
        let claims = json!({ "type": "account", "limits": limits });
        format!("{}: {}", account.public_key(), jwt(&operator, account, claims))
    };
    let config = format!(
        "operator: {}\nsystem_account: {}\nresolver: MEMORY\nresolver_preload: {{\n{}\n{}\n}}",
        jwt(&operator, &operator, json!({ "type": "operator" })),
        system.public_key(),
        preload(&system, 0),
        preload(&account, -1),
    );
    let mut nats = Nats::new(1);
    let mut project = consumer_under(&mut nats, &config);
    let block = |name, text| format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n");
    let token =
        jwt(&account, &user, json!({ "type": "user", "subs": -1, "data": -1, "payload": -1 }));
    project.write(
        "user.creds",
        block("NATS USER JWT", token) + &block("USER NKEY SEED", user.seed().unwrap()),
    );
    project.set_env("NATS_CREDS", "user.creds");
    // The stream belongs to another account, and only a client that is in can be told so.
    project.run("consume t").exits(2).says("the stream `ORDERS`");
}

#[test]
fn until_idle_ends_a_worker_once_it_has_caught_up() {
    let nats = Nats::new(1);
    nats.publish(messages(1..=5000, |id| id == 50));
    let project = consumer(&nats, "", "");
    assert_eq!(project.start("worker", "consume t --until-idle 1ms").wait().code(), Some(0));
    assert_eq!((project.written().len(), nats.outstanding(CONSUMER)), (4999, Some(0)));
}
