//! One failure's way from the policy to its outcome. Nothing here waits.

use std::cell::LazyCell;
use std::sync::Arc;

use remand_abi::{Decision, Input};
use tokio::time::Instant;

use super::ledger::Ledger;
use super::row::Verdict;
use super::telemetry::Telemetry;
use crate::error::Result;
use crate::guard::{self, Action, BudgetRules, Facts};
use crate::profile::ActiveProfile;
use crate::shadow::{Disagreements, Dissent};
use crate::{
    Attempts, Context, Escalation, EscalationKind, Failure, Fault, FaultKind, Outcome, Policy,
    Retry, RowId, Status,
};

type Decided = std::result::Result<Decision, Fault>;

/// What a table keeps through every change of its policy.
pub(super) struct Desk {
    pub(super) table: String,
    pub(super) ledger: Ledger,
    pub(super) telemetry: Telemetry,
    pub(super) disagreements: Arc<Disagreements>,
}

/// A failure, with the policy that is to decide it.
#[derive(Clone, Copy)]
pub(super) struct Case<'a> {
    pub(super) active: &'a ActiveProfile,
    pub(super) failure: &'a Failure<'a>,
    pub(super) operator: &'a str,
    /// Whether the record has a row already, and has spent the budget once.
    pub(super) is_replay: bool,
    /// Whether it has a row already, and has not.
    pub(super) is_waiting: bool,
    /// The jitter of its delay, if it may wait in the error table.
    pub(super) parking_jitter: Option<f64>,
}

impl<'a> Case<'a> {
    #[inline]
    pub(super) fn new(active: &'a ActiveProfile, failure: &'a Failure<'a>) -> Case<'a> {
        let operator = failure.operator;
        Case {
            active,
            failure,
            operator,
            is_replay: false,
            is_waiting: false,
            parking_jitter: None,
        }
    }
}

pub(super) struct Settled {
    pub(super) outcome: Outcome,
    pub(super) spent_budget: bool,
    pub(super) faulted: bool,
}

/// Gives the budget back if a record's row is not kept, whether by an error or by a panic.
struct Refund<'a>(Option<&'a Ledger>);

impl Drop for Refund<'_> {
    fn drop(&mut self) {
        self.0.into_iter().for_each(Ledger::refund);
    }
}

impl Desk {
    /// `keep` is given the verdict of a record that needs a row, or has one, and returns its id. For
    /// one that is to be parked, the id is not used.
    #[inline]
    pub(super) fn settle(
        &self,
        Case { active, failure, operator, is_replay, is_waiting, parking_jitter }: Case<'_>,
        attempts: &mut Attempts,
        keep: impl FnOnce(&Verdict<'_>) -> Result<RowId>,
    ) -> Result<Settled> {
        // To read the clock costs a tenth of all this, and most failures need no time.
        let (ledger, rules, clock) = (&self.ledger, &active.rules, LazyCell::new(Instant::now));
        let now = || *clock;
        let context = Context { replay: is_replay, ..self.context(attempts, now) };

        let input = Input { operator, ..failure.input(&context, rules.max_payload) };
        let decided = self.ask_policy(active, &input);
        if let Some(fault) = host_failure(&decided) {
            return Err(fault.host_error(&active.policy.loaded.name));
        }
        (attempts.failed, attempts.due) = (context.attempt, None);

        let redacts = |decision: &Decision| decision.redacted_payload().is_some();
        let facts = Facts {
            decision: decided.as_ref().ok(),
            class: failure.class,
            has_payload: failure.payload.is_some(),
            can_park: parking_jitter.is_some() && !decided.as_ref().is_ok_and(redacts),
            context: &context,
            retry: &rules.retry,
            on_policy_fault: rules.on_policy_fault,
        };
        let jitter = || parking_jitter.unwrap_or_else(fastrand::f64);
        let mut action = guard::judge(facts, jitter, || ledger.take_retry(facts.retry, now()));
        if !matches!(action, Action::Drop | Action::Record(_)) {
            attempts.start_clock(now());
        }
        let spent_budget = matches!(action, Action::Drop | Action::Record(_)) && !is_replay;
        if spent_budget && let Some(over) = ledger.spend(&rules.budget, now) {
            action = Action::Escalate(Some(over));
        }

        let verdict =
            Verdict { active, failure, operator, context: &context, decided: &decided, action };
        if let Some(shadow) = &active.shadow {
            self.ask_shadow(shadow, &input, &verdict);
        }
        let has_row = is_replay || is_waiting;
        let outcome = if let Action::Retry(after) | Action::Park(after) = action {
            let edits = facts.decision.map(|it| it.edits().to_vec()).unwrap_or_default();
            let parks = action == Action::Park(after);
            verdict.trace_edits(&mut attempts.repair);
            if parks {
                keep(&verdict)?;
            } else if !edits.is_empty() && !has_row {
                attempts.before_edits.get_or_insert_with(|| verdict.encoded(Status::Repaired));
            }
            attempts.due = Some(now() + after);
            Outcome::Retry(Retry { after, edits, parks })
        } else {
            let mut refund = Refund(spent_budget.then_some(ledger));
            let outcome = match action {
                Action::Drop if !has_row => Outcome::Dropped,
                _ => final_outcome(&verdict, keep(&verdict)?),
            };
            (refund.0, attempts.before_edits, attempts.repair) = (None, None, None);
            outcome
        };
        ledger.count(&outcome, decided.is_err());
        self.telemetry.settled(&verdict, &outcome, ledger);
        Ok(Settled { outcome, spent_budget, faulted: decided.is_err() })
    }

    /// The clock is read only for a record that has failed before.
    #[inline]
    pub(super) fn context(
        &self,
        attempts: &Attempts,
        now: impl FnOnce() -> Instant,
    ) -> Context<'_> {
        let recent = self.ledger.recent();
        Context {
            table: &self.table,
            attempt: attempts.failed.saturating_add(1),
            elapsed: attempts.elapsed(now),
            replay: false,
            accepts_edits: attempts.accepts_edits,
            recent_failures: recent.errors,
            recent_records: recent.records,
        }
    }

