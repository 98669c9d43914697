//! The records of a batch that a policy has asked to try again.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;

use remand::{ErrorTable, Retry, RowId, Table};

use super::batch::Batch;
use super::set::Set;
use crate::error::Result;

#[derive(Default)]
pub(super) struct Retries {
    /// Records that the sink refused, and that go on once the part before them has committed.
    pub(super) deferred: Vec<(usize, Retry)>,
    /// The rows that keep the originals of edited records.
    originals: BTreeMap<usize, RowId>,
}

impl Retries {
    /// Stores the original of each record that `part` writes after edits, and returns those rows.
    pub(super) fn keep_originals(
        &mut self,
        batch: &Batch,
        part: Range<usize>,
        table: &Table,
        errors: &ErrorTable,
    ) -> Result<Set> {
        for index in batch.repaired(part.clone()) {
            if let Entry::Vacant(original) = self.originals.entry(index)
                && let Some(attempts) = batch.attempts.get(&index)
                && let Some(row) = table.repairing(attempts.clone())?
            {
                original.insert(row);
            }
        }
        // A record that an earlier try had written can be refused now, and then has another row.
        let rows = |written| {
            let of_part = self.originals.range(part.clone());
            of_part.filter(move |(at, _)| batch.is_ready(**at) == written).map(|(_, row)| *row)
        };
        errors.dismiss(rows(false), "its record failed again after the edits")?;
        Ok(rows(true).collect())
    }
}
