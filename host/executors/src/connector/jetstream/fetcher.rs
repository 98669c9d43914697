//! The task that fills batches, one ahead of the loop.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::mpsc;

use super::consumer::{Consumer, ConsumerInfo, StreamInfo};
use super::gaps::Gaps;
use super::hand::Hand;
use super::inbox::{Delivered, Ending, Inbox, MAX_PULL, Pull};
use super::pace::Pace;
use super::terms::Terms;
use crate::delivery::{Batch, Envelope, Provenance};
use crate::error::{Error, Result};

/// How long a batch waits to be filled.
const FILL_WAIT: Duration = Duration::from_millis(200);
/// A batch is about this large at most.
const BATCH_BYTES: usize = 16 << 20;
/// What the broker counts of a message beside its payload: its subject and its reply subject.
const ENVELOPE_BYTES: usize = 8 << 10;
const GUESSED_MESSAGE_BYTES: usize = 1 << 10;
const BETWEEN_INSPECTIONS: Duration = Duration::from_secs(5);

pub(super) struct Fetched {
    pub(super) batch: Batch,
    /// When the oldest of its messages that have been delivered before was published.
    pub(super) oldest_redelivered: Option<SystemTime>,
}

pub(super) struct Fetcher {
    consumer: Arc<Consumer>,
    inbox: Inbox,
    hand: Hand,
    from: Arc<Provenance>,
    batch_size: usize,
    terms: Terms,
    pace: Pace,
    gaps: Option<Gaps>,
    connects: u64,
    last_delivery: u64,
    inspected: Instant,
    is_paused: bool,
    was_crowded: bool,
}

impl Fetcher {
    pub(super) async fn new(
        consumer: Arc<Consumer>,
        (stream, info): (StreamInfo, ConsumerInfo),
        hand: Hand,
        from: Arc<Provenance>,
        batch_size: usize,
    ) -> Result<Fetcher> {
        let message_bytes = stream.state.bytes.checked_div(stream.state.messages);
        let is_whole = info.terms.take_all_of(&stream.config.subjects);
        let mut fetcher = Fetcher {
            inbox: Inbox::open(&consumer).await?,
            pace: Pace::new(info.terms.ack_wait(), message_bytes.unwrap_or(GUESSED_MESSAGE_BYTES)),
            gaps: is_whole.then(|| Gaps::after(info.delivered)),
            connects: consumer.connection.connects(),
            last_delivery: info.delivered.consumer_seq,
            terms: Terms::default(),
            inspected: Instant::now(),
            is_paused: false,
            was_crowded: false,
            consumer,
            hand,
            from,
            batch_size,
        };
        fetcher.adopt(info);
        Ok(fetcher)
    }

    /// Ends when nobody takes batches any more. A pull is never cut short by that, so that its
    /// messages are in the hand to be given back.
    pub(super) async fn run(mut self, batches: mpsc::Sender<Fetched>) -> Result<()> {
        while let Ok(slot) = batches.reserve().await {
            tokio::select! {
                () = self.hand.caught_up_to(self.batch_size) => {}
                () = batches.closed() => break,
            }
            let started = Instant::now();
            let (mut messages, ending) = self.fill(started).await?;
            let is_suspect = self.survey(&messages);
            let redelivered = messages.iter().filter(|message| message.is_redelivered);
            let oldest_redelivered = redelivered.map(|message| message.published).min();
            messages.sort_by_key(|message| message.place.stream_seq);
            messages.dedup_by_key(|message| message.place.stream_seq);
            self.hand.take(messages.iter().map(|message| message.reply.clone()), started);

            tokio::select! {
                reviewed = self.review(ending, is_suspect) => reviewed?,
                () = batches.closed() => break,
            }
            if messages.is_empty() {
                tokio::time::sleep_until((started + FILL_WAIT).into()).await;
                continue;
            }
            let mut batch = Batch::new(&self.from);
            for Delivered { payload, place, .. } in messages {
                batch.push(&payload, Envelope::at(place.stream_seq));
            }
            slot.send(Fetched { batch, oldest_redelivered });
        }
        Ok(())
    }

