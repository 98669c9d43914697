//! What `remand status` reports. These types cross the socket, so a new field needs a default.

use serde::{Deserialize, Serialize};

use crate::outcome::Outcome;

/// One writer's part of the store, and its tables if it is running.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WriterStatus {
    /// The writer's name.
    pub writer: String,
    /// The process that holds it, if one does.
    pub pid: Option<u32>,
    /// Its rows.
    pub rows: u64,
    /// Their size before compression, which is what `store.max_size` limits.
    pub bytes: u64,
    /// The size of its database on disk.
    pub disk_bytes: u64,
    /// Rows ever removed for `max_size`.
    pub evicted: u64,
    /// Rows ever removed for `max_age`.
    pub expired: u64,
    /// Rows and changes that wait to be forwarded, if forwarding is on.
    pub unforwarded: Option<u64>,
    /// The tables that the running process uses.
    pub tables: Vec<TableStatus>,
}

/// One table in a running process.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TableStatus {
    /// The table's name.
    pub table: String,
    /// Its policy, as the config names it.
    pub policy: String,
    /// The SHA-256 of that policy's module.
    pub policy_sha256: String,
    /// Its shadow policy.
    pub shadow: Option<String>,
    /// What has happened since the process started, with what resumed operators have brought.
    pub counts: Counts,
    /// The share of its error budget that is spent, if it has one. Past 1, it escalates.
    pub budget_used: Option<f64>,
    /// How many records its source has yet to give, if its executor [says](crate::Table::report_lag).
    pub lag: Option<u64>,
}

/// A table's counters.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// Records that the executor has seen, good and bad.
    pub records: u64,
    /// Failures that ended as [`Outcome::Dropped`](crate::Outcome::Dropped).
    pub dropped: u64,
    /// Failures that ended as [`Outcome::Recorded`](crate::Outcome::Recorded).
    pub recorded: u64,
    /// Failures that ended as [`Outcome::Retry`](crate::Outcome::Retry).
    pub retried: u64,
    /// Failures that ended as [`Outcome::Escalated`](crate::Outcome::Escalated).
    pub escalated: u64,
    /// Records that went through after edits.
    pub repaired: u64,
    /// Failures on which the policy faulted.
    pub faults: u64,
    /// Failures that the shadow policy saw, since the last reload or swap.
    pub shadow_compared: u64,
    /// Those on which it decided otherwise, or faulted.
    pub shadow_disagreed: u64,
}

impl Counts {
    /// All but the shadow's, in the order in which a checkpoint holds them.
    pub(crate) fn of_records(&mut self) -> [&mut u64; 7] {
        let Counts { records, dropped, recorded, retried, escalated, repaired, faults, .. } = self;
        [records, dropped, recorded, retried, escalated, repaired, faults]
    }

    pub(crate) fn count(&mut self, outcome: &Outcome, faulted: bool) {
        self.faults += u64::from(faulted);
        *match outcome {
            Outcome::Dropped => &mut self.dropped,
            Outcome::Recorded(_) => &mut self.recorded,
            Outcome::Retry(_) => &mut self.retried,
            Outcome::Escalated(_) => &mut self.escalated,
        } += 1;
    }
}
