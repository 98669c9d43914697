use proptest::prelude::*;

use super::*;

const RULES: RetryRules = RetryRules {
    max_attempts: u32::MAX,
    max_delay: Duration::from_secs(30),
    max_elapsed: Duration::from_secs(300),
    burst: 1,
    per_second: 0.0,
};

fn facts<'a>(decision: Option<&'a Decision>, class: Class, context: &'a Context<'a>) -> Facts<'a> {
    Facts {
        decision,
        class,
        has_payload: true,
        can_park: false,
        context,
        retry: &RULES,
        on_policy_fault: OnPolicyFault::Record,
    }
}

fn delay(backoff: Backoff, attempt: u32, jitter: f64) -> Duration {
    let (decision, context) = (Decision::retry(backoff), Context { attempt, ..Context::new("t") });
    match judge(facts(Some(&decision), Class::Transient, &context), || jitter, || true) {
        Action::Retry(delay) => delay,
        other => panic!("{other:?}"),
    }
}

#[test]
fn backoff_does_not_overflow() {
    let backoff = Backoff::exponential(Duration::from_millis(100));
    for attempt in [64, 65, 1000, u32::MAX - 1] {
        assert_eq!(delay(backoff, attempt, 0.0), RULES.max_delay);
    }
    assert_eq!(backoff.up_to(RULES.max_delay).delay(u32::MAX), RULES.max_delay);
}

#[test]
fn jitter_does_not_vanish_at_the_cap() {
    assert_eq!(delay(Backoff::fixed(Duration::MAX), 1, 1.0), RULES.max_delay / 2);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_delay_is_above_zero_within_the_cap_and_never_shrinks(
        first in prop_oneof![0..5000u64, any::<u64>()],
        attempt in prop_oneof![1..80u32, 1..u32::MAX - 1],
        jitter in 0.0..=1.0f64,
    ) {
        let backoff = Backoff::exponential(Duration::from_micros(first));
        let (this, next) = (delay(backoff, attempt, jitter), delay(backoff, attempt + 1, jitter));
        prop_assert!(MIN_DELAY <= this && this <= next && next <= RULES.max_delay);
    }
}

#[test]
fn a_fatal_failure_escalates_whatever_the_policy_says() {
    let context = Context::new("t");
    let decisions = [Decision::drop(""), Decision::record(), Decision::retry(Backoff::NONE)];
    for decision in decisions.iter().map(Some).chain([None]) {
        let action = judge(facts(decision, Class::Fatal, &context), || 0.0, || true);
        assert!(matches!(action, Action::Escalate(Some(_))), "{decision:?}: {action:?}");
    }
}

#[test]
fn a_failure_without_a_payload_is_never_dropped_or_recorded() {
    let context = Context::new("t");
    let decisions = [Decision::drop(""), Decision::record(), Decision::retry(Backoff::NONE)];
    for decision in decisions.iter().map(Some).chain([None]) {
        let facts = Facts { has_payload: false, ..facts(decision, Class::Data, &context) };
        assert!(
            matches!(judge(facts, || 0.0, || false), Action::Escalate(Some(_))),
            "{decision:?}"
        );
    }
}

#[test]
fn the_last_delay_ends_with_the_time_allowed() {
    let decision = Decision::retry(Backoff::fixed(Duration::from_secs(20)));
    let at = |seconds, class| {
        let context = Context { elapsed: Duration::from_secs(seconds), ..Context::new("t") };
        judge(facts(Some(&decision), class, &context), || 0.0, || true)
    };
    let cap = Some(Override::MaxElapsed(RULES.max_elapsed));
    assert_eq!(at(295, Class::Data), Action::Retry(Duration::from_secs(5)));
    assert_eq!(at(300, Class::Data), Action::Record(cap));
    assert_eq!(at(300, Class::Transient), Action::Escalate(cap));
}

#[test]
fn edits_need_an_executor_that_accepts_them_and_spend_no_allowance() {
    let decision = Decision::retry(Backoff::NONE).set_null("a");
    let action = |accepts_edits| {
        let context = Context { accepts_edits, ..Context::new("t") };
        judge(facts(Some(&decision), Class::Data, &context), || 0.0, || false)
    };
    assert_eq!(action(true), Action::Retry(Duration::ZERO));
    assert_eq!(action(false), Action::Record(Some(Override::EditsNotAccepted)));
}

#[test]
fn a_parked_retry_spends_no_allowance_and_ends_as_a_row_whatever_its_class() {
    let (second, decision) = (Duration::from_secs(1), |backoff| Decision::retry(backoff));
    let action = |backoff, elapsed| {
        let (decision, context) = (decision(backoff), Context { elapsed, ..Context::new("t") });
        let facts = Facts { can_park: true, ..facts(Some(&decision), Class::Transient, &context) };
        judge(facts, || 0.0, || false)
    };
    assert_eq!(action(Backoff::fixed(second), second), Action::Park(second));
    assert_eq!(action(Backoff::NONE, second), Action::Record(Some(Override::RetryAllowance)));
    let cap = Some(Override::MaxElapsed(RULES.max_elapsed));
    assert_eq!(action(Backoff::fixed(second), RULES.max_elapsed), Action::Record(cap));
}