    pub(super) fn count_records(&self, records: u64, budget: &BudgetRules) {
        self.ledger.count_records(records, budget);
        self.telemetry.saw_records(records);
        // Good records are what brings a spent budget back down.
        if self.ledger.has_lost_records() {
            self.telemetry.budget(&self.ledger, budget);
        }
    }

    pub(super) fn count_repairs(&self, repairs: u64) {
        if repairs > 0 {
            self.ledger.count_repairs(repairs);
            self.telemetry.repaired(repairs);
        }
    }

    #[inline]
    fn ask_policy(&self, active: &ActiveProfile, input: &Input<'_>) -> Decided {
        let stopwatch = self.telemetry.start_decision();
        let decided = active.policy.pool.decide(input, |instance| {
            if !active.is_private() {
                let lines = instance.lines().iter();
                lines.for_each(|line| self.telemetry.policy_logged(input.table, line));
            }
        });
        stopwatch.into_iter().for_each(|stopwatch| self.telemetry.decided(stopwatch));
        decided
    }

    fn ask_shadow(&self, shadow: &Policy, input: &Input<'_>, ours: &Verdict<'_>) {
        let theirs = shadow.pool.decide(input, |_| {});
        if host_failure(&theirs).is_some() {
            return;
        }
        // A reason is for people, and changes nothing.
        let plain = |decided: &Decided| decided.clone().ok().map(|it| it.because(""));
        let agrees = theirs.is_ok() && plain(&theirs) == plain(ours.decided);
        self.ledger.count_shadow(agrees);
        // A replay's failures have been seen before, and a dry run must leave no trace.
        if !agrees && !ours.context.replay {
            self.disagreements.add(&Dissent {
                table: &self.table,
                shadow: &shadow.loaded.name,
                failure: ours.failure,
                said: [ours.decided, &theirs],
                is_private: ours.withholds_values() || shadow.loaded.redacts,
            });
        }
    }
}

#[inline]
fn host_failure(decided: &Decided) -> Option<&Fault> {
    decided.as_ref().err().filter(|fault| fault.kind() == FaultKind::Host)
}

/// The outcome of a failure that is not retried, whose row is `row`.
fn final_outcome(verdict: &Verdict<'_>, row: RowId) -> Outcome {
    match verdict.action {
        Action::Drop => Outcome::Dropped,
        Action::Escalate(why) => Outcome::Escalated(Escalation {
            kind: why.map_or(EscalationKind::Decided, |why| why.escalation_kind()),
            row,
            table: verdict.context.table.to_owned(),
            code: verdict.failure.code.to_string(),
            reason: verdict.reason().into_owned(),
        }),
        Action::Record(_) | Action::Retry(_) | Action::Park(_) => Outcome::Recorded(row),
    }
}
