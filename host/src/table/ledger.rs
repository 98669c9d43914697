//! One table's running numbers. They outlive reloads.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::share::Share;
use crate::guard::{Budget, BudgetRules, Combine, Override, RetryAllowance, RetryRules, Spent};
use crate::{Counts, Outcome};

/// Where a table's clock starts, so that the longest window can be restored behind it.
const CLOCK_START: Duration = Duration::from_secs(2 * 365 * 24 * 3600);

pub(super) struct Ledger {
    born: Instant,
    // Atomics, because every good record adds to them and every decision reads them.
    totals: Totals,
    before_window: Totals,
    books: Mutex<Books>,
}

#[derive(Default)]
struct Totals {
    errors: AtomicU64,
    records: AtomicU64,
}

impl Totals {
    #[inline]
    fn get(&self) -> Spent {
        Spent { errors: self.errors.load(Relaxed), records: self.records.load(Relaxed) }
    }
}

#[derive(Default)]
struct Books {
    counts: Counts,
    budget: Budget,
    retries: RetryAllowance,
    /// Those of the total that other processes saw.
    inherited_records: u64,
    /// By operator. `None` while the operator holds its own.
    shares: BTreeMap<String, Option<Box<Share>>>,
}

impl Ledger {
    pub(super) fn new() -> Ledger {
        Ledger {
            born: Instant::now(),
            totals: Totals::default(),
            before_window: Totals::default(),
            books: Mutex::default(),
        }
    }

    pub(super) fn clock(&self, now: Instant) -> Duration {
        CLOCK_START + (now - self.born)
    }

    /// What falls within the budget's window.
    #[inline]
    pub(super) fn recent(&self) -> Spent {
        let (before, totals) = (self.before_window.get(), self.totals.get());
        let errors = totals.errors.saturating_sub(before.errors);
        Spent { errors, records: totals.records.saturating_sub(before.records).max(errors) }
    }

    pub(super) fn count_records(&self, records: u64, rules: &BudgetRules) {
        self.totals.records.fetch_add(records, Relaxed);
        if rules.window.is_some() {
            self.slide(&mut self.books.lock(), rules, Instant::now);
        }
    }

    pub(super) fn inherit(&self, Spent { errors, records }: Spent) {
        let mut books = self.books.lock();
        books.inherited_records = books.inherited_records.saturating_add(records);
        self.totals.records.fetch_add(records, Relaxed);
        self.totals.errors.fetch_add(errors, Relaxed);
    }

    pub(super) fn has_lost_records(&self) -> bool {
        self.totals.errors.load(Relaxed) > 0
    }

    /// Counts a lost record, and says which limit that passes.
    #[inline]
    pub(super) fn spend(
        &self,
        rules: &BudgetRules,
        now: impl FnOnce() -> Instant,
    ) -> Option<Override> {
        if rules.is_absent() && self.before_window.get() == Spent::default() {
            self.totals.errors.fetch_add(1, Relaxed);
            return None;
        }
        let mut books = self.books.lock();
        self.totals.errors.fetch_add(1, Relaxed);
        self.slide(&mut books, rules, now);
        rules.exceeded(self.recent()).map(|over| match over {
            Override::MaxRatio { .. } if self.totals.records.load(Relaxed) == 0 => {
                Override::Uncounted
            }
            over => over,
        })
    }

    pub(super) fn passed_limit(&self, rules: &BudgetRules) -> Option<Override> {
        self.slide(&mut self.books.lock(), rules, Instant::now);
        rules.exceeded(self.recent())
    }

    /// Undoes a [`spend`](Self::spend) for a record that the store refused.
    pub(super) fn refund(&self) {
        self.totals.errors.fetch_sub(1, Relaxed);
    }

    /// The share of the operator of this name, unless one is running.
    pub(super) fn take_share(&self, operator: &str) -> Option<Share> {
        let kept = self.books.lock().shares.insert(operator.to_owned(), None);
        kept.unwrap_or_else(|| Some(Box::default())).map(|share| *share)
    }

    pub(super) fn return_share(&self, operator: &str, share: Share) {
        let shares = &mut self.books.lock().shares;
        match share.counts == Counts::default() {
            true => shares.remove(operator),
            false => shares.insert(operator.to_owned(), Some(Box::new(share))),
        };
    }

    /// Counts `new` in the place of `old`.
    pub(super) fn replace_share(&self, old: &Share, new: &Share, rules: &BudgetRules) {
        let books = &mut *self.books.lock();
        for (share, with) in [(old, u64::saturating_sub as Combine), (new, u64::saturating_add)] {
            let Spent { errors, records } = share.spent();
            for (total, part) in [(&self.totals.errors, errors), (&self.totals.records, records)] {
                let _ = total.fetch_update(Relaxed, Relaxed, |total| Some(with(total, part)));
            }
            let mut parts = share.counts;
            for (count, part) in books.counts.of_records().into_iter().zip(parts.of_records()) {
                *count = with(*count, *part);
            }
            books.budget.combine(&share.budget, with);
        }
        self.slide(books, rules, Instant::now);
    }

    fn slide(&self, books: &mut Books, rules: &BudgetRules, now: impl FnOnce() -> Instant) {
        let slide = |window| books.budget.slide(window, self.totals.get(), self.clock(now()));
        let before = rules.window.map(slide).unwrap_or_default();
        self.before_window.errors.store(before.errors, Relaxed);
        self.before_window.records.store(before.records, Relaxed);
    }

    pub(super) fn budget_used(&self, rules: &BudgetRules) -> Option<f64> {
        rules.max_errors.map(drop).or(rules.max_ratio.map(drop))?;
        self.slide(&mut self.books.lock(), rules, Instant::now);
        let Spent { errors, records } = self.recent();
        let by_ratio = rules.max_ratio.map(|max| max * records.max(rules.warm_up) as f64);
        let allowed = [rules.max_errors.map(|max| max as f64), by_ratio]
            .into_iter()
            .flatten()
            .reduce(f64::min)?;
        Some(if allowed > 0.0 { errors as f64 / allowed } else { 2.0 * errors.min(1) as f64 })
    }

    pub(super) fn take_retry(&self, rules: &RetryRules, now: Instant) -> bool {
        self.books.lock().retries.take(rules, self.clock(now))
    }

    pub(super) fn count(&self, outcome: &Outcome, faulted: bool) {
        self.books.lock().counts.count(outcome, faulted);
    }

    pub(super) fn count_repairs(&self, repairs: u64) {
        self.books.lock().counts.repaired += repairs;
    }

    pub(super) fn count_shadow(&self, agrees: bool) {
        let counts = &mut self.books.lock().counts;
        counts.shadow_compared += 1;
        counts.shadow_disagreed += u64::from(!agrees);
    }

    pub(super) fn forget_shadow(&self) {
        let counts = &mut self.books.lock().counts;
        (counts.shadow_compared, counts.shadow_disagreed) = (0, 0);
    }

    pub(super) fn counts(&self) -> Counts {
        let books = self.books.lock();
        let records = self.totals.records.load(Relaxed).saturating_sub(books.inherited_records);
        Counts { records, ..books.counts }
    }
}
