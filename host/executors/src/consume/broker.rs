//! The conversation with NATS.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, PullConsumer, pull};
use async_nats::jetstream::context::{ConsumerInfoErrorKind, GetStreamErrorKind};
use async_nats::{Client, Subject, jetstream};
use bytes::Bytes;
use futures_util::StreamExt;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::connection::Connection;
use crate::batch::{Batch, Provenance};
use crate::error::{Error, Result};
use crate::pipeline::Pipeline;
use crate::settings::JetStreamSettings;

const DEFAULT_ACK_WAIT: Duration = Duration::from_secs(30);
/// How long a batch may take to fill.
const FETCH_WAIT: Duration = Duration::from_millis(200);
/// A batch is about this large at most, and a worker holds three.
const FETCH_BYTES: usize = 16 << 20;
/// Over all workers. Each bounds its own share, so this only must not be in their way.
const MAX_ACK_PENDING: i64 = 1_000_000;
const BROKER_PATIENCE: Duration = Duration::from_secs(5);

const ACK: Bytes = Bytes::new();
const IN_PROGRESS: Bytes = Bytes::from_static(b"+WPI");
const GIVE_BACK: Bytes = Bytes::from_static(b"-NAK");

/// The reply subjects of messages that are neither acknowledged nor given back, in their batch's order.
pub(super) type Held = Arc<Mutex<Vec<Subject>>>;
type AllHeld = Arc<Mutex<Vec<Weak<Mutex<Vec<Subject>>>>>>;

pub(super) struct Broker {
    client: Client,
    batches: mpsc::Receiver<Result<(Batch, Held, bool)>>,
    fetcher: JoinHandle<()>,
}

impl Broker {
    pub(super) async fn connect(
        pipeline: &Pipeline,
        settings: &JetStreamSettings,
        from: Arc<Provenance>,
        batch_size: usize,
    ) -> Result<Broker> {
        let client = Connection::open(pipeline, settings).await?.client;
        let consumer = shared_consumer(&client, pipeline, settings).await?;
        let all_held = AllHeld::default();
        tokio::spawn(keep_alive(
            client.clone(),
            consumer.cached_info().config.ack_wait,
            Arc::clone(&all_held),
        ));
        let (sender, batches) = mpsc::channel(1);
        let fetcher = Fetcher { client: client.clone(), consumer, from, batch_size, all_held };
        Ok(Broker { client, batches, fetcher: tokio::spawn(fetcher.run(sender)) })
    }

    pub(super) async fn next(&mut self) -> Result<(Batch, Held, bool)> {
        self.batches
            .recv()
            .await
            .unwrap_or_else(|| Err(Error::environment("NATS", "the fetching task died")))
    }

    /// An acknowledgement that is lost only means that its message comes again.
    pub(super) async fn acknowledge(&self, held: &Held, count: usize) {
        let settled: Vec<Subject> = locked(held).drain(..count).collect();
        reply(&self.client, settled, ACK).await;
    }

    /// Gives back all that is unsettled, so that other workers need not wait for its deadline.
    pub(super) async fn leave(&mut self, current: Option<Held>) {
        self.batches.close();
        let _ = tokio::time::timeout(BROKER_PATIENCE, &mut self.fetcher).await;
        let waiting =
            std::iter::from_fn(|| self.batches.try_recv().ok()).flatten().map(|(_, held, _)| held);
        for held in current.into_iter().chain(waiting).collect::<Vec<_>>() {
            let unsettled = std::mem::take(&mut *locked(&held));
            reply(&self.client, unsettled, GIVE_BACK).await;
        }
        // A round trip, because a flush only hands the bytes to the kernel.
        let _ = tokio::time::timeout(
            BROKER_PATIENCE,
            jetstream::new(self.client.clone()).query_account(),
        )
        .await;
    }
}

struct Fetcher {
    client: Client,
    consumer: PullConsumer,
    from: Arc<Provenance>,
    batch_size: usize,
    all_held: AllHeld,
}

impl Fetcher {
    async fn run(self, batches: mpsc::Sender<Result<(Batch, Held, bool)>>) {
        while let Ok(slot) = batches.reserve().await {
            let (messages, is_sound) = self.fetch().await;
            if messages.is_empty() {
                // The broker may be restarting or electing a leader, which passes; a deletion does not.
                if !is_sound && let Some(gone) = self.check_consumer().await {
                    return slot.send(Err(gone));
                }
                continue;
            }
            let mut batch = Batch::new(Arc::clone(&self.from));
            let held = Held::default();
            let has_redelivered =
                messages.iter().any(|(_, it)| it.info().is_ok_and(|it| it.delivered > 1));
            for (sequence, message) in messages {
                batch.push_whole(&message.payload, sequence);
                locked(&held).extend(message.message.reply);
            }
            locked(&self.all_held).push(Arc::downgrade(&held));
            slot.send(Ok((batch, held, has_redelivered)));
        }
    }

