//! The loop: take a batch, settle what did not decode, write the rest, settle what the sink
//! refuses, and commit.
//!
//! Error rows become durable first, then the sink's rows together with the checkpoint, and only
//! then is the source told. A batch commits in several parts if the sink times out, or if a refused
//! record must wait for its retry, so that no locks are held meanwhile. A record that stops the job
//! ends its batch early: everything before it commits, and nothing after it does.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use remand::{Attempts, BatchSearch, Class, Mark, Outcome, Retry};

use super::batch::{Batch, Disposition, Kind};
use super::cursor::Cursor;
use super::deletions;
use super::followup::Followup;
use super::job::{Held, Job, check_shutdown};
use super::retries::Retries;
use super::sink::{Begun, Mode};
use super::sink_error::{SinkError, SinkFailure};
use super::source::{Next, Part, Progress, Source};
use super::waiting::Waiting;
use crate::error::{Error, Result};

/// Delivers one batch of the table's due rows, if it has any. The source may be their keeper.
pub(crate) type TakeUpDue<'a> =
    &'a mut dyn FnMut(&mut Job<'_>, Option<&mut dyn Source>) -> Result<()>;

/// Delivers all that a source has. Its batches and those of due rows take turns, so that neither
/// starves the other. With `until_idle`, a stream ends once it has had nothing for that long.
pub(crate) fn drain(
    job: &mut Job<'_>,
    source: &mut dyn Source,
    due: TakeUpDue<'_>,
    until_idle: Option<Duration>,
) -> Result<()> {
    // A due row that is settled may have let the next of its key come due.
    let (mut last_batch, mut has_settled_due) = (Instant::now(), false);
    loop {
        match source.next_batch(job)? {
            Next::Batch(mut batch) => {
                job.note_drift(&mut batch);
                deliver(job, &mut batch, source)?;
                last_batch = Instant::now();
            }
            Next::Idle
                if !has_settled_due
                    && until_idle.is_some_and(|it| {
                        last_batch.elapsed() >= it && source.has_caught_up(it)
                    }) =>
            {
                return Ok(());
            }
            Next::Idle => {}
            Next::End => return Ok(()),
        }
        let before = job.counts.settled();
        due(job, Some(source))?;
        has_settled_due = job.counts.settled() > before;
    }
}

/// Gives each record its disposition. If this fails, the last ones are not reached.
pub(crate) fn deliver(
    job: &mut Job<'_>,
    batch: &mut Batch,
    progress: &mut dyn Progress,
) -> Result<()> {
    let before = job.engine.sync()?;
    let mut cursor = Cursor { part: 0..batch.len(), end: batch.len(), stop: None };
    let (retries, followup, mut waiting) = <(_, _, Waiting)>::default();
    waiting.hold_behind_rows(job, batch, &mut cursor)?;
    let mut round =
        Round { job, batch, progress, cursor, retries, waiting, followup, is_held: false };
    round.settle_rejections();
    let committed = round.commit_parts();

    let Cursor { part, stop, .. } = round.cursor;
    let escalated = matches!(committed, Ok(Ending::Committed))
        && stop.as_ref().and_then(Error::escalation).is_some();
    batch.dispositions[part.start..].fill(Disposition::NotReached);
    // The last commit is in doubt, so its error rows stay until the next run knows.
    if committed? == Ending::Overtaken {
        job.parking.retain(|_| false);
        return Ok(());
    }
    if escalated {
        batch.dispositions[part.start] = Disposition::Escalated;
        job.count(batch, part.start, Disposition::Escalated);
    }
    close(job, batch, before, part.start + usize::from(escalated))?;
    stop.map_or(Ok(()), Err)
}

/// What was done about a batch's records from `reached` on must not last.
fn close(job: &mut Job<'_>, batch: &Batch, before: Mark, reached: usize) -> Result<()> {
    let unreached: HashSet<_> = batch.envelopes[reached..].iter().filter_map(|it| it.row).collect();
    job.parking.retain(|row| job.mode == Mode::Write && !unreached.contains(&row));
    job.parking.commit()?;
    if let Some(first_unreached) = batch.origin(reached).filter(|_| batch.kind == Kind::New) {
        job.table.rewind(before, Some(first_unreached))?;
    }
    Ok(())
}

#[derive(PartialEq)]
enum Ending {
    Committed,
    Overtaken,
}

/// One batch on its way through the loop.
struct Round<'r, 'j> {
    job: &'r mut Job<'j>,
    batch: &'r mut Batch,
    progress: &'r mut dyn Progress,
    cursor: Cursor,
    retries: Retries,
    waiting: Waiting,
    followup: Followup,
    /// Whether the part stays in the open transaction.
    is_held: bool,
}

