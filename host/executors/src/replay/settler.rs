//! A record that fails again changes its row, and makes no other.

use std::collections::HashSet;

use remand::{Attempts, Failure, Outcome, Replay};

use crate::delivery::{Batch, Envelope, Mode, Settler};
use crate::error::Result;

pub(super) struct SameRows {
    /// A failure is noted as it comes, and is kept only if the batch gets as far.
    pub(super) changes: Replay,
    pub(super) mode: Mode,
}

impl Settler for SameRows {
    fn handle(
        &mut self,
        of: &Envelope,
        failure: &Failure<'_>,
        tries: &mut Attempts,
    ) -> Result<Outcome> {
        let row = of.row.expect("a record that was read back has a row");
        Ok(self.changes.handle(row, failure, tries)?)
    }

    fn close(&mut self, batch: &Batch, reached: usize) -> Result<()> {
        let unreached: HashSet<_> = batch.envelopes[reached..].iter().map(|it| it.row).collect();
        self.changes.retain(|row| !unreached.contains(&Some(row)));
        if self.mode == Mode::Write {
            self.changes.commit()?;
        }
        Ok(())
    }
}
