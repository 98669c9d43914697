//! The source itself: it fills a batch for each partition, and turns each commit into that partition's
//! checkpoint.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::Message as _;
use remand::{Mark, Row};
use remand_formats::Messages;

use super::checkpoint::{Checkpoint, Tenure};
use super::claim::Claim;
use super::fetcher::{Fetched, envelope};
use super::partitions::{Partition, Partitions};
use super::returned::add_letter;
use crate::connector::kafka::cluster::Access;
use crate::delivery::{
    Batch, Counts, Disposition, Entry, Job, Keeper, Kind, MAX_BYTES, Next, Part, Progress,
    Provenance, Source, add_message,
};
use crate::error::Result;

const BATCH_SIZE: usize = 10_000;
const IDLE: Duration = Duration::from_millis(50);
/// While messages keep coming, batches are filled for this long at most.
const FILL: Duration = Duration::from_millis(200);
/// A pause of this length ends the filling.
const LULL: Duration = Duration::from_millis(5);

pub(super) struct Worker {
    partitions: Partitions,
    from: Provenance,
    /// The partition of the batch under way, and the error table as it was before that.
    current: u32,
    mark: Mark,
    proposed: Checkpoint,
}

impl Worker {
    pub(super) fn start(
        job: &mut Job<'_>,
        access: &Access,
        from: Provenance,
        group: String,
        cluster: Option<String>,
    ) -> Result<Worker> {
        let mark = job.engine.sync()?;
        let partitions = Partitions::start(job, access, from.source.clone(), &group, cluster)?;
        let from = Provenance { group: partitions.custody.is_some().then_some(group), ..from };
        Ok(Worker { partitions, from, current: 0, mark, proposed: Checkpoint::default() })
    }

    fn fill(&mut self, job: &mut Job<'_>) -> Result<()> {
        let (size, is_letters) = (
            job.section.batch_size.unwrap_or(BATCH_SIZE),
            job.section.format.messages == Messages::Opaque,
        );
        let (mut first, mut bytes) = (None::<Instant>, 0);
        for count in 0_u32.. {
            let message =
                match self.partitions.fetcher.next(if first.is_some() { LULL } else { IDLE })? {
                    Fetched::Message(message) => message,
                    Fetched::End(number) => {
                        self.partitions
                            .owned
                            .get_mut(&number)
                            .into_iter()
                            .for_each(|it| it.is_at_end = true);
                        continue;
                    }
                    Fetched::OutOfRange => return Err(self.partitions.out_of_range()),
                    Fetched::Nothing => break,
                };
            let (value, envelope) = (message.payload().unwrap_or_default(), envelope(&message));
            let Some(partition) =
                envelope.partition().and_then(|it| self.partitions.owned.get_mut(&it))
            else {
                continue;
            };
            let batch = partition.filled.get_or_insert_with(|| {
                let tenure =
                    self.from.group.as_ref().map(|_| partition.claim.checkpoint.claims.to_string());
                Batch::new(&Arc::new(Provenance { tenure, ..self.from.clone() }))
            });
            bytes += value.len() + message.key_len() + envelope.parts().map_or(0, header_bytes);
            partition.is_at_end = false;
            match is_letters {
                true => add_letter(job, batch, value, envelope)?,
                false => add_message(job, batch, value, envelope)?,
            }
            let started = *first.get_or_insert_with(Instant::now);
            if batch.len() >= size
                || bytes >= MAX_BYTES
                || (count % 16 == 0 && started.elapsed() > FILL)
            {
                break;
            }
        }
        Ok(())
    }

    fn take_filled(&mut self) -> Option<(u32, Batch)> {
        let standing = self.partitions.owned.iter_mut().filter(|(_, it)| !it.is_overtaken);
        standing.into_iter().find_map(|(number, it)| Some((*number, it.filled.take()?)))
    }
}

fn header_bytes(parts: &remand::Envelope) -> usize {
    parts.headers.iter().map(|it| it.name.len() + it.value.as_ref().map_or(0, Vec::len)).sum()
}

