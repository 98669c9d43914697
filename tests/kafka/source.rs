//! One worker on a topic.

use remand_tests::kafka::{Kafka, Message};
use remand_tests::support::{assert_has, counts, numbers, rules, texts};
use remand_tests::{Postgres, Signal, wait_until};
use serde_json::json;

use crate::support::{QUICK, consumer, count, drain, into, order, run, stop};

#[test]
fn a_row_has_its_message_s_place_key_and_headers_and_a_second_run_goes_on() {
    let kafka = Kafka::shared();
    kafka.create("parts", 2, &[]);
    let mut odd = order(2, "n/a").with("a", "1").with("a", [0xFF]);
    odd.headers.push(("null".into(), None));
    let messages = [
        Message { key: None, ..order(1, "1") },
        Message { key: Some(vec![0xFE]), ..odd },
        Message::tombstone("gone"),
        Message::new(4, ""),
    ];
    kafka.publish("parts", messages.map(|it| Message { partition: Some(1), ..it }));
    let project = consumer(&kafka, "parts", "", "");
    project.run("check").exits(0).says("from Kafka topic parts (partitions: 2)");
    assert_eq!(counts(&drain(&project)), [4, 1, 3, 0]);

    let rows = project.errors("");
    assert_eq!(texts(&rows, "code"), ["cast.invalid", "parse.tombstone", "parse.syntax"]);
    let place =
        ["source", "partition", "sequence", "key", "key_base64"].map(|it| rows[0][it].clone());
    assert_eq!(json!(place), json!(["parts", 1, 1, null, "/g=="]));
    let headers = json!([{ "name": "a", "value": "1" }, { "name": "a", "value_base64": "/w==" }, { "name": "null", "value": null }]);
    assert_eq!(rows[0]["headers"], headers);
    assert_eq!(
        json!([rows[1]["key"], rows[1]["payload"], rows[2]["payload"]]),
        json!(["gone", null, ""])
    );

    kafka.publish("parts", [order(5, "1")]);
    assert_eq!(counts(&drain(&project)), [1, 1, 0, 0]);
    assert_eq!((numbers(&project.written(), "id"), kafka.lag("parts", "parts")), (vec![1, 5], 0));
}

#[test]
fn each_codec_and_only_what_transactions_commit_is_read_under_either_protocol() {
    let kafka = Kafka::shared();
    kafka.create("codecs", 1, &[]);
    for (first, codec) in [0, 100, 200, 300].into_iter().zip(["gzip", "snappy", "lz4", "zstd"]) {
        kafka.publish_with(
            &[("compression.type", codec)],
            "codecs",
            (first..first + 100).map(|id| order(id, "1")),
            |_| {},
        );
    }
    for (id, commits) in [(999, false), (400, true), (999, false)] {
        kafka.transact("codecs", [order(id, "1")], commits);
    }
    for (group, properties) in [("classic", QUICK), ("newer", "group.protocol = 'consumer'")] {
        let project = consumer(&kafka, "codecs", "", "");
        project.reconfigure(QUICK, properties);
        project.reconfigure("group = 'codecs'", &format!("group = '{group}'"));
        drain(&project);
        assert_eq!(numbers(&project.written(), "id"), Vec::from_iter(0..=400));
        assert_eq!(kafka.lag(group, "codecs"), 0);
    }
}

