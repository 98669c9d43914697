//! What a load or a worker has done, by the time that it ends.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use remand::{Config, Engine, ErrorTable, Filter, Fingerprint, Status};
use remand_executors::{Counts, FileResult, Loaded, Unknown};
use serde::Serialize;

use crate::causes::{Cause, CauseState};
use crate::error::{Error, Result};
use crate::supervisor::Ended;

/// So many of the largest causes, and of the largest new ones, are described.
const DESCRIBED: usize = 100;

/// What one run has done.
#[derive(Debug, Serialize)]
pub struct Tally {
    /// What became of its records.
    #[serde(flatten)]
    pub counts: Counts,
    /// Error rows that were evicted for `store.max_size`, its own or earlier ones.
    pub evicted: u64,
    /// The largest causes of which its writer had no row before.
    pub new_causes: Vec<RunCause>,
    /// Each file of a load.
    pub files: Vec<FileResult>,
    /// The columns and keys of its records that the config does not know.
    pub unknown_columns: Vec<Unknown>,
    /// The rows that it recorded, if there are any.
    #[serde(skip)]
    pub recorded: Option<Recorded>,
}

/// The error rows that one run recorded.
#[derive(Debug)]
pub struct Recorded {
    /// The largest causes of those that are open.
    pub causes: Vec<RunCause>,
    /// How many are open.
    pub open: u64,
    /// How many are evicted already.
    pub evicted: u64,
}

/// One cause of a run's rows. A job's output may go to a log, so it holds no value.
#[derive(Debug, Clone, Serialize)]
pub struct RunCause {
    /// What names it.
    pub fingerprint: Fingerprint,
    /// The code.
    pub code: String,
    /// As in a [`Cause`].
    pub column: Option<String>,
    /// Likewise.
    pub constraint: Option<String>,
    /// That of its values.
    pub shape: Option<String>,
    /// This run's open rows.
    pub rows: u64,
    /// Whether its writer had no row of it before.
    #[serde(skip)]
    pub is_new: bool,
}

/// The job's own writer, as it stood when the job started.
pub(super) struct Baseline {
    errors: ErrorTable,
    /// Where the earlier rows are, if the job has a store of its own.
    pub(super) history: Option<ErrorTable>,
    table: Filter,
    started: SystemTime,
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
        let table = Filter::new().table(table);
        Ok(Baseline { before: WriterRows::of(&errors)?, errors, history: None, table, started })
    }

    /// What `stopped` the job matters more than a report that cannot be made.
    pub(super) fn tally(
        &self,
        Loaded { counts, files, unknown, result }: Loaded,
    ) -> Result<Ended<Tally>> {
        let stopped = match result.map_err(Error::from) {
            // There is nothing to report but the error.
            Err(error) if files.len() == 1 && counts.is_untouched() && !error.is_deliberate() => {
                return Err(error);
            }
            result => result.err(),
        };
        let evicted = match WriterRows::of(&self.errors) {
            Ok(now) => now.evicted - self.before.evicted,
            Err(error) => return Err(stopped.unwrap_or(error)),
        };
        let recorded = (counts.recorded > 0).then(|| self.recorded(evicted));
        let (recorded, error) = match recorded.transpose() {
            Ok(recorded) => (recorded, stopped),
            Err(error) => (None, stopped.or(Some(error))),
        };
        let causes = recorded.iter().flat_map(|it| &it.causes);
        let new_causes = causes.filter(|it| it.is_new).take(DESCRIBED).cloned().collect();
        Ok(Ended {
            report: Tally {
                counts,
                evicted,
                new_causes,
                files,
                unknown_columns: unknown,
                recorded,
            },
            error,
        })
    }

    fn recorded(&self, evicted: u64) -> Result<Recorded> {
        let this_run = self.table.clone().status(Status::Open).since(self.started);
        let counted = self.errors.causes(&this_run)?;
        let all = self.history.as_ref().unwrap_or(&self.errors).causes(&self.table)?;
        let firsts: HashMap<_, _> = all.iter().map(|it| (it.fingerprint, it.first)).collect();
        let (mut causes, mut new) = (Vec::new(), 0);
        for counted in &counted {
            let is_new =
                firsts.get(&counted.fingerprint).is_none_or(|it| it.time() >= self.started);
            new += usize::from(is_new);
            if (causes.len() < DESCRIBED || (is_new && new <= DESCRIBED))
                && let Some(row) = self.errors.get(counted.last)?
            {
                let Cause { fingerprint, code, column, constraint, shape, rows, .. } =
                    Cause::new(counted, row, CauseState::New);
                // That of a message has the message's words.
                let shape = shape.filter(|_| column.is_some());
                causes.push(RunCause {
                    fingerprint,
                    code,
                    column,
                    constraint,
                    shape,
                    rows,
                    is_new,
                });
            }
        }
        let open = counted.iter().map(|it| it.rows).sum();
        // The oldest rows go first, so this run's own go only after all the earlier ones.
        Ok(Recorded { causes, open, evicted: evicted.saturating_sub(self.before.stored) })
    }
}

impl WriterRows {
    fn of(errors: &ErrorTable) -> Result<WriterRows> {
        let own = errors.status()?.pop();
        Ok(own.map(|own| WriterRows { stored: own.rows, evicted: own.evicted }).unwrap_or_default())
    }
}
