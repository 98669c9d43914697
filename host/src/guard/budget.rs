//! A table's error budget: how many records it has lost, over all time or a sliding window.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use super::Override;

/// A window slides in this many steps, which bounds its memory.
const STEPS: u32 = 20;

#[derive(Debug, Clone, Copy)]
pub(crate) struct BudgetRules {
    pub(crate) max_errors: Option<u64>,
    pub(crate) max_ratio: Option<f64>,
    pub(crate) warm_up: u64,
    pub(crate) window: Option<Duration>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Spent {
    pub(crate) errors: u64,
    pub(crate) records: u64,
}

/// Adds or subtracts.
pub(crate) type Combine = fn(u64, u64) -> u64;

impl Spent {
    fn combine(self, other: Spent, with: Combine) -> Spent {
        Spent {
            errors: with(self.errors, other.errors),
            records: with(self.records, other.records),
        }
    }
}

/// Turns running totals into those of the window, by remembering the totals at each step's start.
#[derive(Debug, Default)]
pub(crate) struct Budget {
    pub(crate) steps: VecDeque<(Duration, Spent)>,
    /// The totals at the last call.
    pub(crate) seen: Spent,
}

impl Budget {
    /// The totals from before the window. What was added since the last call counts as new.
    pub(crate) fn slide(&mut self, window: Duration, totals: Spent, now: Duration) -> Spent {
        let step = window / STEPS;
        // Budgets on one clock start their steps together, so that they can be combined.
        let start = now - Duration::from_nanos((now.as_nanos() % step.as_nanos()) as u64);
        if self.steps.back().is_none_or(|(last, _)| *last < start) {
            self.steps.push_back((start, self.seen));
        }
        while self.steps.pop_front_if(|(start, _)| *start + step + window <= now).is_some() {}
        self.seen = totals;
        self.steps.front().map_or(totals, |(_, before)| *before)
    }

    /// Takes another's history into this one's, or out of it.
    pub(crate) fn combine(&mut self, other: &Budget, with: Combine) {
        let starts: BTreeSet<_> = self.steps.iter().chain(&other.steps).map(|it| it.0).collect();
        let step = |start| (start, self.before(start).combine(other.before(start), with));
        self.steps = starts.into_iter().map(step).collect();
        self.seen = self.seen.combine(other.seen, with);
    }

    fn before(&self, time: Duration) -> Spent {
        self.steps.iter().find(|(start, _)| *start >= time).map_or(self.seen, |(_, before)| *before)
    }
}

impl BudgetRules {
    #[inline]
    pub(crate) fn is_absent(&self) -> bool {
        self.max_errors.is_none() && self.max_ratio.is_none() && self.window.is_none()
    }

    pub(crate) fn exceeded(&self, spent: Spent) -> Option<Override> {
        let over_count = self.max_errors.filter(|max| spent.errors > *max);
        let warm = spent.records >= self.warm_up;
        let ratio = || spent.errors as f64 / spent.records as f64;
        let over_ratio = self.max_ratio.filter(|max| warm && ratio() > *max);
        over_count
            .map(Override::MaxErrors)
            .or(over_ratio.map(|max| Override::MaxRatio { spent, max }))
    }
}
