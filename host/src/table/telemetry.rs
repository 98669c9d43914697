//! A table's log events and metrics. Neither ever holds a record's data or a failure's message.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use metrics::{
    Counter, Gauge, Histogram, counter, describe_counter, describe_gauge, describe_histogram,
    gauge, histogram,
};
use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::{Level, enabled, info, warn};

use super::ledger::Ledger;
use super::row::Verdict;
use crate::guard::BudgetRules;
use crate::{FaultKind, Outcome};

const EVENTS_PER_SECOND: u32 = 10;
/// After so many of a table's decisions, only a sample is timed.
const ALL_TIMED: u32 = 10_000;
const TIMED_ONE_IN: usize = 32;
const MAX_CODE_LABELS: usize = 50;
/// The label of whatever is past a cap, or looks like text rather than a code.
const OTHER: &str = "other";
const OUTCOMES: [&str; 4] = ["dropped", "recorded", "retried", "escalated"];

pub(crate) fn describe_metrics() {
    describe_counter!("remand_records_total", "Records seen, good and bad.");
    describe_counter!(
        "remand_failures_total",
        "Failures, by what became of them; retries among them."
    );
    describe_counter!("remand_outcomes_total", "The same for all codes together, starting at 0.");
    describe_counter!("remand_repairs_total", "Records that went through after edits.");
    describe_counter!("remand_policy_faults_total", "Failures on which the policy itself broke.");
    describe_counter!("remand_store_evicted_total", "Error rows removed for max_size.");
    describe_histogram!("remand_decision_seconds", "The time that a policy takes to decide.");
    describe_gauge!("remand_budget_used_ratio", "The share of the error budget that is spent.");
    describe_gauge!("remand_store_bytes", "The size of this writer's rows, which max_size limits.");
    describe_gauge!("remand_waiting_rows", "Rows that wait for their next attempt, or their turn.");
    describe_gauge!("remand_waiting_oldest_seconds", "The age of the oldest of them.");
    describe_gauge!("remand_source_lag_records", "Records that the source has yet to give.");
    describe_gauge!("remand_forward_lag_rows", "Rows and changes that wait to be forwarded.");
    describe_counter!("remand_forward_failures_total", "Deliveries that the target did not take.");
    counter!("remand_store_evicted_total").increment(0);
}

pub(super) struct Telemetry {
    label: String,
    /// Registered at their first use, which is after the embedder has installed its recorder.
    decision_time: OnceLock<Histogram>,
    timed: AtomicU32,
    budget_used: OnceLock<Gauge>,
    counters: OnceLock<Counters>,
    /// Sorted by code, then by outcome. Most tables have one or two, too few for a map's first node.
    failures: Mutex<Vec<(Box<str>, [Counter; 4])>>,
    lag: Mutex<Option<u64>>,
    notices: Throttle,
    warnings: Throttle,
}

pub(super) struct Stopwatch {
    start: Instant,
    stands_for: usize,
}

/// The counters whose labels are known from the start. Prometheus sees no increase in a series
/// that is born at 1, so all of them are registered together, at 0.
struct Counters {
    records: Counter,
    repairs: Counter,
    outcomes: [Counter; 4],
    faults: [(FaultKind, Counter); 8],
}

impl Counters {
    fn register(table: &str) -> Counters {
        let table = || table.to_owned();
        let outcome =
            |outcome| counter!("remand_outcomes_total", "table" => table(), "outcome" => outcome);
        let fault = |kind: FaultKind| counter!("remand_policy_faults_total", "table" => table(), "kind" => kind.as_str());
        Counters {
            records: counter!("remand_records_total", "table" => table()),
            repairs: counter!("remand_repairs_total", "table" => table()),
            outcomes: OUTCOMES.map(outcome),
            faults: FaultKind::OF_POLICIES.map(|kind| (kind, fault(kind))),
        }
    }
}

impl Telemetry {
    pub(super) fn new(table: &str, has_own_label: bool) -> Telemetry {
        let label = if has_own_label { table } else { OTHER };
        // Exporters disagree on how to escape these.
        let label = label.replace(|it: char| it.is_control() || matches!(it, '"' | '\\'), "_");
        // For a recorder that is there already, so that it shows a table that has seen nothing.
        Counters::register(&label);
        Telemetry {
            label,
            lag: Mutex::new(None),
            decision_time: OnceLock::new(),
            timed: AtomicU32::new(0),
            budget_used: OnceLock::new(),
            counters: OnceLock::new(),
            failures: Mutex::default(),
            notices: Throttle::default(),
            warnings: Throttle::default(),
        }
    }

    #[inline]
    fn counters(&self) -> &Counters {
        self.counters.get_or_init(|| Counters::register(&self.label))
    }

    /// `None` if this decision is not one of those that are timed.
    #[inline]
    pub(super) fn start_decision(&self) -> Option<Stopwatch> {
        let stands_for = match self.timed.load(Relaxed) {
            ..ALL_TIMED => Some(1).inspect(|_| _ = self.timed.fetch_add(1, Relaxed)),
            _ => (fastrand::usize(..TIMED_ONE_IN) == 0).then_some(TIMED_ONE_IN),
        };
        stands_for.map(|stands_for| Stopwatch { start: Instant::now(), stands_for })
    }

    pub(super) fn decided(&self, Stopwatch { start, stands_for }: Stopwatch) {
        let took = start.elapsed();
        let register = || histogram!("remand_decision_seconds", "table" => self.label.clone());
        self.decision_time.get_or_init(register).record_many(took, stands_for);
    }

