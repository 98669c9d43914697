//! A Kafka topic as a source.

use remand_tests::Project;
use remand_tests::kafka::{Kafka, Message};

use super::record::{Record, key_of};
use super::source::{Broker, Promise, Source};

pub(super) struct Topic {
    kafka: Kafka,
    /// Each trial has a topic and a group of this name.
    name: String,
    trials: u32,
}

impl Topic {
    pub(super) fn start() -> Topic {
        Topic { kafka: Kafka::alone(), name: String::new(), trials: 0 }
    }
}

impl Source for Topic {
    fn promise(&self) -> Promise {
        Promise::ExactlyOnce
    }

    fn fill(&mut self, project: &mut Project, records: &[Record]) {
        self.trials += 1;
        self.name = format!("trial-{}", self.trials);
        let Topic { kafka, name, .. } = self;
        kafka.create(name, 1, &[]);
        // Ids start at 1, and offsets at 0.
        let messages = records.iter().map(|it| Message::new(key_of(it.id), it.json()));
        kafka.publish(name, [Message::default()].into_iter().chain(messages));
        kafka.delete_before(name, 1);
        project.set_env("KAFKA", kafka.brokers());
        // A static member need not wait until the one that was killed is missed. Its session must
        // outlast a restart of the broker, or it is fenced.
        let source = format!(
            "{{ type = 'kafka', url_env = 'KAFKA', topic = '{name}', group = '{name}', \
             properties = {{ group.instance.id = 'only', session.timeout.ms = 200000 }} }}"
        );
        project.reconfigure("[load.t]", &format!("[load.t]\nsource = {source}"));
    }

    fn arguments(&self) -> &'static str {
        "consume t"
    }

    fn broker(&mut self) -> Option<&mut dyn Broker> {
        Some(self)
    }
}

impl Broker for Topic {
    fn is_drained(&self) -> bool {
        self.kafka.lag(&self.name, &self.name) == 0
    }

    /// The sink's offset says what comes again.
    fn give_up_waiting(&mut self) {}

    fn restart(&mut self) {
        self.kafka.kill();
        self.kafka.start();
    }
}
