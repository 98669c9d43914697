//! A `Policy` that is tried with no store.

use std::time::Duration;

use remand::{
    Backoff, Class, Config, Context, DecisionKind, EscalationKind, Failure, Fault, FaultKind,
    ModuleInfo, Policy, Trial,
};
use serde_json::{Map, Value};

use super::bad;

#[test]
fn a_policy_is_inspected_and_tried() {
    let config = Config::default();
    let policy = Policy::open(&config, "t").unwrap();
    let ModuleInfo { abi, sha256, size, imports, problem, .. } =
        ModuleInfo::read(&config, "t", "builtin:standard").unwrap();
    assert_eq!((abi, sha256, problem), (Some(1_u32), policy.sha256(), None::<String>));
    assert!(size > 0_u64 && imports.contains(&"remand.report_panic".to_owned()));

    let mut context = Context::new("t");
    (context.table, context.attempt, context.elapsed) = ("t", 2_u32, Duration::ZERO);
    (context.replay, context.accepts_edits) = (true, false);
    (context.recent_failures, context.recent_records) = (1_u64, 2_u64);
    let Trial { decision, fuel, logs, .. } =
        policy.trial(&Failure::new(Class::Transient, "x", ""), &context);
    assert!(decision.unwrap().backoff().is_some_and(|backoff| backoff != Backoff::NONE));
    assert!(fuel > 0_u64 && logs == Vec::<String>::new());

    let settings = Map::from_iter([("keep_bytes".to_owned(), Value::from(2))]);
    let candidate = Policy::candidate(&config, "t", "builtin:standard", Some(settings)).unwrap();
    let decision = candidate.trial(&bad("x"), &context).decision.unwrap();
    assert_eq!((decision.kind(), decision.keep_bytes()), (DecisionKind::Record, Some(2)));
}

#[test]
fn the_kinds_of_fault_and_escalation_are_as_they_were() {
    use EscalationKind::{Decided, Fatal, NoPayload, OverBudget, PolicyFault, RetriesExhausted};
    use FaultKind::{BadAnswer, Fuel, LogFlood, Memory, Panic, Stack, Suspended, Trap};

    let _: fn(&Fault) -> FaultKind = Fault::kind;
    let faults = [Fuel, Memory, Stack, Panic, Trap, BadAnswer, LogFlood, Suspended];
    assert_eq!(
        faults.map(FaultKind::as_str),
        ["fuel", "memory", "stack", "panic", "trap", "bad_answer", "log_flood", "suspended"]
    );
    let escalations = [Decided, Fatal, NoPayload, RetriesExhausted, PolicyFault, OverBudget];
    assert_eq!(escalations.map(|kind| kind as u8), [0, 1, 2, 3, 4, 5]);
}
