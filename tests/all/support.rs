//! What the tests of the library share, beside what all tests do.

use remand::{
    Attempts, Class, Config, Context, Engine, Failure, Filter, Outcome, Policy, Row, Table,
};
use remand_tests::Project;
pub(crate) use remand_tests::manual::blocks;
pub(crate) use remand_tests::support::*;

/// An engine in this process, and its table `t`.
pub(crate) struct Embedded {
    pub(crate) engine: Engine,
    pub(crate) table: Table,
    pub(crate) project: Project,
}

impl Embedded {
    pub(crate) fn new(table: &str) -> Embedded {
        Embedded::open(Project::new(&format!("[tables.t]\n{table}")))
    }

    pub(crate) fn open(project: Project) -> Embedded {
        let engine = open(&project).unwrap();
        Embedded { table: engine.table("t").unwrap(), engine, project }
    }

    pub(crate) fn close(self) -> Project {
        self.project
    }

    pub(crate) fn handle(&self, failure: &Failure<'_>) -> Outcome {
        self.table.handle(failure, &mut Attempts::new()).unwrap()
    }

    /// The row that a failure leaves.
    #[track_caller]
    pub(crate) fn row_of(&self, failure: &Failure<'_>) -> Row {
        let id = match self.handle(failure) {
            Outcome::Recorded(id) => id,
            Outcome::Escalated(cause) => cause.row(),
            other => panic!("{other:?} leaves no row"),
        };
        self.engine.errors().get(id).unwrap().unwrap()
    }

    pub(crate) fn rows(&self) -> Vec<Row> {
        self.engine.errors().rows(&Filter::new()).map(Result::unwrap).collect()
    }
}

/// The shared `loader`, but where the table names no policy or settings, a small module stands in
/// for the default one. Compiling that is most of what a short load costs.
pub(crate) fn loader(table: &str, load: &str) -> Project {
    let project = remand_tests::support::loader(table, load);
    if !["policy", "settings"].iter().any(|key| table.contains(key)) {
        project.write("stand-in.wasm", wat::parse_str(include_str!("stand_in.wat")).unwrap());
        let config = project.read("remand.toml");
        project.write("remand.toml", format!("defaults.policy = 'stand-in.wasm'\n{config}"));
    }
    project
}

#[test]
fn the_stand_in_decides_as_the_default_policy_does() {
    let project = loader("", "");
    let configs = [Config::load(project.path("remand.toml")).unwrap(), Config::default()];
    let policies = configs.map(|config| Policy::open(&config, "t").unwrap());
    assert_ne!(policies[0].sha256(), policies[1].sha256());
    for class in [Class::Data, Class::Transient, Class::Fatal] {
        let (failure, context) = (Failure::new(class, "x", ""), Context::new("t"));
        let [ours, default] = policies.each_ref().map(|it| it.trial(&failure, &context).decision);
        assert_eq!(ours.unwrap(), default.unwrap());
    }
}

pub(crate) fn open(project: &Project) -> Result<Engine, remand::Error> {
    Engine::open(Config::load(project.path("remand.toml"))?)
}

pub(crate) fn bad(code: &str) -> Failure<'_> {
    Failure::new(Class::Data, code, "it is bad").payload("7,anvil,n/a")
}

pub(crate) fn outage(code: &str) -> Failure<'_> {
    Failure::new(Class::Transient, code, "it is down")
}

pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
