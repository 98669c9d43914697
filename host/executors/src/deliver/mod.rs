//! The one loop between every source and every sink.
//!
//! For each batch: settle the records that did not decode, write the rest, and settle those that the
//! sink refuses. Then make the error rows durable, commit the sink's rows together with the source's
//! checkpoint, and only then tell the source.
//!
//! A batch commits in several parts if a refused record must wait for its retry, so that no locks
//! are held meanwhile, or if the sink times out. A record that stops the job ends its batch early, so
//! that everything before it commits and nothing after it does.

mod followup;
mod keys;
mod round;
mod source;

use futures_util::FutureExt;
use remand::{
    Attempts, BatchSearch, Class, Engine, ErrorTable, Failure, Origin, Outcome, Retry, Table,
};

pub(crate) use followup::Followup;
pub(crate) use keys::key_hash;
pub use source::Counts;
pub(crate) use source::{Part, Source, check_shutdown};

use self::keys::OpenKeys;
use self::round::{PartSize, Round};
use crate::batch::{Batch, Cause, State};
use crate::decode::borrowed;
use crate::error::{Error, Result};
use crate::pipeline::Pipeline;
use crate::sink::{Begun, Mode, Sink, SinkError, SinkFailure};

pub(crate) struct Delivery<'a> {
    pub(crate) engine: &'a Engine,
    pub(crate) table: Table,
    pub(crate) errors: ErrorTable,
    sink: Box<dyn Sink>,
    mode: Mode,
    job: &'a str,
    operator: &'static str,
    pub(crate) counts: Counts,
    open_keys: Option<OpenKeys<'a>>,
    part_size: PartSize,
    joined_rows: Vec<u8>,
}

impl Pipeline {
    pub(crate) fn delivery<'a>(
        &'a self,
        engine: &'a Engine,
        mode: Mode,
        job: &'a str,
        operator: &'static str,
    ) -> Result<Delivery<'a>> {
        Ok(Delivery {
            table: engine.table(&self.table)?,
            sink: self.sink(mode, Some(engine))?,
            open_keys: match mode {
                Mode::Write => OpenKeys::read(self, self.errors(engine))?,
                Mode::DryRun => None,
            },
            errors: self.errors(engine),
            counts: Counts::default(),
            part_size: PartSize::default(),
            joined_rows: Vec::new(),
            engine,
            mode,
            job,
            operator,
        })
    }
}

impl<'a> Delivery<'a> {
    pub(crate) fn drain(&mut self, source: &mut dyn Source) -> Result<()> {
        while let Some(batch) = source.next_batch()? {
            self.deliver(source, batch)?;
        }
        Ok(())
    }

    /// Runs one call on the sink, riding out its outages as the table's policy says.
    pub(crate) fn with_sink<T>(
        &mut self,
        mut call: impl FnMut(&mut dyn Sink) -> std::result::Result<T, SinkError>,
    ) -> Result<T> {
        let mut attempts = Attempts::new();
        loop {
            match call(&mut *self.sink) {
                Ok(value) => return Ok(value),
                Err(error) => self.ride_out(error, None, &mut attempts)?,
            }
        }
    }

    pub(crate) fn deliver(&mut self, source: &mut dyn Source, batch: Batch) -> Result<()> {
        let (mark, mut round) = (self.engine.sync()?, Round::new(source, batch));
        self.settle_rejections(&mut round);
        loop {
            self.commit_part(&mut round)?;
            if round.part.end == round.done {
                break;
            }
            round.begin_next_part();
            self.take_up_deferred(&mut round);
        }
        let Round { source, batch, done, stop, .. } = round;
        let escalated = stop.as_ref().is_some_and(|stop| stop.escalation().is_some());
        self.counts.recorded += u64::from(escalated);
        self.counts.read += u64::from(escalated);
        source.ended(&self.table, &batch, done + usize::from(escalated), mark)?;
        stop.map_or(Ok(()), Err)
    }

    fn settle_rejections(&mut self, round: &mut Round<'_>) {
        // Records are counted in order, so that a ratio is that of the records so far.
        let mut counted = 0;
        for index in 0..round.done {
            if let State::Rejected(_) = round.batch.items[index].state {
                self.table.count_records((index + 1 - counted) as u64);
                counted = index + 1;
                if let Err(error) = self.settle_rejection(round, index) {
                    return round.stop_at(index, error);
                }
            }
        }
        self.table.count_records((round.done - counted) as u64);
    }

