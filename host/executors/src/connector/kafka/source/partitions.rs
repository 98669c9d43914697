//! The partitions that a worker owns: it claims what the group assigns, and lets go of the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use rdkafka::error::KafkaResult;

use super::checkpoint::{Checkpoint, Names};
use super::claim::{Claim, Claimant};
use super::custody::Custody;
use super::fetcher::Fetcher;
use super::group::Group;
use crate::connector::kafka::cluster::Access;
use crate::delivery::{Batch, Job};
use crate::error::{Error, Result};

/// A worker that was overtaken may not yet have heard that it has lost the partition.
const BEFORE_CLAIMING_AGAIN: Duration = Duration::from_secs(2);

pub(super) struct Partitions {
    pub(super) group: Group,
    pub(super) fetcher: Fetcher,
    pub(super) claimant: Claimant,
    /// Set if waiting records follow their partition.
    pub(super) custody: Option<Custody>,
    pub(super) owned: BTreeMap<u32, Partition>,
    /// How many rows must be waiting, unless an operator has been at them. `None` if that is not known.
    pub(super) expected_waiting: Option<u64>,
    claim_after: Instant,
}

pub(super) struct Partition {
    pub(super) claim: Claim,
    pub(super) filled: Option<Batch>,
    pub(super) is_at_end: bool,
    pub(super) is_overtaken: bool,
}

impl Partitions {
    pub(super) fn start(
        job: &mut Job<'_>,
        access: &Access,
        topic: String,
        group: &str,
        cluster: Option<String>,
    ) -> Result<Partitions> {
        let section = job.section;
        let worker = format!("{} {}", job.store_id()?, section.config.store.writer);
        let names = Names::new(&section.table, group, &topic);
        let claimant = Claimant { names, topic: topic.clone(), worker, cluster };
        claimant.tidy_all(job)?;
        let wrong = |why| section.error("source", why);
        let custody = section.is_sink_shared.then(|| Custody {
            group: group.to_owned(),
            topic: topic.clone(),
            rows: job.own_rows(),
        });
        Ok(Partitions {
            fetcher: Fetcher::new(access, &topic, group).map_err(wrong)?,
            group: Group::join(access, &topic, group, job.table.clone()).map_err(wrong)?,
            owned: BTreeMap::new(),
            claim_after: Instant::now(),
            expected_waiting: None,
            claimant,
            custody,
        })
    }

    pub(super) fn follow_group(&mut self, job: &mut Job<'_>) -> Result<()> {
        let (assigned, is_settled) = {
            let state = self.group.state();
            if let Some(denial) = &state.denial {
                return Err(job.section.error("source", denial));
            } else if state.is_fenced {
                // No fault of the config: after an outage, a member can be fenced by its own successor.
                let why = "another worker has the same group.instance.id, or the brokers were away \
                           for longer than session.timeout.ms; start it again with an id of its own";
                return Err(Error::environment("Kafka has fenced this worker", why));
            }
            (state.assigned.clone(), state.settled.is_some())
        };
        let lost = self
            .owned
            .extract_if(.., |partition, it| it.is_overtaken || !assigned.contains(partition));
        for (partition, Partition { is_overtaken, .. }) in lost.collect::<Vec<_>>() {
            self.fetcher.stop(partition)?;
            self.group.release(partition);
            self.expected_waiting = None;
            if is_overtaken {
                tracing::warn!(partition, "another worker has taken the partition over");
                let checkpoint = self.claimant.read(job, partition)?;
                self.claimant.tidy(job, &[(partition, checkpoint)].into())?;
                self.claim_after = Instant::now() + BEFORE_CLAIMING_AGAIN;
            }
        }
        for partition in &assigned {
            if !self.owned.contains_key(partition)
                && self.claim_after <= Instant::now()
                && !job.engine.is_shutting_down()
            {
                self.claim(job, *partition)?;
            }
        }
        if self.expected_waiting != Some(job.parking.waiting())
            && (is_settled || !self.owned.is_empty())
        {
            self.reconcile(job, &assigned)?;
        }
        Ok(())
    }

