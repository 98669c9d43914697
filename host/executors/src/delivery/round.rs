//! The loop: take a batch, settle what did not decode, write the rest, settle what the sink
//! refuses, and commit.
//!
//! Error rows become durable first, then the sink's rows together with the checkpoint, and only
//! then is the source told. A batch commits in several parts if the sink times out, or if a refused
//! record must wait for its retry, so that no locks are held meanwhile. A record that stops the job
//! ends its batch early: everything before it commits, and nothing after it does.

use futures_util::FutureExt;
use remand::{Attempts, BatchSearch, Class, Outcome, Retry};

use super::batch::{Batch, Disposition};
use super::cursor::Cursor;
use super::followup::Followup;
use super::job::{Job, check_shutdown};
use super::retries::Retries;
use super::settler::{NewRows, Settler};
use super::sink::{Begun, Mode};
use super::sink_error::SinkError;
use super::source::{Part, Progress, Source};
use crate::error::{Error, Result};

/// Delivers all that a source has.
pub(crate) fn drain(job: &mut Job<'_>, source: &mut dyn Source) -> Result<()> {
    while let Some(mut batch) = source.next_batch()? {
        let mut settler = NewRows { table: job.table.clone(), mark: job.engine.sync()? };
        deliver(job, &mut batch, source, &mut settler)?;
    }
    Ok(())
}

/// Gives each record its disposition. If this fails, the last ones are not reached.
pub(crate) fn deliver(
    job: &mut Job<'_>,
    batch: &mut Batch,
    progress: &mut dyn Progress,
    settler: &mut dyn Settler,
) -> Result<()> {
    let cursor = Cursor { part: 0..batch.len(), end: batch.len(), stop: None };
    let (retries, followup) = Default::default();
    let mut round = Round { job, batch, progress, settler, cursor, retries, followup };
    round.settle_rejections();
    let committed = round.commit_parts();

    let Cursor { part, stop, .. } = round.cursor;
    let escalated = committed.is_ok() && stop.as_ref().and_then(Error::escalation).is_some();
    batch.dispositions[part.start..].fill(Disposition::NotReached);
    // The last commit is in doubt, so its error rows stay until the next run knows.
    committed?;
    if escalated {
        batch.dispositions[part.start] = Disposition::Escalated;
        job.counts.add(Disposition::Escalated);
    }
    settler.close(batch, part.start + usize::from(escalated))?;
    stop.map_or(Ok(()), Err)
}

/// One batch on its way through the loop.
struct Round<'r, 'j> {
    job: &'r mut Job<'j>,
    batch: &'r mut Batch,
    progress: &'r mut dyn Progress,
    settler: &'r mut dyn Settler,
    cursor: Cursor,
    retries: Retries,
    followup: Followup,
}

impl Round<'_, '_> {
    fn settle_rejections(&mut self) {
        // Records are counted in order, so that a ratio is that of the records so far.
        let mut counted = 0;
        for index in 0..self.batch.len() {
            if self.batch.is_rejected(index) {
                self.job.table.count_records((index + 1 - counted) as u64);
                counted = index + 1;
                if let Err(error) = self.settle_rejection(index) {
                    return self.cursor.stop_at(index, error);
                }
            }
        }
        self.job.table.count_records((self.batch.len() - counted) as u64);
    }

    /// Leaves the record ready, recorded or dropped.
    fn settle_rejection(&mut self, index: usize) -> Result<()> {
        while self.batch.is_rejected(index) {
            if let Some(retry) = self.ask_policy(index)? {
                self.job.back_off(&retry)?;
            }
        }
        Ok(())
    }

    /// Puts a record's failure to the policy. A retry's edits are made, and its delay is left to
    /// the caller.
    fn ask_policy(&mut self, index: usize) -> Result<Option<Retry>> {
        let Round { job, batch, settler, retries, .. } = self;
        let Some(failure) = batch.failure(index) else { return Ok(None) };
        let mut attempts =
            retries.attempts.remove(&index).unwrap_or_else(Attempts::accepting_edits);
        let outcome = settler.handle(&batch.envelopes[index], &job.sign(failure), &mut attempts)?;
        match outcome {
            Outcome::Dropped => batch.dispositions[index] = Disposition::Dropped,
            Outcome::Recorded(row) => batch.dispositions[index] = Disposition::Recorded(row),
            Outcome::Escalated(cause) => return Err(remand::Error::from(cause).into()),
            Outcome::Retry(retry) => {
                job.counts.retried += 1;
                batch.retry(index, retry.edits());
                retries.attempts.insert(index, attempts);
                return Ok(Some(retry));
            }
        }
        Ok(None)
    }

    fn commit_parts(&mut self) -> Result<()> {
        self.commit_part()?;
        while self.cursor.advance() {
            self.take_up_deferred();
            self.commit_part()?;
        }
        Ok(())
    }

