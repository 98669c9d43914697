//! The one loop between every source and every sink.
//!
//! For each batch: settle the records that did not decode, write the rest, and settle those that the
//! sink refuses. Then make the error rows durable, commit the sink's rows together with the source's
//! checkpoint, and only then tell the source. A record that stops the job ends its batch early, so
//! that everything before it commits and nothing after it does.

use std::collections::BTreeMap;
use std::ops::Range;

use futures_util::FutureExt;
use remand::{Attempts, BatchSearch, Class, Edit, Engine, Failure, Origin, Outcome, Table};
use serde::Serialize;

use crate::batch::{Batch, Cause, State};
use crate::decode::borrowed;
use crate::error::{Error, Result};
use crate::sink::{Begun, Mode, Sink, SinkError, SinkFailure};

/// What became of the records read. `read = written + recorded + dropped`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    /// Records that were settled.
    pub read: u64,
    /// Those in the sink.
    pub written: u64,
    /// Those in the error table, the one that escalated included.
    pub recorded: u64,
    /// Those that a policy dropped.
    pub dropped: u64,
    /// Retries, of records and of whole batches.
    pub retried: u64,
    /// Written records that needed a policy's edits.
    pub repaired: u64,
    /// Blank lines and rows, which are no records.
    pub blank: u64,
}

/// Where records come from. A new broker needs this and nothing else.
pub(crate) trait Source {
    /// The name under which the sink keeps this source's checkpoint.
    fn checkpoint_key(&self) -> &str;

    /// The next records, or `None` at the end.
    fn next_batch(&mut self) -> Result<Option<Batch>>;

    /// What to commit with the first `done` records of the batch. Their error rows are durable.
    fn checkpoint(&mut self, batch: &Batch, done: usize) -> Result<String>;

    /// These records, which follow those of the last call, are in the sink or the error table for good.
    fn committed(&mut self, batch: &Batch, part: Range<usize>, counts: &mut Counts) -> Result<()>;

    /// Settles the failure of a record. A source whose records have rows already overrides it.
    fn handle(
        &mut self,
        table: &Table,
        _index: usize,
        _cause: Cause,
        failure: &Failure<'_>,
        attempts: &mut Attempts,
    ) -> Result<Outcome> {
        Ok(table.handle(failure, attempts)?)
    }

    /// Whether its records' failures make new rows.
    fn makes_rows(&self) -> bool {
        true
    }
}

pub(crate) fn check_shutdown(engine: &Engine) -> Result<()> {
    if engine.is_shutting_down() { Err(remand::Error::Shutdown.into()) } else { Ok(()) }
}

pub(crate) struct Delivery<'a> {
    engine: &'a Engine,
    pub(crate) table: Table,
    sink: Box<dyn Sink>,
    mode: Mode,
    job: &'a str,
    operator: &'static str,
    pub(crate) counts: Counts,
    joined_rows: Vec<u8>,
}

/// One batch on its way.
struct Round<'a> {
    source: &'a mut dyn Source,
    batch: Batch,
    /// Where the batch ends: short of its length if something stopped the job.
    done: usize,
    stop: Option<Error>,
    retried: BTreeMap<usize, History>,
}

struct History {
    attempts: Attempts,
    edits: Vec<Edit>,
}

impl<'a> Delivery<'a> {
    pub(crate) fn new(
        engine: &'a Engine,
        table: Table,
        sink: Box<dyn Sink>,
        mode: Mode,
        job: &'a str,
        operator: &'static str,
    ) -> Self {
        Delivery {
            engine,
            table,
            sink,
            mode,
            job,
            operator,
            counts: Counts::default(),
            joined_rows: Vec::new(),
        }
    }

