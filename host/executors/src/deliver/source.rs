//! What the loop asks of a source.

use std::ops::Range;

use remand::{Attempts, Engine, Failure, Mark, Outcome, Table};
use serde::Serialize;

use super::followup::Followup;
use crate::batch::{Batch, Cause};
use crate::error::{Error, Result};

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
    /// Error rows that were dismissed, because a later record of their key was written.
    pub outdated: u64,
}

/// Records of a batch that are about to commit together. Their error rows are durable.
pub(crate) struct Part<'a> {
    pub(crate) batch: &'a Batch,
    pub(crate) records: Range<usize>,
    /// What stops the job at the record after them.
    pub(crate) stop: Option<&'a Error>,
    pub(crate) followup: &'a Followup,
}

/// Where records come from. A new broker needs this and nothing else.
pub(crate) trait Source {
    /// The name under which the sink keeps this source's checkpoint.
    fn checkpoint_key(&self) -> &str;

    /// The next records, or `None` at the end.
    fn next_batch(&mut self) -> Result<Option<Batch>>;

    /// What to commit with a part. If that commit fails, it is asked again, perhaps for fewer records.
    fn checkpoint(&mut self, part: &Part<'_>) -> Result<String>;

    /// Takes out what has grown too large for its checkpoint. It is committed by itself, under the
    /// key that comes with it, before the next part.
    fn take_page(&mut self) -> Option<(String, String)> {
        None
    }

    /// These records, which follow those of the last call, are in the sink or the error table for good.
    fn committed(&mut self, batch: &Batch, part: Range<usize>, counts: &mut Counts) -> Result<()>;

    /// The batch is over, and its records from `reached` on count as never read, although some may
    /// have failed since `mark`.
    fn ended(&mut self, table: &Table, batch: &Batch, reached: usize, mark: Mark) -> Result<()> {
        if let Some(first_unreached) = batch.origin(reached) {
            table.rewind(mark, Some(first_unreached))?;
        }
        Ok(())
    }

    /// Settles the failure of a record. A source whose records have rows already overrides it.
    fn handle(
        &mut self,
        table: &Table,
        _batch: &Batch,
        _index: usize,
        _cause: Cause,
        failure: &Failure<'_>,
        attempts: &mut Attempts,
    ) -> Result<Outcome> {
        Ok(table.handle(failure, attempts)?)
    }
}

pub(crate) fn check_shutdown(engine: &Engine) -> Result<()> {
    if engine.is_shutting_down() { Err(remand::Error::Shutdown.into()) } else { Ok(()) }
}
