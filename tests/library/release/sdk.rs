//! `remand-policy`, as a policy and its native tests use it.

use std::time::Duration;

use remand_policy::{
    Backoff, Class, Column, Decision, DecisionKind, Edit, Failure, FailureBuilder, Policy,
    Severity, export_policy, log, matches_pattern,
};

const SECOND: Duration = Duration::from_secs(1);

#[derive(serde::Deserialize)]
struct Masking {
    keep_bytes: usize,
}

impl Policy for Masking {
    const REDACTS: bool = true;

    fn check(&self) -> Result<(), String> {
        if self.keep_bytes > 0 { Ok(()) } else { Err("keep_bytes must not be 0".into()) }
    }

    /// The match has no wildcard: a policy may rely on there being three classes.
    fn decide(&self, failure: &Failure) -> Decision {
        log(failure.code());
        match failure.class() {
            Class::Data if matches_pattern("sink.*", failure.code()) => Decision::drop("resent"),
            Class::Data => Decision::record()
                .because(String::from("masked"))
                .truncate(self.keep_bytes)
                .with_severity(Severity::Warn)
                .redact_payload("***")
                .redact_message("hidden"),
            Class::Transient => Decision::retry(Backoff::NONE).set("a", "1").set_null("b"),
            Class::Fatal => Decision::escalate("needs a person"),
        }
    }
}

export_policy!(Masking);

/// With only what the trait demands.
#[derive(serde::Deserialize)]
struct Plain;

impl Policy for Plain {
    fn decide(&self, _: &Failure) -> Decision {
        Decision::record()
    }
}

#[test]
fn a_policy_makes_each_decision() {
    let policy = Masking { keep_bytes: 2 };
    assert_eq!([policy.check(), Plain.check()], [Ok(()), Ok(())]);
    assert_eq!([Masking::REDACTS, Plain::REDACTS], [true, false]);
    let decide = |class, code| policy.decide(&Failure::builder(class, code).build());
    assert_eq!(decide(Class::Data, "sink.unique").kind(), DecisionKind::Drop);
    assert_eq!(decide(Class::Fatal, "x").kind(), DecisionKind::Escalate);

    let kept = decide(Class::Data, "x");
    assert_eq!((kept.kind(), kept.reason()), (DecisionKind::Record, "masked"));
    assert_eq!((kept.keep_bytes(), kept.severity()), (Some(2_usize), Some(Severity::Warn)));
    assert_eq!(
        (kept.redacted_payload(), kept.redacted_message()),
        (Some(&b"***"[..]), Some("hidden"))
    );

    // The library and the SDK have the same type.
    let retry: remand::Decision = decide(Class::Transient, "x");
    assert_eq!((retry.kind(), retry.backoff()), (DecisionKind::Retry, Some(Backoff::NONE)));
    let edits = retry.edits().iter().map(|edit: &Edit| (edit.field(), edit.value()));
    assert_eq!(Vec::from_iter(edits), [("a", Some("1")), ("b", None)]);

    assert_eq!(Backoff::fixed(SECOND).delay(9_u32), SECOND);
    let growing = Backoff::exponential(SECOND).up_to(3 * SECOND);
    assert_eq!([1, 2, 3].map(|attempt| growing.delay(attempt).as_secs()), [1, 2, 3]);
}

#[test]
fn a_failure_has_all_that_it_was_built_with() {
    let builder: FailureBuilder<'_> = Failure::builder(Class::Data, "x")
        .table("t")
        .job("nightly")
        .operator("load")
        .stage("cast")
        .message("it is bad")
        .attempt(2_u32)
        .accepts_edits(false)
        .payload(b"7,")
        .payload_len(5_u64)
        .recent_failures(3_u64)
        .recent_records(4_u64)
        .column("amount", "n/a")
        .attribute("key", "value")
        .origin("in.csv", 6_u64)
        .elapsed(SECOND)
        .replay();
    let it: Failure = builder.build();
    assert_eq!([it.code(), it.table(), it.stage(), it.message()], ["x", "t", "cast", "it is bad"]);
    assert_eq!([it.job(), it.operator(), it.source()], ["nightly", "load", "in.csv"].map(Some));
    assert_eq!((it.payload(), it.position()), (Some(&b"7,"[..]), Some(6_u64)));
    assert_eq!([it.payload_len(), it.recent_failures(), it.recent_records()], [5_u64, 3, 4]);
    assert_eq!((it.attempt(), it.elapsed()), (2_u32, SECOND));
    assert_eq!((it.is_replay(), it.accepts_edits()), (true, false));
    assert_eq!(
        (it.attributes().next(), it.attribute("key")),
        (Some(("key", "value")), Some("value"))
    );
    let column: Column<'_> = it.columns().next().unwrap();
    assert_eq!((column.name(), column.value(), column.is_truncated()), ("amount", "n/a", false));
    assert_eq!(builder.without_payload().build().payload(), None);
}

#[test]
fn the_words_are_as_they_were() {
    use DecisionKind::{Drop, Escalate, Record, Retry};

    let classes = [Class::Data, Class::Transient, Class::Fatal];
    assert_eq!(classes.map(Class::as_str), ["data", "transient", "fatal"]);
    let severities = [Severity::Warn, Severity::Error, Severity::Critical];
    assert_eq!(severities.map(Severity::as_str), ["warn", "error", "critical"]);
    let kinds = [Drop, Retry, Record, Escalate];
    assert_eq!(kinds.map(DecisionKind::as_str), ["drop", "retry", "record", "escalate"]);
    assert_eq!(kinds.map(|kind| kind as u8), [1, 2, 3, 4]);
    assert_eq!(kinds.map(|kind| kind.to_string().parse::<DecisionKind>().unwrap()), kinds);
}
