//! What a load or a worker has done, by the time that it ends.

use std::time::{Duration, SystemTime};

use remand::{Cause, Config, Engine, ErrorTable, Filter, Status};
use remand_executors::Counts;
use serde::Serialize;

use super::ended::Ended;
use crate::error::{Error, Result};

/// What one run has done.
#[derive(Debug, Serialize)]
pub struct Tally {
    /// What became of its records.
    #[serde(flatten)]
    pub counts: Counts,
    /// Error rows that were evicted for `store.max_size`, its own or earlier ones.
    pub evicted: u64,
    /// The rows that it recorded, if there are any and the request asked for their causes.
    #[serde(skip)]
    pub recorded: Option<Recorded>,
}

/// The error rows that one run recorded.
#[derive(Debug)]
pub struct Recorded {
    /// Those that are open, the largest cause first.
    pub causes: Vec<Cause>,
    /// How many are evicted already.
    pub evicted: u64,
}

/// The job's own writer, as it stood when the job started.
pub(super) struct Baseline {
    errors: ErrorTable,
    this_run: Filter,
    before: WriterRows,
}

#[derive(Default)]
struct WriterRows {
    stored: u64,
    evicted: u64,
}

impl Baseline {
    pub(super) fn take(engine: &Engine, config: &Config, table: &str) -> Result<Baseline> {
        let errors = engine.errors().of_writer(&config.store.writer);
        // A row's time is rounded down to its millisecond.
        let started = SystemTime::now() - Duration::from_millis(1);
        let this_run = Filter::new().table(table).status(Status::Open).since(started);
        Ok(Baseline { before: WriterRows::of(&errors)?, errors, this_run })
    }

    /// What `stopped` the job matters more than a report that cannot be made.
    pub(super) fn tally(
        &self,
        counts: Counts,
        stopped: Option<Error>,
        with_causes: bool,
    ) -> Result<Ended<Tally>> {
        let evicted = match WriterRows::of(&self.errors) {
            Ok(now) => now.evicted - self.before.evicted,
            Err(error) => return Err(stopped.unwrap_or(error)),
        };
        let recorded = (with_causes && counts.recorded > 0).then(|| self.recorded(evicted));
        let (recorded, error) = match recorded.transpose() {
            Ok(recorded) => (recorded, stopped),
            Err(error) => (None, stopped.or(Some(error))),
        };
        Ok(Ended { report: Tally { counts, evicted, recorded }, error })
    }

    fn recorded(&self, evicted: u64) -> Result<Recorded> {
        let causes = self.errors.summary(&self.this_run)?.causes;
        // The oldest rows go first, so this run's own go only after all the earlier ones.
        Ok(Recorded { causes, evicted: evicted.saturating_sub(self.before.stored) })
    }
}

impl WriterRows {
    fn of(errors: &ErrorTable) -> Result<WriterRows> {
        let own = errors.status()?.pop();
        Ok(own.map(|own| WriterRows { stored: own.rows, evicted: own.evicted }).unwrap_or_default())
    }
}
