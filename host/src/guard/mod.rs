//! The host's own rules: a decision plus limits gives an action.
//!
//! Nothing here reads a clock, draws a random number or touches a disk. Deciding ([`judge`]),
//! pacing ([`RetryAllowance`]) and budgeting ([`Budget`]) are three separate things, and their
//! caller brings the time.

mod allowance;
mod budget;

use std::fmt;
use std::time::Duration;

use remand_abi::{Backoff, Class, Decision, DecisionKind};

pub(crate) use allowance::RetryAllowance;
pub(crate) use budget::{Budget, BudgetRules, Combine, Spent};

use crate::{Context, EscalationKind, OnPolicyFault};

const MIN_DELAY: Duration = Duration::from_millis(1);

#[derive(Debug, Clone, Copy)]
pub(crate) struct RetryRules {
    pub(crate) max_attempts: u32,
    pub(crate) max_delay: Duration,
    pub(crate) max_elapsed: Duration,
    pub(crate) burst: u32,
    pub(crate) per_second: f64,
}

/// What [`judge`] needs to know.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Facts<'a> {
    /// `None` after a fault.
    pub(crate) decision: Option<&'a Decision>,
    pub(crate) class: Class,
    pub(crate) has_payload: bool,
    /// Whether the record can wait in the error table.
    pub(crate) can_park: bool,
    pub(crate) context: &'a Context<'a>,
    pub(crate) retry: &'a RetryRules,
    pub(crate) on_policy_fault: OnPolicyFault,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Action {
    Drop,
    Retry(Duration),
    Park(Duration),
    Record(Option<Override>),
    Escalate(Option<Override>),
}

/// Why the host did not do as the policy said.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Override {
    Fatal,
    NoPayload,
    Fault,
    EditsNotAccepted,
    MaxAttempts(u32),
    MaxElapsed(Duration),
    RetryAllowance,
    MaxErrors(u64),
    MaxRatio { spent: Spent, max: f64 },
    Uncounted,
}

/// `jitter` gives a number from 0 to 1, and `take_retry` spends one of the table's retries.
pub(crate) fn judge(
    facts: Facts<'_>,
    jitter: impl FnOnce() -> f64,
    take_retry: impl FnOnce() -> bool,
) -> Action {
    let Some(decision) = facts.decision else {
        let goes_on = facts.on_policy_fault == OnPolicyFault::Record && facts.class != Class::Fatal;
        return record_if(goes_on && facts.has_payload, Override::Fault);
    };
    match decision.kind() {
        DecisionKind::Escalate => Action::Escalate(None),
        _ if facts.class == Class::Fatal => Action::Escalate(Some(Override::Fatal)),
        DecisionKind::Retry => retry(facts, decision, jitter(), take_retry).unwrap_or_else(|cap| {
            // An outage must not fill the error table with healthy records, unless they wait there.
            record_if(facts.can_park || facts.class == Class::Data && facts.has_payload, cap)
        }),
        _ if !facts.has_payload => Action::Escalate(Some(Override::NoPayload)),
        DecisionKind::Drop => Action::Drop,
        DecisionKind::Record => Action::Record(None),
    }
}

fn record_if(may_go_on: bool, why: Override) -> Action {
    if may_go_on { Action::Record(Some(why)) } else { Action::Escalate(Some(why)) }
}

fn retry(
    facts: Facts<'_>,
    decision: &Decision,
    jitter: f64,
    take_retry: impl FnOnce() -> bool,
) -> Result<Action, Override> {
    let Facts { context, retry, .. } = facts;
    let edits = !decision.edits().is_empty();
    if edits && !(context.accepts_edits && facts.has_payload) {
        return Err(Override::EditsNotAccepted);
    }
    if context.attempt >= retry.max_attempts {
        return Err(Override::MaxAttempts(context.attempt));
    }
    let time_left = retry.max_elapsed.saturating_sub(context.elapsed);
    if time_left < MIN_DELAY {
        return Err(Override::MaxElapsed(retry.max_elapsed));
    }
    let backoff = decision.backoff().unwrap_or(Backoff::NONE);
    let capped = backoff.delay(context.attempt).min(retry.max_delay);
    // Jitter goes on after the cap, so that it does not vanish there.
    let delay = capped.mul_f64(1.0 - jitter / 2.0).min(capped).min(time_left);
    // A repair is a new record rather than a second knock on the same door, so it is not paced.
    let repairs = edits && facts.class == Class::Data;
    if facts.can_park && !delay.is_zero() {
        Ok(Action::Park(delay))
    } else if repairs {
        Ok(Action::Retry(delay))
    } else if take_retry() {
        Ok(Action::Retry(delay.max(MIN_DELAY)))
    } else {
        Err(Override::RetryAllowance)
    }
}

impl Override {
    pub(crate) fn escalation_kind(self) -> EscalationKind {
        match self {
            Override::Fatal => EscalationKind::Fatal,
            Override::NoPayload => EscalationKind::NoPayload,
            Override::Fault => EscalationKind::PolicyFault,
            Override::MaxErrors(_) | Override::MaxRatio { .. } | Override::Uncounted => {
                EscalationKind::OverBudget
            }
            Override::EditsNotAccepted
            | Override::MaxAttempts(_)
            | Override::MaxElapsed(_)
            | Override::RetryAllowance => EscalationKind::RetriesExhausted,
        }
    }
}

impl fmt::Display for Override {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Override::Fatal => write!(f, "a fatal failure always escalates"),
            Override::NoPayload => {
                write!(f, "a failure without a payload can only be retried or escalated")
            }
            Override::Fault => write!(f, "the policy faulted"),
            Override::EditsNotAccepted => write!(f, "the executor cannot apply the retry's edits"),
            Override::MaxAttempts(attempts) => {
                write!(f, "retries ran out at attempt {attempts} (retry.max_attempts)")
            }
            Override::MaxElapsed(time) => {
                let time = humantime::format_duration(*time);
                write!(f, "retries ran out after {time} (retry.max_elapsed)")
            }
            Override::RetryAllowance => {
                write!(f, "the table's retries ran out (retry.burst and retry.per_second)")
            }
            Override::MaxErrors(max) => {
                write!(
                    f,
                    "over budget: more records failed than the {max} allowed (budget.max_errors)"
                )
            }
            Override::MaxRatio { spent: Spent { errors, records }, max } => write!(
                f,
                "over budget: {errors} of {records} records failed, more than {max} (budget.max_ratio)"
            ),
            Override::Uncounted => write!(
                f,
                "over budget: budget.max_ratio needs the executor to call Table::count_records"
            ),
        }
    }
}

#[cfg(test)]
mod tests;
