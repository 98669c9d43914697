//! Pulling messages: one request to the consumer, and what comes of it.
//!
//! One subscription outlives all requests. A message that comes after its request was given up is
//! therefore not lost, and keeps its place in the order.

use std::pin::pin;
use std::time::{Duration, Instant, SystemTime};

use async_nats::{Message, Subject, Subscriber, jetstream};
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt};
use serde_json::json;

use super::connection::Connection;
use super::consumer::{Consumer, Place};
use super::pace::Arrivals;
use crate::error::{Error, Result};

/// Well within what the client queues for a subscription before it drops messages.
pub(super) const MAX_PULL: usize = 16_384;
/// A broker does not always say that a request has ended. This long without a byte is taken for that.
const QUIET: Duration = Duration::from_millis(250);
/// How long the first word may take, over any distance.
const FIRST_WORD: Duration = Duration::from_secs(2);
/// The header that stands for the body under `headers_only`.
const SIZE_HEADER: &str = "Nats-Msg-Size";

pub(super) struct Delivered {
    pub(super) payload: Bytes,
    pub(super) reply: Subject,
    pub(super) place: Place,
    pub(super) published: SystemTime,
    pub(super) is_redelivered: bool,
    pub(super) may_lack_body: bool,
}

pub(super) struct Pull {
    pub(super) messages: usize,
    pub(super) max_bytes: usize,
    pub(super) expires: Duration,
}

pub(super) enum Ending {
    /// All that was asked for came.
    Full,
    /// The next message does not fit in `max_bytes`.
    OutOfBytes,
    /// The consumer had no more in time.
    Expired,
    /// Too many other requests are waiting.
    Crowded,
    /// The broker will not serve such a request, for this reason.
    Rejected(String),
    /// The broker said nothing, or that it is restarting, has a new leader, or lacks the consumer.
    Interrupted,
}

pub(super) struct Inbox {
    connection: Connection,
    context: jetstream::Context,
    subscription: Subscriber,
    next_subject: Subject,
    prefix: String,
    pulls: u64,
}

impl Inbox {
    pub(super) async fn open(consumer: &Consumer) -> Result<Inbox> {
        let Consumer { connection, stream, name, .. } = consumer;
        let prefix = connection.client.new_inbox();
        let subscription = connection.client.subscribe(format!("{prefix}.*")).await;
        Ok(Inbox {
            connection: connection.clone(),
            context: jetstream::new(connection.client.clone()),
            subscription: subscription.map_err(|cause| Error::environment("NATS", cause))?,
            next_subject: format!("$JS.API.CONSUMER.MSG.NEXT.{stream}.{name}").into(),
            prefix,
            pulls: 0,
        })
    }

    /// A message that came after its pull had ended.
    pub(super) fn straggler(&mut self) -> Option<Delivered> {
        loop {
            let message = tokio::task::unconstrained(self.subscription.next()).now_or_never()??;
            if let Some(delivered) = self.read(message) {
                return Some(delivered);
            }
        }
    }

    /// Adds what comes to `into`. It goes on for as long as bytes arrive, however slow the link.
    pub(super) async fn pull(
        &mut self,
        pull: &Pull,
        into: &mut Vec<Delivered>,
    ) -> Result<(Ending, Arrivals)> {
        let own_subject = self.send(pull).await?;
        let (sent, mut arrivals) = (Instant::now(), Arrivals::default());
        let mut received = self.connection.bytes_received();
        let mut next_look = pin!(tokio::time::sleep(pull.expires));
        while arrivals.messages < pull.messages {
            let message = tokio::select! {
                biased;
                message = self.subscription.next() => message,
                () = &mut next_look => {
                    let before = std::mem::replace(&mut received, self.connection.bytes_received());
                    if received == before && (arrivals.messages > 0 || sent.elapsed() > FIRST_WORD) {
                        return Ok((Ending::Interrupted, arrivals));
                    }
                    next_look.set(tokio::time::sleep(QUIET));
                    continue;
                }
            };
            let message =
                message.ok_or_else(|| Error::environment("NATS", "the connection is closed"))?;
            if message.reply.is_some() {
                arrivals.add(message.length, Instant::now());
                into.extend(self.read(message));
            } else if message.subject == own_subject {
                return Ok((Ending::told_by(&message), arrivals));
            }
        }
        Ok((Ending::Full, arrivals))
    }

    /// Returns the subject on which the broker will say that this request has ended.
    async fn send(&mut self, pull: &Pull) -> Result<Subject> {
        self.pulls += 1;
        let reply = Subject::from(format!("{}.{}", self.prefix, self.pulls));
        let request = json!({
            "batch": pull.messages,
            "max_bytes": pull.max_bytes,
            "expires": pull.expires.as_nanos(),
        });
        self.connection
            .client
            .publish_with_reply(
                self.next_subject.clone(),
                reply.clone(),
                request.to_string().into(),
            )
            .await
            .map_err(|cause| Error::environment("NATS", cause))?;
        Ok(reply)
    }

    fn read(&self, message: Message) -> Option<Delivered> {
        let message = jetstream::Message { message, context: self.context.clone() };
        let info = message.info().ok()?;
        let place =
            Place { consumer_seq: info.consumer_sequence, stream_seq: info.stream_sequence };
        let (published, is_redelivered) = (info.published.into(), info.delivered > 1);
        let Message { payload, reply, headers, .. } = message.message;
        let may_lack_body =
            payload.is_empty() && headers.is_some_and(|it| it.get(SIZE_HEADER).is_some());
        Some(Delivered { payload, reply: reply?, place, published, is_redelivered, may_lack_body })
    }
}

impl Ending {
    /// Most statuses share the code 409, and differ only in their words.
    fn told_by(status: &Message) -> Ending {
        let words = status.description.as_deref().unwrap_or_default();
        match (status.status.map(|code| code.as_u16()), words) {
            (Some(404 | 408), _) => Ending::Expired,
            (Some(409), "Batch Completed") => Ending::Full,
            (Some(409), "Message Size Exceeds MaxBytes") => Ending::OutOfBytes,
            (Some(409), "Exceeded MaxWaiting") => Ending::Crowded,
            (Some(409), _) if !words.starts_with("Exceeded") => Ending::Interrupted,
            (Some(400..500), _) => Ending::Rejected(words.to_owned()),
            _ => Ending::Interrupted,
        }
    }
}
