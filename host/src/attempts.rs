//! What the host remembers between one record's attempts.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::error::Result;
use crate::saved::Kind;
use crate::store::{Bytes, Entry};

/// One record's attempts so far. Make one for each record, and keep it while the record is retried.
#[derive(Clone, Default)]
pub struct Attempts {
    pub(crate) failed: u32,
    pub(crate) accepts_edits: bool,
    /// When the record first failed, or when this was restored.
    since: Option<Instant>,
    /// The time that had passed when this was saved.
    earlier: Duration,
    pub(crate) due: Option<Instant>,
    /// The encoded row of the failure that first led to edits.
    pub(crate) before_edits: Option<Vec<u8>>,
}

#[derive(Serialize, Deserialize)]
struct Saved<'a> {
    failed: u32,
    accepts_edits: bool,
    elapsed: Duration,
    due_in: Option<Duration>,
    #[serde(borrow)]
    before_edits: Option<Bytes<'a>>,
}

impl Attempts {
    /// For a record that has not failed before.
    pub fn new() -> Attempts {
        Attempts::default()
    }

    /// For an executor that applies [`Retry::edits`](crate::Retry::edits), and calls
    /// [`Table::repaired`](crate::Table::repaired) when an edited record goes through.
    pub fn accepting_edits() -> Attempts {
        Attempts { accepts_edits: true, ..Attempts::default() }
    }

    /// How many attempts have failed.
    pub fn failed(&self) -> u32 {
        self.failed
    }

    /// When the last retry's delay ends, if the last outcome was a retry.
    /// [`Table::until_due`](crate::Table::until_due) waits for it.
    pub fn due(&self) -> Option<std::time::Instant> {
        self.due.map(Instant::into_std)
    }

    /// For the checkpoint of a record that is in backoff. After edits, the bytes hold what the
    /// record's row would, so keep them as you keep rows.
    pub fn to_bytes(&self) -> Vec<u8> {
        let now = Instant::now();
        Kind::Attempts.save(&Saved {
            failed: self.failed,
            accepts_edits: self.accepts_edits,
            elapsed: self.elapsed(|| now),
            due_in: self.due.map(|due| due.saturating_duration_since(now)),
            before_edits: self.before_edits.as_deref().map(Bytes),
        })
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave, on any node and in any later release. The
    /// record's clock goes on from where it stood, so downtime does not count towards `max_elapsed`.
    pub fn from_bytes(bytes: &[u8]) -> Result<Attempts> {
        let Saved { failed, accepts_edits, elapsed, due_in, before_edits } =
            Kind::Attempts.restore(bytes)?;
        if before_edits.is_some_and(|Bytes(row)| Entry::decode(row).is_err()) {
            return Err(Kind::Attempts.damaged());
        }
        let now = Instant::now();
        Ok(Attempts {
            failed,
            accepts_edits,
            since: (failed > 0).then_some(now),
            earlier: elapsed,
            due: due_in.and_then(|delay| now.checked_add(delay)),
            before_edits: before_edits.map(|Bytes(row)| row.to_vec()),
        })
    }

    /// The row of a record that was edited, as it is to be kept once the record has gone through.
    pub(crate) fn original(&self) -> Option<Entry<'_>> {
        self.before_edits.as_deref().and_then(|row| Entry::decode(row).ok())
    }

    #[inline]
    pub(crate) fn start_clock(&mut self, now: Instant) {
        self.since.get_or_insert(now);
    }

    /// The time since the record first failed.
    #[inline]
    pub(crate) fn elapsed(&self, now: impl FnOnce() -> Instant) -> Duration {
        self.earlier.saturating_add(self.since.map_or(Duration::ZERO, |since| now() - since))
    }
}

/// Shows nothing of the record.
impl fmt::Debug for Attempts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attempts")
            .field("failed", &self.failed)
            .field("accepts_edits", &self.accepts_edits)
            .finish_non_exhaustive()
    }
}
