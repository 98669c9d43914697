//! A job's tally.

use serde::Serialize;

use super::batch::Disposition;

/// What became of the records read. `read = written + recorded + dropped + waiting + undone`.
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
    /// Those that wait in the error table.
    pub waiting: u64,
    /// Those that were sound, but left the sink again with the rest of their file.
    pub undone: u64,
    /// Retries, of records and of whole batches.
    pub retried: u64,
    /// Written records that needed a policy's edits.
    pub repaired: u64,
    /// Blank lines and rows, which are no records.
    pub blank: u64,
    /// Error rows that were dismissed, because a later record of their key was written.
    pub outdated: u64,
    /// Rows that earlier runs parked, which are none of those read.
    pub earlier: Earlier,
}

/// What became of the rows that were waiting when a run started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Earlier {
    /// Those in the sink.
    pub written: u64,
    /// Those that were given up, and are open.
    pub recorded: u64,
    /// Those that a policy dropped.
    pub dropped: u64,
    /// Those that still wait.
    pub waiting: u64,
}

impl Earlier {
    fn settled(&self) -> u64 {
        self.written + self.recorded + self.dropped
    }
}

impl Counts {
    /// Whether no record was read, and no earlier row was settled.
    pub fn is_untouched(&self) -> bool {
        self.read + self.earlier.settled() == 0
    }

    /// The records and the earlier rows that have come to an end.
    pub(super) fn settled(&self) -> u64 {
        self.written + self.recorded + self.dropped + self.earlier.settled()
    }

    /// Nothing that was written since `before` is in the sink.
    pub(super) fn undo(&mut self, before: &Counts) {
        self.undone += self.written - before.written;
        (self.written, self.repaired) = (before.written, before.repaired);
    }

    pub(super) fn add(&mut self, disposition: Disposition) {
        *match disposition {
            Disposition::Written => &mut self.written,
            Disposition::Dropped => &mut self.dropped,
            Disposition::Recorded(_) | Disposition::Escalated => &mut self.recorded,
            Disposition::Waiting => &mut self.waiting,
            Disposition::Passed | Disposition::NotReached => return,
        } += 1;
        self.read += 1;
    }

    /// `is_own` says that this run read the record, and counts it as waiting.
    pub(super) fn add_due(&mut self, disposition: Disposition, is_own: bool) {
        let (own, earlier) = match disposition {
            Disposition::Written => (&mut self.written, &mut self.earlier.written),
            Disposition::Dropped => (&mut self.dropped, &mut self.earlier.dropped),
            Disposition::Recorded(_) => (&mut self.recorded, &mut self.earlier.recorded),
            _ => return,
        };
        match self.waiting.checked_sub(1).filter(|_| is_own) {
            Some(left) => (self.waiting, *own) = (left, *own + 1),
            None => *earlier += 1,
        }
    }

    /// Of `all` waiting rows, `own` are this run's. Its others were dismissed, and count as recorded.
    pub(super) fn with_waiting(mut self, own: u64, all: u64) -> Counts {
        let own = own.min(self.waiting);
        self.recorded += self.waiting - own;
        (self.waiting, self.earlier.waiting) = (own, all.saturating_sub(own));
        self
    }
}
