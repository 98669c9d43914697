//! Dead letters that Kafka Connect, Spring Kafka and Kafka Streams have written.

use remand_tests::kafka::{Kafka, Message};
use remand_tests::support::{assert_has, numbers, rules, texts};
use remand_tests::{Project, Running, free_port, wait_until};
use serde_json::json;

use crate::support::{QUICK, drain, run, stop};

const RETRY: &str = "decide = 'retry', backoff = '10ms', max_backoff = '10ms'";

/// Makes the topic and `TOPIC-dlt`.
fn mender(kafka: &Kafka, topic: &str, partitions: i32, table: &str) -> Project {
    kafka.create(topic, partitions, &[]);
    kafka.create(&format!("{topic}-dlt"), partitions, &[]);
    let mut project = Project::new(&format!(
        "[tables.t]\n{table}\n[load.t]\nsource = {{ type = 'dead-letters', url_env = 'KAFKA', topic = '{topic}-dlt', \
         retry_topic = '{topic}', group = 'mender-{topic}', properties = {{ {QUICK} }} }}"
    ));
    project.set_env("KAFKA", kafka.brokers());
    project
}

/// Runs `PickySink` on the topic. Its settings have `more`.
fn connect(kafka: &Kafka, topic: &str, more: &str) -> Running {
    let (brokers, port) = (kafka.brokers(), free_port());
    let worker = format!(
        "bootstrap.servers={brokers}\nlisteners=http://127.0.0.1:{port}\noffset.storage.file.filename={topic}.offsets\n\
         key.converter=org.apache.kafka.connect.storage.StringConverter\nplugin.discovery=service_load\n\
         value.converter=org.apache.kafka.connect.json.JsonConverter\nvalue.converter.schemas.enable=false"
    );
    let sink = format!(
        "name={topic}\nconnector.class=PickySink\ntopics={topic}\nerrors.tolerance=all\n\
         errors.deadletterqueue.topic.name={topic}-dlt\n{more}"
    );
    let names = ["worker", "sink"].map(|it| format!("{topic}-{it}.properties"));
    kafka.dir.write(&names[0], worker);
    kafka.dir.write(&names[1], sink);
    kafka.start_java(
        topic,
        "org.apache.kafka.connect.cli.ConnectStandalone",
        &[&names[0], &names[1]],
    )
}

#[track_caller]
fn wait_for_letters(kafka: &Kafka, topic: &str, product: &mut Running, letters: usize) {
    wait_until("the letters are there", || {
        assert!(!product.has_ended(), "{}", kafka.dir.read(&format!("{topic}.log")));
        std::thread::sleep(std::time::Duration::from_millis(200));
        kafka.read(&format!("{topic}-dlt")).len() >= letters
    });
}

