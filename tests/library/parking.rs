//! Parked retries, as an embedder uses them.

use std::time::Duration;

use remand::{Attempts, Engine, Error, Failure, Filter, Outcome, Parking, Row, RowId, Status};
use remand_tests::Project;
use remand_tests::support::{assert_has, noise, rules};

use crate::support::{bad, config, open};

const IN_AN_HOUR: &str = "{ decide = 'retry', backoff = '1h', max_backoff = '1h' }";
const PARK: &str = "retry = { park = true, max_delay = '1h', max_elapsed = '2 days'";

fn project(retry: &str, more: &str) -> Project {
    Project::new(&format!("[tables.t]\n{}\n{PARK}{retry} }}\n{more}", rules(IN_AN_HOUR)))
}

fn parking(engine: &Engine) -> Parking {
    engine.table("t").unwrap().parking()
}

#[track_caller]
fn park(parking: &mut Parking, key: &str, failure: &Failure<'_>) -> Result<RowId, Error> {
    let mut attempts = Attempts::new();
    let outcome = parking.handle(failure, &mut attempts).unwrap();
    assert!(matches!(&outcome, Outcome::Retry(retry) if retry.parks()), "{outcome:?}");
    parking.park(Some(key.as_bytes()), &attempts)
}

fn hold(parking: &mut Parking, key: &str) -> RowId {
    parking.hold(key.as_bytes(), &Failure::behind().payload("later"), &Attempts::new()).unwrap()
}

fn row(engine: &Engine, id: RowId) -> Row {
    engine.errors().get(id).unwrap().unwrap()
}

/// Makes the row due, and has it fail once more.
fn fail_again(engine: &Engine, id: RowId) -> Outcome {
    engine.errors().retry([id]).unwrap();
    let mut parking = parking(engine);
    let [due] = &parking.due(10).unwrap()[..] else { panic!("one row is due") };
    let mut attempts = Attempts::of(due);
    let failure = bad().payload(due.replay_payload().unwrap());
    let outcome = parking.handle(&failure, &mut attempts).unwrap();
    if matches!(outcome, Outcome::Retry(_)) {
        assert_eq!(parking.park(None, &attempts).unwrap(), id);
    }
    assert_eq!(parking.commit().unwrap(), 1);
    outcome
}

#[test]
fn attempts_and_time_go_on_after_a_restart_and_a_swapped_policy_decides() {
    let project = project("", "");
    let id = park(&mut parking(&open(&project)), "a", &bad()).unwrap();
    std::thread::sleep(Duration::from_millis(30));
    assert!(matches!(fail_again(&open(&project), id), Outcome::Retry(_)));

    project.reconfigure(IN_AN_HOUR, "{ decide = 'record' }");
    let engine = open(&project);
    assert_eq!(fail_again(&engine, id), Outcome::Recorded(id));
    let row = row(&engine, id);
    assert_eq!(
        (row.status, row.attempts, row.replays, row.next_attempt),
        (Status::Open, 3, 0, None)
    );
    assert!(row.context().elapsed >= Duration::from_millis(30));
}

#[test]
fn only_the_head_of_a_key_comes_due_and_whichever_way_it_leaves_the_next_follows() {
    let project = project(", max_attempts = 2", "");
    let engine = open(&project);
    let mut parking = parking(&engine);
    let [first, other] = ["a", "b"].map(|key| park(&mut parking, key, &bad()).unwrap());
    let [second, behind_other] = ["a", "b"].map(|key| hold(&mut parking, key));
    engine.sync().unwrap();
    assert_eq!([parking.holder(b"a").unwrap(), parking.holder(b"c").unwrap()], [Some(first), None]);
    assert_eq!(row(&engine, second).behind, Some(first));
    engine.errors().retry([second]).unwrap();
    assert!(parking.due(10).unwrap().is_empty());
    assert!(parking.next_due().unwrap().unwrap() > Duration::from_secs(1700));

    assert_eq!(fail_again(&engine, first), Outcome::Recorded(first));
    engine.errors().dismiss([other], "not needed").unwrap();
    let due: Vec<_> = parking.due(10).unwrap().iter().map(|row| row.id).collect();
    assert_eq!(due, [second, behind_other]);
    due.into_iter().for_each(|row| parking.succeeded(row));
    parking.commit().unwrap();
    assert_eq!((parking.waiting(), parking.holder(b"a").unwrap()), (0, None));
}

