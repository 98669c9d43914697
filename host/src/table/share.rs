//! One operator's part of its table's numbers, which goes into its checkpoints.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::guard::{Budget, BudgetRules, Spent};
use crate::status::Counts;

#[derive(Debug, Default)]
pub(super) struct Share {
    pub(super) counts: Counts,
    /// Records that have spent the budget.
    pub(super) lost: u64,
    pub(super) budget: Budget,
}

/// Part of a checkpoint's format.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct SavedShare {
    counts: [u64; 7],
    lost: u64,
    /// The age of each step of the budget's window, with the errors and records before it.
    steps: Vec<(Duration, u64, u64)>,
    seen: (u64, u64),
}

impl Share {
    pub(super) fn spent(&self) -> Spent {
        Spent { errors: self.lost, records: self.counts.records }
    }

    /// Follows every change. `now` is on the table's clock.
    pub(super) fn slide(&mut self, rules: &BudgetRules, now: impl FnOnce() -> Duration) {
        if let Some(window) = rules.window {
            self.budget.slide(window, self.spent(), now());
        }
    }

    pub(super) fn save(&self, now: Duration) -> SavedShare {
        let Budget { steps, seen } = &self.budget;
        let step = |(start, before): &(Duration, Spent)| {
            (now.saturating_sub(*start), before.errors, before.records)
        };
        SavedShare {
            counts: { self.counts }.of_records().map(|count| *count),
            lost: self.lost,
            steps: steps.iter().map(step).collect(),
            seen: (seen.errors, seen.records),
        }
    }

    /// The window goes on from where it stood.
    pub(super) fn restore(saved: &SavedShare, now: Duration) -> Share {
        let step = |&(age, errors, records)| (now.saturating_sub(age), Spent { errors, records });
        let seen = Spent { errors: saved.seen.0, records: saved.seen.1 };
        let mut counts = Counts::default();
        counts.of_records().into_iter().zip(saved.counts).for_each(|(count, saved)| *count = saved);
        let budget = Budget { steps: saved.steps.iter().map(step).collect(), seen };
        Share { counts, lost: saved.lost, budget }
    }
}