    pub(super) fn saw_records(&self, count: u64) {
        self.counters().records.increment(count);
    }

    pub(super) fn budget(&self, ledger: &Ledger, rules: &BudgetRules) {
        if let Some(used) = ledger.budget_used(rules) {
            let register = || gauge!("remand_budget_used_ratio", "table" => self.label.clone());
            self.budget_used.get_or_init(register).set(used);
        }
    }

    pub(super) fn waiting(&self, rows: u64, oldest: Duration) {
        gauge!("remand_waiting_rows", "table" => self.label.clone()).set(rows as f64);
        gauge!("remand_waiting_oldest_seconds", "table" => self.label.clone()).set(oldest);
    }

    pub(super) fn report_lag(&self, records: u64) {
        *self.lag.lock() = Some(records);
        gauge!("remand_source_lag_records", "table" => self.label.clone()).set(records as f64);
    }

    pub(super) fn lag(&self) -> Option<u64> {
        *self.lag.lock()
    }

    pub(super) fn repaired(&self, records: u64) {
        self.counters().repairs.increment(records);
    }

    pub(super) fn policy_logged(&self, table: &str, line: &str) {
        if enabled!(Level::INFO)
            && let Some(suppressed) = self.notices.admit()
        {
            info!(?table, ?line, suppressed, "the policy logged");
        }
    }

    pub(super) fn settled(&self, verdict: &Verdict<'_>, outcome: &Outcome, ledger: &Ledger) {
        self.count_failure(&verdict.failure.code, outcome);
        self.budget(ledger, &verdict.active.rules.budget);
        if let Err(fault) = verdict.decided {
            let faults = self.counters().faults.iter().filter(|(kind, _)| *kind == fault.kind());
            faults.for_each(|(_, counter)| counter.increment(1));
        }
        self.log(verdict, outcome);
    }

    fn count_failure(&self, code: &str, outcome: &Outcome) {
        let index = match outcome {
            Outcome::Dropped => 0,
            Outcome::Recorded(_) => 1,
            Outcome::Retry(_) => 2,
            Outcome::Escalated(_) => 3,
        };
        let mut by_code = self.failures.lock();
        self.counters().outcomes[index].increment(1);
        if let Ok(place) = by_code.binary_search_by_key(&code, |it| &it.0) {
            return by_code[place].1[index].increment(1);
        }
        let is_code = code.len() <= 64
            && code.bytes().all(|it| it.is_ascii_alphanumeric() || b"._-".contains(&it));
        let code = if is_code && by_code.len() < MAX_CODE_LABELS { code } else { OTHER };
        let register = |outcome: &str| {
            let labels = [("table", &*self.label), ("code", code), ("outcome", outcome)];
            counter!("remand_failures_total", &labels.map(|(key, value)| (key, value.to_owned())))
        };
        let place = by_code.binary_search_by_key(&code, |it| &it.0).unwrap_or_else(|place| {
            by_code.reserve_exact(1);
            by_code.insert(place, (code.into(), OUTCOMES.map(register)));
            place
        });
        by_code[place].1[index].increment(1);
    }

    /// Names are logged with `?`, which escapes what could forge a line.
    fn log(&self, verdict: &Verdict<'_>, outcome: &Outcome) {
        let (table, code, attempt) =
            (verdict.context.table, &*verdict.failure.code, verdict.context.attempt);
        let fault = verdict.decided.as_ref().err().map(|fault| fault.kind().as_str());
        let warns = match outcome {
            Outcome::Retry(retry) => retry.edits.is_empty() && !retry.parks,
            Outcome::Escalated(_) => true,
            Outcome::Dropped | Outcome::Recorded(_) => fault.is_some(),
        };
        let admitted = match warns {
            true => enabled!(Level::WARN).then(|| self.warnings.admit()),
            false => enabled!(Level::INFO).then(|| self.notices.admit()),
        };
        let Some(suppressed) = admitted.flatten() else { return };
        match outcome {
            Outcome::Dropped => info!(?table, ?code, suppressed, "dropped"),
            Outcome::Recorded(row) if warns => {
                warn!(?table, ?code, %row, fault, suppressed, "the policy faulted")
            }
            Outcome::Recorded(row) => info!(?table, ?code, %row, suppressed, "recorded"),
            Outcome::Retry(retry) if warns => {
                warn!(?table, ?code, attempt, after = ?retry.after, suppressed, "retrying")
            }
            Outcome::Retry(retry) if retry.parks => {
                info!(?table, ?code, attempt, after = ?retry.after, suppressed, "parked")
            }
            Outcome::Retry(_) => info!(?table, ?code, attempt, suppressed, "retrying with edits"),
            Outcome::Escalated(escalation) => {
                warn!(?table, ?code, row = %escalation.row, fault, suppressed, "escalated")
            }
        }
    }
}

#[derive(Default)]
struct Throttle(Mutex<Second>);

#[derive(Default)]
struct Second {
    start: Option<Instant>,
    admitted: u32,
    suppressed: u64,
}

impl Throttle {
    /// If an event may go out: how many were held back before it, if any.
    fn admit(&self) -> Option<Option<u64>> {
        let (now, mut second) = (Instant::now(), self.0.lock());
        if second.start.is_none_or(|start| now - start >= Duration::from_secs(1)) {
            (second.start, second.admitted) = (Some(now), 0);
        }
        if second.admitted == EVENTS_PER_SECOND {
            second.suppressed += 1;
            return None;
        }
        second.admitted += 1;
        Some(Some(std::mem::take(&mut second.suppressed)).filter(|count| *count > 0))
    }
}
