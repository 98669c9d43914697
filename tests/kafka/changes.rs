//! Debezium's change events, and Connect's wrapper.

use remand_tests::kafka::{Kafka, Message};
use remand_tests::support::{POSTGRES, assert_has, texts};
use remand_tests::{Postgres, Project};
use serde_json::{Value, json};

use crate::support::{drain, source};

const COLUMNS: &str = "columns = [
  { name = 'id', type = 'int', required = true },
  { name = 'note', type = 'text', required = true },
  { name = 'price', type = 'decimal(10,2)' },
  { name = 'day', type = 'date' },
  { name = 'at', type = 'timestamp' },
]";

fn follower(kafka: &Kafka, server: &Postgres, topic: &str) -> Project {
    server.sql("CREATE TABLE IF NOT EXISTS orders (id int PRIMARY KEY, note text NOT NULL, price numeric(10,2) CHECK (price > -100), day date, at timestamp)");
    let sink = POSTGRES.replace(" }", ", key = ['id'] }");
    let mut project = Project::new(&format!(
        "[load.t]\nenvelope = 'debezium'\nsink = {sink}\n{}\n{COLUMNS}",
        source(topic)
    ));
    project.set_env("KAFKA", kafka.brokers());
    project.set_env("PG", server.url());
    project
}

fn event(op: &str, row: Value) -> Value {
    let (before, after) = if op == "d" { (row, Value::Null) } else { (Value::Null, row) };
    json!({ "before": before, "after": after, "source": { "connector": "postgresql" }, "op": op, "ts_ms": 1 })
}

fn bare(op: &str, row: Value) -> Message {
    Message::new(json!({ "id": row["id"] }), event(op, row).to_string())
}

