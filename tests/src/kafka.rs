//! An Apache Kafka broker of one's own, and the Java programs of `tests/kafka/java`.

#![allow(clippy::unwrap_used, reason = "these are parts of tests")]

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{Header, Headers, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message as _, Offset, TopicPartitionList};

use crate::support::make_certificates;
use crate::{Finished, Project, Running, Signal, free_port, repository, wait_until};

const PATIENCE: Duration = Duration::from_secs(60);
const QUICK_START: [&str; 4] =
    ["-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xshare:auto"];

/// One node in KRaft mode on loopback, with a plain listener and one for SASL over TLS.
#[derive(Debug)]
pub struct Kafka {
    server: Option<Running>,
    /// It holds `ca.pem`, and the broker's files.
    pub dir: Project,
    port: u16,
    /// The port for SASL over TLS, at `localhost`. Its user is `remand`.
    pub secure_port: u16,
}

/// A message, as it is written or as it was read.
#[derive(Debug, Clone, Default, PartialEq)]
#[allow(missing_docs, reason = "the names are Kafka's")]
pub struct Message {
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
    pub partition: Option<i32>,
}

impl Message {
    /// With a key and a value.
    pub fn new(key: impl ToString, value: impl AsRef<[u8]>) -> Message {
        Message { value: Some(value.as_ref().into()), ..Message::tombstone(key) }
    }

    /// With a key alone.
    pub fn tombstone(key: impl ToString) -> Message {
        Message { key: Some(key.to_string().into()), ..Message::default() }
    }

    /// Adds a header.
    pub fn with(mut self, name: &str, value: impl AsRef<[u8]>) -> Message {
        self.headers.push((name.into(), Some(value.as_ref().into())));
        self
    }

    /// The last header of this name, as text.
    pub fn header(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.headers.iter().rfind(|it| it.0 == name)?.1.as_ref()?).ok()
    }
}

impl Kafka {
    /// The password of the user `remand`.
    pub const PASSWORD: &str = "k4fka-marker";

    /// The one that the tests share while any uses it. Each needs topics and groups of its own.
    pub fn shared() -> Arc<Kafka> {
        static SHARED: Mutex<Weak<Kafka>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        let kafka = shared.upgrade().unwrap_or_else(|| Arc::new(Kafka::alone()));
        *shared = Arc::downgrade(&kafka);
        kafka
    }

    /// A new one.
    pub fn alone() -> Kafka {
        let (dir, [port, secure_port, controller]) =
            (Project::empty(), [(); 3].map(|()| free_port()));
        make_certificates(&dir);
        dir.write("keystore.pem", dir.read("server.key") + &dir.read("server.pem"));
        let mut properties =
            include_str!("../kafka/server.properties").replace("$PASSWORD", Kafka::PASSWORD);
        for (name, port) in
            [("$PLAIN", port), ("$SECURE", secure_port), ("$CONTROLLER", controller)]
        {
            properties = properties.replace(name, &port.to_string());
        }
        dir.write("server.properties", properties);
        let mut kafka = Kafka { server: None, dir, port, secure_port };
        let cluster = kafka.cluster_id();
        let scram = format!("SCRAM-SHA-512=[name=remand,password={}]", Kafka::PASSWORD);
        let format = ["format", "-c", "server.properties", "-t", &cluster, "--add-scram", &scram];
        Finished::of(kafka.java(&QUICK_START, "kafka.tools.StorageTool").args(format)).exits(0);
        kafka.start();
        kafka
    }

    /// Starts it, and waits until it answers.
    pub fn start(&mut self) {
        self.server = Some(self.start_java("broker", "kafka.Kafka", &["server.properties"]));
        let client: BaseConsumer = self.config().create().unwrap();
        wait_until("Kafka answers", || {
            assert!(!self.server.as_mut().unwrap().has_ended(), "{}", self.dir.read("broker.log"));
            client
                .fetch_metadata(None, Duration::from_secs(1))
                .is_ok_and(|it| !it.brokers().is_empty())
        });
    }

