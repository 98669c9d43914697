//! A replay's progress: the receipts that commit with its records, and the rows that they resolve.

use std::collections::{HashSet, VecDeque};

use remand::{ErrorTable, RowId, Table};

use super::receipts::Receipts;
use crate::delivery::{Counts, Job, Kind, Mode, Part, Progress};
use crate::error::{Error, Result};

pub(super) struct Ledger {
    table: Table,
    errors: ErrorTable,
    own_rows: ErrorTable,
    mode: Mode,
    key: String,
    /// The receipts in this store's own checkpoint.
    own: Receipts,
    /// Those of this run, as a record can have several rows.
    pub(super) sent: HashSet<u128>,
    /// Rows that this run has dismissed, perhaps after they were read.
    pub(super) outdated: HashSet<RowId>,
    /// Of each record of the batch under way.
    pub(super) receipts: Vec<u128>,
    /// Its new corrections, each with its record's index and row.
    pub(super) corrections: VecDeque<(usize, (RowId, Vec<u8>))>,
}

impl Ledger {
    pub(super) fn new(job: &Job<'_>, key: String, own: Receipts) -> Ledger {
        let (table, errors, mode) = (job.table.clone(), job.engine.errors(), job.mode);
        let (sent, outdated, receipts, corrections) = Default::default();
        let own_rows = job.own_rows();
        Ledger { table, errors, own_rows, mode, key, own, sent, outdated, receipts, corrections }
    }

    /// The records of these rows are in the sink.
    pub(super) fn resolve(&self, rows: impl Iterator<Item = RowId>) -> Result<()> {
        if self.mode == Mode::Write {
            let mut changes = self.table.replay();
            rows.for_each(|row| changes.succeeded(row));
            changes.commit()?;
        }
        Ok(())
    }

    /// Resolves the rows whose records went through after a policy's edits, which they then keep.
    fn trace_repairs(&self, part: &Part<'_>) -> Result<()> {
        let (batch, mut changes) = (part.batch, self.table.replay());
        for index in batch.repaired(part.records.clone()).filter(|_| self.mode == Mode::Write) {
            if let Some((row, attempts)) =
                batch.envelopes[index].row.zip(batch.attempts.get(&index))
            {
                changes.repaired(row, attempts);
            }
        }
        Ok(changes.commit().map(drop)?)
    }
}

impl Progress for Ledger {
    fn checkpoint_key(&self) -> &str {
        &self.key
    }

    fn checkpoint(&mut self, part: &Part<'_>) -> Result<String> {
        // A row keeps what was sent for it, also if this process dies right after the commit.
        let reached =
            part.records.end + usize::from(part.stop.and_then(Error::escalation).is_some());
        let due = std::iter::from_fn(|| self.corrections.pop_front_if(|(at, _)| *at < reached));
        if self.mode == Mode::Write {
            self.errors.correct(due.map(|(_, correction)| correction))?;
        }
        let sent = self.own.sent.iter().chain(part.written().map(|at| self.receipts[at])).collect();
        let (doubted, followup) = (self.own.doubted.clone(), part.followup.clone());
        Ok(Receipts { sent, doubted, followup }.to_json())
    }

    fn take_page(&mut self) -> Option<(String, String)> {
        self.own.sent.as_page().or_else(|| self.own.doubted.as_page())?;
        Some((Receipts::page_key(self.table.name()), std::mem::take(&mut self.own).to_json()))
    }

    fn committed(&mut self, part: &Part<'_>, _: &mut Counts) -> Result<()> {
        let receipts = || part.written().map(|index| self.receipts[index]);
        let rows = part.written().filter_map(|index| part.batch.envelopes[index].row);
        self.own.sent.extend(receipts());
        self.trace_repairs(part)?;
        // A record waits in one row only, and a worker could not remember all that it ever sent.
        if part.batch.kind == Kind::Due {
            return Ok(self.own_rows.resolve(rows).map(drop)?);
        }
        self.sent.extend(receipts());
        self.outdated.extend(part.followup.outdated.rows());
        self.resolve(rows)
    }
}
