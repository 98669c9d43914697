//! What every client does: it hears librdkafka's complaints, asks about its topic, and leaves in time.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use remand::Engine;

use super::cluster::Access;
use crate::error::Error;
use crate::section::Section;

/// For one request. A shutdown is looked for between two.
pub(super) const PATIENCE: Duration = Duration::from_secs(2);
/// For a cluster that has never answered.
const FIRST_PATIENCE: Duration = Duration::from_secs(10);
const BETWEEN_WARNINGS: Duration = Duration::from_secs(30);

/// Keeps the last reason why a broker could not be used, as a call only says that it timed out.
#[derive(Default)]
pub(super) struct Complaints(Mutex<Heard>);

#[derive(Default)]
struct Heard {
    last: Option<String>,
    refusal: Option<String>,
    warned: Option<Instant>,
}

/// Why a topic cannot be used.
pub(super) enum Trouble {
    /// It may pass.
    Unavailable(String),
    Denied(String),
    Missing(String),
    Shutdown,
}

impl Complaints {
    pub(super) fn last(&self) -> String {
        self.0.lock().last.clone().unwrap_or_else(|| "no broker answers".into())
    }

    /// A password or a certificate that a broker has turned down.
    pub(super) fn take_refusal(&self) -> Option<String> {
        self.0.lock().refusal.take()
    }

    pub(super) fn warn_now_and_then(&self, cause: &str) {
        let warned = &mut self.0.lock().warned;
        if warned.is_none_or(|warned| warned.elapsed() > BETWEEN_WARNINGS) {
            tracing::warn!(?cause, "Kafka is not working; waiting for it");
            *warned = Some(Instant::now());
        }
    }
}

impl ClientContext for Complaints {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        match facility {
            // A jump of the offset is never silent.
            "OFFSET" if (level as i32) <= RDKafkaLogLevel::Warning as i32 => {
                tracing::warn!(?message, "librdkafka")
            }
            _ => tracing::debug!(facility, ?message, "librdkafka"),
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let mut heard = self.0.lock();
        match error.rdkafka_error_code() {
            Some(Code::AllBrokersDown | Code::PartitionEOF) => return,
            // A broker that goes down in the middle of a handshake has refused nothing.
            Some(Code::Authentication | Code::SSL)
                if !reason.contains("isconnected") && !reason.contains("transport") =>
            {
                heard.refusal = Some(reason.to_owned());
            }
            _ => {}
        }
        heard.last = Some(reason.to_owned());
    }
}

impl ConsumerContext for Complaints {}

pub(super) fn is_denial(code: Code) -> bool {
    matches!(
        code,
        Code::TopicAuthorizationFailed
            | Code::GroupAuthorizationFailed
            | Code::ClusterAuthorizationFailed
            | Code::SaslAuthenticationFailed
    )
}

fn is_unknown(code: Code) -> bool {
    matches!(code, Code::UnknownTopicOrPartition | Code::UnknownTopic | Code::InvalidTopic)
}

impl Trouble {
    pub(super) fn into_error(self, section: &Section, access: &Access) -> Error {
        match self {
            Trouble::Unavailable(cause) => Error::environment("Kafka", cause),
            Trouble::Denied(problem) | Trouble::Missing(problem) => {
                section.error(&access.key, problem)
            }
            Trouble::Shutdown => remand::Error::Shutdown.into(),
        }
    }
}

/// What the cluster says of a topic.
pub(super) struct Described {
    pub(super) partitions: usize,
    pub(super) cluster_id: Option<String>,
}

/// It never makes the topic, whatever the broker's `auto.create.topics.enable` says.
pub(super) fn describe(
    access: &Access,
    topic: &str,
    engine: Option<&Engine>,
) -> Result<Described, Trouble> {
    let client: BaseConsumer<Complaints> =
        access.client(&[], Complaints::default()).map_err(Trouble::Denied)?;
    let (started, complaints) = (Instant::now(), client.context());
    loop {
        let found = client.fetch_metadata(Some(topic), PATIENCE / 2).ok();
        let found = found.as_ref().and_then(|metadata| metadata.topics().first());
        match found.map(|it| (it.error().map(Code::from), it.partitions().len())) {
            Some((None, partitions)) => {
                return Ok(Described {
                    partitions,
                    cluster_id: client.client().fetch_cluster_id(PATIENCE),
                });
            }
            Some((Some(code), _)) if is_denial(code) => {
                return Err(Trouble::Denied(format!(
                    "this user may not use the topic `{topic}`; grant it an ACL"
                )));
            }
            // A topic that has only now been made takes a moment to show.
            Some((Some(code), _)) if is_unknown(code) && started.elapsed() > PATIENCE => {
                return Err(Trouble::Missing(format!(
                    "there is no topic `{topic}`; create it, or correct its name"
                )));
            }
            _ => {}
        }
        // Complaints come only through a poll. A server that is not Kafka causes them without end.
        let polled = Instant::now();
        while client.poll(PATIENCE / 10).is_some() && polled.elapsed() < PATIENCE / 2 {}
        if let Some(refusal) = complaints.take_refusal() {
            return Err(Trouble::Denied(refusal));
        } else if engine.is_some_and(Engine::is_shutting_down) {
            return Err(Trouble::Shutdown);
        } else if started.elapsed() > FIRST_PATIENCE {
            let advice = "check that the brokers run at these addresses, and `security.protocol`";
            return Err(Trouble::Unavailable(format!("{}; {advice}", complaints.last())));
        }
    }
}

/// Runs `last_words` and drops what it holds, unless that takes long: a client that is dropped waits
/// for its broker without any limit.
pub(super) fn leave(last_words: impl FnOnce() + Send + 'static) {
    let (done, is_done) = mpsc::channel::<()>();
    let leaving = std::thread::Builder::new().name("remand-kafka-leave".into()).spawn(move || {
        last_words();
        drop(done);
    });
    if leaving.is_ok() && is_done.recv_timeout(PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout) {
        tracing::warn!("Kafka does not answer; leaving without it");
    }
}
