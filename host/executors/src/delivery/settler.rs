//! Where the failures of a batch's records go.

use remand::{Attempts, Failure, Mark, Outcome, Table};

use super::batch::{Batch, Envelope};
use crate::error::Result;

/// A new record gets a new error row. One that was read back from a row changes that row.
pub(crate) trait Settler {
    /// Puts one failure of a record to the policy.
    fn handle(
        &mut self,
        of: &Envelope,
        failure: &Failure<'_>,
        tries: &mut Attempts,
    ) -> Result<Outcome>;

    /// The batch is over. What was done about its records from `reached` on must not last.
    fn close(&mut self, batch: &Batch, reached: usize) -> Result<()>;
}

pub(super) struct NewRows {
    pub(super) table: Table,
    /// From before the batch.
    pub(super) mark: Mark,
}

impl Settler for NewRows {
    fn handle(
        &mut self,
        _: &Envelope,
        failure: &Failure<'_>,
        tries: &mut Attempts,
    ) -> Result<Outcome> {
        Ok(self.table.handle(failure, tries)?)
    }

    fn close(&mut self, batch: &Batch, reached: usize) -> Result<()> {
        if let Some(first_unreached) = batch.origin(reached) {
            self.table.rewind(self.mark, Some(first_unreached))?;
        }
        Ok(())
    }
}
