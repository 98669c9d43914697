//! A forked child works, or says at once why it cannot.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fork::{Fork, fork};
use remand::{Attempts, Class, Config, Engine, Failure, Filter};
use remand_tests::support::assert_has;
use remand_tests::{Project, wait_until};
use rustix::process::{Pid, WaitOptions, waitpid};

use crate::alone::in_a_process_of_its_own;

fn in_a_child(test: impl FnOnce()) {
    let Fork::Parent(child) = fork().unwrap() else {
        std::process::exit(catch_unwind(AssertUnwindSafe(test)).is_err().into());
    };
    let mut ended = None;
    wait_until("the child ends", || {
        ended = waitpid(Pid::from_raw(child), WaitOptions::NOHANG).unwrap();
        ended.is_some()
    });
    assert_eq!(ended.unwrap().1.exit_status(), Some(0));
}

fn record(engine: &Engine) -> Result<(), remand::Error> {
    let failure = Failure::new(Class::Data, "cast.invalid", "bad").payload("x");
    let _recorded = engine.table("t")?.handle(&failure, &mut Attempts::new())?;
    engine.sync().map(drop)
}

#[test]
fn a_child_opens_the_config_that_its_parent_has_checked() {
    in_a_process_of_its_own(|| {
        let project = Project::new("");
        let config = Config::load(project.path("remand.toml")).unwrap();
        config.check().unwrap();
        in_a_child(|| record(&Engine::open(config.clone()).unwrap()).unwrap());
        assert_eq!(Engine::open(config).unwrap().errors().rows(&Filter::new()).count(), 1);
    });
}

#[test]
fn a_child_of_a_process_with_a_store_is_refused_and_does_its_parent_no_harm() {
    in_a_process_of_its_own(|| {
        let project = Project::new("");
        let mut config = Config::load(project.path("remand.toml")).unwrap();
        let mut engine = Some(Engine::open(config.clone()).unwrap());
        config.store.writer = "child".into();
        in_a_child(|| {
            assert_has(record(&engine.take().unwrap()).unwrap_err(), "was forked");
            assert_has(Engine::open(config.clone()).unwrap_err(), "was forked");
            Engine::without_store(config).unwrap().table("t").unwrap();
        });
        let engine = engine.unwrap();
        record(&engine).unwrap();
        assert_eq!(engine.errors().rows(&Filter::new()).count(), 1);
    });
}
