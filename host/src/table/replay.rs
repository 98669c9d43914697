//! Sending rows of the error table again, without making new ones.

use std::collections::BTreeMap;

use super::handle::Table;
use super::settle::Case;
use crate::error::{Error, Result};
use crate::guard::Action;
use crate::store::Change;
use crate::{Attempts, Failure, Outcome, Row, RowId, Status};

/// Collects what became of rows that were sent again. Nothing changes in the error table until
/// [`commit`](Self::commit), so to drop it instead makes a dry run.
///
/// ```
/// use remand::{Filter, Status};
///
/// # let (scratch, mut config) = (tempfile::tempdir()?, remand::Config::default());
/// # config.store.path = scratch.path().join("errors");
/// # let engine = remand::Engine::open(config.clone())?;
/// # let failure = remand::Failure::new(remand::Class::Data, "cast.invalid", "not a number");
/// # let failure = failure.payload("7,n/a").column("amount", "n/a");
/// # let _ = engine.table("orders")?.handle(&failure, &mut remand::Attempts::new())?;
/// let (mut replay, mut sink) = (engine.table("orders")?.replay(), Vec::new());
/// for row in engine.errors().rows(&Filter::new().table("orders").status(Status::Open)) {
///     let row = row?;
///     if let Some(record) = row.replay_payload() {
///         sink.push(record.to_vec());
///         replay.succeeded(row.id);
///     }
/// }
/// assert_eq!(replay.commit()?, 1); // Once the sink has committed.
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Replay {
    table: Table,
    changes: BTreeMap<RowId, Change>,
}

impl Table {
    /// Starts a replay of rows through this table's policy. Send each row's
    /// [`replay_payload`](crate::Row::replay_payload).
    pub fn replay(&self) -> Replay {
        Replay { table: self.clone(), changes: BTreeMap::new() }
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
        let active = self.table.0.active.load();
        let case = Case { is_replay: true, ..Case::new(&active, failure) };
        let settled = self.table.0.desk.settle(case, attempts, |verdict| {
            let (entry, dropped) = (verdict.encoded(Status::Open), verdict.action == Action::Drop);
            self.changes.insert(row, Change::FailAgain { entry, dropped });
            Ok(row)
        })?;
        Ok(settled.outcome)
    }

    /// Notes that the row's record has reached its sink.
    pub fn succeeded(&mut self, row: RowId) {
        self.changes.insert(row, Change::Resolve { replayed: true, repair: None });
    }

    /// Like [`succeeded`](Self::succeeded), but the row also keeps what the policy's edits changed
    /// during `attempts`, as its [`repair`](Row::repair).
    pub fn repaired(&mut self, row: RowId, attempts: &Attempts) {
        self.changes
            .insert(row, Change::Resolve { replayed: true, repair: attempts.repair.clone() });
    }

    /// Forgets what has been noted since the last commit about rows that `keep` refuses, such as
    /// those past an escalation.
    pub fn retain(&mut self, mut keep: impl FnMut(RowId) -> bool) {
        self.changes.retain(|row, _| keep(*row));
    }

    /// Makes the changes so far durable, and returns how many rows changed. Rows that are gone or no
    /// longer open stay as they are, so after a crash it is safe to note a success again.
    ///
    /// # Errors
    ///
    /// [`Error::Mismatch`], if a row is another table's. That row stays as it is.
    pub fn commit(&mut self) -> Result<u64> {
        self.table
            .0
            .services
            .errors
            .amend(Some(self.table.name()), std::mem::take(&mut self.changes))
    }

    /// For a row from your own storage: changes it by what has been noted about it, and says whether
    /// it is to be written back. It takes the place of [`commit`](Self::commit) for that row.
    ///
    /// # Errors
    ///
    /// [`Error::Mismatch`], if the row is another table's.
    pub fn apply_to(&mut self, row: &mut Row) -> Result<bool> {
        if row.table != self.table.name() {
            return Err(Error::other_table(row.id, &row.table, self.table.name()));
        }
        let Some(change) = self.changes.remove(&row.id) else { return Ok(false) };
        Ok(row.changed_by(&change).map(|changed| *row = changed).is_some())
    }
}
