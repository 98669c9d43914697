//! How long to wait before the next attempt.

use std::time::Duration;

/// The delays between a record's attempts, in whole milliseconds.
///
/// The host caps each delay at the table's `retry.max_delay` and adds jitter below it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Backoff {
    pub(crate) first_ms: u64,
    pub(crate) max_ms: u64,
}

impl Backoff {
    /// No delay, for a retry that carries edits.
    pub const NONE: Backoff = Backoff { first_ms: 0, max_ms: 0 };

    /// The same delay before every attempt.
    pub fn fixed(delay: Duration) -> Backoff {
        Backoff::exponential(delay).up_to(delay)
    }

    /// `first` before the second attempt, and twice the last delay from then on.
    pub fn exponential(first: Duration) -> Backoff {
        Backoff { first_ms: whole_millis(first), max_ms: u64::MAX }
    }

    /// Stops the delay from growing past `max`.
    #[must_use]
    pub fn up_to(self, max: Duration) -> Backoff {
        Backoff { max_ms: whole_millis(max), ..self }
    }

    /// The delay after attempt number `attempt` has failed, counting from 1.
    pub fn delay(&self, attempt: u32) -> Duration {
        let factor = 1u64.checked_shl(attempt.saturating_sub(1)).unwrap_or(u64::MAX);
        Duration::from_millis(self.first_ms.saturating_mul(factor).min(self.max_ms))
    }
}

/// Rounds up, so that a short delay never becomes none.
fn whole_millis(duration: Duration) -> u64 {
    let millis = u64::from(duration.subsec_nanos().div_ceil(1_000_000));
    duration.as_secs().saturating_mul(1000).saturating_add(millis)
}
