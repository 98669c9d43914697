//! One batch on its way through the loop.

use std::collections::BTreeMap;
use std::ops::Range;

use remand::{Attempts, Retry, RowId};

use super::followup::Followup;
use super::source::Source;
use crate::batch::Batch;
use crate::error::Error;

/// After this many commits in a row, a part may be twice as large again.
const COMMITS_TO_GROW: u32 = 32;
const MIN_PART: usize = 64;

pub(super) struct Round<'a> {
    pub(super) source: &'a mut dyn Source,
    pub(super) batch: Batch,
    /// The records of the transaction under way. Those before them are committed.
    pub(super) part: Range<usize>,
    /// Where the batch ends: short of its length if something stopped the job.
    pub(super) done: usize,
    pub(super) stop: Option<Error>,
    pub(super) retried: BTreeMap<usize, Attempts>,
    /// Records that the sink refused, and that go on once the part before them has committed.
    pub(super) deferred: Vec<(usize, Retry)>,
    /// The rows that keep the originals of edited records.
    pub(super) repairs: BTreeMap<usize, RowId>,
    pub(super) followup: Followup,
}

impl<'a> Round<'a> {
    pub(super) fn new(source: &'a mut dyn Source, batch: Batch) -> Round<'a> {
        Round {
            part: 0..batch.items.len(),
            done: batch.items.len(),
            stop: None,
            retried: BTreeMap::new(),
            deferred: Vec::new(),
            repairs: BTreeMap::new(),
            followup: Followup::default(),
            source,
            batch,
        }
    }

    /// It is twice as long as the last. All the rest would be sent again for each refused record.
    pub(super) fn begin_next_part(&mut self) {
        let len = (2 * self.part.len()).max(MIN_PART);
        self.part = self.part.end..self.done.min(self.part.end + len);
    }

    pub(super) fn stop_at(&mut self, index: usize, why: Error) {
        (self.done, self.stop) = (index, Some(why));
        self.end_part_at(index);
    }

    pub(super) fn end_part_at(&mut self, index: usize) {
        self.part.end = self.part.end.min(index);
    }

    pub(super) fn take_attempts(&mut self, index: usize) -> Attempts {
        self.retried.remove(&index).unwrap_or_else(Attempts::accepting_edits)
    }
}

/// How many records a transaction may hold. A sink can limit the time of a statement or a
/// transaction, and the same batch would never get through.
#[derive(Default)]
pub(super) struct PartSize {
    limit: Option<usize>,
    commits: u32,
}

impl PartSize {
    pub(super) fn limit(&self) -> usize {
        self.limit.unwrap_or(usize::MAX)
    }

    pub(super) fn timed_out(&mut self, records: usize) {
        if records > 0 {
            *self = PartSize { limit: Some(records.min(self.limit()).div_ceil(4)), commits: 0 };
        }
    }

    pub(super) fn committed(&mut self) {
        self.commits = (self.commits + 1) % COMMITS_TO_GROW;
        if self.commits == 0 {
            self.limit = self.limit.and_then(|limit| limit.checked_mul(2));
        }
    }
}