impl Source for Worker {
    fn next_batch(&mut self, job: &mut Job<'_>) -> Result<Next> {
        if job.engine.is_shutting_down() {
            return Ok(Next::End);
        }
        self.partitions.follow_group(job)?;
        if self.partitions.owned.values().all(|it| it.filled.is_none()) {
            self.fill(job)?;
        }
        let Some((partition, batch)) = self.take_filled() else {
            return self.partitions.pass_gaps(job).map(|()| Next::Idle);
        };
        (self.current, self.mark) = (partition, job.engine.sync()?);
        Ok(Next::Batch(batch.into()))
    }

    fn has_caught_up(&mut self, quiet: Duration) -> bool {
        let state = self.partitions.group.state();
        let is_at_end =
            |partition| self.partitions.owned.get(partition).is_some_and(|it| it.is_at_end);
        state.settled.is_some_and(|since| since.elapsed() >= quiet)
            && state.answered.is_some_and(|answered| answered.elapsed() < Duration::from_secs(1))
            && state.assigned.iter().all(is_at_end)
    }

    fn keeper_of(&mut self, row: &Row) -> Keeper {
        let Some(partition) = self.partitions.custody.as_ref().and_then(|it| it.partition_of(row))
        else {
            return Keeper::Store;
        };
        if self.partitions.expected_waiting.is_none()
            || self.partitions.owned.get(&partition).is_none_or(|it| it.is_overtaken)
        {
            return Keeper::Unknown;
        }
        self.current = partition;
        Keeper::Source
    }

    fn close(self: Box<Self>) -> Result<()> {
        self.partitions.group.leave();
        self.partitions.fetcher.close();
        Ok(())
    }
}

impl Progress for Worker {
    fn checkpoint_key(&self) -> &str {
        &self.partitions.owned[&self.current].claim.key
    }

    fn checkpoint(&mut self, part: &Part<'_>) -> Result<String> {
        let Claim { checkpoint, next, .. } = &self.partitions.owned[&self.current].claim;
        let last = part.records.clone().next_back().filter(|_| part.batch.kind == Kind::New);
        self.proposed = checkpoint.with(Tenure {
            worker: self.partitions.claimant.worker.clone(),
            next: last.map_or(*next, |last| part.batch.envelopes[last].position + 1),
            // A due batch makes no rows, and its partition may have been claimed since the last mark.
            mark: checkpoint
                .last()
                .filter(|_| part.batch.kind == Kind::Due)
                .map_or(self.mark, |last| last.mark),
            followup: part.followup.clone(),
        });
        Ok(self.proposed.to_json())
    }

    fn has_custody(&self) -> bool {
        self.partitions.custody.is_some()
    }

    fn entries(&mut self, part: &Part<'_>) -> Result<Vec<Entry>> {
        self.partitions.custody.as_ref().map_or(Ok(Vec::new()), |it| {
            it.entries(&self.partitions.claimant.names, self.current, part)
        })
    }

    fn overtaken(&mut self) -> bool {
        self.partitions.owned.get_mut(&self.current).map(|it| it.is_overtaken = true).is_some()
    }

    fn committed(&mut self, part: &Part<'_>, _: &mut Counts) -> Result<()> {
        let waiting =
            part.dispositions().filter(|(_, it)| *it == Disposition::Waiting).count() as u64;
        let were_waiting = if part.batch.kind == Kind::Due { part.records.len() as u64 } else { 0 };
        self.partitions.expected_waiting = self
            .partitions
            .expected_waiting
            .and_then(|it| (it + waiting).checked_sub(were_waiting));
        if part.batch.kind == Kind::Due
            && let Some(custody) = &self.partitions.custody
        {
            custody
                .rows
                .resolve(part.written().filter_map(|index| part.batch.envelopes[index].row))?;
        }
        if let Some(Partition { claim, .. }) = self.partitions.owned.get_mut(&self.current) {
            claim.checkpoint = std::mem::take(&mut self.proposed);
            claim.next = claim.checkpoint.last().map_or(claim.next, |last| last.next);
            self.partitions.group.reached(self.current, claim.next);
        }
        Ok(())
    }
}
