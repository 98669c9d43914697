//! What the tests of an embedded engine share.

use remand::{Attempts, Class, Config, Engine, Failure, Filter, Operator, Origin, Outcome};
use remand_tests::Project;

pub(crate) fn config(project: &Project) -> Config {
    Config::load(project.path("remand.toml")).unwrap()
}

pub(crate) fn open(project: &Project) -> Engine {
    Engine::open(config(project)).unwrap()
}

pub(crate) fn bad() -> Failure<'static> {
    Failure::new(Class::Data, "cast.invalid", "not a number")
        .payload("7,n/a")
        .column("amount", "n/a")
}

pub(crate) fn at(sequence: u64) -> Failure<'static> {
    bad().origin(Origin::sequence("p", sequence))
}

pub(crate) fn timeout() -> Failure<'static> {
    Failure::new(Class::Transient, "sink.timeout", "slow")
}

#[track_caller]
pub(crate) fn record(operator: &mut Operator, failure: &Failure<'_>) {
    let outcome = operator.handle(failure, &mut Attempts::new()).unwrap();
    assert!(matches!(outcome, Outcome::Recorded(_)), "{outcome:?}");
}

/// Each row as `operator:sequence`.
pub(crate) fn rows(engine: &Engine) -> Vec<String> {
    let rows = engine.errors().rows(&Filter::new()).map(Result::unwrap);
    rows.map(|it| format!("{}:{}", it.operator.unwrap_or_default(), it.sequence.unwrap_or(0)))
        .collect()
}