    fn take_up_deferred(&mut self) {
        for (index, retry) in std::mem::take(&mut self.retries.deferred) {
            if index < self.cursor.end
                && let Err(error) =
                    self.job.back_off(&retry).and_then(|()| self.settle_rejection(index))
            {
                self.cursor.stop_at(index, error);
            }
        }
        if let (None, Err(shutdown)) = (&self.cursor.stop, check_shutdown(self.job.engine)) {
            self.cursor.stop_at(self.cursor.part.start, shutdown);
        }
    }

    fn commit_part(&mut self) -> Result<()> {
        if !self.cursor.part.is_empty()
            && let Some((key, page)) = self.progress.take_page()
        {
            self.job.with_sink(|sink| match sink.begin(&key)? {
                Begun::Open => sink.commit(&key, &page),
                Begun::AlreadyCommitted => Ok(()),
            })?;
        }
        let mut attempts = Attempts::new();
        while let Err(error) = self.transact() {
            if matches!(&error, SinkError::Failed(failed) if failed.code == "sink.timeout") {
                self.job.part_size.timed_out(self.cursor.part.len());
            }
            // With an origin, its row goes again when the part is read again.
            let first = self.cursor.part.start;
            let origin =
                self.batch.origin(first).filter(|_| self.batch.envelopes[first].row.is_none());
            self.job.ride_out(error, origin, &mut attempts)?;
        }
        self.follow_up()
    }

    /// One try at the part's transaction. Records that an earlier try settled stay settled.
    fn transact(&mut self) -> Result<(), SinkError> {
        if self.job.sink.begin(self.progress.checkpoint_key())? == Begun::AlreadyCommitted {
            return Ok(());
        }
        self.cursor.end_part_at(self.cursor.part.start.saturating_add(self.job.part_size.limit()));
        // Starts the error table's fsync beside the sink's write. The `sync` below has the verdict.
        let _ = self.job.engine.sync_async().now_or_never();
        self.write_ready()?;

        let Round { job, batch, progress, cursor, retries, followup, .. } = self;
        let (records, stop) = (cursor.part.clone(), cursor.stop_after_part());
        followup.repaired =
            retries.keep_originals(batch, records.clone(), &job.table, &job.errors)?;
        if let Some(keys) = &mut job.open_keys {
            followup.outdated = keys.outdated_by(batch, records.clone())?;
        }
        job.engine.sync().map_err(Error::from)?;
        let checkpoint = progress.checkpoint(&Part { batch, records, stop, followup })?;
        job.sink.commit(progress.checkpoint_key(), &checkpoint)
    }

    fn write_ready(&mut self) -> Result<(), SinkError> {
        let ready: Vec<_> =
            self.cursor.part.clone().filter(|at| self.batch.is_ready(*at)).collect();
        let mut search = BatchSearch::new(ready.len());
        while let Some(range) = search.next_write() {
            let refusal = match self.job.sink.write(self.batch.records.rows(&ready[range.clone()]))
            {
                Ok(()) => {
                    search.succeeded();
                    continue;
                }
                Err(SinkError::Failed(refusal)) if refusal.class == Class::Data => refusal,
                Err(other) => return Err(other),
            };
            let named = refusal.row.map(|row| range.start + row);
            let Some(found) = search.failed(named) else { continue };
            let index = ready[found];
            self.batch.refuse(index, *refusal);
            match self.ask_policy(index) {
                Ok(None) => search.skip(found),
                Ok(Some(retry)) if retry.after().is_zero() && self.batch.is_ready(index) => {}
                Ok(Some(retry)) => {
                    self.retries.deferred.push((index, retry));
                    self.cursor.end_part_at(index);
                    break;
                }
                Err(error) => {
                    self.cursor.stop_at(index, error);
                    break;
                }
            }
        }
        Ok(())
    }

    /// Tells all who wait for the part's commit.
    fn follow_up(&mut self) -> Result<()> {
        let Round { job, batch, progress, cursor, followup, .. } = self;
        let records = cursor.part.clone();
        let part =
            Part { batch, records: records.clone(), stop: cursor.stop_after_part(), followup };
        part.dispositions().for_each(|(_, disposition)| job.counts.add(disposition));
        job.counts.repaired += batch.repaired(records.clone()).count() as u64;
        job.part_size.committed();
        job.open_keys.iter_mut().for_each(|keys| keys.committed());
        if job.mode == Mode::Write {
            job.counts.outdated += followup.apply(&job.table, &job.errors)?;
        }
        progress.committed(&part, &mut job.counts)?;
        let pending =
            batch.dispositions[records].iter_mut().filter(|it| **it == Disposition::NotReached);
        pending.for_each(|it| *it = Disposition::Written);
        Ok(())
    }
}
