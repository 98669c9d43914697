//! The retry loop, its caps, and batches. Time is paused.

use std::cell::{Cell, RefCell};
use std::future::ready;
use std::time::Duration;

use remand::{Attempts, Class, Error, EscalationKind, Failure, Outcome};
use tokio::time::Instant;

use crate::support::{Embedded, assert_has, bad, outage, probe};

/// Runs a record that never succeeds, and counts its attempts.
async fn run_hopeless(it: &Embedded, failure: Failure<'_>) -> (Result<Option<()>, Error>, u32) {
    let attempts = Cell::new(0);
    let attempt = || ready(Err(attempts.replace(attempts.get() + 1)));
    (it.table.run(attempt, |_| failure.clone()).await, attempts.get())
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_ridden_out_with_growing_delays_and_leaves_no_row() {
    let (it, times) = (Embedded::new(""), RefCell::new(Vec::new()));
    let attempt = || {
        times.borrow_mut().push(Instant::now());
        ready(if times.borrow().len() < 6 { Err(()) } else { Ok("done") })
    };
    assert_eq!(it.table.run(attempt, |()| outage("down")).await.unwrap(), Some("done"));
    for (pair, full) in times.borrow().windows(2).zip([100, 200, 400, 800, 1600]) {
        assert!((full / 2..=full + 1).contains(&(pair[1] - pair[0]).as_millis()));
    }
    assert_eq!(it.rows(), []);
}

#[tokio::test(start_paused = true)]
async fn a_poison_record_ends_at_the_cap_and_its_row_says_so() {
    let it = Embedded::new(&probe("retry.max_attempts = 7"));
    assert!(matches!(run_hopeless(&it, bad("!retry")).await, (Ok(None), 7)));
    assert_eq!(it.rows()[0].attempts, 7);
    assert_has(&it.rows()[0].reason, "retry.max_attempts");
}

#[tokio::test(start_paused = true)]
async fn an_outage_that_outlasts_its_retries_escalates() {
    let (it, start) =
        (Embedded::new("retry = { max_attempts = 1000, max_elapsed = '1m' }"), Instant::now());
    let (Err(Error::Escalated(cause)), _) =
        run_hopeless(&it, outage("down").payload("healthy")).await
    else {
        panic!()
    };
    assert_eq!((cause.kind(), start.elapsed().as_secs()), (EscalationKind::RetriesExhausted, 60));
}

#[tokio::test(start_paused = true)]
async fn a_row_does_not_grow_with_its_attempts() {
    let it = Embedded::new(&probe("retry.max_attempts = 1000"));
    let megabyte = "m".repeat(1 << 20);
    let failure =
        Failure::new(Class::Data, "!retry", &megabyte).payload("x").column("a", &megabyte);
    assert_eq!(run_hopeless(&it, failure).await.1, 1000);
    assert!(it.engine.errors().status().unwrap()[0].bytes < 6000);
}

#[tokio::test(start_paused = true)]
async fn a_storm_spends_the_tables_retries_and_time_brings_them_back() {
    let it = Embedded::new(&probe("retry = { burst = 10, per_second = 2.0 }"));
    let granted =
        || (0..20).filter(|_| matches!(it.handle(&bad("!retry")), Outcome::Retry(_))).count();
    assert_eq!(granted(), 10);
    assert_has(&it.rows()[0].reason, "retry.burst");
    tokio::time::advance(Duration::from_secs(2)).await;
    assert_eq!(granted(), 4);
}

#[tokio::test(start_paused = true)]
async fn shutdown_interrupts_a_backoff() {
    let (it, start) = (Embedded::new(&probe("settings.delay_ms = 30000")), Instant::now());
    let shut_down = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        it.engine.shutdown();
    };
    let (ended, ()) = tokio::join!(run_hopeless(&it, bad("!retry")), shut_down);
    assert!(matches!(ended, (Err(Error::Shutdown), 1)));
    assert_eq!((start.elapsed().as_secs(), it.rows().len()), (1, 0));
}

#[test]
fn shutdown_interrupts_a_blocking_backoff() {
    let it = Embedded::new(&probe("settings.delay_ms = 30000"));
    let Ok(Outcome::Retry(retry)) = it.table.handle(&bad("!retry"), &mut Attempts::new()) else {
        panic!()
    };
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| it.table.back_off(&retry));
        it.engine.shutdown();
        assert!(matches!(waiting.join().unwrap(), Err(Error::Shutdown)));
    });
}

#[tokio::test(start_paused = true)]
async fn a_batch_loses_only_its_bad_records_even_through_outages() {
    let it = Embedded::new("");
    let records: Vec<String> = (0..1000).map(|id| format!("{id}")).collect();
    let (calls, written) = (Cell::new(0), RefCell::new(Vec::new()));
    let write = |records: &[String]| {
        ready(match calls.replace(calls.get() + 1) % 5 {
            4 => Err(Class::Transient),
            _ if records.iter().any(|record| record.ends_with("77")) => Err(Class::Data),
            _ => {
                written.borrow_mut().extend_from_slice(records);
                Ok(())
            }
        })
    };
    let describe = |class, record: Option<&String>| {
        Failure::new(class, "sink.x", "").owned_payload(record.map_or("", String::as_str))
    };
    let report = it.table.run_batch(&records, write, describe).await.unwrap();
    assert_eq!((report.written, report.left_out), (990, (77..1000).step_by(100).collect()));
    let (bad, good): (Vec<_>, Vec<_>) = records.iter().cloned().partition(|it| it.ends_with("77"));
    assert_eq!(written.into_inner(), good);
    assert!(
        it.rows()
            .into_iter()
            .map(|row| row.payload.unwrap())
            .eq(bad.into_iter().map(String::into_bytes))
    );
}
