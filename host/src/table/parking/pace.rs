//! How many due rows may go out now.

use std::time::{Duration, Instant};

/// What is not used within this time is lost, so that a pause is not followed by a flood.
const SAVED_UP: Duration = Duration::from_secs(1);
/// While the pace holds rows back, they go in batches of this much time's worth.
const STEP: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(super) struct Pace {
    /// The rows so far have used the time up to here.
    used_until: Instant,
}

impl Default for Pace {
    fn default() -> Pace {
        let now = Instant::now();
        Pace { used_until: now.checked_sub(STEP).unwrap_or(now) }
    }
}

impl Pace {
    pub(super) fn allowed(&self, per_second: f64, now: Instant) -> usize {
        (self.unused(now).as_secs_f64() * per_second).round() as usize
    }

    /// How long it is until a batch is allowed.
    pub(super) fn delay(&self, per_second: f64, now: Instant) -> Duration {
        STEP.max(Duration::from_secs_f64(per_second.recip())).saturating_sub(self.unused(now))
    }

    pub(super) fn spend(&mut self, rows: usize, per_second: f64, now: Instant) {
        self.used_until =
            now - self.unused(now) + Duration::from_secs_f64(rows as f64 / per_second);
    }

    fn unused(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.used_until).min(SAVED_UP)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_to_its_rate_and_saves_up_one_second() {
        let (start, mut sent) = (Instant::now(), 0);
        let (mut pace, mut now) = (Pace { used_until: start }, start);
        while now < start + Duration::from_secs(10) {
            now += pace.delay(500.0, now);
            let rows = pace.allowed(500.0, now);
            pace.spend(rows, 500.0, now);
            sent += rows;
        }
        assert_eq!((sent, pace.allowed(500.0, now + Duration::from_secs(3600))), (5000, 500));
    }
}