impl Round<'_, '_> {
    fn settle_rejections(&mut self) {
        // Records are counted in order, so that a ratio is that of the records so far.
        let mut counted = 0;
        for index in 0..self.batch.len() {
            if index < self.cursor.end && self.batch.is_rejected(index) {
                self.count_records(index + 1 - counted);
                counted = index + 1;
                if let Err(error) = self.settle_rejection(index) {
                    return self.cursor.stop_at(index, error);
                }
            }
        }
        self.count_records(self.cursor.end.saturating_sub(counted));
    }

    /// A due record was counted when it was read.
    fn count_records(&self, records: usize) {
        if self.batch.kind != Kind::Due {
            self.job.table.count_records(records as u64);
        }
    }

    /// Leaves the record ready, recorded, dropped or waiting, unless the batch ends there.
    fn settle_rejection(&mut self, index: usize) -> Result<()> {
        while index < self.cursor.end && self.batch.is_rejected(index) {
            if let Some(retry) = self.ask_policy(index)? {
                self.job.back_off(&retry)?;
            }
        }
        Ok(())
    }

    /// Puts a record's failure to the policy. A retry's edits are made, and its delay is left to
    /// the caller.
    fn ask_policy(&mut self, index: usize) -> Result<Option<Retry>> {
        let Round { job, batch, cursor, waiting, .. } = self;
        let mut attempts = batch.attempts.remove(&index).unwrap_or_else(Attempts::accepting_edits);
        let Some(failure) = batch.failure(index) else { return Ok(None) };
        let outcome = job.parking.handle(&job.sign(failure), &mut attempts)?;
        match outcome {
            Outcome::Dropped => batch.dispositions[index] = Disposition::Dropped,
            Outcome::Recorded(row) => batch.dispositions[index] = Disposition::Recorded(row),
            Outcome::Escalated(cause) => return Err(remand::Error::from(cause).into()),
            Outcome::Retry(retry) => {
                job.counts.retried += 1;
                batch.attempts.insert(index, attempts);
                if !retry.parks() || job.mode == Mode::DryRun {
                    batch.retry(index, retry.edits());
                    return Ok(Some(retry));
                }
                waiting.park(job, batch, index, cursor);
            }
        }
        Ok(None)
    }