    /// Pulls until the batch is full, its time is up, or the consumer has no more.
    async fn fill(&mut self, started: Instant) -> Result<(Vec<Delivered>, Ending)> {
        // The broker would hold back the rest of a larger batch until this one is acknowledged.
        let size = self.batch_size.min(self.terms.max_ack_pending());
        let mut messages: Vec<_> =
            std::iter::from_fn(|| self.inbox.straggler()).take(size).collect();
        let mut bytes: usize = messages.iter().map(|message| message.payload.len()).sum();
        while messages.len() < size && bytes < BATCH_BYTES {
            let pull = self.plan(size - messages.len(), BATCH_BYTES - bytes);
            let (ending, arrivals) = self.inbox.pull(&pull, &mut messages).await?;
            self.pace.learn(&arrivals);
            bytes += arrivals.bytes;
            match ending {
                Ending::OutOfBytes if arrivals.messages == 0 => {
                    if !messages.is_empty() {
                        break;
                    } else if pull.max_bytes == self.terms.max_bytes() {
                        let limit = pull.max_bytes;
                        let words = format!("a message is larger than its max_bytes of {limit}");
                        return Ok((messages, Ending::Rejected(words)));
                    }
                    self.pace.expect_more_than(pull.max_bytes);
                }
                Ending::Full | Ending::OutOfBytes if started.elapsed() < FILL_WAIT => {}
                ending => return Ok((messages, ending)),
            }
        }
        Ok((messages, Ending::Full))
    }

    fn plan(&mut self, max_messages: usize, max_bytes: usize) -> Pull {
        let Fetcher { consumer, terms, pace, .. } = self;
        let connects = consumer.connection.connects();
        if std::mem::replace(&mut self.connects, connects) != connects {
            pace.lost_connection();
        }
        let max_messages = max_messages.min(terms.max_batch()).min(MAX_PULL);
        let (messages, expected) = pace.ask(max_messages, max_bytes.min(terms.max_bytes()));
        // The count should end a pull, and the bytes only a surprise: when they do, older servers
        // put a redelivery off until its next deadline.
        let largest = consumer.connection.client.max_payload() + ENVELOPE_BYTES;
        Pull {
            messages,
            max_bytes: (expected + expected / 4 + largest).min(terms.max_bytes()),
            expires: FILL_WAIT.min(terms.max_expires()),
        }
    }

    /// Looks for gaps, and returns whether these messages suggest that the consumer has changed.
    fn survey(&mut self, messages: &[Delivered]) -> bool {
        let mut is_suspect = false;
        for message in messages {
            let last = std::mem::replace(&mut self.last_delivery, message.place.consumer_seq);
            is_suspect |= message.may_lack_body || self.last_delivery <= last;
            if let Some(gaps) = self.gaps.as_mut().filter(|_| !message.is_redelivered) {
                gaps.pass(message.place);
            }
        }
        if let Some(gaps) = &mut self.gaps {
            gaps.warn_now_and_then();
        }
        is_suspect
    }

    /// Fails if the worker cannot go on. If the broker is away, waits until it is back.
    async fn review(&mut self, ending: Ending, is_suspect: bool) -> Result<()> {
        self.consumer.connection.check_allowed()?;
        if matches!(ending, Ending::Crowded) && !std::mem::replace(&mut self.was_crowded, true) {
            tracing::warn!(
                "more workers fetch than the consumer's max_waiting, so they take turns"
            );
        }
        let is_troubled = matches!(ending, Ending::Rejected(_) | Ending::Interrupted);
        if !(is_troubled || is_suspect || self.inspected.elapsed() > BETWEEN_INSPECTIONS) {
            return Ok(());
        }
        let info = self.consumer.inspect().await?;
        // Under new terms, the next request may pass.
        if let Ending::Rejected(words) = ending
            && info.terms == self.terms
        {
            return Err(Error::Mismatch(format!(
                "the consumer `{}` refuses to deliver: {words}; change it, or name another with \
                 `consumer`",
                self.consumer.name
            )));
        }
        self.adopt(info);
        Ok(())
    }

    fn adopt(&mut self, info: ConsumerInfo) {
        if info.paused && !self.is_paused {
            tracing::warn!(consumer = ?self.consumer.name, "the consumer is paused; waiting for it");
        }
        self.hand.set_ack_wait(info.terms.ack_wait());
        (self.terms, self.is_paused, self.inspected) = (info.terms, info.paused, Instant::now());
    }
}
