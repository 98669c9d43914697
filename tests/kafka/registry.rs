//! Avro and JSON in the Schema Registry's framing. The registry is a stand-in, written from the
//! reference of its API.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use remand_tests::kafka::{Kafka, Message};
use remand_tests::support::texts;
use remand_tests::{Project, wait_until};
use serde_json::{Value, json};

use crate::support::{consumer, drain, run, stop};

/// The answer for each path. The one for `*` goes before all others.
#[derive(Clone, Default)]
struct Registry(Arc<Mutex<HashMap<String, (u16, Value)>>>);

impl Registry {
    /// Returns its URL.
    fn serve(&self) -> String {
        let (listener, answers) = (TcpListener::bind("127.0.0.1:0").unwrap(), self.clone());
        let url = format!("http://user:s3cr%65t@{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines: Vec<_> = BufReader::new(&stream)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|it| !it.is_empty())
                    .collect();
                let (path, answers) =
                    (lines[0].split([' ', '?']).nth(1).unwrap(), answers.0.lock().unwrap());
                let (status, body) = match answers.get("*").or(answers.get(path)) {
                    _ if !lines.iter().any(|it| it.ends_with("Basic dXNlcjpzM2NyZXQ=")) => {
                        (401, json!({ "error_code": 401 }))
                    }
                    found => found.cloned().unwrap_or((
                        404,
                        json!({ "error_code": 40403, "message": "Schema not found" }),
                    )),
                };
                let _ = write!(stream, "HTTP/1.1 {status} -\r\nConnection: close\r\n\r\n{body}");
            }
        });
        url
    }

    fn answer(&self, path: &str, status: u16, body: Value) {
        self.0.lock().unwrap().insert(path.into(), (status, body));
    }

    fn add(&self, id: u32, fields: Value) {
        let schema =
            json!({ "type": "record", "name": "Order", "namespace": "shop", "fields": fields });
        self.answer(&format!("/schemas/ids/{id}"), 200, json!({ "schema": schema.to_string() }));
    }
}

fn reader(kafka: &Kafka, topic: &str, registry: &Registry) -> Project {
    kafka.create(topic, 1, &[]);
    let mut project =
        consumer(kafka, topic, "", "format = 'avro'\nschema_registry = { url_env = 'REGISTRY' }");
    project.set_env("REGISTRY", registry.serve());
    project
}

fn framed(id: u32, body: &[u8]) -> Message {
    Message::new("k", [&[0], &id.to_be_bytes()[..], body].concat())
}

#[test]
fn schemas_evolve_and_people_see_json_while_the_row_keeps_the_bytes() {
    let (kafka, registry) = (Kafka::shared(), Registry::default());
    let (id, name) = (
        json!({ "name": "id", "type": "int" }),
        json!({ "name": "name", "type": ["null", "string"] }),
    );
    let amount = json!({ "name": "amount", "type": { "type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 3 } });
    let at = json!({ "name": "at", "type": { "type": "long", "connect.name": "io.debezium.time.MicroTimestamp" } });
    registry.add(1, json!([id]));
    registry.add(2, json!([name, id, amount, at]));
    registry.answer("/schemas/ids/3", 200, json!({ "schemaType": "JSON", "schema": "{}" }));
    let inner =
        json!({ "type": "enum", "name": "Name", "namespace": "shop", "symbols": ["ann", "bob"] });
    let outer = json!({ "type": "record", "name": "shop.Order", "fields": [id, { "name": "name", "type": "Name" }] });
    let references = json!([{ "name": "shop.Name", "subject": "shop/name", "version": 1 }]);
    let guid = "/schemas/guids/01010101-0101-0101-0101-010101010101";
    registry.answer(guid, 200, json!({ "schema": outer.to_string(), "references": references }));
    registry.answer(
        "/subjects/shop%2Fname/versions/1",
        200,
        json!({ "schema": inner.to_string() }),
    );

    let project = reader(&kafka, "avro", &registry);
    kafka.publish(
        "avro",
        [
            framed(1, &[2]),
            framed(2, &[2, 2, b'x', 4, 4, 0x04, 0xCE, 0]),
            framed(2, &[0, 6, 4, 0x04, 0xD2, 2]),
            framed(3, br#"{"id":4}"#),
            Message::new("k", [10, 2]).with("__value_schema_id", [1; 17]),
            framed(9, &[12]),
            framed(2, &[2, 0xFE, 0xFF, 0xFF, 0xFF, 0x0F]),
        ],
    );
    project.run("check").exits(0);
    drain(&project);
    let written =
        |id, name: Value, amount: Value| json!({ "id": id, "name": name, "amount": amount });
    let none = || Value::Null;
    assert_eq!(
        project.written(),
        [
            written(1, none(), none()),
            written(2, json!("x"), json!(1.23)),
            written(4, none(), none()),
            written(5, json!("bob"), none())
        ]
    );
    let rows = project.errors("");
    assert_eq!(texts(&rows, "code"), ["cast.range", "schema.unknown", "parse.avro"]);
    assert_eq!(
        rows[0]["payload"],
        r#"{"name":null,"id":3,"amount":1.234,"at":"1970-01-01T00:00:00.000001"}"#
    );
    assert_eq!([&rows[0]["encoded_base64"], &rows[1]["class"]], ["AAAAAAIABgQE0gI=", "data"]);

    registry.add(9, json!([id]));
    project.reconfigure("decimal(10,2)", "decimal(10,3)");
    assert_eq!(project.json("replay t")["resolved"], 2);
}

#[test]
fn a_registry_that_is_down_or_refuses_blames_no_record() {
    let (kafka, registry) = (Kafka::shared(), Registry::default());
    registry.add(1, json!([{ "name": "id", "type": "int" }]));
    let project = reader(&kafka, "unregistered", &registry);
    kafka.publish("unregistered", [framed(1, &[2])]);

    registry.answer("*", 403, json!({ "error_code": 40301 }));
    project.run("check").exits(2).says("HTTP 403");
    assert!(!run(&project).exits(3).says("HTTP 403").err.contains("s3cret"));

    registry.answer("*", 503, json!({ "error_code": 50003 }));
    let worker = project.start("worker", "consume t");
    wait_until("it notices", || project.read("worker.err").contains("the registry failed"));
    registry.0.lock().unwrap().remove("*");
    wait_until("it goes on", || project.written().len() == 1);
    stop(worker);
    assert_eq!(texts(&project.errors(""), "code"), ["registry.refused"]);
}
