//! Sending messages to one topic, and knowing beforehand which of them it would refuse.
//!
//! A broker judges a whole batch, and would fail the small messages beside a large one.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{DeliveryResult, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _, ProducerContext};
use remand::{Class, Engine, Header};

use crate::connector::kafka::client::{Complaints, PATIENCE, Trouble, describe, is_denial};
use crate::connector::kafka::cluster::Access;
use crate::delivery::{SinkError, SinkFailure};
use crate::error::Error;

/// The broker's default, for a user who may not read the topic's settings.
const DEFAULT_MAX_BYTES: usize = 1_048_588;
/// The most that a batch of one adds to its message, and that each header adds to its name and value.
const OVERHEAD: usize = 61 + 36;
const HEADER_OVERHEAD: usize = 10;
const POLL: Duration = Duration::from_millis(1);

pub(super) struct Outgoing {
    pub(super) key: Option<Vec<u8>>,
    pub(super) value: Option<Vec<u8>>,
    pub(super) headers: Vec<Header>,
}

pub(super) struct Producer {
    pub(super) topic: String,
    access: Access,
    engine: Engine,
    /// Made when first needed, and dropped after any failure, so that the topic is asked again.
    connected: Option<Connected>,
}

struct Connected {
    client: BaseProducer<Deliveries>,
    rules: Rules,
}

/// What the topic asks of a message.
#[derive(Clone, Copy)]
pub(super) struct Rules {
    max_bytes: usize,
    pub(super) needs_key: bool,
}

#[derive(Default)]
struct Deliveries {
    complaints: Complaints,
    first_failure: Mutex<Option<KafkaError>>,
}

impl Rules {
    pub(super) fn refusal(
        self,
        Outgoing { key, value, headers }: &Outgoing,
    ) -> Option<SinkFailure> {
        let len = |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or(0, Vec::len);
        let of_headers: usize =
            headers.iter().map(|it| it.name.len() + len(&it.value) + HEADER_OVERHEAD).sum();
        let (bytes, max) = (OVERHEAD + len(key) + len(value) + of_headers, self.max_bytes);
        if bytes > max {
            let message = format!(
                "the message takes {bytes} bytes, and the topic's max.message.bytes is {max}"
            );
            Some(SinkFailure::new(Class::Data, "sink.too_large", message))
        } else {
            let message = "the topic is compacted, and the message has no key";
            (self.needs_key && key.is_none())
                .then(|| SinkFailure::new(Class::Data, "sink.not_null", message))
        }
    }
}

impl Producer {
    pub(super) fn new(access: Access, topic: &str, engine: &Engine) -> Producer {
        Producer { topic: topic.to_owned(), access, engine: engine.clone(), connected: None }
    }

    pub(super) fn rules(&mut self) -> Result<Rules, SinkError> {
        let connected = self.connected.take().map_or_else(|| self.connect(), Ok)?;
        Ok(self.connected.insert(connected).rules)
    }

    /// Returns once every replica that must has them all. If it fails, some may have been written.
    pub(super) fn send(&mut self, messages: &[Outgoing]) -> Result<(), SinkError> {
        let connected = self.connected.take().map_or_else(|| self.connect(), Ok)?;
        let (client, mut stopping) = (&connected.client, None);
        for message in messages {
            let mut record = self.record(message);
            while let Err((error, again)) = client.send(record) {
                if error.rdkafka_error_code() != Some(Code::QueueFull) {
                    return Err(self.failure(&error, client.context()));
                }
                self.wait(client, &mut stopping)?;
                record = again;
            }
        }
        while client.in_flight_count() > 0 {
            self.wait(client, &mut stopping)?;
        }
        self.connected = Some(connected);
        Ok(())
    }

