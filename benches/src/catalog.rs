//! An engine as a stream engine has it: with very many tables, and with chores in a large store.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use remand::{Attempts, Config, Engine, Filter, Outcome, Table, TableConfig};

use crate::report::timed;
use crate::{Result, work};

/// Each of `count` tables fails once, and its handle is kept. Returns how many rows that made.
pub(crate) fn fail_once(dir: &Path, count: u64) -> Result<u64> {
    let (engine, payloads) = (Engine::open(work::config(dir))?, work::payloads(1));
    let mut tables = Vec::new();
    for index in 0..count {
        let table = engine.table(&format!("t{index}"))?;
        record(&table, &payloads[0])?;
        tables.push(table);
    }
    Ok(engine.errors().summary(&Filter::new())?.rows)
}

/// The longest of 1,000 swaps among 5,000 tables, and the longest decision of another meanwhile.
pub(crate) fn swap() -> Result<[Duration; 2]> {
    let engine = Engine::without_store(Config::default())?;
    let prepare = |policy: &str| {
        let mut keys = TableConfig::default();
        keys.policy = Some(policy.to_owned());
        engine.prepare(&keys, &[])
    };
    let (first, second) = (prepare("builtin:drop")?, prepare("builtin:escalate")?);
    for index in 0..5000 {
        engine.attach(&format!("t{index}"), &first)?;
    }
    let (other, payloads) = (engine.table("t4999")?, work::payloads(1));
    let drop_one = || {
        let outcome = other.handle(&work::failure(&payloads[0], 1), &mut Attempts::new())?;
        assert!(matches!(outcome, Outcome::Dropped));
        Ok(())
    };
    let (stall, swap) = longest_during(drop_one, || {
        (0..1000).try_fold(Duration::ZERO, |longest, index| {
            let (time, table) = timed(|| Ok(engine.attach(&format!("t{index}"), &second)?))?;
            assert_eq!(table.status().policy, "builtin:escalate");
            Ok(longest.max(time))
        })
    })?;
    Ok([swap, stall])
}

/// The longest `handle`, at 10,000 a second, while most of 1 GiB is purged and the rest compacted.
pub(crate) fn stall(dir: &Path) -> Result<Duration> {
    let (engine, payloads) = (Engine::open(work::config(dir))?, work::payloads(10_007));
    let (kept, purged) = (engine.table("kept")?, engine.table("purged")?);
    while engine.errors().status()?[0].bytes < 1 << 30 {
        for table in [&kept, &purged, &purged, &purged, &purged, &purged, &purged, &purged] {
            payloads.iter().try_for_each(|payload| record(table, payload))?;
        }
    }
    let paced = || {
        std::thread::sleep(Duration::from_micros(100));
        record(&kept, &payloads[0])
    };
    let purge = || Ok(engine.errors().purge(&Filter::new().table("purged"))?);
    let (stall, _) = longest_during(paced, purge)?;
    assert!(!dir.join("errors/writers/default/db-1").exists(), "nothing was compacted");
    Ok(stall)
}

fn record(table: &Table, payload: &str) -> Result<()> {
    let outcome = table.handle(&work::failure(payload, 1), &mut Attempts::new())?;
    assert!(matches!(outcome, Outcome::Recorded(_)));
    Ok(())
}

/// Repeats `call` on another thread until `work` ends, and returns its longest time.
fn longest_during<T>(
    call: impl Fn() -> Result<()> + Sync,
    work: impl FnOnce() -> Result<T>,
) -> Result<(Duration, T)> {
    call()?;
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let caller = scope.spawn(|| {
            let mut longest = Duration::ZERO;
            while !is_over.load(Relaxed) {
                longest = longest.max(timed(&call).map_err(|error| error.to_string())?.0);
            }
            Ok::<_, String>(longest)
        });
        let value = work();
        is_over.store(true, Relaxed);
        Ok((caller.join().map_err(|_| "the caller panicked")??, value?))
    })
}
