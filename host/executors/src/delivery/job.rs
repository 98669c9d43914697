//! One run of a table's pipeline: what lasts from batch to batch, and what is done about outages.

use remand::{
    Attempts, Engine, ErrorTable, Failure, Filter, Origin, Outcome, Parking, Retry, RowId, Status,
    Table,
};

use super::batch::{Batch, Disposition, Kind};
use super::counts::Counts;
use super::cursor::PartSize;
use super::keys::OpenKeys;
use super::sink::{Mode, Sink, SinkSettings};
use super::sink_error::SinkError;
use crate::error::{Error, Result};
use crate::section::Section;

pub(crate) struct Job<'a> {
    pub(crate) engine: &'a Engine,
    pub(crate) section: &'a Section,
    pub(crate) table: Table,
    pub(crate) errors: ErrorTable,
    pub(crate) mode: Mode,
    pub(crate) counts: Counts,
    pub(crate) parking: Parking,
    /// The row of the first record that this job read and parked.
    pub(super) first_parked: Option<RowId>,
    pub(super) sink: Box<dyn Sink>,
    pub(super) open_keys: Option<OpenKeys<'a>>,
    pub(super) part_size: PartSize,
    /// Waits out a retry's delay. The simulation brings its own clock.
    pub(super) wait: &'a dyn Fn(&Table, &Retry) -> Result<(), remand::Error>,
    name: &'a str,
    operator: &'static str,
}

pub(crate) fn check_shutdown(engine: &Engine) -> Result<()> {
    if engine.is_shutting_down() { Err(remand::Error::Shutdown.into()) } else { Ok(()) }
}

impl<'a> Job<'a> {
    /// Error rows give `name` as their job, and `operator` as their operator.
    pub(crate) fn start(
        engine: &'a Engine,
        section: &'a Section,
        sink: &dyn SinkSettings,
        mode: Mode,
        name: &'a str,
        operator: &'static str,
    ) -> Result<Job<'a>> {
        let table = engine.table(&section.table)?;
        Ok(Job {
            parking: table.parking(),
            first_parked: None,
            table,
            sink: sink.open(section, mode, engine)?,
            open_keys: match mode {
                Mode::Write => OpenKeys::read(section, section.errors(engine))?,
                Mode::DryRun => None,
            },
            errors: section.errors(engine),
            counts: Counts::default(),
            part_size: PartSize::default(),
            wait: &Table::back_off,
            engine,
            section,
            mode,
            name,
            operator,
        })
    }

    /// The rows of this job's writer, which are the only waiting ones that it takes up.
    pub(crate) fn own_rows(&self) -> ErrorTable {
        self.engine.errors().of_writer(&self.section.config.store.writer)
    }

    #[inline]
    pub(super) fn count(&mut self, batch: &Batch, index: usize, disposition: Disposition) {
        if batch.kind == Kind::Due {
            let is_own =
                self.first_parked.is_some() && batch.envelopes[index].row >= self.first_parked;
            self.counts.add_due(disposition, is_own);
        } else {
            self.counts.add(disposition);
        }
    }

    /// The counts as the job ends, when an operator may have dismissed some of its waiting rows.
    pub(crate) fn final_counts(&self) -> Result<Counts> {
        let (all, waiting) = (self.parking.waiting(), Filter::new().table(self.table.name()));
        let own = match self.first_parked.filter(|_| all > 0) {
            Some(first) => {
                let own = waiting.status(Status::Waiting).ids(first, uuid::Uuid::max().into());
                self.own_rows().summary(&own)?.rows
            }
            None => 0,
        };
        Ok(self.counts.with_waiting(own, all))
    }

    /// Runs one call on the sink, riding out its outages as the table's policy says.
    pub(crate) fn with_sink<T>(
        &mut self,
        mut call: impl FnMut(&mut dyn Sink) -> Result<T, SinkError>,
    ) -> Result<T> {
        let mut attempts = Attempts::new();
        loop {
            match call(&mut *self.sink) {
                Ok(value) => return Ok(value),
                Err(error) => self.ride_out(error, None, &mut attempts)?,
            }
        }
    }

    /// A dry run does not wait: it is one transaction, and would hold its locks.
    pub(super) fn back_off(&self, retry: &Retry) -> Result<()> {
        match self.mode {
            Mode::Write => Ok((self.wait)(&self.table, retry)?),
            Mode::DryRun => check_shutdown(self.engine),
        }
    }

    /// Hands a failure that is no record's to the policy, and returns when it is time to try again.
    pub(super) fn ride_out(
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
                self.back_off(&retry)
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
        failure.job(self.name).operator(self.operator)
    }
}