fn wrapped(op: &str, row: Value) -> Message {
    let fields = json!([
        { "field": "id", "type": "int32" },
        { "field": "note", "type": "string" },
        { "field": "price", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": { "scale": "2" } },
        { "field": "day", "type": "int32", "name": "io.debezium.time.Date" },
        { "field": "at", "type": "int64", "name": "io.debezium.time.MicroTimestamp" },
    ]);
    let sides = ["before", "after"]
        .map(|side| json!({ "field": side, "type": "struct", "fields": fields }));
    Message::new(&row["id"], json!({ "schema": { "type": "struct", "fields": sides }, "payload": event(op, row.clone()) }).to_string())
}

#[test]
fn events_with_a_schema_insert_update_and_delete_and_an_unchanged_value_stays() {
    let (kafka, server) = (Kafka::shared(), Postgres::new());
    kafka.create("wrapped", 1, &[]);
    let key = json!({ "schema": { "type": "struct", "fields": [{ "field": "id", "type": "int32" }] }, "payload": { "id": 2 } });
    kafka.publish("wrapped", [
        wrapped("r", json!({ "id": 1, "note": "long", "price": "BNI=", "day": 19000, "at": 1_700_000_000_000_001_i64 })),
        wrapped("c", json!({ "id": 2, "note": "b" })),
        wrapped("u", json!({ "id": 1, "note": "__debezium_unavailable_value", "price": "+w==", "day": 19000, "at": 1_700_000_000_000_001_i64 })),
        wrapped("d", json!({ "id": 2, "note": "", "price": null })),
        Message::tombstone(key),
        wrapped("c", json!({ "id": 3, "note": "c", "at": 9_223_372_036_825_200_000_i64 })),
        wrapped("t", Value::Null),
    ]);
    let project = follower(&kafka, &server, "wrapped");
    assert_eq!(drain(&project)["written"], 5);
    assert_eq!(server.sql("TABLE orders"), "1|long|-0.05|2022-01-08|2023-11-14 22:13:20.000001");
    assert_eq!(texts(&project.errors(""), "code"), ["cast.invalid", "parse.operation"]);
}

#[test]
fn a_fix_reaches_into_an_event_also_when_another_worker_takes_its_row_over() {
    let (kafka, server) = (Kafka::shared(), Postgres::new());
    kafka.create("fixed", 1, &[]);
    let too_low =
        |id| wrapped("c", json!({ "id": id, "note": "a", "price": "gAA=", "day": 19000 }));
    kafka.publish("fixed", [wrapped("c", json!({ "id": 1, "note": "a" })), too_low(2), too_low(3)]);
    let [worker, other] = [(); 2].map(|()| {
        let project = follower(&kafka, &server, "fixed");
        project.reconfigure(
            "[load.t]",
            "[store.forward]\nurl_env = 'PG'\ntake_over_after = '0s'\n[load.t]",
        );
        project
    });
    assert_eq!(drain(&worker)["recorded"], 2);
    assert_eq!(other.errors("--fleet"), worker.errors(""));
    // Under this schema, the same digits as a string would be Base64.
    worker.json("replay t --limit 1 --set price=1234 --uppercase note");
    worker.json("errors forward");
    other.json("replay t --fleet --set price=5.5 --set-null day");
    other.json("errors forward");
    assert_eq!(
        server.sql("SELECT note, price, day FROM orders WHERE id > 1 ORDER BY id"),
        "A|1234.00|2022-01-08\na|5.50|"
    );
}

#[test]
fn without_a_schema_nothing_is_guessed_and_the_config_gives_scale_and_unit() {
    let (kafka, server) = (Kafka::shared(), Postgres::new());
    kafka.create("schemaless", 1, &[]);
    kafka.publish(
        "schemaless",
        [
            bare("c", json!({ "id": 1, "note": "a", "price": "0012" })),
            bare("c", json!({ "id": 2, "note": "b", "day": 19000, "at": 1_700_000_060_123_i64 })),
            bare("c", json!({ "id": 3, "note": "c", "price": { "scale": 1, "value": "BNI=" } })),
        ],
    );
    let project = follower(&kafka, &server, "schemaless");
    drain(&project);
    let rows = project.errors("");
    assert_has(&rows[0]["message"], "it may be base64");
    assert_has(&rows[1]["message"], "epoch_ms");
    server.sql("ALTER TABLE orders DROP CONSTRAINT orders_price_check");
    for (kind, format) in
        [("'decimal(10,2)'", "unscaled"), ("'date'", "epoch_days"), ("'timestamp'", "epoch_ms")]
    {
        project.reconfigure(kind, &format!("{kind}, format = '{format}'"));
    }
    assert_eq!(project.json("replay t")["resolved"], 2);
    assert_eq!(
        server.sql("TABLE orders ORDER BY id"),
        "1|a|-29292.90||\n2|b||2022-01-08|2023-11-14 22:14:20.123\n3|c|123.40||"
    );
}

#[test]
fn a_replayed_update_does_not_bring_back_a_row_that_another_machine_has_deleted() {
    let (kafka, server) = (Kafka::shared(), Postgres::new());
    kafka.create("deleted", 1, &[]);
    let [first, second] = [(); 2].map(|()| follower(&kafka, &server, "deleted"));
    let refused = |id| bare("u", json!({ "id": id, "note": "old", "price": -500 }));
    kafka.publish(
        "deleted",
        [
            bare("c", json!({ "id": 1, "note": "a" })),
            bare("d", json!({ "id": 2 })),
            refused(1),
            refused(2),
        ],
    );
    assert_eq!(drain(&first)["recorded"], 2);
    kafka.publish("deleted", [bare("d", json!({ "id": 1 }))]);
    drain(&second);
    server.sql("ALTER TABLE orders DROP CONSTRAINT orders_price_check");
    let report = first.json("replay t");
    assert_eq!([&report["resolved"], &report["outdated"]], [1, 1]);
    assert_eq!(server.sql("SELECT id FROM orders"), "2");
}

#[test]
fn a_later_record_outdates_a_refused_delete_after_a_restart_but_a_partial_one_outdates_nothing() {
    let (kafka, server) = (Kafka::shared(), Postgres::new());
    kafka.create("outdated", 1, &[]);
    let project = follower(&kafka, &server, "outdated");
    project.reconfigure("key = ['id']", "key = ['id'], version = 'price'");
    server.sql("INSERT INTO orders VALUES (1, 'a', 1), (2, 'b', -99); CREATE TABLE lines AS SELECT 1 AS id; ALTER TABLE lines ADD FOREIGN KEY (id) REFERENCES orders");
    let refused = bare("u", json!({ "id": 2, "note": "large", "price": 1, "day": "never" }));
    kafka.publish("outdated", [bare("d", json!({ "id": 1 })), Message::tombstone(1), refused]);
    assert_eq!(drain(&project)["recorded"], 3);
    let partial = bare("u", json!({ "id": 2, "note": "__debezium_unavailable_value", "price": 1 }));
    kafka
        .publish("outdated", [bare("c", json!({ "id": 1, "note": "again", "price": 2 })), partial]);
    assert_eq!(drain(&project)["outdated"], 2);
    assert_eq!(texts(&project.errors("--status open"), "code"), ["cast.invalid"]);
}