    fn commit_parts(&mut self) -> Result<Ending> {
        loop {
            let ending = self.commit_part()?;
            if ending == Ending::Overtaken || !self.cursor.advance() {
                return Ok(ending);
            }
            self.take_up_deferred();
        }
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

    fn commit_part(&mut self) -> Result<Ending> {
        if !self.cursor.part.is_empty()
            && let Some((key, page)) = self.progress.take_page()
        {
            self.job.commit_alone(&key, &page)?;
        }
        let mut attempts = Attempts::new();
        while let Err(error) = self.transact() {
            if matches!(error, SinkError::Overtaken(_)) && self.progress.overtaken() {
                self.job.sink.abort();
                return Ok(Ending::Overtaken);
            }
            if matches!(&error, SinkError::Failed(failed) if failed.code == "sink.timeout") {
                self.job.part_size.timed_out(self.cursor.part.len());
            }
            // With an origin, its row goes again when the part is read again.
            let first = self.cursor.part.start;
            let origin =
                self.batch.origin(first).filter(|_| self.batch.envelopes[first].row.is_none());
            self.job.ride_out(error, origin, &mut attempts)?;
        }
        self.follow_up().map(|()| Ending::Committed)
    }

    /// One try at the part's transaction. Records that an earlier try settled stay settled.
    fn transact(&mut self) -> Result<(), SinkError> {
        if self.job.begin(self.progress.checkpoint_key())? == Begun::AlreadyCommitted {
            return Ok(());
        }
        self.cursor.end_part_at(self.cursor.part.start.saturating_add(self.job.part_size.limit()));
        // Starts the error table's fsync beside the sink's write. The `sync` below has the verdict.
        let _ = self.job.engine.sync_async().now_or_never();
        self.write_ready()?;

        let Round { job, batch, progress, cursor, retries, waiting, followup, is_held } = self;
        let (records, stop) = (cursor.part.clone(), cursor.stop_after_part());
        followup.repaired =
            retries.keep_originals(batch, records.clone(), &job.table, &job.errors)?;
        if let Some(keys) = &mut job.open_keys {
            followup.outdated = keys.outdated_by(batch, records.clone())?;
        }
        job.held.iter().for_each(|held| followup.add(&held.followup));
        waiting.store(job, batch, records.clone())?;
        if batch.kind == Kind::Due && progress.has_custody() {
            // Until the commit, a record that is given up may yet go to another worker.
            followup.given_up =
                batch.rows(records.clone(), |it| matches!(it, Disposition::Recorded(_))).collect();
            let parked: HashSet<_> =
                batch.rows(records.clone(), |it| it == Disposition::Waiting).collect();
            job.parking.commit_only(|row| parked.contains(&row)).map_err(Error::from)?;
        } else if batch.kind != Kind::Replayed {
            // A row that is given up must have left its line before the next of its key is in the sink.
            job.parking.commit().map_err(Error::from)?;
        }
        job.engine.sync().map_err(Error::from)?;
        if batch.kind == Kind::New {
            job.send_dead_letters(batch, records.clone())?;
        }
        let mut entries = deletions::entries(job.section, batch, records.clone());
        let part = Part { batch, records, stop, followup, waiting: &waiting.stored };
        let checkpoint = progress.checkpoint(&part)?;
        entries.extend(progress.entries(&part)?);
        job.sink.keep(&entries)?;
        *is_held = progress.holds_back(&part);
        if *is_held { Ok(()) } else { job.sink.commit(progress.checkpoint_key(), &checkpoint) }
    }

    fn write_ready(&mut self) -> Result<(), SinkError> {
        let ready: Vec<_> = self.cursor.part.clone().filter(|at| self.is_unwritten(*at)).collect();
        self.settle_foreseen(&ready)?;
        let mut search = BatchSearch::new(ready.len());
        let mut rows = Vec::new();
        while let Some(range) = search.next_write() {
            rows.clear();
            rows.extend(ready[range.clone()].iter().filter(|at| self.is_unwritten(**at)));
            let written = (!rows.is_empty()).then(|| self.job.sink.write(self.batch, &rows));
            let refusal = match written {
                None | Some(Ok(())) => {
                    search.succeeded();
                    continue;
                }
                Some(Err(SinkError::Failed(refusal))) if refusal.class == Class::Data => refusal,
                Some(Err(other)) => return Err(other),
            };
            let foresees_more = self.job.sink.learns_from(&refusal);
            let named = refusal.row.and_then(|row| ready.binary_search(rows.get(row)?).ok());
            if let Some(found) = search.failed(named) {
                self.settle_refusal(ready[found], *refusal);
                if !self.is_unwritten(ready[found]) {
                    search.skip(found);
                }
            }
            if foresees_more {
                let mut rest = ready[range.start..].to_vec();
                rest.retain(|at| self.is_unwritten(*at));
                self.settle_foreseen(&rest)?;
            }
        }
        Ok(())
    }

    /// Whether the sink is to get a record in this part. One may have been settled since the part
    /// began, or have gone to wait behind another.
    #[inline]
    fn is_unwritten(&self, index: usize) -> bool {
        self.cursor.part.contains(&index) && self.batch.is_ready(index)
    }

    fn settle_foreseen(&mut self, records: &[usize]) -> Result<(), SinkError> {
        for refusal in self.job.sink.foresee(self.batch, records)? {
            let index = refusal.row.and_then(|row| records.get(row).copied());
            if let Some(index) = index.filter(|index| self.is_unwritten(*index)) {
                self.settle_refusal(index, refusal);
            }
        }
        Ok(())
    }

    /// Leaves the record settled, or ready to be written again at once, or ends the part before it.
    fn settle_refusal(&mut self, index: usize, refusal: SinkFailure) {
        self.batch.refuse(index, refusal);
        match self.ask_policy(index) {
            Ok(None) => {}
            Ok(Some(retry)) if retry.after().is_zero() && self.batch.is_ready(index) => {}
            Ok(Some(retry)) => {
                self.retries.deferred.push((index, retry));
                self.cursor.end_part_at(index);
            }
            Err(error) => self.cursor.stop_at(index, error),
        }
    }

    /// Tells all who wait for the part's commit.
    fn follow_up(&mut self) -> Result<()> {
        let Round { job, batch, progress, cursor, followup, waiting, is_held, .. } = self;
        let records = cursor.part.clone();
        let part = Part {
            batch,
            records: records.clone(),
            stop: cursor.stop_after_part(),
            followup,
            waiting: &waiting.stored,
        };
        part.dispositions().for_each(|(index, disposition)| job.count(batch, index, disposition));
        job.counts.repaired += batch.repaired(records.clone()).count() as u64;
        job.part_size.committed();
        job.open_keys.iter_mut().for_each(|keys| keys.committed());
        if batch.kind == Kind::Due {
            let settled: HashSet<_> = batch.rows(records.clone(), |_| true).collect();
            job.parking.commit_only(|row| settled.contains(&row))?;
        }
        job.held = is_held.then(|| Held { followup: followup.clone(), is_lost: false });
        if job.mode == Mode::Write && !*is_held {
            job.counts.outdated += followup.apply(&job.table, &job.errors)?;
        }
        progress.committed(&part, &mut job.counts)?;
        if batch.kind == Kind::Due {
            job.riding_out(|job| job.send_dead_letters(batch, records.clone()))?;
        }
        let pending =
            batch.dispositions[records].iter_mut().filter(|it| **it == Disposition::NotReached);
        pending.for_each(|it| *it = Disposition::Written);
        Ok(())
    }
}
