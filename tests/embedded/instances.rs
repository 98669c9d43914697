//! An engine's instances are bounded, and idle ones go.

use remand::{Attempts, Class, Config, Engine, Failure, Outcome};
use remand_tests::wait_until;

use crate::alone::in_a_process_of_its_own;

/// Each instance reserves over 4 GiB of addresses, and nothing else here comes near that.
fn instances() -> u64 {
    let pages = std::fs::read_to_string("/proc/self/statm").unwrap();
    pages.split(' ').next().unwrap().parse::<u64>().unwrap() * 4096 / (4 << 30)
}

#[test]
fn twenty_thousand_tables_fail_and_their_instances_go_again() {
    in_a_process_of_its_own(|| {
        let mut config = Config::default();
        config.defaults.policy = Some("builtin:drop".into());
        let engine = Engine::without_store(config).unwrap();
        let failure = Failure::new(Class::Data, "cast.invalid", "bad").payload("x");
        let fail = |index: u32| {
            let table = engine.table(&format!("t{index}")).unwrap();
            assert_eq!(table.handle(&failure, &mut Attempts::new()).unwrap(), Outcome::Dropped);
        };
        (0..20_000).for_each(fail);
        assert!((100..1100).contains(&instances()), "{}", instances());
        wait_until("the idle instances are gone", || instances() <= 16);
        fail(0);
    });
}
