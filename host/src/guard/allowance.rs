//! A table's retries, as a bucket that refills with time.

use std::time::Duration;

use super::RetryRules;

/// Counts what is used rather than what is left, so that it starts full under any rules.
#[derive(Debug, Default)]
pub(crate) struct RetryAllowance {
    used: f64,
    at: Duration,
}

impl RetryAllowance {
    pub(crate) fn take(&mut self, rules: &RetryRules, now: Duration) -> bool {
        let refill = now.saturating_sub(self.at).as_secs_f64() * rules.per_second;
        (self.used, self.at) = ((self.used - refill).max(0.0), self.at.max(now));
        let granted = self.used + 1.0 <= f64::from(rules.burst);
        if granted {
            self.used += 1.0;
        }
        granted
    }
}
