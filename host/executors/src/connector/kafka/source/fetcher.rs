//! The client that reads messages. It is in no group, so nobody minds how long it is left alone.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::{Message as _, Offset};
use remand::Header;

use super::group::{list, offsets};
use crate::connector::kafka::client::{Complaints, PATIENCE, is_denial, leave};
use crate::connector::kafka::cluster::Access;
use crate::delivery::{Envelope, Message};
use crate::error::{Error, Result};

pub(super) struct Fetcher {
    pub(super) topic: String,
    client: BaseConsumer<Complaints>,
    /// Where a new group starts.
    starts_at_end: bool,
}

pub(super) enum Fetched<'a> {
    Message(BorrowedMessage<'a>),
    /// The partition has no more for now.
    End(u32),
    /// Some partition no longer has the next offset.
    OutOfRange,
    Nothing,
}

impl Fetcher {
    /// librdkafka wants a group's name even so.
    pub(super) fn new(access: &Access, topic: &str, group: &str) -> Result<Fetcher, String> {
        let defaults = [
            ("group.id", group),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("enable.partition.eof", "true"),
            ("auto.offset.reset", "error"),
            ("check.crcs", "true"),
            ("fetch.wait.max.ms", "100"),
            // About two batches are fetched ahead.
            ("queued.max.messages.kbytes", "8192"),
            ("queued.min.messages", "30000"),
            ("fetch.max.bytes", "4194304"),
            ("receive.message.max.bytes", "300000000"),
            ("fetch.queue.backoff.ms", "5"),
        ];
        let starts_at_end =
            matches!(access.property("auto.offset.reset"), Some("latest" | "largest" | "end"));
        // To jump to the end would pass over messages that are still there.
        let access = if starts_at_end { &access.without("auto.offset.reset") } else { access };
        Ok(Fetcher {
            topic: topic.to_owned(),
            client: access.client(&defaults, Complaints::default())?,
            starts_at_end,
        })
    }

    pub(super) fn start(&self, partition: u32, next: u64) -> Result<()> {
        let from = list(&self.topic, [(partition, Offset::Offset(next.cast_signed()))]);
        self.client.incremental_assign(&from).map_err(|cause| Error::environment("Kafka", cause))
    }

    /// What it has fetched ahead of the partition is dropped.
    pub(super) fn stop(&self, partition: u32) -> Result<()> {
        let which = list(&self.topic, [(partition, Offset::Invalid)]);
        self.client.incremental_unassign(&which).map_err(|cause| Error::environment("Kafka", cause))
    }

    /// The partition's first offset, and the one after its last.
    pub(super) fn span(&self, partition: u32) -> KafkaResult<(u64, u64)> {
        let (first, end) =
            self.client.fetch_watermarks(&self.topic, partition.cast_signed(), PATIENCE)?;
        Ok((first.cast_unsigned(), end.cast_unsigned()))
    }

    pub(super) fn start_of_new_group(&self, partition: u32) -> KafkaResult<u64> {
        self.span(partition).map(|(first, end)| if self.starts_at_end { end } else { first })
    }

    /// The next offset of each partition, also past a transaction's markers and aborted messages.
    pub(super) fn positions(&self) -> BTreeMap<u32, u64> {
        self.client.position().map(|list| offsets(&list)).unwrap_or_default()
    }

    /// An outage is waited out, and only what will not pass is an error.
    #[inline]
    pub(super) fn next(&self, patience: Duration) -> Result<Fetched<'_>> {
        let complaints = self.client.context();
        match self.client.poll(patience) {
            None => Ok(Fetched::Nothing),
            Some(Ok(message)) => Ok(Fetched::Message(message)),
            Some(Err(KafkaError::PartitionEOF(partition))) => {
                Ok(Fetched::End(partition.cast_unsigned()))
            }
            Some(Err(error)) => match error.rdkafka_error_code() {
                Some(Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation) => {
                    Ok(Fetched::OutOfRange)
                }
                // To go on past these would lose the messages.
                Some(
                    Code::BadMessage
                    | Code::BadCompression
                    | Code::NotImplemented
                    | Code::UnsupportedCompressionType,
                ) => Err(Error::environment(
                    &self.topic,
                    format!("messages cannot be read: {}", complaints.last()),
                )),
                Some(code) if is_denial(code) => Err(Error::environment(
                    &self.topic,
                    "this user may not read it; grant it an ACL",
                )),
                Some(
                    Code::UnknownTopicOrPartition | Code::UnknownTopic | Code::UnknownPartition,
                ) => {
                    complaints.warn_now_and_then(&format!(
                        "the topic `{}` is gone; create it again, or name another",
                        self.topic
                    ));
                    Ok(Fetched::Nothing)
                }
                // The group's client has the same trouble, and tells of it.
                _ => Ok(Fetched::Nothing),
            },
        }
    }

    pub(super) fn close(self) {
        leave(move || drop(self));
    }
}

#[inline]
pub(super) fn envelope(message: &BorrowedMessage<'_>) -> Envelope {
    let mut parts = remand::Envelope::default();
    parts.key = message.key().map(<[u8]>::to_vec);
    (parts.timestamp_ms, parts.is_tombstone) =
        (message.timestamp().to_millis(), message.payload().is_none());
    if let Some(headers) = message.headers() {
        // rdkafka panics at a name that is not UTF-8, and has no other way to read one.
        let read = |index| catch_unwind(AssertUnwindSafe(|| headers.get(index))).ok();
        let header = |index| match read(index) {
            Some(header) => {
                Header { name: header.key.to_owned(), value: header.value.map(<[u8]>::to_vec) }
            }
            None => Header { name: char::REPLACEMENT_CHARACTER.into(), value: None },
        };
        parts.headers = (0..headers.count()).map(header).collect();
    }
    let details =
        Message { partition: message.partition().cast_unsigned(), parts, ..Message::default() };
    Envelope { message: Some(Box::new(details)), ..Envelope::at(message.offset().cast_unsigned()) }
}
