//! Becoming a partition's owner in the sink, and clearing away what an earlier tenure left uncommitted.

use std::collections::{BTreeMap, BTreeSet};

use remand::{Filter, Row};

use super::checkpoint::{Checkpoint, Names, Tenure};
use super::returned::place_of_letter;
use crate::delivery::{Begun, Entry, Followup, Job, SinkError};
use crate::error::{Error, Result};

/// This worker, as the sink knows it.
pub(super) struct Claimant {
    pub(super) names: Names,
    pub(super) topic: String,
    pub(super) worker: String,
    pub(super) cluster: Option<String>,
}

/// A partition that this worker may commit.
pub(super) struct Claim {
    pub(super) key: String,
    pub(super) checkpoint: Checkpoint,
    pub(super) next: u64,
}

impl Claimant {
    /// For the start of a run, when the last one may have been killed in any partition.
    pub(super) fn tidy_all(&self, job: &mut Job<'_>) -> Result<()> {
        let saved = job.with_sink(|sink| sink.saved_under(&self.names.checkpoints()))?;
        let mut all = self.names.by_partition(&saved)?;
        for (partition, checkpoint) in &mut all {
            // Its last commit may still be under way.
            if checkpoint.last().is_some_and(|last| last.worker == self.worker) {
                *checkpoint = self.read(job, *partition)?;
            }
        }
        self.tidy(job, &all)
    }

    /// Takes back the rows of messages that this worker read and did not commit.
    pub(super) fn tidy(
        &self,
        job: &Job<'_>,
        checkpoints: &BTreeMap<u32, Checkpoint>,
    ) -> Result<()> {
        let rows = uncommitted(job, &self.topic, &self.worker, checkpoints)?;
        job.table.take_back(rows.iter().map(|row| row.id))?;
        let mut own = checkpoints.values().filter_map(|it| it.of(&self.worker));
        own.try_for_each(|tenure| tenure.followup.apply(&job.table, &job.errors).map(drop))
    }

    pub(super) fn read(&self, job: &mut Job<'_>, partition: u32) -> Result<Checkpoint> {
        let saved = job.with_sink(|sink| sink.saved(&self.names.checkpoint(partition)))?;
        let checkpoint = saved.as_ref().map(Checkpoint::read).transpose()?.unwrap_or_default();
        match checkpoint.cluster.as_ref().zip(self.cluster.as_ref()) {
            Some((then, now)) if then != now => Err(Error::Mismatch(format!(
                "the sink has offsets of `{}` in the cluster {then}, and this is the cluster {now}; to \
                 read it from its start, name a new `group`",
                self.topic
            ))),
            _ => Ok(Checkpoint { cluster: self.cluster.clone(), ..checkpoint }),
        }
    }

    /// Commits `next` and these entries, with no record. Returns whether the claim still stands.
    pub(super) fn commit(
        &self,
        job: &mut Job<'_>,
        claim: &mut Claim,
        entries: &[Entry],
    ) -> Result<bool> {
        let (worker, mark) = (self.worker.clone(), job.engine.sync()?);
        let proposed = claim.checkpoint.with(Tenure {
            worker,
            next: claim.next,
            mark,
            followup: Followup::default(),
        });
        let stands = job.with_sink(|sink| match sink.begin(&claim.key) {
            Ok(Begun::Open) => sink
                .keep(entries)
                .and_then(|()| sink.commit(&claim.key, &proposed.to_json()))
                .map(|()| true),
            Ok(Begun::AlreadyCommitted) => Ok(true),
            Err(SinkError::Overtaken(_)) => {
                sink.abort();
                Ok(false)
            }
            Err(other) => Err(other),
        })?;
        claim.checkpoint = proposed;
        Ok(stands)
    }
}

/// The rows that this store's workers have made, and whose messages they have not committed.
pub(super) fn uncommitted_in_store(
    job: &mut Job<'_>,
    names: &Names,
    topic: &str,
) -> Result<Vec<Row>> {
    let all = names.by_partition(&job.with_sink(|sink| sink.saved_under(&names.checkpoints()))?)?;
    let store = job.store_id()?;
    let workers = all.values().flat_map(|it| &it.tenures).map(|tenure| &tenure.worker);
    let workers: BTreeSet<_> = workers.filter(|worker| worker.starts_with(&store)).collect();
    let rows = workers.into_iter().map(|worker| uncommitted(job, topic, worker, &all));
    Ok(rows.collect::<Result<Vec<_>>>()?.concat())
}

fn uncommitted(
    job: &Job<'_>,
    topic: &str,
    worker: &str,
    checkpoints: &BTreeMap<u32, Checkpoint>,
) -> Result<Vec<Row>> {
    let own = checkpoints.iter().filter_map(|(partition, it)| Some((*partition, it.of(worker)?)));
    let (own, mut rows) = (own.collect::<BTreeMap<_, _>>(), Vec::new());
    let writer = job.errors.of_writer(worker.split_once(' ').unwrap_or_default().1);
    for row in writer.rows(&Filter::new().table(job.table.name()).newest_first()) {
        let row = row?;
        if own.values().all(|tenure| tenure.mark.covers(row.id)) {
            break;
        }
        let of_message =
            || row.partition.zip(row.sequence).filter(|_| row.source.as_deref() == Some(topic));
        let place = place_of_letter(&row, topic).or_else(of_message);
        let tenure = place
            .and_then(|(partition, offset)| own.get(&partition).filter(|it| offset >= it.next));
        if tenure.is_some_and(|tenure| !tenure.mark.covers(row.id)) {
            rows.push(row);
        }
    }
    Ok(rows)
}
