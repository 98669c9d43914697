//! Keeping the original of a record that went through after a policy's edits.

use std::collections::BTreeMap;

use super::handle::Table;
use crate::error::Result;
use crate::store::Change;
use crate::{Attempts, RowId, Status};

impl Table {
    /// Reports that a record has reached its sink after a retry's edits. Its original is kept with
    /// status `repaired`. This does nothing if it had no edits, was settled in another way after
    /// all, or is a [`Replay`](crate::Replay)'s and so has a row.
    ///
    /// It blocks when the disk has fallen behind, and [`Operator::repaired`](crate::Operator::repaired)
    /// does not.
    pub fn repaired(&self, attempts: Attempts) -> Result<Option<RowId>> {
        let row = self.keep_original(attempts, Status::Repaired)?;
        self.0.desk.count_repairs(row.is_some().into());
        Ok(row)
    }

    /// The first half of [`repaired`](Self::repaired), for a sink that commits later: the original
    /// is kept as an open row, which is the truth if the commit fails. [`sync`](crate::Engine::sync)
    /// before the commit, and call [`confirm_repairs`](Self::confirm_repairs) after it.
    pub fn repairing(&self, attempts: Attempts) -> Result<Option<RowId>> {
        self.keep_original(attempts, Status::Open)
    }

    /// Marks rows of [`repairing`](Self::repairing) as `repaired`, durably, and returns how many
    /// changed. Rows that are no longer open stay as they are, so it can be repeated after a crash.
    /// It blocks for an fsync.
    pub fn confirm_repairs(&self, rows: impl IntoIterator<Item = RowId>) -> Result<u64> {
        let changes: BTreeMap<_, _> =
            rows.into_iter().map(|id| (id.key(), Change::Repair)).collect();
        if changes.is_empty() {
            return Ok(0);
        }
        let changed = self.0.services.writer()?.amend(&changes)?;
        self.0.desk.count_repairs(changed);
        Ok(changed)
    }

    fn keep_original(&self, attempts: Attempts, status: Status) -> Result<Option<RowId>> {
        let Some(mut entry) = attempts.original() else { return Ok(None) };
        entry.state.status = status;
        let (id, wait) = self.0.services.writer()?.append(&entry)?;
        self.0.services.wait_blocking(wait)?;
        Ok(Some(RowId::from_key(id)))
    }
}
