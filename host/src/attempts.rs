//! What the host remembers between one record's attempts.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::error::Result;
use crate::repair::Repair;
use crate::row::{Row, RowId, Status};
use crate::saved::Kind;
use crate::store::{Bytes, Entry, now_millis};

/// One record's attempts so far. Make one for each record, and keep it while the record is retried.
///
/// ```
/// use remand::{Attempts, Class, Engine, Failure, Outcome};
///
/// # let (scratch, mut config) = (tempfile::tempdir()?, remand::Config::default());
/// # config.store.path = scratch.path().join("errors");
/// config.defaults.retry.max_attempts = Some(3);
/// let orders = Engine::open(config)?.table("orders")?;
/// let outage = Failure::new(Class::Transient, "sink.timeout", "no answer");
///
/// let mut attempts = Attempts::new();
/// while let Outcome::Retry(retry) = orders.handle(&outage, &mut attempts)? {
///     orders.back_off(&retry)?;
/// }
/// assert_eq!(attempts.failed(), 3);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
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
    /// What the edits so far have changed.
    pub(crate) repair: Option<Box<Repair>>,
    pub(crate) ticket: Option<Box<Ticket>>,
}

/// What [`Parking`](crate::Parking) remembers of a record.
#[derive(Clone, Default)]
pub(crate) struct Ticket {
    /// The row that the record was read back from, and its status.
    pub(crate) row: Option<(RowId, Status)>,
    pub(crate) is_replay: bool,
    pub(crate) is_redacted: bool,
    pub(crate) is_only_copy: bool,
    pub(crate) edits: Vec<(String, Option<String>)>,
    /// The encoded waiting row, if the last outcome was to park the record.
    pub(crate) to_park: Option<Vec<u8>>,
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

    /// For sending a row's record through [`Parking`](crate::Parking), by an executor that applies
    /// edits. A waiting row goes on from its last attempt, and an open one starts a replay. A resolved
    /// one is for a record that has come back as failed after all: its row waits or is open again.
    pub fn of(row: &Row) -> Attempts {
        let mut ticket = Ticket {
            row: Some((row.id, row.status)),
            is_replay: row.status == Status::Open || row.context().replay,
            is_redacted: row.redacted,
            ..Ticket::default()
        };
        let mut attempts = Attempts::accepting_edits();
        if let Some(parked) = &row.parked {
            attempts.repair.clone_from(&row.repair);
            (ticket.is_only_copy, ticket.edits) = (parked.is_only_copy, parked.edits.clone());
            if let Some(since_ms) = parked.since_ms {
                attempts.earlier = Duration::from_millis(now_millis().saturating_sub(since_ms));
                (attempts.failed, attempts.since) = (row.attempts, Some(Instant::now()));
                attempts.accepts_edits = row.context().accepts_edits;
            }
        }
        Attempts { ticket: Some(Box::new(ticket)), ..attempts }
    }

    /// Goes on from attempts that were counted elsewhere, such as in a header of the record.
    #[must_use]
    pub fn after(self, failed: u32, elapsed: Duration) -> Attempts {
        Attempts { failed, earlier: elapsed, since: Some(Instant::now()), ..self }
    }

    /// For a record that is sent on byte for byte, so that a policy's edits cannot be made.
    #[must_use]
    #[doc(hidden)]
    pub fn refusing_edits(self) -> Attempts {
        Attempts { accepts_edits: false, ..self }
    }

    /// The edits that a parked record has had, in order, each a field and its raw value or null. Its
    /// row holds the original, so make them again before its next attempt.
    pub fn edits(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        let edits = self.ticket.iter().flat_map(|ticket| &ticket.edits);
        edits.map(|(field, value)| (field.as_str(), value.as_deref()))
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
        let (now, original) = (Instant::now(), self.original().map(|row| row.encode()));
        Kind::Attempts.save(&Saved {
            failed: self.failed,
            accepts_edits: self.accepts_edits,
            elapsed: self.elapsed(|| now),
            due_in: self.due.map(|due| due.saturating_duration_since(now)),
            before_edits: original.as_deref().map(Bytes),
        })
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave, on any node and in any later release. The
    /// record's clock goes on from where it stood, so downtime does not count towards `max_elapsed`.
    pub fn from_bytes(bytes: &[u8]) -> Result<Attempts> {
        let Saved { failed, accepts_edits, elapsed, due_in, before_edits } =
            Kind::Attempts.restore(bytes)?;
        let original = before_edits.map(|Bytes(row)| Entry::decode(row)).transpose();
        let original = original.map_err(|_| Kind::Attempts.damaged())?;
        let now = Instant::now();
        Ok(Attempts {
            failed,
            accepts_edits,
            since: (failed > 0).then_some(now),
            earlier: elapsed,
            due: due_in.and_then(|delay| now.checked_add(delay)),
            before_edits: before_edits.map(|Bytes(row)| row.to_vec()),
            repair: original.and_then(|row| row.repair),
            ticket: None,
        })
    }

    /// The row of a record that was edited, as it is to be kept once the record has gone through.
    pub(crate) fn original(&self) -> Option<Entry<'_>> {
        let row = Entry::decode(self.before_edits.as_deref()?).ok()?;
        Some(Entry { repair: self.repair.clone(), ..row })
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