#[test]
fn connect_s_letters_become_rows_and_one_that_comes_back_50_times_stays_one() {
    let kafka = Kafka::shared();
    let policy = rules(&format!("{{ class = 'transient', {RETRY} }}, {{ decide = 'record' }}"));
    let project = mender(&kafka, "invoices", 1, &format!("{policy}\nretry.max_attempts = 51"));
    let slow = Message::new("c", r#""slow""#).with("trace", "1").with("trace", [0xFF]);
    kafka.publish(
        "invoices",
        [
            Message::new("a", "{}"),
            Message::new("b", "{oops"),
            slow.clone(),
            Message::tombstone("d"),
        ],
    );
    let mut product =
        connect(&kafka, "invoices", "errors.deadletterqueue.context.headers.enable=true");
    wait_for_letters(&kafka, "invoices", &mut product, 3);
    let worker = project.start("worker", "consume t");
    wait_until("all are given up", || project.errors("--status open").len() == 3);
    stop(worker);

    let mut rows = project.errors("");
    rows.sort_by_key(|row| row["sequence"].as_u64());
    assert_eq!(
        texts(&rows, "code"),
        ["java.JsonParseException", "java.SocketTimeoutException", "java.NullPointerException"]
    );
    assert_eq!(texts(&rows, "stage"), ["value_converter", "task_put", "task_put"]);
    assert_eq!(
        (numbers(&rows, "sequence"), numbers(&rows, "attempts")),
        (vec![1, 2, 3], vec![1, 51, 1])
    );
    let facts = ["class", "message", "source", "partition", "key"].map(|it| rows[1][it].clone());
    assert_eq!(json!(facts), json!(["transient", "Read timed out", "invoices", 0, "c"]));

    let retries = kafka.read("invoices").split_off(4);
    assert_eq!(retries.len(), 50);
    for mut retry in retries {
        assert_eq!(retry.headers.pop().unwrap().0, "remand.retry");
        assert_eq!(retry, Message { partition: Some(0), ..slow.clone() });
    }

    // A replay sends a tombstone as one, and can send a letter that has come back again.
    for attempts in [2, 3] {
        assert_eq!(project.json("replay t --code java.NullPointerException")["resolved"], 1);
        assert_eq!(
            kafka.read("invoices").pop().map(|it| (it.key, it.value)),
            Some((Some(b"d".into()), None))
        );
        wait_for_letters(&kafka, "invoices", &mut product, 52 + attempts as usize);
        drain(&project);
        assert_eq!(
            numbers(&project.errors("--code java.NullPointerException --status open"), "attempts"),
            [attempts]
        );
    }
    assert_eq!(project.errors("").len(), 3);
}

#[test]
fn letters_without_headers_are_rows_and_the_setting_is_said_once() {
    let kafka = Kafka::shared();
    let project = mender(&kafka, "bare", 1, "");
    kafka.publish("bare", [Message::new("a", "{oops"), Message::new("b", [0xFF, 0])]);
    wait_for_letters(&kafka, "bare", &mut connect(&kafka, "bare", ""), 2);
    assert_eq!(run(&project).exits(0).err.matches("context.headers.enable=true").count(), 1);
    let rows = project.errors("");
    assert_eq!(texts(&rows, "code"), ["letter.unexplained"; 2]);
    assert_eq!(
        json!([rows[1]["source"], rows[1]["sequence"], rows[1]["payload_base64"]]),
        json!(["bare-dlt", 1, "/wA="])
    );
}

#[test]
fn letters_of_spring_and_streams_are_retried_where_java_puts_their_keys_and_can_be_corrected() {
    let kafka = Kafka::shared();
    for product in ["spring", "streams"] {
        let project = mender(
            &kafka,
            product,
            3,
            &format!("{}\nretry.max_attempts = 3", rules(&format!("{{ {RETRY} }}"))),
        );
        let arguments = [product, &kafka.brokers(), product, "x0", "x1", "2", "x3", "x4"];
        let mut listener = kafka.start_java(product, "Listeners", &arguments);
        wait_for_letters(&kafka, product, &mut listener, 4);
        let originals = kafka.read(product);
        let worker = project.start("worker", "consume t");
        wait_until("all are given up", || project.errors("--status open").len() == 4);
        stop(worker);

        let (rows, all) = (project.errors(""), kafka.read(product));
        assert_eq!(
            (texts(&rows, "code"), numbers(&rows, "attempts")),
            (vec!["java.NumberFormatException".into(); 4], vec![3; 4])
        );
        assert_eq!(all.len(), 5 + 4 * 2);
        for row in &rows {
            let is_its =
                |it: &&Message| it.key.as_deref() == row["key"].as_str().map(str::as_bytes);
            let partition = originals.iter().find(is_its).unwrap().partition;
            assert_eq!(
                json!([row["source"], row["partition"], row["headers"]]),
                json!([product, partition, [{ "name": "trace", "value": "abc" }]])
            );
            assert!(
                all.iter()
                    .filter(is_its)
                    .all(|it| it.partition == partition && it.headers.len() <= 2)
            );
            assert_has(&row["message"], "For input string");
        }

        project.write(
            "fixed.jsonl",
            project.run("errors export").exits(0).out.replace(r#""payload":"x"#, r#""payload":"1"#),
        );
        assert_eq!(project.json("replay t --edited fixed.jsonl")["resolved"], 4);
        assert!(kafka.read(product).iter().any(|it| it.value.as_deref() == Some(b"14")));
    }
}

#[test]
fn a_letter_that_comes_back_to_another_machine_still_ends() {
    let kafka = Kafka::shared();
    let project = mender(
        &kafka,
        "moved",
        1,
        &format!("{}\nretry.max_attempts = 2", rules(&format!("{{ {RETRY} }}"))),
    );
    let fail = |message: Message| {
        Message { partition: None, ..message }.with("__streams.errors.exception", "a.Broken: why")
    };
    let other = r#"{"table":"other","attempts":9,"first_failed_ms":0,"topic":"x","partition":0,"offset":0}"#;
    let origin = [("topic", "moved"), ("partition", "17"), ("offset", "5")];
    let letter = origin
        .iter()
        .fold(fail(Message::new("k", "v").with("remand.retry", other)), |it, (name, value)| {
            it.with(&format!("__streams.errors.{name}"), value)
        });
    kafka.publish("moved-dlt", [letter]);
    drain(&project);
    assert_eq!(kafka.read("moved")[0].headers.len(), 2, "another table's stamp stays");
    kafka.publish("moved-dlt", kafka.read("moved").into_iter().map(fail));
    std::fs::remove_dir_all(project.path("errors")).unwrap();
    drain(&project);
    let facts = |row: &serde_json::Value| {
        json!([row["status"], row["code"], row["attempts"], row["partition"], row["sequence"]])
    };
    assert_eq!(
        project.errors("").iter().map(facts).collect::<Vec<_>>(),
        [json!(["open", "java.Broken", 2, 17, 5])]
    );
}
