//! The messages that a worker holds, and what it tells the broker of them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_nats::Subject;
use bytes::Bytes;
use tokio::sync::watch;

use super::connection::{Connection, Unanswered};
use super::consumer::Consumer;
use crate::error::Result;

const ACK: Bytes = Bytes::new();
const IN_PROGRESS: Bytes = Bytes::from_static(b"+WPI");
const GIVE_BACK: Bytes = Bytes::from_static(b"-NAK");

/// How many messages are settled on one confirmation of the stream.
const MAX_RUN: usize = 4096;
const TRY_AGAIN: Duration = Duration::from_secs(1);
const MIN_EXTENSION_INTERVAL: Duration = Duration::from_millis(10);

/// Shared by the fetcher, which adds to it, the loop, which commits, and the tasks below.
#[derive(Clone, Default)]
pub(super) struct Hand(watch::Sender<State>);

#[derive(Default)]
struct State {
    /// Each message's reply subject and when it was asked for, in the order of the loop.
    held: VecDeque<(Subject, Instant)>,
    /// How many of the first wait only for their acknowledgement.
    committed: usize,
    ack_wait: Duration,
    is_leaving: bool,
}

impl Hand {
    pub(super) fn take(&self, replies: impl Iterator<Item = Subject>, since: Instant) {
        self.0.send_modify(|state| state.held.extend(replies.map(|reply| (reply, since))));
    }

    pub(super) fn set_ack_wait(&self, ack_wait: Duration) {
        self.0.send_modify(|state| state.ack_wait = ack_wait);
    }

    /// The next `count` messages are safe, and may be acknowledged.
    pub(super) fn commit(&self, count: usize) {
        self.0.send_modify(|state| state.committed = state.held.len().min(state.committed + count));
    }

    /// No more messages will be taken or committed.
    pub(super) fn leave(&self) {
        self.0.send_modify(|state| state.is_leaving = true);
    }

    /// Waits until at most `count` committed messages are unacknowledged.
    pub(super) async fn caught_up_to(&self, count: usize) {
        self.until(|state| state.committed <= count).await;
    }

    /// Acknowledges messages as they are committed. On leaving it gives back the rest, so that other
    /// workers need not wait for their deadline.
    pub(super) async fn settle(self, consumer: Arc<Consumer>) -> Result<()> {
        loop {
            self.until(|state| state.committed > 0 || state.is_leaving).await;
            let (committed, is_leaving) = {
                let state = self.0.borrow();
                (state.committed, state.is_leaving)
            };
            let run = self.first(if committed > 0 { committed } else { usize::MAX });
            if run.is_empty() {
                return Ok(());
            }
            consumer.confirm_stream().await?;
            let word = if committed > 0 { ACK } else { GIVE_BACK };
            match tell(&consumer.connection, &run, word).await {
                Ok(()) => self.release(run.len()),
                // What is not given back comes again at its deadline.
                Err(_) if committed == 0 => return Ok(()),
                Err(why @ Unanswered::Refused(_)) => return Err(why.into()),
                Err(why) => {
                    tracing::warn!(cause = ?why.to_string(), "NATS has not confirmed an acknowledgement");
                    if is_leaving {
                        return Ok(());
                    }
                    consumer.inspect().await?;
                    tokio::time::sleep(TRY_AGAIN).await;
                }
            }
        }
    }

    /// Extends the deadline of each message for as long as it is held.
    pub(super) async fn keep_alive(self, connection: Connection) {
        loop {
            let ack_wait = self.0.borrow().ack_wait;
            let interval = (ack_wait / 4).max(MIN_EXTENSION_INTERVAL);
            let changed = self.until(|state| state.ack_wait != ack_wait);
            let _ = tokio::time::timeout(interval, changed).await;
            // The others have most of their time left.
            let due: Vec<Subject> = (self.0.borrow().held.iter())
                .take_while(|(_, since)| since.elapsed() >= interval)
                .map(|(reply, _)| reply.clone())
                .collect();
            for reply in due {
                // It fails only once the client has closed.
                let _ = connection.client.publish(reply, IN_PROGRESS).await;
            }
        }
    }

    fn first(&self, count: usize) -> Vec<Subject> {
        let state = self.0.borrow();
        state.held.iter().take(count.min(MAX_RUN)).map(|(reply, _)| reply.clone()).collect()
    }

    fn release(&self, count: usize) {
        self.0.send_modify(|state| {
            state.held.drain(..count);
            state.committed = state.committed.saturating_sub(count);
        });
    }

    async fn until(&self, holds: impl FnMut(&State) -> bool) {
        // It fails only without a sender, and this is one.
        let _ = self.0.subscribe().wait_for(holds).await;
    }
}

/// Says `word` of each message. The broker takes them in order, so its answer to the last is for all.
async fn tell(
    connection: &Connection,
    replies: &[Subject],
    word: Bytes,
) -> std::result::Result<(), Unanswered> {
    let Some((last, others)) = replies.split_last() else { return Ok(()) };
    let connects = connection.connects();
    let lost = || Unanswered::Silence(last.to_string());
    for reply in others {
        connection.client.publish(reply.clone(), word.clone()).await.map_err(|_| lost())?;
        if connection.connects() != connects {
            return Err(lost());
        }
    }
    connection.request(last, word).await?;
    if connection.connects() == connects { Ok(()) } else { Err(lost()) }
}
