//! A worker's place in its consumer group. This client reads no message.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{ClientContext, Offset, TopicPartitionList};
use remand::Table;

use crate::connector::kafka::client::{Complaints, PATIENCE, is_denial, leave};
use crate::connector::kafka::cluster::Access;

const POLL: Duration = Duration::from_millis(50);
const MEASURE_EVERY: Duration = Duration::from_millis(500);
/// The group refuses offsets during a rebalance, and an idle partition would show that lag for ever.
const REPEAT_EVERY: Duration = Duration::from_secs(5);
/// How long a rebalance waits for the batch under way, so that the next owner need not repeat it.
const HANDOVER: Duration = Duration::from_secs(5);

pub(super) struct Group {
    topic: String,
    client: Arc<BaseConsumer<Member>>,
    thread: JoinHandle<()>,
}

#[derive(Default)]
struct Member {
    complaints: Complaints,
    state: Mutex<State>,
    released: Condvar,
}

#[derive(Default)]
pub(super) struct State {
    /// What the group has given this worker.
    pub(super) assigned: BTreeSet<u32>,
    /// When that last changed. `None` until the first assignment, and during a revocation.
    pub(super) settled: Option<Instant>,
    /// The next offset of each partition that the worker has claimed.
    claimed: BTreeMap<u32, u64>,
    /// When the brokers last said where the partitions end.
    pub(super) answered: Option<Instant>,
    /// What the cluster does not allow.
    pub(super) denial: Option<String>,
    /// Whether the group has given this worker's `group.instance.id` to a later member.
    pub(super) is_fenced: bool,
    is_leaving: bool,
}

pub(super) fn list(
    topic: &str,
    offsets: impl IntoIterator<Item = (u32, Offset)>,
) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in offsets {
        // It refuses only a negative offset.
        let _ = list.add_partition_offset(topic, partition.cast_signed(), offset);
    }
    list
}

pub(super) fn offsets(list: &TopicPartitionList) -> BTreeMap<u32, u64> {
    let known = list.elements().into_iter().filter_map(|it| match it.offset() {
        Offset::Offset(offset) => Some((it.partition().cast_unsigned(), offset.cast_unsigned())),
        _ => None,
    });
    known.collect()
}

impl Group {
    pub(super) fn join(
        access: &Access,
        topic: &str,
        name: &str,
        table: Table,
    ) -> Result<Group, String> {
        let mut defaults = vec![
            ("group.id", name),
            ("enable.auto.commit", "false"),
            ("topic.metadata.refresh.interval.ms", "10000"),
        ];
        // The newer protocol takes these from the broker.
        if access.property("group.protocol") != Some("consumer") {
            defaults.extend([
                ("group.protocol", "classic"),
                ("partition.assignment.strategy", "cooperative-sticky"),
                ("session.timeout.ms", "20000"),
            ]);
        }
        let client: Arc<BaseConsumer<Member>> =
            Arc::new(access.client(&defaults, Member::default())?);
        client.subscribe(&[topic]).map_err(|cause| cause.to_string())?;
        let (own, own_topic) = (Arc::clone(&client), topic.to_owned());
        let thread = std::thread::Builder::new().name("remand-kafka-group".into());
        let thread = thread
            .spawn(move || attend(&own, &own_topic, &table))
            .map_err(|cause| cause.to_string())?;
        Ok(Group { topic: topic.to_owned(), client, thread })
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.client.context().state.lock()
    }

    /// The group's own offset, if it has one.
    pub(super) fn committed(&self, partition: u32) -> KafkaResult<Option<u64>> {
        let found = self
            .client
            .committed_offsets(list(&self.topic, [(partition, Offset::Invalid)]), PATIENCE)?;
        found.elements().iter().try_for_each(|it| it.error())?;
        Ok(offsets(&found).remove(&partition))
    }

    /// Tells the group, and waits for no answer: at worst, its lag shows late or a batch comes again.
    pub(super) fn reached(&self, partition: u32, next: u64) {
        self.state().claimed.insert(partition, next);
        commit(&self.client, &self.topic, [(partition, next)].into_iter());
    }

    pub(super) fn release(&self, partition: u32) {
        self.state().claimed.remove(&partition);
        self.client.context().released.notify_all();
    }

    /// Gives its partitions up at once, so that no other worker waits for its session to end.
    pub(super) fn leave(self) {
        let mut state = self.state();
        (state.is_leaving, state.claimed) = (true, BTreeMap::new());
        drop(state);
        let Group { client, thread, .. } = self;
        client.context().released.notify_all();
        leave(move || drop((thread.join(), client)));
    }
}

