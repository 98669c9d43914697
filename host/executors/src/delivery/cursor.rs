//! Which of a batch's records commit next.

use std::ops::Range;

use crate::error::Error;

/// After this many commits in a row, a part may be twice as large again.
const COMMITS_TO_GROW: u32 = 32;
const MIN_PART: usize = 64;

pub(super) struct Cursor {
    /// The records of the transaction under way. Those before them are committed.
    pub(super) part: Range<usize>,
    /// Where the batch ends: short of its length if something stopped the job.
    pub(super) end: usize,
    pub(super) stop: Option<Error>,
}

impl Cursor {
    /// Moves on to the next part, if there is one. It is twice as long as the last: all the rest
    /// would be sent again for each refused record.
    pub(super) fn advance(&mut self) -> bool {
        let len = (2 * self.part.len()).max(MIN_PART);
        self.part = self.part.end..self.end.min(self.part.end + len);
        !self.part.is_empty()
    }

    pub(super) fn stop_at(&mut self, index: usize, why: Error) {
        (self.end, self.stop) = (index, Some(why));
        self.end_part_at(index);
    }

    pub(super) fn end_part_at(&mut self, index: usize) {
        self.part.end = self.part.end.min(index);
    }

    /// What stops the job right after this part.
    pub(super) fn stop_after_part(&self) -> Option<&Error> {
        self.stop.as_ref().filter(|_| self.part.end == self.end)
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