    /// Leaves the record ready, recorded or dropped.
    fn settle_rejection(&mut self, round: &mut Round<'_>, index: usize) -> Result<()> {
        while let State::Rejected(_) = round.batch.items[index].state {
            if let Some(retry) = self.ask_policy(round, index, None)? {
                self.back_off(&retry)?;
            }
        }
        Ok(())
    }

    /// Puts a record's rejection, or else the sink's refusal of it, to the policy. A retry's edits
    /// are made, and its delay is left to the caller.
    fn ask_policy(
        &mut self,
        round: &mut Round<'_>,
        index: usize,
        refusal: Option<&SinkFailure>,
    ) -> Result<Option<Retry>> {
        let mut attempts = round.take_attempts(index);
        let batch = &round.batch;
        let columns;
        let (failure, cause) = match (batch.rejection(index), refusal) {
            (Some(rejection), _) => rejection,
            (None, Some(refusal)) => {
                columns = batch.from.decoder.raw_values(batch.original(index), &refusal.columns);
                let column = columns.first().map(|(column, _)| *column);
                let failure = batch.describe(index, refusal.failure(), borrowed(&columns));
                (failure, Cause { code: refusal.code, column })
            }
            (None, None) => return Ok(None),
        };
        let failure = self.sign(failure);
        match round.source.handle(&self.table, batch, index, cause, &failure, &mut attempts)? {
            Outcome::Dropped => round.batch.items[index].state = State::Dropped,
            Outcome::Recorded(row) => round.batch.items[index].state = State::Recorded(row),
            Outcome::Escalated(cause) => return Err(remand::Error::from(cause).into()),
            Outcome::Retry(retry) => {
                self.counts.retried += 1;
                round.batch.decode_again(index, retry.edits());
                round.retried.insert(index, attempts);
                return Ok(Some(retry));
            }
        }
        Ok(None)
    }

    /// A dry run does not wait: it is one transaction, and would hold its locks.
    fn back_off(&self, retry: &Retry) -> Result<()> {
        match self.mode {
            Mode::Write => Ok(self.table.back_off(retry)?),
            Mode::DryRun => check_shutdown(self.engine),
        }
    }

    fn take_up_deferred(&mut self, round: &mut Round<'_>) {
        for (index, retry) in std::mem::take(&mut round.deferred) {
            if index < round.done
                && let Err(error) =
                    self.back_off(&retry).and_then(|()| self.settle_rejection(round, index))
            {
                round.stop_at(index, error);
            }
        }
        if round.stop.is_none()
            && let Err(shutdown) = check_shutdown(self.engine)
        {
            round.stop_at(round.part.start, shutdown);
        }
    }

    fn commit_part(&mut self, round: &mut Round<'_>) -> Result<()> {
        if !round.part.is_empty()
            && let Some((key, page)) = round.source.take_page()
        {
            self.with_sink(|sink| match sink.begin(&key)? {
                Begun::Open => sink.commit(&key, &page),
                Begun::AlreadyCommitted => Ok(()),
            })?;
        }
        let mut attempts = Attempts::new();
        while let Err(error) = self.transact(round) {
            if matches!(&error, SinkError::Failed(failed) if failed.code == "sink.timeout") {
                self.part_size.timed_out(round.part.len());
            }
            // With an origin, its row goes again when the part is read again.
            let first = round.part.start;
            let origin = round.batch.origin(first).filter(|_| round.batch.row(first).is_none());
            self.ride_out(error, origin, &mut attempts)?;
        }
        self.part_size.committed();
        self.count(round);
        if self.mode == Mode::Write {
            self.counts.outdated += round.followup.apply(&self.table, &self.errors)?;
        }
        if let Some(keys) = &mut self.open_keys {
            keys.committed();
        }
        round.source.committed(&round.batch, round.part.clone(), &mut self.counts)
    }

    fn count(&mut self, Round { batch, part, .. }: &Round<'_>) {
        for item in &batch.items[part.clone()] {
            *match item.state {
                State::Ready(_) => &mut self.counts.written,
                State::Dropped => &mut self.counts.dropped,
                State::Recorded(_) | State::Rejected(_) => &mut self.counts.recorded,
                State::Passed => continue,
            } += 1;
            self.counts.read += 1;
        }
        self.counts.repaired += batch.repaired(part.clone()).count() as u64;
    }

