//! One run of a table's pipeline: what lasts from batch to batch, and what is done about outages.

use std::ops::Range;

use remand::{
    Attempts, Engine, ErrorTable, Failure, Filter, Header, Origin, Outcome, Parking, Retry, RowId,
    Shelf, Status, Table,
};
use remand_formats::{Drift, Messages};

use super::batch::{Batch, Disposition, Kind};
use super::counts::Counts;
use super::cursor::PartSize;
use super::dead_letters::{self, DeadLetters};
use super::followup::Followup;
use super::framing::{Framing, Opened, Side};
use super::keys::OpenKeys;
use super::reading::SavedLayouts;
use super::sink::{Begun, Mode, Sink, SinkSettings};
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
    pub(crate) drift: Drift,
    pub(crate) parking: Parking,
    pub(crate) layouts: SavedLayouts,
    pub(super) held: Option<Held>,
    /// The row of the first record that this job read and parked.
    pub(super) first_parked: Option<RowId>,
    pub(crate) framing: Option<Box<dyn Framing>>,
    pub(crate) dead_letters: Option<Box<dyn DeadLetters>>,
    pub(super) sink: Box<dyn Sink>,
    pub(super) open_keys: Option<OpenKeys<'a>>,
    pub(super) part_size: PartSize,
    /// Waits out a retry's delay. The simulation brings its own clock.
    pub(super) wait: &'a dyn Fn(&Table, &Retry) -> Result<(), remand::Error>,
    name: &'a str,
    operator: &'static str,
}

/// The parts that are in the sink's open transaction, waiting for a later one to commit.
pub(super) struct Held {
    pub(super) followup: Followup,
    /// The transaction has failed since.
    pub(super) is_lost: bool,
}

pub(crate) fn check_shutdown(engine: &Engine) -> Result<()> {
    if engine.is_shutting_down() { Err(remand::Error::Shutdown.into()) } else { Ok(()) }
}

/// Where jobs keep their locks and ids. It has its name from the first that did.
pub(crate) fn job_shelf(engine: &Engine) -> Shelf {
    engine.errors().shelf("replays")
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
            parking: match section.format.messages {
                Messages::Opaque => table.parking().always(),
                _ => table.parking(),
            },
            framing: None,
            drift: Drift::default(),
            layouts: SavedLayouts::default(),
            held: None,
            dead_letters: None,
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

    /// Whether a record that has a row can neither fail in the sink, nor have to wait.
    pub(crate) fn writes_every_decoded_record(&self) -> bool {
        self.sink.never_asks_the_policy() && self.parking.waiting() == 0
    }

    /// Forgets what has been spent of the budget.
    pub(crate) fn renew_budget(&mut self) -> Result<()> {
        self.engine.remove(&self.section.table);
        self.table = self.engine.table(&self.section.table)?;
        self.parking = self.table.parking();
        Ok(())
    }

    /// Gives up the parts that are held back, which are all since the counts were `before`.
    pub(crate) fn undo(&mut self, before: &Counts) -> Result<()> {
        self.sink.abort();
        if self.held.take().is_some() {
            self.counts.undo(before);
            if self.open_keys.is_some() {
                self.open_keys = OpenKeys::read(self.section, self.section.errors(self.engine))?;
            }
        }
        Ok(())
    }

    /// Commits a checkpoint with no rows.
    pub(crate) fn commit_alone(&mut self, key: &str, checkpoint: &str) -> Result<()> {
        self.with_sink(|sink| match sink.begin(key)? {
            Begun::Open => sink.commit(key, checkpoint),
            Begun::AlreadyCommitted => Ok(()),
        })
    }

    /// Starts a transaction, or goes on with the one that holds earlier parts.
    pub(super) fn begin(&mut self, key: &str) -> Result<Begun, SinkError> {
        match &self.held {
            None => self.sink.begin(key),
            Some(Held { is_lost: false, .. }) => Ok(Begun::Open),
            Some(_) => match self.sink.begin(key)? {
                Begun::AlreadyCommitted => Ok(Begun::AlreadyCommitted),
                Begun::Open => Err(Error::Undone.into()),
            },
        }
    }

    /// Takes in what a new batch has that the config does not know. A worker has no summary for long.
    pub(super) fn note_drift(&mut self, batch: &mut Batch) {
        let new = self.drift.merge(std::mem::take(&mut batch.records.drift));
        if batch.from.is_stream && !new.is_empty() {
            for unknown in
                self.drift.unknown(&self.section.format).iter().filter(|it| new.contains(&it.name))
            {
                let (table, add) = (&self.section.table, remand_terminal::escaped(&unknown.add));
                tracing::warn!(?table, "a key is not loaded; to load it, add the column {add}");
            }
        }
    }

    /// Tells this store from others that feed the same sink.
    pub(crate) fn store_id(&self) -> Result<String> {
        let (name, new) = (self.section.name_on_shelf(), uuid::Uuid::now_v7().to_string());
        let id = job_shelf(self.engine).get_or_insert(&name, new.as_bytes())?;
        Ok(String::from_utf8_lossy(&id).into_owned())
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
        if self.section.is_sink_shared && self.section.format.messages == Messages::Kafka {
            // Its rows come and go with their partitions, so only the job itself can tell.
            return Ok(self.counts.with_waiting(self.counts.waiting, self.parking.waiting()));
        }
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
        self.riding_out(|job| call(&mut *job.sink))
    }

    #[inline]
    pub(super) fn riding_out<T>(
        &mut self,
        mut call: impl FnMut(&mut Self) -> Result<T, SinkError>,
    ) -> Result<T> {
        let mut attempts = Attempts::new();
        loop {
            match call(self) {
                Ok(value) => return Ok(value),
                Err(error) => self.ride_out(error, None, &mut attempts)?,
            }
        }
    }

    #[inline]
    pub(super) fn unframe(
        &mut self,
        bytes: &[u8],
        side: Side,
        headers: &[Header],
    ) -> Result<Opened> {
        self.riding_out(|job| {
            job.framing.as_mut().map_or(Ok(Opened::AsItIs), |it| it.open(bytes, side, headers))
        })
    }

    pub(super) fn send_dead_letters(
        &mut self,
        batch: &Batch,
        records: Range<usize>,
    ) -> Result<(), SinkError> {
        let errors = self.own_rows();
        self.dead_letters
            .as_mut()
            .map_or(Ok(()), |to| dead_letters::send(&mut **to, &errors, batch, records))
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
        self.held.iter_mut().for_each(|held| held.is_lost = true);
        let failed = error.into_failure()?;
        // The policy might store a row for it.
        if self.mode == Mode::DryRun {
            let cause = if failed.is_safe_to_show { &failed.message } else { failed.code };
            return Err(Error::environment(format_args!("the {} failed", failed.stage), cause));
        }
        let failure = origin.into_iter().fold(self.sign(failed.failure()), Failure::origin);
        match self.table.handle(&failure, attempts)? {
            Outcome::Retry(retry) => {
                if attempts.failed() == 1 && failed.is_safe_to_show {
                    tracing::warn!(cause = ?failed.message, "the {} failed", failed.stage);
                }
                self.counts.retried += 1;
                self.back_off(&retry)
            }
            Outcome::Escalated(escalation) if failed.is_safe_to_show => {
                Err(Error::SinkEscalated { escalation, cause: failed.message.clone() })
            }
            Outcome::Escalated(escalation) => Err(remand::Error::from(escalation).into()),
            Outcome::Dropped | Outcome::Recorded(_) => {
                Err(Error::environment(format_args!("the {} failed", failed.stage), failed.code))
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