fn attend(client: &BaseConsumer<Member>, topic: &str, table: &Table) {
    let (Member { complaints, state, .. }, mut measured) = (&**client.context(), Instant::now());
    let mut repeated = Instant::now();
    while !state.lock().is_leaving {
        match client.poll(POLL) {
            Some(Err(KafkaError::MessageConsumptionFatal(Code::FencedInstanceId))) => {
                state.lock().is_fenced = true
            }
            Some(Err(KafkaError::MessageConsumptionFatal(code))) => {
                state.lock().denial = Some(code.to_string())
            }
            Some(Err(error)) => match (error.rdkafka_error_code(), complaints.take_refusal()) {
                (Some(code), _) if is_denial(code) => {
                    state.lock().denial =
                        Some(format!("{}; grant this user an ACL", complaints.last()))
                }
                (_, Some(refusal)) => state.lock().denial = Some(refusal),
                _ => complaints.warn_now_and_then(&complaints.last()),
            },
            // Until it is paused, a partition may give this client a message too.
            Some(Ok(_)) | None => {}
        }
        if measured.elapsed() > MEASURE_EVERY {
            measure_lag(client, topic, table);
            measured = Instant::now();
        }
        if repeated.elapsed() > REPEAT_EVERY {
            // Under the lock, so that it cannot come after a later offset.
            commit(
                client,
                topic,
                state.lock().claimed.iter().map(|(partition, next)| (*partition, *next)),
            );
            repeated = Instant::now();
        }
    }
}

fn commit(client: &BaseConsumer<Member>, topic: &str, offsets: impl Iterator<Item = (u32, u64)>) {
    let offsets = list(
        topic,
        offsets.map(|(partition, next)| (partition, Offset::Offset(next.cast_signed()))),
    );
    if offsets.count() > 0 {
        let _it_is_repeated = client.commit(&offsets, CommitMode::Async);
    }
}

fn measure_lag(client: &BaseConsumer<Member>, topic: &str, table: &Table) {
    let state = &client.context().state;
    let claimed = state.lock().claimed.clone();
    // Partition 0 stands in where there is none, to learn whether the brokers answer.
    let asked = claimed.keys().copied().chain(claimed.is_empty().then_some(0));
    if let Ok(ends) =
        client.offsets_for_times(list(topic, asked.map(|it| (it, Offset::End))), PATIENCE / 2)
    {
        let behind = |(partition, end): (u32, u64)| {
            claimed.get(&partition).map_or(0, |next| end.saturating_sub(*next))
        };
        table.report_lag(offsets(&ends).into_iter().map(behind).sum());
        state.lock().answered = Some(Instant::now());
    }
}

impl ClientContext for Member {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        // Where this client's offsets lie does not matter.
        self.complaints.log(level, if facility == "OFFSET" { "GROUP" } else { facility }, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.complaints.error(error, reason);
    }
}

impl ConsumerContext for Member {
    fn pre_rebalance(&self, client: &BaseConsumer<Member>, rebalance: &Rebalance<'_>) {
        let Rebalance::Revoke(revoked) = rebalance else { return };
        let (revoked, mut state) = (partitions(revoked), self.state.lock());
        tracing::info!(partitions = ?revoked, "the group takes partitions away");
        state.assigned.retain(|it| !revoked.contains(it));
        state.settled = None;
        if !client.assignment_lost() {
            let is_in_use =
                |state: &mut State| revoked.iter().any(|it| state.claimed.contains_key(it));
            self.released.wait_while_for(&mut state, is_in_use, HANDOVER);
        }
    }

    fn post_rebalance(&self, client: &BaseConsumer<Member>, rebalance: &Rebalance<'_>) {
        let mut state = self.state.lock();
        match rebalance {
            Rebalance::Assign(assigned) => {
                // If this fails, it only fetches in vain.
                let _ = client.pause(assigned);
                tracing::info!(partitions = ?partitions(assigned), "the group assigns partitions");
                state.assigned.extend(partitions(assigned));
                state.settled = Some(Instant::now());
            }
            // Under the newer protocol, no assignment need follow.
            Rebalance::Revoke(_) if !state.assigned.is_empty() => {
                state.settled = Some(Instant::now())
            }
            _ => {}
        }
    }
}

fn partitions(list: &TopicPartitionList) -> BTreeSet<u32> {
    list.elements().iter().map(|it| it.partition().cast_unsigned()).collect()
}
