//! The durable consumer that a table's workers share: finding or making it, and watching that it is
//! still the one that we found.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::Mutex;

use super::connection::{Connection, Unanswered, code};
use super::settings::JetStreamSettings;
use super::terms::Terms;
use crate::error::{Error, Result};
use crate::section::Section;

const DEFAULT_ACK_WAIT: Duration = Duration::from_secs(30);
/// Over all workers. Each bounds its own share, so this only must not be in their way.
const MAX_ACK_PENDING: u64 = 1_000_000;
const ASK_AGAIN: Duration = Duration::from_millis(200);
/// The requests of a worker that has just died are gone by then.
const STALE_REQUESTS_END: Duration = Duration::from_millis(500);
/// A server that is catching up with its cluster may not know a consumer yet.
const DENIALS_TO_BELIEVE: u32 = 5;
/// A broker reads its clock again when it saves a time of creation, so a restart moves that a little.
const MAX_DRIFT: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
pub(super) struct StreamInfo {
    created: Timestamp,
    pub(super) config: StreamConfig,
    pub(super) state: StreamState,
}

#[derive(Deserialize)]
pub(super) struct StreamConfig {
    #[serde(default)]
    pub(super) subjects: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct StreamState {
    pub(super) messages: usize,
    pub(super) bytes: usize,
}

#[derive(Deserialize)]
pub(super) struct ConsumerInfo {
    created: Timestamp,
    #[serde(rename = "config")]
    pub(super) terms: Terms,
    pub(super) delivered: Place,
    #[serde(default)]
    pub(super) paused: bool,
    #[serde(default)]
    pub(super) num_pending: u64,
    #[serde(default)]
    pub(super) num_ack_pending: u64,
    /// How many requests for messages are open.
    #[serde(default)]
    num_waiting: u64,
}

/// A delivery's number among the consumer's, and its message's in the stream.
#[derive(Debug, Clone, Copy, Deserialize)]
pub(super) struct Place {
    pub(super) consumer_seq: u64,
    pub(super) stream_seq: u64,
}

pub(super) struct Consumer {
    pub(super) connection: Connection,
    pub(super) stream: String,
    pub(super) name: String,
    subject: Option<String>,
    births: Mutex<Births>,
    is_silent: AtomicBool,
}

/// When the stream and the consumer were made, which is all that tells them from their namesakes.
struct Births {
    stream: Timestamp,
    consumer: Timestamp,
    first_seen: Instant,
    last_seen: Instant,
}

impl Births {
    /// A namesake is younger by at least as long as we have known the original.
    fn agree(&self, known: Timestamp, found: Timestamp) -> bool {
        let known_for = self.last_seen.saturating_duration_since(self.first_seen);
        found.duration_since(known).unsigned_abs() <= known_for.min(MAX_DRIFT)
    }
}

impl Consumer {
    /// Finds the consumer or makes it, and refuses one that a worker cannot work under.
    pub(super) async fn join(
        connection: Connection,
        section: &Section,
        settings: &JetStreamSettings,
    ) -> Result<(Consumer, StreamInfo, ConsumerInfo)> {
        let wrong = |problem| section.error("source", problem);
        let unusable = |what: &str, name: &str, why: Unanswered| {
            let problem = format!("the {what} `{name}` cannot be used: {why}");
            match &why {
                Unanswered::Refused(_) => why.into(),
                Unanswered::Api(error) if error.is_lasting() => wrong(problem),
                _ => Error::environment("NATS", problem),
            }
        };
        let (stream, name) = (settings.stream.clone(), settings.consumer_name(&section.table));
        if let Some(problem) = settings.misnaming() {
            return Err(wrong(problem));
        }

        let stream_info: StreamInfo = connection
            .call(&format!("STREAM.INFO.{stream}"), &json!({}))
            .await
            .map_err(|why| unusable("stream", &stream, why))?;
        let found = connection.call(&format!("CONSUMER.INFO.{stream}.{name}"), &json!({})).await;
        let info: ConsumerInfo = match found {
            Err(why) if why.is(code::NO_CONSUMER) => create(&connection, settings, &name).await,
            found => found,
        }
        .map_err(|why| unusable("consumer", &name, why))?;

        let now = Instant::now();
        let births = Births {
            stream: stream_info.created,
            consumer: info.created,
            first_seen: now,
            last_seen: now,
        };
        let consumer = Consumer {
            connection,
            stream,
            name,
            subject: settings.filter().map(str::to_owned),
            births: Mutex::new(births),
            is_silent: AtomicBool::new(false),
        };
        consumer.accept(&info.terms).map_err(wrong)?;
        consumer.caution(&info.terms, settings);
        if section.demands_order {
            consumer.require_to_be_alone(section).await?;
        }
        Ok((consumer, stream_info, info))
    }

    /// The consumer as it is now, if a worker can go on under it. Waits out a broker's absence.
    pub(super) async fn inspect(&self) -> Result<ConsumerInfo> {
        self.confirm_stream().await?;
        let info = self.info().await?;
        self.accept(&info.terms).map_err(Error::Mismatch)?;
        Ok(info)
    }

