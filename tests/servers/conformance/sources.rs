//! The sources.

use std::io::Write;
use std::process::Stdio;

use remand_tests::{Nats, Project};
use serde_json::{Value, json};

use super::policy;
use super::record::Record;
use super::source::{Broker, Counts, Promise, Source};

fn lines(records: &[Record]) -> String {
    records.iter().map(|record| record.json() + "\n").collect()
}

pub(super) struct File;

impl Source for File {
    fn promise(&self) -> Promise {
        Promise::ExactlyOnce
    }

    fn fill(&mut self, project: &mut Project, records: &[Record]) {
        project.write("in.jsonl", lines(records));
    }

    fn arguments(&self) -> &'static str {
        "load t in.jsonl"
    }
}

/// A pipe. The first run gets the records, and a later one gets none.
#[derive(Default)]
pub(super) struct StandardInput {
    unsent: String,
}

impl Source for StandardInput {
    fn promise(&self) -> Promise {
        Promise::CommittedStays
    }

    fn fill(&mut self, _: &mut Project, records: &[Record]) {
        self.unsent = lines(records);
    }

    fn arguments(&self) -> &'static str {
        "load t"
    }

    fn input(&mut self) -> Stdio {
        let (reader, mut writer) = std::io::pipe().unwrap();
        // Any script fits in the pipe, so the job never finds a batch half written.
        writer.write_all(std::mem::take(&mut self.unsent).as_bytes()).unwrap();
        reader.into()
    }
}

pub(super) struct JetStream(Nats);

impl JetStream {
    const CONSUMER: &str = "remand-t";

    pub(super) fn start() -> JetStream {
        JetStream(Nats::new(1))
    }
}

impl Source for JetStream {
    fn promise(&self) -> Promise {
        Promise::AtLeastOnce
    }

    fn fill(&mut self, project: &mut Project, records: &[Record]) {
        let JetStream(nats) = self;
        nats.api("STREAM.DELETE.ORDERS", &Value::Null);
        nats.api("STREAM.CREATE.ORDERS", &json!({ "name": "ORDERS", "subjects": ["orders"] }));
        nats.publish(records.iter().map(Record::json));
        project.set_env("NATS", nats.url());
        // The deadline never passes, so a slow machine causes no repeats.
        let source = "{ type = 'jetstream', url_env = 'NATS', stream = 'ORDERS', ack_wait = '1h' }";
        project.reconfigure("[load.t]", &format!("[load.t]\nsource = {source}"));
    }

    fn arguments(&self) -> &'static str {
        "consume t"
    }

    fn broker(&mut self) -> Option<&mut dyn Broker> {
        Some(self)
    }
}

impl Broker for JetStream {
    fn is_drained(&self) -> bool {
        self.0.outstanding(JetStream::CONSUMER) == Some(0)
    }

    fn give_up_waiting(&mut self) {
        let consumer = format!("ORDERS.{}", JetStream::CONSUMER);
        let mut info = self.0.api(&format!("CONSUMER.INFO.{consumer}"), &Value::Null);
        info["config"]["ack_wait"] = 300_000_000.into();
        let update = json!({ "stream_name": "ORDERS", "config": info["config"] });
        self.0.api(&format!("CONSUMER.DURABLE.CREATE.{consumer}"), &update);
    }

    fn restart(&mut self) {
        self.0.stop(0);
        self.0.start(0);
    }
}

/// The rows of a load whose config was wrong for every record.
pub(super) struct Replay;

impl Source for Replay {
    fn promise(&self) -> Promise {
        Promise::ExactlyOnce
    }

    fn fill(&mut self, project: &mut Project, records: &[Record]) {
        let wrong = (project.read("remand.toml"))
            .replace("policy.wasm", "wrong.wasm")
            .replace("batch_size", "# batch_size")
            .replace("name = 'amount',", "name = 'amount', from = 'absent', required = true,");
        project.write("wrong.toml", wrong);
        project.write("wrong.wasm", policy::recording_all(records));
        project.write("in.jsonl", lines(records));
        project.run("--config wrong.toml load t in.jsonl").exits(3).says("every record failed");
    }

    fn arguments(&self) -> &'static str {
        "replay t"
    }

    fn counts(&self, report: &Value) -> Counts {
        let [read, written, failed] =
            ["replayed", "resolved", "failed"].map(|key| report[key].as_u64().unwrap());
        Counts { read, written, failed, dropped: None }
    }

    fn is_the_error_table(&self) -> bool {
        true
    }
}