    pub(crate) fn drain(&mut self, source: &mut dyn Source) -> Result<()> {
        while let Some(batch) = source.next_batch()? {
            self.deliver(Round {
                source,
                done: batch.items.len(),
                batch,
                stop: None,
                retried: BTreeMap::new(),
            })?;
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

    fn deliver(&mut self, mut round: Round<'_>) -> Result<()> {
        let mark = self.engine.sync()?;
        self.settle_rejections(&mut round);
        let mut attempts = Attempts::new();
        while let Err(error) = self.transact(&mut round) {
            // With an origin, its row goes again when the batch is read again.
            let origin = round.batch.origin(0).filter(|_| round.source.makes_rows());
            self.ride_out(error, origin, &mut attempts)?;
        }

        let Round { source, batch, done, stop, .. } = round;
        let escalated = matches!(stop, Some(Error::Engine(remand::Error::Escalated(_))));
        for item in &batch.items[..done] {
            *match item.state {
                State::Ready(_) => &mut self.counts.written,
                State::Dropped => &mut self.counts.dropped,
                State::Recorded | State::Rejected(_) => &mut self.counts.recorded,
            } += 1;
        }
        self.counts.recorded += u64::from(escalated);
        self.counts.read += done as u64 + u64::from(escalated);
        // Records past the stop will be read again, and some may have rows already.
        if let Some(first_unsettled) =
            batch.origin(done + usize::from(escalated)).filter(|_| source.makes_rows())
        {
            self.table.rewind(mark, Some(first_unsettled))?;
        }
        source.committed(&batch, 0..done, &mut self.counts)?;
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
        while let Some((failure, cause)) = round.batch.rejection(index) {
            let mut history = History::take(&mut round.retried, index);
            let outcome = round.source.handle(
                &self.table,
                index,
                cause,
                &self.sign(failure),
                &mut history.attempts,
            )?;
            self.carry_out(round, index, outcome, history)?;
        }
        Ok(())
    }

    fn settle_refusal(
        &mut self,
        round: &mut Round<'_>,
        index: usize,
        refusal: &SinkFailure,
    ) -> Result<()> {
        let columns =
            round.batch.from.decoder.raw_values(round.batch.original(index), &refusal.columns);
        let failure = self.sign(round.batch.describe(index, refusal.failure(), borrowed(&columns)));
        let mut history = History::take(&mut round.retried, index);
        let cause =
            Cause { code: refusal.code, column: columns.first().map(|(column, _)| *column) };
        let outcome =
            round.source.handle(&self.table, index, cause, &failure, &mut history.attempts)?;
        self.carry_out(round, index, outcome, history)?;
        self.settle_rejection(round, index)
    }

    fn carry_out(
        &mut self,
        round: &mut Round<'_>,
        index: usize,
        outcome: Outcome,
        mut history: History,
    ) -> Result<()> {
        match outcome {
            Outcome::Dropped => round.batch.items[index].state = State::Dropped,
            Outcome::Recorded(_) => round.batch.items[index].state = State::Recorded,
            Outcome::Escalated(cause) => return Err(remand::Error::from(cause).into()),
            Outcome::Retry(retry) => {
                self.counts.retried += 1;
                self.table.back_off(&retry)?;
                history
                    .edits
                    .retain(|old| retry.edits().iter().all(|new| new.field() != old.field()));
                history.edits.extend_from_slice(retry.edits());
                round.batch.decode_again(index, &history.edits);
                round.retried.insert(index, history);
            }
        }
        Ok(())
    }

    /// One try at the batch's transaction. Records that an earlier try settled stay settled.
    fn transact(&mut self, round: &mut Round<'_>) -> std::result::Result<(), SinkError> {
        if self.sink.begin(round.source.checkpoint_key())? == Begun::AlreadyCommitted {
            return Ok(());
        }
        // Starts the error table's fsync beside the sink's write. The `sync` below has the verdict.
        let _ = self.engine.sync_async().now_or_never();
        self.write_ready(round)?;
        while let Some((index, history)) = round.retried.pop_first() {
            if index < round.done && !history.edits.is_empty() {
                self.table.repaired(history.attempts).map_err(Error::from)?;
                self.counts.repaired += 1;
            }
        }
        self.engine.sync().map_err(Error::from)?;
        let checkpoint = round.source.checkpoint(&round.batch, round.done)?;
        self.sink.commit(round.source.checkpoint_key(), &checkpoint)
    }

    fn write_ready(&mut self, round: &mut Round<'_>) -> std::result::Result<(), SinkError> {
        let is_ready =
            |batch: &Batch, index: usize| matches!(batch.items[index].state, State::Ready(_));
        let ready: Vec<usize> =
            (0..round.done).filter(|index| is_ready(&round.batch, *index)).collect();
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
            if let Err(error) = self.settle_refusal(round, index, &refusal) {
                round.stop_at(index, error);
                break;
            } else if !is_ready(&round.batch, index) {
                search.skip(found);
            }
        }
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

    fn sign<'f>(&self, failure: Failure<'f>) -> Failure<'f>
    where
        'a: 'f,
    {
        failure.job(self.job).operator(self.operator)
    }
}

impl Round<'_> {
    fn stop_at(&mut self, index: usize, why: Error) {
        (self.done, self.stop) = (index, Some(why));
    }
}

impl History {
    fn take(retried: &mut BTreeMap<usize, History>, index: usize) -> History {
        retried
            .remove(&index)
            .unwrap_or_else(|| History { attempts: Attempts::accepting_edits(), edits: Vec::new() })
    }
}