    /// Fails if the stream was made anew. An acknowledgement names its message by number alone, so
    /// there it would settle another message. Waits out a broker's absence.
    pub(super) async fn confirm_stream(&self) -> Result<()> {
        let mut births = self.births.lock().await;
        let asked = Instant::now();
        let stream: StreamInfo = self.insist(&format!("STREAM.INFO.{}", self.stream)).await?;
        // Older servers forget when an edited stream was made. No consumer outlives its stream.
        if !births.agree(births.stream, stream.created)
            && !births.agree(births.consumer, self.info().await?.created)
        {
            let problem = format!(
                "the stream `{}` was deleted and made anew, so this worker acknowledges nothing \
                 more; start it again to read the new stream",
                self.stream
            );
            return Err(Error::environment("NATS", problem));
        }
        (births.stream, births.last_seen) = (stream.created, asked);
        Ok(())
    }

    async fn info(&self) -> Result<ConsumerInfo> {
        self.insist(&format!("CONSUMER.INFO.{}.{}", self.stream, self.name)).await
    }

    async fn insist<T: DeserializeOwned>(&self, endpoint: &str) -> Result<T> {
        let mut denials = 0;
        while denials < DENIALS_TO_BELIEVE {
            match self.connection.call(endpoint, &json!({})).await {
                Ok(answer) => {
                    if self.is_silent.swap(false, Ordering::Relaxed) {
                        tracing::info!("NATS answers again");
                    }
                    return Ok(answer);
                }
                Err(why @ Unanswered::Refused(_)) => return Err(why.into()),
                Err(why) if why.is(code::NO_STREAM) || why.is(code::NO_CONSUMER) => denials += 1,
                Err(why) => {
                    if !self.is_silent.swap(true, Ordering::Relaxed) {
                        tracing::warn!(cause = ?why.to_string(), "NATS does not answer; waiting for it");
                    }
                }
            }
            tokio::time::sleep(ASK_AGAIN).await;
        }
        let Consumer { stream, name, .. } = self;
        let problem = format!("the stream `{stream}` or its consumer `{name}` was deleted");
        Err(Error::environment("NATS", problem))
    }

    /// The broker hands a key's messages to whichever worker asks, so only one can keep their order.
    async fn require_to_be_alone(&self, section: &Section) -> Result<()> {
        let sign = if section.config.store.writer != section.table {
            "--worker is for one of several".to_owned()
        } else if self.is_asked_after(Duration::ZERO).await?
            && self.is_asked_after(STALE_REQUESTS_END).await?
        {
            format!("another is reading from the consumer `{}`", self.name)
        } else {
            return Ok(());
        };
        let problem = format!(
            "only a single worker can keep a key's order, and {sign}; run one, without --worker, or \
             give each its own table and `subject`, or leave order_key out"
        );
        Err(section.error("order_key", problem))
    }

    /// Whether a request for messages is open. A worker pauses between two, so it looks several times.
    async fn is_asked_after(&self, delay: Duration) -> Result<bool> {
        for pause in [delay].into_iter().chain([ASK_AGAIN / 3; 4]) {
            tokio::time::sleep(pause).await;
            if self.info().await?.num_waiting > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn accept(&self, terms: &Terms) -> std::result::Result<(), String> {
        terms.objection(self.subject.as_deref()).map_or(Ok(()), |objection| {
            Err(format!(
                "the consumer `{}` {objection}; change or delete it, or name another with `consumer`",
                self.name
            ))
        })
    }

    fn caution(&self, terms: &Terms, settings: &JetStreamSettings) {
        let (consumer, ack_wait) = (&self.name, terms.ack_wait());
        if settings.ack_wait.is_some_and(|wanted| wanted.0 != ack_wait) {
            tracing::warn!(?consumer, ?ack_wait, "the consumer exists, and keeps its own ack_wait");
        }
        if ack_wait < JetStreamSettings::MIN_ACK_WAIT {
            tracing::warn!(?consumer, ?ack_wait, "under so short an ack_wait, messages come twice");
        }
        if let Some(inactive_threshold) = terms.inactive_threshold() {
            tracing::warn!(
                ?consumer,
                ?inactive_threshold,
                "the broker deletes this consumer when no worker fetches for that long, and a new \
                 one starts at the stream's beginning"
            );
        }
    }
}

async fn create(
    connection: &Connection,
    settings: &JetStreamSettings,
    name: &str,
) -> std::result::Result<ConsumerInfo, Unanswered> {
    let (stream, subject) = (&settings.stream, settings.filter());
    let parts = ["CONSUMER.CREATE", stream, name].into_iter().chain(subject);
    let endpoint = parts.collect::<Vec<_>>().join(".");
    let mut max_ack_pending = MAX_ACK_PENDING;
    loop {
        let config = json!({
            "durable_name": name,
            "deliver_policy": "all",
            "ack_policy": "explicit",
            "ack_wait": settings.ack_wait.map_or(DEFAULT_ACK_WAIT, |wait| wait.0).as_nanos(),
            "filter_subject": subject.unwrap_or_default(),
            "max_ack_pending": max_ack_pending,
        });
        let request = json!({ "stream_name": stream, "config": config });
        let why = match connection.call(&endpoint, &request).await {
            Err(why) if why.is(code::TOO_MANY_PENDING) => why,
            made => return made,
        };
        // The server, the account and the stream may each have a limit, told only in these words.
        let limit = why.to_string().rsplit(' ').next().and_then(|word| word.parse().ok());
        max_ack_pending = limit.filter(|limit| *limit < max_ack_pending).ok_or(why)?;
    }
}