    /// Messages in order of sequence, and whether the request ended as it should.
    async fn fetch(&self) -> (Vec<(u64, jetstream::Message)>, bool) {
        let max_bytes = FETCH_BYTES.max(2 * self.client.server_info().max_payload);
        let request = self
            .consumer
            .batch()
            .max_messages(self.batch_size)
            .max_bytes(max_bytes)
            .expires(FETCH_WAIT);
        let mut messages = Vec::new();
        let receive = async {
            let mut stream = request.messages().await.ok()?;
            while let Some(message) = stream.next().await {
                let message = message.ok()?;
                messages.push((message.info().ok()?.stream_sequence, message));
            }
            Some(())
        };
        let is_sound = tokio::time::timeout(5 * FETCH_WAIT, receive).await.ok().flatten().is_some();
        messages.sort_by_key(|(sequence, _)| *sequence);
        messages.dedup_by_key(|(sequence, _)| *sequence);
        (messages, is_sound)
    }

    async fn check_consumer(&self) -> Option<Error> {
        tokio::time::sleep(FETCH_WAIT).await;
        let error = self.consumer.get_info().await.err()?;
        let is_gone = matches!(
            error.kind(),
            ConsumerInfoErrorKind::NotFound | ConsumerInfoErrorKind::StreamNotFound
        );
        is_gone.then(|| Error::environment("NATS", "the stream or its consumer was deleted"))
    }
}

async fn keep_alive(client: Client, ack_wait: Duration, all_held: AllHeld) {
    let mut earlier: Vec<Weak<Mutex<Vec<Subject>>>> = Vec::new();
    loop {
        tokio::time::sleep(ack_wait / 4).await;
        // Only batches that were there at the last look: the others have most of their time left.
        for held in earlier.iter().filter_map(Weak::upgrade) {
            let subjects = locked(&held).clone();
            reply(&client, subjects, IN_PROGRESS).await;
        }
        let mut all = locked(&all_held);
        all.retain(|held| held.strong_count() > 0);
        earlier.clone_from(&all);
    }
}

async fn reply(client: &Client, subjects: Vec<Subject>, word: Bytes) {
    let all = async {
        for subject in subjects {
            client.publish(subject, word.clone()).await?;
        }
        Ok::<(), async_nats::PublishError>(())
    };
    if !matches!(tokio::time::timeout(BROKER_PATIENCE, all).await, Ok(Ok(()))) {
        tracing::warn!("cannot reach NATS; messages in this worker's hands may be delivered again");
    }
}

async fn shared_consumer(
    client: &Client,
    pipeline: &Pipeline,
    settings: &JetStreamSettings,
) -> Result<PullConsumer> {
    let wrong =
        |problem: String| Error::from(pipeline.config.error(&pipeline.key("source"), problem));
    let stream =
        jetstream::new(client.clone()).get_stream(&settings.stream).await.map_err(|cause| {
            match cause.kind() {
                GetStreamErrorKind::Request => Error::environment("NATS", cause),
                _ => wrong(format!("the stream `{}` cannot be used: {cause}", settings.stream)),
            }
        })?;
    let plain = |it: char| it.is_ascii_alphanumeric() || it == '_' || it == '-';
    let name = settings
        .consumer
        .clone()
        .unwrap_or_else(|| format!("remand-{}", pipeline.table.replace(|it| !plain(it), "_")));
    let wanted = pull::Config {
        durable_name: Some(name.clone()),
        deliver_policy: DeliverPolicy::All,
        ack_policy: AckPolicy::Explicit,
        ack_wait: settings.ack_wait.map_or(DEFAULT_ACK_WAIT, |wait| wait.0),
        filter_subject: settings.subject.clone().unwrap_or_default(),
        max_ack_pending: MAX_ACK_PENDING,
        ..pull::Config::default()
    };
    let consumer: PullConsumer = stream
        .get_or_create_consumer(&name, wanted.clone())
        .await
        .map_err(|cause| Error::environment("NATS", cause))?;
    let found = &consumer.cached_info().config;
    if found.filter_subject != wanted.filter_subject
        || found.ack_policy != AckPolicy::Explicit
        || found.max_deliver > 0
    {
        return Err(wrong(format!(
            "the consumer `{name}` exists with another subject, without explicit acknowledgement, or with \
             max_deliver; delete it, or name another with `consumer`"
        )));
    } else if settings.ack_wait.is_some() && found.ack_wait != wanted.ack_wait {
        tracing::warn!(consumer = ?name, ack_wait = ?found.ack_wait, "the consumer exists, and keeps its own ack_wait");
    }
    Ok(consumer)
}

/// Nothing can panic while these are held.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
