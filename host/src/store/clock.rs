//! The clock by which a database's rows wait. While a process runs, it passes over any jump of the
//! wall clock. Between two runs it follows the wall clock, but never backwards.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Instant;

use serde::{Deserialize, Serialize};

/// Smaller differences are only the time between two readings, and would make a row's time flicker.
const JUMP_MS: u64 = 50;

#[derive(Debug)]
pub(super) struct Clock {
    started: Instant,
    start_ms: u64,
    wall_lead_ms: AtomicI64,
}

/// Part of the format.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Reading {
    pub(super) ms: u64,
    /// How far the wall clock is ahead.
    pub(super) wall_lead_ms: i64,
}

impl Clock {
    pub(super) fn resume(last: Reading, wall_ms: u64) -> Clock {
        Clock {
            started: Instant::now(),
            start_ms: wall_ms.saturating_sub_signed(last.wall_lead_ms).max(last.ms),
            wall_lead_ms: last.wall_lead_ms.into(),
        }
    }

    pub(super) fn read(&self, wall_ms: u64) -> Reading {
        let ms = self.start_ms.saturating_add(self.started.elapsed().as_millis() as u64);
        let lead = wall_ms.wrapping_sub(ms).cast_signed();
        if lead.abs_diff(self.wall_lead_ms.load(Relaxed)) > JUMP_MS {
            self.wall_lead_ms.store(lead, Relaxed);
        }
        Reading { ms, wall_lead_ms: self.wall_lead_ms.load(Relaxed) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOON: u64 = 1_800_000_000_000;
    const HOUR: u64 = 3_600_000;

    fn hours_after_noon(clock: &Clock, wall_ms: u64) -> u64 {
        (clock.read(wall_ms).ms - NOON) / HOUR
    }

    #[test]
    fn a_jump_moves_it_neither_while_it_runs_nor_at_the_next_start() {
        for wall_ms in [NOON + 9 * HOUR, NOON - 9 * HOUR] {
            let clock = Clock::resume(Reading::default(), NOON);
            assert_eq!(hours_after_noon(&clock, wall_ms), 0);
            let later = wall_ms + 2 * HOUR;
            assert_eq!(hours_after_noon(&Clock::resume(clock.read(wall_ms), later), later), 2);
        }
    }

    #[test]
    fn between_runs_it_does_not_go_back() {
        let last = Reading { ms: NOON, wall_lead_ms: 0 };
        assert_eq!(hours_after_noon(&Clock::resume(last, NOON - HOUR), NOON - HOUR), 0);
    }
}
