//! An engine whose rows go to the embedder's own storage.

use std::panic::{AssertUnwindSafe, catch_unwind};

use remand::{Attempts, Class, Engine, Error, Failure, Filter, Operator, Outcome, Row, Status};
use remand_tests::Project;
use remand_tests::support::{assert_has, rules};

use crate::support::{at, bad, config, open};

fn handed(operator: &mut Operator, failure: &Failure<'_>) -> Row {
    let mut kept = None;
    let _outcome = operator
        .handle_into(failure, &mut Attempts::new(), |row| {
            kept = Some(row);
            Ok(())
        })
        .unwrap();
    kept.unwrap()
}

#[test]
fn a_handed_row_is_the_one_that_the_store_would_hold_and_comes_back_from_its_bytes() {
    let project =
        Project::new("tables.cut.limits.payload = 3\ntables.private.store_values = false");
    let (stored, diskless) = (open(&project), Engine::without_store(config(&project)).unwrap());
    let long = "é".repeat(600);
    let failures = [
        at(9).job("j").stage("parse").attribute("sqlstate", "22P02").column("note", &long),
        Failure::new(Class::Fatal, "sink.denied", "no"),
    ];
    for (table, failure) in ["whole", "cut", "private"]
        .into_iter()
        .flat_map(|table| failures.iter().map(move |it| (table, it)))
    {
        let mut row = handed(&mut diskless.table(table).unwrap().operator("a").unwrap(), failure);
        assert_eq!(Row::from_bytes(&row.to_bytes()).unwrap(), row);

        let mut operator = stored.table(table).unwrap().operator("a").unwrap();
        let _outcome = operator.handle(failure, &mut Attempts::new()).unwrap();
        let expected = stored.errors().rows(&Filter::new().newest_first()).next().unwrap().unwrap();
        row.id = expected.id;
        assert_eq!(row, expected);
    }
}

#[test]
fn a_row_that_is_not_kept_is_an_error_and_spends_nothing() {
    let project = Project::new("defaults.budget.max_errors = 1");
    let table = Engine::without_store(config(&project)).unwrap().table("t").unwrap();
    let mut operator = table.operator("a").unwrap();

    let refused = operator.handle_into(&bad(), &mut Attempts::new(), |_| Err("no room".into()));
    assert_has(refused.unwrap_err(), "not kept: no room");
    let panicking = || operator.handle_into(&bad(), &mut Attempts::new(), |_| panic!("a bug"));
    assert!(catch_unwind(AssertUnwindSafe(panicking)).is_err());
    assert!(matches!(operator.handle(&bad(), &mut Attempts::new()), Err(Error::NoStore)));
    assert!(matches!(table.handle(&bad(), &mut Attempts::new()), Err(Error::NoStore)));

    assert_eq!((table.status().counts.recorded, table.status().budget_used), (0, Some(0.0)));
    assert_eq!(handed(&mut operator, &bad()).reason, "");
    assert_has(handed(&mut operator, &bad()).reason, "over budget");
}

#[test]
fn without_a_store_nothing_is_written_and_nothing_pretends_to_be_read() {
    let project = Project::new("");
    let engine = Engine::without_store(config(&project)).unwrap();
    let mark = engine.sync().unwrap();
    assert_eq!(engine.table("t").unwrap().rewind(mark, None).unwrap(), 0);
    assert!(matches!(engine.errors().rows(&Filter::new()).next(), Some(Err(Error::NoStore))));
    assert!(matches!(engine.errors().shelf("s").get("a"), Err(Error::NoStore)));
    assert!(matches!(engine.serve(), Err(Error::NoStore)));
    assert!(!project.path("errors").exists());
}

#[test]
fn rows_from_the_embedders_storage_are_replayed() {
    let project = Project::new(&format!(
        "[tables.t]\n{}",
        rules("{ code = 'sink.unique', decide = 'drop' }")
    ));
    let engine = Engine::without_store(config(&project)).unwrap();
    let table = engine.table("t").unwrap();
    let mut operator = table.operator("a").unwrap();
    let mut rows = [1, 2, 3, 4]
        .map(|sequence| Row::from_bytes(&handed(&mut operator, &at(sequence)).to_bytes()).unwrap());

    let mut replay = table.replay();
    replay.succeeded(rows[0].id);
    for (row, code) in [(&rows[1], "sink.check"), (&rows[2], "sink.unique")] {
        let failure =
            Failure::new(Class::Data, code, "refused").payload(row.replay_payload().unwrap());
        let outcome = replay.handle(row.id, &failure, &mut Attempts::new()).unwrap();
        assert!(matches!(outcome, Outcome::Recorded(_) | Outcome::Dropped));
    }
    assert_has(
        engine.table("u").unwrap().replay().apply_to(&mut rows[0]).unwrap_err(),
        "is of table",
    );
    assert_eq!(rows.each_mut().map(|row| replay.apply_to(row).unwrap()), [true, true, true, false]);
    assert_eq!(
        rows.each_ref().map(|row| (row.status, row.code.as_str(), row.replays)),
        [
            (Status::Resolved, "cast.invalid", 1),
            (Status::Open, "sink.check", 1),
            (Status::Dismissed, "sink.unique", 1),
            (Status::Open, "cast.invalid", 0)
        ]
    );
}