    /// One try at the part's transaction. Records that an earlier try settled stay settled.
    fn transact(&mut self, round: &mut Round<'_>) -> std::result::Result<(), SinkError> {
        if self.sink.begin(round.source.checkpoint_key())? == Begun::AlreadyCommitted {
            return Ok(());
        }
        round.end_part_at(round.part.start.saturating_add(self.part_size.limit()));
        // Starts the error table's fsync beside the sink's write. The `sync` below has the verdict.
        let _ = self.engine.sync_async().now_or_never();
        self.write_ready(round)?;
        self.prepare_followup(round)?;
        self.engine.sync().map_err(Error::from)?;
        let checkpoint = round.source.checkpoint(&Part {
            batch: &round.batch,
            records: round.part.clone(),
            stop: round.stop.as_ref().filter(|_| round.part.end == round.done),
            followup: &round.followup,
        })?;
        self.sink.commit(round.source.checkpoint_key(), &checkpoint)
    }

    fn write_ready(&mut self, round: &mut Round<'_>) -> std::result::Result<(), SinkError> {
        let ready: Vec<usize> =
            round.part.clone().filter(|index| round.batch.is_ready(*index)).collect();
        let mut search = BatchSearch::new(ready.len());
        while let Some(range) = search.next_write() {
            let rows = round.batch.rows(&ready[range.clone()], &mut self.joined_rows);
            let refusal = match self.sink.write(rows, range.len()) {
                Ok(()) => {
                    search.succeeded();
                    continue;
                }
                Err(SinkError::Failed(refusal)) if refusal.class == Class::Data => refusal,
                Err(other) => return Err(other),
            };
            let Some(found) = search.failed(refusal.row.map(|row| range.start + row)) else {
                continue;
            };
            let index = ready[found];
            match self.ask_policy(round, index, Some(&refusal)) {
                Ok(None) => search.skip(found),
                Ok(Some(retry)) if retry.after().is_zero() && round.batch.is_ready(index) => {}
                Ok(Some(retry)) => {
                    round.deferred.push((index, retry));
                    round.end_part_at(index);
                    break;
                }
                Err(error) => {
                    round.stop_at(index, error);
                    break;
                }
            }
        }
        Ok(())
    }

    fn prepare_followup(&mut self, round: &mut Round<'_>) -> Result<()> {
        let Round { batch, part, retried, repairs, followup, .. } = round;
        let batch = &*batch;
        for index in batch.repaired(part.clone()) {
            if let Some(attempts) = retried.remove(&index) {
                let row = self.table.repairing(attempts)?;
                row.into_iter().for_each(|row| _ = repairs.entry(index).or_insert(row));
            }
        }
        let outdated = self.open_keys.as_mut().map(|keys| keys.outdated_by(batch, part.clone()));
        // A record that an earlier try had written can be refused now, and then has another row.
        let repairs = |written| {
            let of_part = repairs.range(part.clone());
            of_part.filter(move |(at, _)| batch.is_ready(**at) == written).map(|(_, row)| *row)
        };
        followup.repaired = repairs(true).collect();
        followup.outdated = outdated.transpose()?.into_iter().flatten().collect();
        self.errors.dismiss(repairs(false), "its record failed again after the edits")?;
        Ok(())
    }

    /// Hands a failure that is no record's to the policy, and returns when it is time to try again.
    fn ride_out(
        &mut self,
        error: SinkError,
        origin: Option<Origin<'_>>,
        attempts: &mut Attempts,
    ) -> Result<()> {
        self.sink.abort();
        let failed = match error {
            // The policy might store a row for it.
            SinkError::Failed(failed) if self.mode == Mode::DryRun => {
                let cause = if failed.is_safe_to_show { &failed.message } else { failed.code };
                return Err(Error::environment("the sink failed", cause));
            }
            SinkError::Failed(failed) => failed,
            SinkError::Broken(error) => return Err(error),
        };
        let failure = origin.into_iter().fold(self.sign(failed.failure()), Failure::origin);
        match self.table.handle(&failure, attempts)? {
            Outcome::Retry(retry) => {
                if attempts.failed() == 1 && failed.is_safe_to_show {
                    tracing::warn!(cause = ?failed.message, "the sink failed");
                }
                self.counts.retried += 1;
                Ok(self.table.back_off(&retry)?)
            }
            Outcome::Escalated(escalation) if failed.is_safe_to_show => {
                Err(Error::SinkEscalated { escalation, cause: failed.message.clone() })
            }
            Outcome::Escalated(escalation) => Err(remand::Error::from(escalation).into()),
            Outcome::Dropped | Outcome::Recorded(_) => {
                Err(Error::environment("the sink failed", failed.code))
            }
        }
    }

    pub(crate) fn sign<'f>(&self, failure: Failure<'f>) -> Failure<'f>
    where
        'a: 'f,
    {
        failure.job(self.job).operator(self.operator)
    }
}
