//! A seeded executor that meets every decision, faults, a full store and restarts, and must still
//! account for each record exactly once.

use fastrand::Rng;
use remand::{Attempts, Config, Error, Mark, Origin, Outcome, Policy, Size};

use crate::support::{Embedded, bad, outage, probe, sized};

const RECORDS: u64 = 400;
const ORDERS: [&str; 7] =
    ["!drop", "!record", "!truncate", "!retry", "!escalate", "!panic", "!loop"];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fate {
    Written,
    Recorded,
    Dropped,
}

struct Executor {
    it: Embedded,
    rng: Rng,
    /// By record. Only those before the checkpoint survive a restart.
    fates: Vec<Fate>,
    checkpoint: (usize, Mark),
    refusals: u32,
}

impl Executor {
    fn process(&mut self) -> Result<Fate, Error> {
        let (line, mut attempts) = (self.fates.len() as u64, Attempts::new());
        self.it.table.count_records(1);
        while self.rng.bool() {
            let order = ORDERS[self.rng.usize(..ORDERS.len())];
            let failure = if self.rng.u8(..4) == 0 { outage(order) } else { bad(order) };
            match self
                .it
                .table
                .handle(&failure.origin(Origin::line("source", line)), &mut attempts)?
            {
                Outcome::Dropped => return Ok(Fate::Dropped),
                // An operator has looked at the escalation, and passed its record by.
                Outcome::Recorded(_) | Outcome::Escalated(_) => return Ok(Fate::Recorded),
                Outcome::Retry(_) => {}
            }
        }
        Ok(Fate::Written)
    }

    fn limit_store(&self, max_size: u64) {
        let mut config = config(&self.it);
        config.store.max_size = Size::from(max_size);
        self.it.engine.reload(config).unwrap();
    }

    fn restart(mut self) -> Executor {
        let it = Embedded::open(self.it.close());
        self.fates.truncate(self.checkpoint.0);
        it.table.rewind(self.checkpoint.1, None).unwrap();
        Executor { it, ..self }
    }

    fn step(mut self) -> Executor {
        match self.rng.u8(..100) {
            0 => return self.restart(),
            1..3 => self.limit_store(1),
            3..12 => self.checkpoint = (self.fates.len(), self.it.engine.sync().unwrap()),
            _ => match self.process() {
                Ok(fate) => self.fates.push(fate),
                Err(Error::StoreFull { .. }) => {
                    self.refusals += 1;
                    self.limit_store(1 << 30);
                }
                Err(other) => panic!("{other}"),
            },
        }
        self
    }
}

fn config(it: &Embedded) -> Config {
    Config::load(it.project.path("remand.toml")).unwrap()
}

#[test]
fn every_record_is_written_recorded_or_dropped_exactly_once() {
    // After each restart, the first endless loop is measured with the fuel for setting up.
    let limits = "limits = { fuel = 100000, setup_fuel = 1000000 }";
    let keys = probe(&format!("on_policy_fault = 'record'\nretry.max_attempts = 2\n{limits}"));
    let _keeps_the_module_compiled = Policy::open(&config(&Embedded::new(&keys)), "t").unwrap();
    for seed in 0..sized(8, 200) {
        let it = Embedded::new(&keys);
        let checkpoint = (0, it.engine.sync().unwrap());
        let mut executor =
            Executor { it, rng: Rng::with_seed(seed), fates: Vec::new(), checkpoint, refusals: 0 };
        while (executor.fates.len() as u64) < RECORDS {
            executor = executor.step();
        }
        let Executor { it, fates, refusals, .. } = executor;
        let recorded: Vec<u64> =
            (0..).zip(&fates).filter(|(_, fate)| **fate == Fate::Recorded).map(|it| it.0).collect();
        let stored: Vec<u64> =
            Embedded::open(it.close()).rows().iter().filter_map(|row| row.line).collect();
        assert_eq!(stored, recorded, "seed {seed}");
        assert!(
            refusals > 0 && fates.contains(&Fate::Dropped) && fates.contains(&Fate::Written),
            "seed {seed}"
        );
    }
}