    fn record<'m>(
        &'m self,
        Outgoing { key, value, headers }: &'m Outgoing,
    ) -> BaseRecord<'m, [u8], [u8]> {
        let add = |all: OwnedHeaders, Header { name, value }: &Header| {
            all.insert(rdkafka::message::Header { key: name, value: value.as_deref() })
        };
        let headers = (!headers.is_empty()).then(|| headers.iter().fold(OwnedHeaders::new(), add));
        BaseRecord {
            key: key.as_deref(),
            payload: value.as_deref(),
            headers,
            ..BaseRecord::to(&self.topic)
        }
    }

    fn wait(
        &self,
        client: &BaseProducer<Deliveries>,
        stopping: &mut Option<Instant>,
    ) -> Result<(), SinkError> {
        client.poll(POLL);
        if let Some(error) = client.context().first_failure.lock().take() {
            return Err(self.failure(&error, client.context()));
        } else if self.engine.is_shutting_down()
            && stopping.get_or_insert_with(Instant::now).elapsed() > PATIENCE
        {
            return Err(Trouble::Shutdown.into());
        }
        Ok(())
    }

    fn failure(&self, error: &KafkaError, Deliveries { complaints, .. }: &Deliveries) -> SinkError {
        let topic = &self.topic;
        match (error.rdkafka_error_code(), complaints.take_refusal()) {
            (_, Some(refusal)) => Trouble::Denied(refusal),
            (Some(code), _) if is_denial(code) => {
                Trouble::Denied(format!("this user may not write to `{topic}`; grant it an ACL"))
            }
            (Some(Code::MessageTimedOut), _) => Trouble::Unavailable(complaints.last()),
            // The next connection finds out if the topic is gone, or has other rules now.
            _ => Trouble::Unavailable(format!("`{topic}`: {error}")),
        }
        .into()
    }

    fn connect(&self) -> Result<Connected, SinkError> {
        describe(&self.access, &self.topic, Some(&self.engine))?;
        let rules = self.ask_rules();
        let max_bytes = rules.max_bytes.clamp(1000, 1_000_000_000).to_string();
        let defaults = [
            ("enable.idempotence", "true"),
            // As Java's producer chooses.
            ("partitioner", "murmur2_random"),
            ("allow.auto.create.topics", "false"),
            ("message.max.bytes", &max_bytes),
            ("message.timeout.ms", "30000"),
        ];
        let client =
            self.access.client(&defaults, Deliveries::default()).map_err(Trouble::Denied)?;
        Ok(Connected { client, rules })
    }

    fn ask_rules(&self) -> Rules {
        let ask = || {
            let admin: AdminClient<_> = self.access.client(&[], Complaints::default()).ok()?;
            let options = AdminOptions::new().request_timeout(Some(PATIENCE));
            let topic = ResourceSpecifier::Topic(&self.topic);
            let asking = admin.describe_configs([&topic], &options);
            let runtime = tokio::runtime::Builder::new_current_thread().build().ok()?;
            runtime.block_on(asking).ok()?.pop()?.ok()
        };
        let settings = ask();
        let setting = |name| settings.as_ref()?.get(name)?.value.as_deref();
        let limits = [self.access.property("message.max.bytes"), setting("max.message.bytes")];
        Rules {
            max_bytes: limits
                .iter()
                .filter_map(|it| (*it)?.parse().ok())
                .min()
                .unwrap_or(DEFAULT_MAX_BYTES),
            needs_key: setting("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
        }
    }
}

impl From<Trouble> for SinkError {
    fn from(trouble: Trouble) -> SinkError {
        match trouble {
            Trouble::Unavailable(cause) => {
                SinkFailure::new(Class::Transient, "sink.unavailable", cause).into()
            }
            Trouble::Denied(problem) => {
                SinkFailure::new(Class::Fatal, "sink.denied", problem).into()
            }
            Trouble::Missing(problem) => {
                SinkFailure::new(Class::Fatal, "sink.missing", problem).into()
            }
            Trouble::Shutdown => Error::from(remand::Error::Shutdown).into(),
        }
    }
}

impl ClientContext for Deliveries {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.complaints.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.complaints.error(error, reason);
    }
}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.first_failure.lock().get_or_insert_with(|| error.clone());
        }
    }
}
