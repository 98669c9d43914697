//! Sending rows of the error table again, without making new ones.

use crate::error::Result;
use crate::store::Change;
use crate::{Attempts, Failure, Outcome, RowId, Table};

/// Collects what became of rows that were sent again. Nothing changes in the error table until
/// [`commit`](Self::commit), so to drop it instead makes a dry run.
#[derive(Debug)]
pub struct Replay {
    table: Table,
    changes: Vec<(RowId, Change)>,
}

impl Table {
    /// Starts a replay of rows through this table's policy. Send each row's
    /// [`replay_payload`](crate::Row::replay_payload).
    pub fn replay(&self) -> Replay {
        Replay { table: self.clone(), changes: Vec::new() }
    }
}

impl Replay {
    /// Like [`Table::handle`], for a record that has failed again. It stays the same row, with the
    /// newest failure, and spends no error budget. If the policy drops it, the row is dismissed. An
    /// escalation too is stored only by [`commit`](Self::commit).
    pub fn handle(
        &mut self,
        row: RowId,
        failure: &Failure<'_>,
        attempts: &mut Attempts,
    ) -> Result<Outcome> {
        let table = self.table.clone();
        table.settle(failure, attempts, Some((self, row))).map(|(outcome, _nothing)| outcome)
    }

    /// Notes that the row's record has reached its sink.
    pub fn succeeded(&mut self, row: RowId) {
        self.changes.push((row, Change::Resolve { replayed: true }));
    }

    /// Forgets what has been noted since the last commit about rows that `keep` refuses, such as
    /// those past an escalation.
    pub fn retain(&mut self, mut keep: impl FnMut(RowId) -> bool) {
        self.changes.retain(|(row, _)| keep(*row));
    }

    /// Makes the changes so far durable, and returns how many rows changed. Rows that are gone or no
    /// longer open stay as they are, so after a crash it is safe to note a success again.
    pub fn commit(&mut self) -> Result<u64> {
        self.table.0.services.errors.amend(self.changes.drain(..))
    }

    pub(super) fn failed_again(&mut self, row: RowId, entry: Vec<u8>, dropped: bool) {
        self.changes.push((row, Change::FailAgain { entry, dropped }));
    }
}