#[test]
fn a_compacted_topic_gives_an_upsert_its_last_values_and_its_deletes() {
    let (kafka, server) = (Kafka::shared(), Postgres::new());
    server.sql("CREATE TABLE orders (id int PRIMARY KEY, name text, amount numeric(10,2)); INSERT INTO orders VALUES (3), (4)");
    let eager =
        [("cleanup.policy", "compact"), ("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0")];
    kafka.create("compacted", 1, &eager);
    let gone = [Message::tombstone(3), Message::tombstone(r#"{"id":4}"#)];
    kafka.publish(
        "compacted",
        [order(1, "1"), order(2, "1"), order(1, "2"), order(3, "1")].into_iter().chain(gone),
    );
    wait_until("the log is compacted", || {
        kafka.publish("compacted", [order(2, "5")]);
        kafka.read("compacted")[0] != Message { partition: Some(0), ..order(1, "1") }
    });
    assert_eq!(
        drain(&into(consumer(&kafka, "compacted", "", ""), &server, ", key = ['id']"))["recorded"],
        0
    );
    assert_eq!(server.sql("SELECT id, amount FROM orders ORDER BY id"), "1|2.00\n2|5.00");
}

#[test]
fn an_offset_that_retention_has_passed_is_an_error_until_the_config_says_to_go_on() {
    let kafka = Kafka::shared();
    kafka.create("expired", 1, &[]);
    let project = consumer(&kafka, "expired", "", "");
    kafka.publish("expired", [order(0, "1")]);
    drain(&project);
    kafka.publish("expired", (1..6).map(|id| order(id, "1")));
    kafka.delete_before("expired", 4);
    run(&project).exits(1).says("offsets 1 to 3 of partition 0 were deleted before they were read");
    project.reconfigure(QUICK, "auto.offset.reset = 'latest'");
    run(&project).exits(1).says("were deleted before they were read");
    project.reconfigure("'latest'", "'earliest'");
    run(&project).exits(0).says("offset reset");
    assert_eq!(numbers(&project.written(), "id"), [0, 4, 5]);
}

#[test]
fn an_escalation_stops_at_its_message_and_leaves_one_row_however_often_it_is_run() {
    let kafka = Kafka::shared();
    kafka.create("poison", 1, &[]);
    kafka.publish("poison", [order(1, "1"), order(2, "n/a"), order(3, "1")]);
    let project = consumer(&kafka, "poison", &rules("{ decide = 'escalate' }"), "");
    for _ in 0..2 {
        run(&project).exits(3);
        assert_eq!((project.written().len(), project.errors("").len()), (1, 1));
    }
    project.reconfigure("'escalate'", "'drop'");
    project.run("replay t").says("1 skipped: the offset is not committed");
    assert_eq!((counts(&drain(&project)), project.errors("").len()), ([2, 1, 0, 1], 0));
}

#[test]
fn a_private_row_keeps_no_key_or_header_and_its_replay_reads_the_topic() {
    let kafka = Kafka::shared();
    kafka.create("private", 1, &[]);
    kafka.publish(
        "private",
        [order(1, "1.005").with("token", "secret"), order(2, "1"), order(3, "3.005")],
    );
    let project = consumer(&kafka, "private", "store_values = false", "");
    drain(&project);
    let row = &project.errors("")[0];
    assert_eq!(
        json!([row["key"], row["headers"], row["payload"], row["partition"]]),
        json!([null, [], null, 0])
    );
    project.reconfigure("decimal(10,2)", "decimal(10,3)");
    assert_eq!(project.json("replay t")["resolved"], 2);
}

#[test]
fn tls_with_plain_and_scram_and_what_check_says_when_they_are_wrong() {
    let kafka = Kafka::shared();
    kafka.create("secure", 1, &[]);
    kafka.publish("secure", [order(1, "1")]);
    let secure = |mechanism: &str, ca: &str, password: &str| {
        let mut project = consumer(&kafka, "secure", "", "");
        let properties = format!(
            "security.protocol = 'SASL_SSL', sasl.mechanism = '{mechanism}', sasl.username = 'remand', \
             ssl.ca.location = {:?} }}, properties_env = {{ sasl.password = 'PASSWORD'",
            kafka.dir.path(ca)
        );
        project.reconfigure(QUICK, &properties);
        project.reconfigure("group = 'secure'", &format!("group = '{mechanism}'"));
        project.set_env("KAFKA", format!("localhost:{}", kafka.secure_port));
        project.set_env("PASSWORD", password);
        project
    };
    for mechanism in ["PLAIN", "SCRAM-SHA-512"] {
        assert_eq!(drain(&secure(mechanism, "ca.pem", Kafka::PASSWORD))["written"], 1);
        let refused =
            secure(mechanism, "ca.pem", "wr0ng").run("check").exits(2).says("uthentication");
        assert!(!refused.err.contains("wr0ng"));
    }
    secure("PLAIN", "other.pem", Kafka::PASSWORD).run("check").exits(2).says("certificate");
}

#[test]
fn check_names_a_missing_topic_and_a_property_that_cannot_stand() {
    let kafka = Kafka::shared();
    let project = consumer(&kafka, "nowhere", "", "");
    project.run("check").exits(2).says("there is no topic `nowhere`");
    run(&project).exits(2).says("there is no topic `nowhere`");
    for (property, problem) in [
        ("sasl.password = 'x'", "name its variable in properties_env"),
        ("enable.auto.commit = true", "Remand sets `enable.auto.commit` itself"),
        ("fetch.max.byte = 1", "No such configuration property"),
    ] {
        let project = consumer(&kafka, "nowhere", "", "");
        project.reconfigure(QUICK, property);
        project.run("check").exits(2).says(problem);
    }
}

#[test]
fn a_worker_finds_added_partitions_outlives_its_broker_and_stops_without_it() {
    let (mut kafka, server) = (Kafka::alone(), Postgres::new());
    server.sql("CREATE TABLE orders (id int, name text, amount numeric(10,2))");
    kafka.create("growing", 1, &[]);
    let project = into(consumer(&kafka, "growing", "", ""), &server, "");
    project.reconfigure(QUICK, &format!("{QUICK}, topic.metadata.refresh.interval.ms = 500"));
    let worker = project.start("worker", "consume t");
    for round in 0..3 {
        match round {
            1 => kafka.grow("growing", 3),
            2 => {
                kafka.kill();
                kafka.start();
            }
            _ => {}
        }
        kafka.publish(
            "growing",
            (0..30).map(|id| order(round * 30 + id, if id == 0 { "n/a" } else { "1" })),
        );
        wait_until("they are written", || count(&server, "orders") == (round + 1) * 29);
    }
    wait_until("the status has no lag", || {
        project.json("status")["writers"][0]["tables"][0]["lag"] == 0
    });
    kafka.signal(Signal::STOP);
    stop(worker);
    assert_has(project.read("worker.out"), "90 read, 87 written, 3 recorded");
    assert_eq!(project.errors("").len(), 3);

    let other = Kafka::shared();
    other.create("growing", 3, &[]);
    let mut project = project;
    project.set_env("KAFKA", other.brokers());
    run(&project).exits(2).says("name a new `group`");
}

#[test]
fn a_static_member_that_is_fenced_exits_so_that_its_supervisor_starts_it_again() {
    let kafka = Kafka::shared();
    kafka.create("fenced", 1, &[]);
    kafka.publish("fenced", [order(1, "1")]);
    let [first, second] = [(); 2].map(|()| {
        let project = consumer(&kafka, "fenced", "", "");
        project.reconfigure(QUICK, &format!("{QUICK}, group.instance.id = 'same'"));
        project
    });
    let mut worker = first.start("worker", "consume t");
    wait_until("it is at work", || first.written().len() == 1);
    let _successor = second.start("worker", "consume t");
    assert_eq!(worker.wait().code(), Some(1));
    assert_has(first.read("worker.err"), "the same group.instance.id");
}

#[test]
fn init_reads_a_topic_through_connects_wrapper_and_a_row_has_its_place() {
    let kafka = Kafka::shared();
    kafka.create("sampled", 3, &[]);
    let wrapped = json!({ "schema": null, "payload": { "id": 7, "customer": { "city": "Oslo" } } });
    kafka.publish(
        "sampled",
        [Message { partition: Some(2), ..Message::new(7, wrapped.to_string()) }],
    );
    let mut project = remand_tests::Project::empty();
    project.set_env("KAFKA_BROKERS", kafka.brokers());
    project.run("init --table out --topic sampled").exits(0);
    let filled = "{ name = 'part', type = 'int', fill = 'partition' }, { name = 'at', type = 'bigint', fill = 'offset' },";
    project.reconfigure("columns = [", &format!("columns = [{filled}"));
    project.json("consume out --until-idle 1s");
    assert_eq!(
        project.written(),
        [json!({ "part": 2, "at": 0, "id": 7, "customer_city": "Oslo" })]
    );
}

#[test]
fn a_server_that_is_not_kafka_is_given_up_and_a_url_is_refused() {
    let server = Postgres::new();
    let mut project = remand_tests::support::loader("", &crate::support::source("nowhere"));
    project.set_env("KAFKA", format!("127.0.0.1:{}", server.port));
    run(&project).exits(1).says("check that the brokers run at these addresses");
    project.set_env("KAFKA", format!("kafka://127.0.0.1:{}", server.port));
    run(&project).exits(2).says("without a scheme");
}
