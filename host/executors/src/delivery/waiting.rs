//! The records of a batch that go to wait in the error table: those whose retry parks, and all later
//! ones of their keys.
//!
//! Failures do not show in the order of their records, and a key's rows must be made in that order.
//! So a record is only marked at first, and the rows of a part are stored just before it commits.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use remand::{Attempts, Failure, RowId};
use xxhash_rust::xxh3::xxh3_128;

use super::batch::{Batch, Disposition, Kind};
use super::cursor::Cursor;
use super::job::Job;
use crate::error::Result;

#[derive(Default)]
pub(super) struct Waiting {
    /// For each record, the next one of its key. It is worked out when the first one parks.
    next_of_key: Vec<Option<usize>>,
    /// Those that wait for a retry of their own.
    parked: BTreeSet<usize>,
    pub(super) stored: BTreeMap<usize, RowId>,
    marked: usize,
    key: Vec<u8>,
}

impl Waiting {
    /// Marks the new records whose keys have waiting rows.
    pub(super) fn hold_behind_rows(
        &mut self,
        job: &Job<'_>,
        batch: &mut Batch,
        cursor: &mut Cursor,
    ) -> Result<()> {
        if batch.kind != Kind::New || job.parking.waiting() == 0 {
            return Ok(());
        }
        for index in 0..batch.len() {
            if batch.dispositions[index] == Disposition::NotReached
                && let Some(key) = batch.order_key(index, job.section, &mut self.key)
                && let Some(holder) = job.parking.holder(key)?
                && !(batch.is_late && is_before(job, batch, index, holder)?)
                && !self.mark(job, batch, index, cursor)
            {
                break;
            }
        }
        Ok(())
    }

    /// Marks a record whose retry parks, and the later ones of its key.
    pub(super) fn park(
        &mut self,
        job: &Job<'_>,
        batch: &mut Batch,
        index: usize,
        cursor: &mut Cursor,
    ) {
        if self.parked.is_empty() {
            self.link_keys(job, batch);
        }
        self.parked.insert(index);
        let mut next = Some(index);
        while let Some(index) = next.filter(|index| *index < cursor.end) {
            let disposition = batch.dispositions[index];
            // The followers of one that waits are marked already.
            if disposition == Disposition::Waiting
                || (disposition == Disposition::NotReached && !self.mark(job, batch, index, cursor))
            {
                break;
            }
            next = self.next_of_key[index];
        }
    }

    /// Returns whether there is room for it. If not, the batch ends there.
    fn mark(
        &mut self,
        job: &Job<'_>,
        batch: &mut Batch,
        index: usize,
        cursor: &mut Cursor,
    ) -> bool {
        let unstored = (self.marked + 1).saturating_sub(self.stored.len()) as u64;
        if batch.kind != Kind::Due
            && let Err(full) = job.parking.check_room(unstored)
        {
            cursor.stop_at(index, full.into());
            return false;
        }
        batch.dispositions[index] = Disposition::Waiting;
        self.marked += 1;
        true
    }

    fn link_keys(&mut self, job: &Job<'_>, batch: &Batch) {
        let mut later = HashMap::new();
        self.next_of_key = vec![None; batch.len()];
        for (index, next) in self.next_of_key.iter_mut().enumerate().rev() {
            let key = batch.order_key(index, job.section, &mut self.key);
            *next = key.and_then(|key| later.insert(xxh3_128(key), index));
        }
    }

    /// Gives each marked record of the part its row.
    pub(super) fn store(
        &mut self,
        job: &mut Job<'_>,
        batch: &Batch,
        part: Range<usize>,
    ) -> Result<()> {
        let marked = part.filter(|index| batch.dispositions[*index] == Disposition::Waiting);
        let Some(first) = marked.clone().find(|index| !self.stored.contains_key(index)) else {
            return Ok(());
        };
        // A record that an earlier try had written waits now, and must come before these.
        let too_early = self.stored.split_off(&first);
        if batch.kind == Kind::New {
            let is_new = |(index, _): &(usize, RowId)| batch.envelopes[*index].row.is_none();
            job.table.take_back(too_early.into_iter().filter(is_new).map(|(_, row)| row))?;
        }
        let untried = Attempts::new();
        for index in marked.filter(|index| *index >= first) {
            let attempts = batch.attempts.get(&index).unwrap_or(&untried);
            let row = match batch.order_key(index, job.section, &mut self.key) {
                Some(key) if !self.parked.contains(&index) => {
                    let record = job.sign(batch.describe(index, Failure::behind()));
                    job.parking.hold(key, &record, attempts)?
                }
                key => job.parking.park(key, attempts)?,
            };
            self.stored.insert(index, row);
            if batch.envelopes[index].row.is_none() {
                job.first_parked.get_or_insert(row);
            }
        }
        Ok(())
    }
}

/// Whether a message came before the one that holds its key.
fn is_before(job: &Job<'_>, batch: &Batch, index: usize, holder: RowId) -> Result<bool> {
    let holder = job.own_rows().get(holder)?;
    Ok(holder.is_some_and(|row| row.sequence > Some(batch.envelopes[index].position)))
}
