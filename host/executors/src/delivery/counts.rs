//! A job's tally.

use serde::Serialize;

use super::batch::Disposition;

/// What became of the records read. `read = written + recorded + dropped`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    /// Records that were settled.
    pub read: u64,
    /// Those in the sink.
    pub written: u64,
    /// Those in the error table, the one that escalated included.
    pub recorded: u64,
    /// Those that a policy dropped.
    pub dropped: u64,
    /// Retries, of records and of whole batches.
    pub retried: u64,
    /// Written records that needed a policy's edits.
    pub repaired: u64,
    /// Blank lines and rows, which are no records.
    pub blank: u64,
    /// Error rows that were dismissed, because a later record of their key was written.
    pub outdated: u64,
}

impl Counts {
    pub(super) fn add(&mut self, disposition: Disposition) {
        *match disposition {
            Disposition::Written => &mut self.written,
            Disposition::Dropped => &mut self.dropped,
            Disposition::Recorded(_) | Disposition::Escalated => &mut self.recorded,
            Disposition::Passed | Disposition::NotReached => return,
        } += 1;
        self.read += 1;
    }
}