    /// Kills it.
    pub fn kill(&mut self) {
        self.server = None;
    }

    /// Sends it a signal.
    pub fn signal(&self, signal: Signal) {
        self.server.as_ref().unwrap().signal(signal);
    }

    /// Each has its own.
    pub fn cluster_id(&self) -> String {
        format!("cluster-of-port-{:05}A", self.port)
    }

    /// Its plain listener.
    pub fn brokers(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// For a client of it.
    pub fn config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.brokers());
        config
    }

    /// A Java class of the jars or of `tests/kafka/java`, to be run in its directory.
    pub fn java(&self, options: &[&str], class: &str) -> Command {
        let jars =
            PathBuf::from(std::env::var_os("REMAND_KAFKA").expect("tests/run fetches Kafka"));
        let path =
            [jars.join("lib/*"), jars.join("classes"), repository().join("tests/kafka/java")];
        let mut java = self.dir.program("java");
        java.args(options).arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn");
        java.arg("-cp").arg(std::env::join_paths(path).unwrap()).arg(class);
        java
    }

    /// Starts such a class. Its output goes to `NAME.log`.
    pub fn start_java(&self, name: &str, class: &str, arguments: &[&str]) -> Running {
        let log = fs::File::create(self.dir.path(&format!("{name}.log"))).unwrap();
        Running::start(
            self.java(&QUICK_START, class)
                .args(arguments)
                .stdout(log.try_clone().unwrap())
                .stderr(log),
        )
    }

    fn administer<T>(
        &self,
        call: impl AsyncFnOnce(&AdminClient<DefaultClientContext>, &AdminOptions) -> T,
    ) -> T {
        let (admin, options) = (
            self.config().create().unwrap(),
            AdminOptions::new().operation_timeout(Some(PATIENCE)),
        );
        tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap()
            .block_on(call(&admin, &options))
    }

    /// Makes a topic with these settings.
    pub fn create(&self, topic: &str, partitions: i32, settings: &[(&str, &str)]) {
        let new = NewTopic {
            config: settings.to_vec(),
            ..NewTopic::new(topic, partitions, TopicReplication::Fixed(1))
        };
        self.administer(async |admin, options| admin.create_topics([&new], options).await)
            .unwrap()
            .remove(0)
            .unwrap();
        self.wait_for_partitions(topic, partitions);
    }

    /// Gives a topic so many partitions in all.
    pub fn grow(&self, topic: &str, partitions: i32) {
        let more = NewPartitions::new(topic, partitions as usize);
        self.administer(async |admin, options| admin.create_partitions([&more], options).await)
            .unwrap()
            .remove(0)
            .unwrap();
        self.wait_for_partitions(topic, partitions);
    }

    fn wait_for_partitions(&self, topic: &str, partitions: i32) {
        let client: BaseConsumer = self.config().create().unwrap();
        wait_until("each partition has a leader", || {
            (0..partitions)
                .all(|it| client.fetch_watermarks(topic, it, Duration::from_secs(1)).is_ok())
        });
    }

    /// Deletes partition 0's messages before `offset`, as retention would.
    pub fn delete_before(&self, topic: &str, offset: i64) {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(topic, 0, Offset::Offset(offset)).unwrap();
        self.administer(async |admin, options| admin.delete_records(&list, options).await).unwrap();
    }

    /// Writes messages, each to the partition that Java would choose unless it names one.
    pub fn publish(&self, topic: &str, messages: impl IntoIterator<Item = Message>) {
        self.publish_with(&[], topic, messages, |_| {});
    }

    /// The same under these properties. With a `transactional.id`, `end` must commit or abort.
    pub fn publish_with(
        &self,
        properties: &[(&str, &str)],
        topic: &str,
        messages: impl IntoIterator<Item = Message>,
        end: impl FnOnce(&BaseProducer),
    ) {
        let mut config = self.config();
        config.set("partitioner", "murmur2_random").set("enable.idempotence", "true");
        properties.iter().for_each(|(name, value)| _ = config.set(*name, *value));
        let producer: BaseProducer = config.create().unwrap();
        if config.get("transactional.id").is_some() {
            producer
                .init_transactions(PATIENCE)
                .and_then(|()| producer.begin_transaction())
                .unwrap();
        }
        for Message { key, value, headers, partition } in messages {
            let add = |all: OwnedHeaders, (key, value): &(String, Option<Vec<u8>>)| {
                all.insert(Header { key, value: value.as_ref() })
            };
            let headers = Some(headers.iter().fold(OwnedHeaders::new(), add));
            let mut record = BaseRecord {
                key: key.as_ref(),
                payload: value.as_ref(),
                headers,
                partition,
                ..BaseRecord::to(topic)
            };
            while let Err((error, again)) = producer.send(record) {
                assert!(error.to_string().contains("QueueFull"), "{error}");
                producer.poll(Duration::from_millis(10));
                record = again;
            }
        }
        producer.flush(PATIENCE).unwrap();
        end(&producer);
    }

    /// Writes messages in a transaction.
    pub fn transact(
        &self,
        topic: &str,
        messages: impl IntoIterator<Item = Message>,
        commits: bool,
    ) {
        self.publish_with(&[("transactional.id", topic)], topic, messages, |producer| {
            if commits {
                producer.commit_transaction(PATIENCE)
            } else {
                producer.abort_transaction(PATIENCE)
            }
            .unwrap();
        });
    }

    fn partitions(&self, client: &BaseConsumer, topic: &str) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        for partition in
            client.fetch_metadata(Some(topic), PATIENCE).unwrap().topics()[0].partitions()
        {
            list.add_partition_offset(topic, partition.id(), Offset::Beginning).unwrap();
        }
        list
    }

    /// All that a topic has, by partition and then by offset.
    pub fn read(&self, topic: &str) -> Vec<Message> {
        let mut config = self.config();
        config
            .set("group.id", "reader")
            .set("enable.partition.eof", "true")
            .set("enable.auto.commit", "false");
        let client: BaseConsumer = config.set("fetch.wait.max.ms", "10").create().unwrap();
        let (partitions, mut messages) = (self.partitions(&client, topic), Vec::new());
        client.assign(&partitions).unwrap();
        let mut ended = std::collections::BTreeSet::new();
        while ended.len() < partitions.count() {
            let message = match client.poll(PATIENCE).expect("the broker answers") {
                Err(KafkaError::PartitionEOF(partition)) => {
                    ended.insert(partition);
                    continue;
                }
                message => message.unwrap(),
            };
            let headers = message.headers().into_iter().flat_map(|all| all.iter());
            messages.push(Message {
                key: message.key().map(Into::into),
                value: message.payload().map(Into::into),
                headers: headers.map(|it| (it.key.into(), it.value.map(Into::into))).collect(),
                partition: Some(message.partition()),
            });
        }
        messages.sort_by_key(|message| message.partition);
        messages
    }

    /// How far a group is behind, as the broker sees it.
    pub fn lag(&self, group: &str, topic: &str) -> i64 {
        let client: BaseConsumer = self.config().set("group.id", group).create().unwrap();
        let mut committed = TopicPartitionList::new();
        // A broker that has just started is not yet the coordinator of its groups.
        wait_until("the group has a coordinator", || {
            let found = client.committed_offsets(self.partitions(&client, topic), PATIENCE);
            found.map(|found| committed = found).is_ok()
        });
        let behind = |it: rdkafka::topic_partition_list::TopicPartitionListElem<'_>| {
            client.fetch_watermarks(topic, it.partition(), PATIENCE).unwrap().1
                - it.offset().to_raw().unwrap_or(0).max(0)
        };
        committed.elements().into_iter().map(behind).sum()
    }
}