#[test]
fn waiting_spends_neither_budget_nor_burst_and_giving_up_spends_the_budget() {
    let project =
        project(", max_attempts = 2, burst = 1, per_second = 0.001", "budget.max_errors = 1");
    let engine = open(&project);
    let ids = ["a", "b", "c"].map(|key| park(&mut parking(&engine), key, &bad()).unwrap());
    assert_eq!(fail_again(&engine, ids[0]), Outcome::Recorded(ids[0]));
    assert!(matches!(fail_again(&engine, ids[1]), Outcome::Escalated(_)));
    assert_eq!(row(&engine, ids[1]).status, Status::Waiting);
}

#[test]
fn a_waiting_record_is_whole_and_only_a_purge_that_names_its_status_removes_it() {
    let project =
        project("", "limits.payload = '1 KiB'\n[store]\nmax_size = '1 MiB'\nwhen_full = 'evict'");
    let (engine, record) = (open(&project), noise(1, 100_000));
    let id = park(&mut parking(&engine), "a", &bad().payload(&record[..])).unwrap();
    let other = engine.table("other").unwrap();
    for seed in 0..400 {
        let _ =
            other.handle(&bad().owned_payload(noise(seed, 8000)), &mut Attempts::new()).unwrap();
    }
    engine.sync().unwrap();
    assert!(engine.errors().status().unwrap()[0].evicted > 0);
    engine.errors().purge(&Filter::new()).unwrap();
    assert_eq!(row(&engine, id).whole_payload(), Some(&record[..]));
    assert_eq!(engine.errors().purge(&Filter::new().status(Status::Waiting)).unwrap(), 1);
    assert_eq!(parking(&engine).holder(b"a").unwrap(), None);
}

#[test]
fn past_the_limit_a_record_is_refused() {
    let project = project(", max_waiting = 1", "");
    let engine = open(&project);
    let mut parking = parking(&engine);
    park(&mut parking, "a", &bad()).unwrap();
    assert_has(park(&mut parking, "b", &bad()).unwrap_err(), "retry.max_waiting");
}

#[test]
fn due_rows_come_at_their_pace() {
    let project = project(", due_per_second = 20", "");
    let engine = open(&project);
    let mut parking = parking(&engine);
    let ids: Vec<_> =
        (0..500).map(|key| park(&mut parking, &key.to_string(), &bad()).unwrap()).collect();
    engine.errors().retry(ids).unwrap();
    // A pace starts with a tenth of a second's worth, and saves up no more than a second's.
    assert!((2..=20).contains(&parking.due(500).unwrap().len()));
    assert!(parking.has_due().unwrap());
}

#[test]
fn handle_passes_over_park() {
    let project = project("", "");
    let engine = open(&project);
    let outcome = engine.table("t").unwrap().handle(&bad(), &mut Attempts::new()).unwrap();
    assert!(matches!(&outcome, Outcome::Retry(retry) if !retry.parks()), "{outcome:?}");
}

#[test]
fn a_private_table_cannot_park() {
    let project = project("", "store_values = false");
    assert_has(Engine::open(config(&project)).unwrap_err(), "retry.park");
}

#[test]
fn the_format_rises_with_the_first_waiting_row() {
    let project = project("", "");
    let engine = open(&project);
    let _ = engine.table("other").unwrap().handle(&bad(), &mut Attempts::new()).unwrap();
    engine.sync().unwrap();
    assert_has(project.read("errors/FORMAT"), "format 1");
    park(&mut parking(&engine), "a", &bad()).unwrap();
    assert_has(project.read("errors/FORMAT"), "format 2");
}