    /// If it does not succeed, it is tried again.
    fn claim(&mut self, job: &mut Job<'_>, partition: u32) -> Result<()> {
        let key = self.claimant.names.checkpoint(partition);
        job.with_sink(|sink| sink.take_over(&key))?;
        let mut checkpoint = self.claimant.read(job, partition)?;
        checkpoint.claims = checkpoint.claims.saturating_add(1);
        let claim =
            self.first_offset(partition, &checkpoint).map(|next| Claim { key, checkpoint, next });
        if let Ok(mut claim) = claim
            && self.claimant.commit(job, &mut claim, &[])?
        {
            self.fetcher.start(partition, claim.next)?;
            self.group.reached(partition, claim.next);
            self.owned.insert(
                partition,
                Partition { claim, filled: None, is_at_end: false, is_overtaken: false },
            );
            self.expected_waiting = None;
        } else {
            self.claim_after = Instant::now() + BEFORE_CLAIMING_AGAIN;
        }
        Ok(())
    }

    /// Only a shared sink knows of all that other workers have read.
    fn first_offset(&self, partition: u32, checkpoint: &Checkpoint) -> KafkaResult<u64> {
        let stored = checkpoint.last().map(|last| last.next);
        match stored.filter(|_| self.custody.is_some()) {
            Some(next) => Ok(next),
            None => stored
                .max(self.group.committed(partition)?)
                .map_or_else(|| self.fetcher.start_of_new_group(partition), Ok),
        }
    }

    fn reconcile(&mut self, job: &mut Job<'_>, assigned: &BTreeSet<u32>) -> Result<()> {
        if let Some(custody) = &self.custody {
            let mut local = custody.survey(job.table.name())?;
            for (number, partition) in &mut self.owned {
                let (rows, tenure) =
                    (local.remove(number).unwrap_or_default(), partition.claim.checkpoint.claims);
                let entries =
                    custody.reconcile(job, &self.claimant.names, *number, tenure, &rows)?;
                if !entries.is_empty() {
                    partition.is_overtaken |=
                        !self.claimant.commit(job, &mut partition.claim, &entries)?;
                }
            }
            local.retain(|partition, _| !assigned.contains(partition));
            job.table.take_back(local.values().flatten().map(|row| row.id))?;
        }
        self.expected_waiting = Some(job.parking.waiting());
        Ok(())
    }

    /// A partition may end in markers and aborted messages, which no batch has.
    pub(super) fn pass_gaps(&mut self, job: &mut Job<'_>) -> Result<()> {
        for (number, position) in self.fetcher.positions() {
            if let Some(partition) =
                self.owned.get_mut(&number).filter(|it| it.is_at_end && it.claim.next < position)
            {
                partition.claim.next = position;
                match self.claimant.commit(job, &mut partition.claim, &[])? {
                    true => self.group.reached(number, position),
                    false => partition.is_overtaken = true,
                }
            }
        }
        Ok(())
    }

    /// The client does not say in which partition it happened.
    pub(super) fn out_of_range(&self) -> Error {
        let found = self.owned.iter().find_map(|(number, Partition { claim, .. })| {
            let (next, (first, end)) = (claim.next, self.fetcher.span(*number).ok()?);
            if next < first {
                Some(format!("offsets {next} to {} of partition {number} were deleted before they were read", first - 1))
            } else {
                (next > end).then(|| format!("partition {number} ends at {end}, before the next offset {next}; was the topic made anew?"))
            }
        });
        let problem = found.unwrap_or_else(|| "a partition no longer has the next offset".into());
        let way_out = "to go on with what there is, run once with properties = { \"auto.offset.reset\" = \"earliest\" }";
        Error::environment(&self.fetcher.topic, format!("{problem}; {way_out}"))
    }
}
