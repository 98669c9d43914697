//! Barriers, checkpoints and what a resumed operator finds.

use std::time::Duration;

use remand::{
    Attempts, Checkpoint, Engine, Error, ErrorTable, EscalationKind, Filter, Origin, Outcome,
    Status,
};
use remand_tests::Project;
use remand_tests::support::{assert_has, files_below, rules};
use tokio::time::{Instant, advance};

use crate::support::{at, bad, config, open, record, rows, timeout};

fn saved(checkpoint: &Checkpoint) -> Checkpoint {
    Checkpoint::from_bytes(&checkpoint.to_bytes()).unwrap()
}

#[tokio::test]
async fn a_mark_is_of_the_barrier_and_not_of_the_wait() {
    let project = Project::new("");
    let engine = open(&project);
    let table = engine.table("t").unwrap();
    let _recorded = table.handle(&at(1), &mut Attempts::new()).unwrap();
    let mark = engine.mark();
    let _recorded = table.handle(&at(2), &mut Attempts::new()).unwrap();
    engine.sync_to(mark).await.unwrap();
    assert!(engine.knows(mark).unwrap());
    assert_eq!(table.rewind(mark, Some(Origin::sequence("p", 2))).unwrap(), 1);
    assert_eq!(rows(&engine), [":1"]);
}

#[test]
fn the_budget_and_counts_after_any_number_of_recoveries_are_those_of_one_run() {
    let project = Project::new("defaults.budget.max_errors = 3");
    let mut engine = open(&project);
    let mut operator = engine.table("t").unwrap().operator("a").unwrap();
    operator.count_records(10);
    record(&mut operator, &at(1));
    let checkpoint = saved(&operator.checkpoint());
    for reopens in [false, false, true, false] {
        drop(operator);
        if reopens {
            drop(engine);
            engine = open(&project);
        }
        let table = engine.table("t").unwrap();
        operator = table.resume(&checkpoint).unwrap();
        operator.count_records(5);
        record(&mut operator, &at(2));
        record(&mut operator, &at(3));
        let status = table.status();
        assert_eq!(
            (status.counts.records, status.counts.recorded, status.budget_used),
            (15, 3, Some(1.0))
        );
        assert_eq!(
            (status.counts, rows(&engine)),
            (operator.counts(), ["a:1", "a:2", "a:3"].map(String::from).into())
        );
    }
    let Outcome::Escalated(escalation) = operator.handle(&at(4), &mut Attempts::new()).unwrap()
    else {
        panic!()
    };
    assert_eq!(escalation.kind(), EscalationKind::OverBudget);
}

#[test]
fn only_the_resumed_operator_goes_back_with_or_without_origins() {
    let project = Project::new("");
    let engine = open(&project);
    let (table, other) = (engine.table("t").unwrap(), engine.table("u").unwrap());
    let [mut a, mut b] = ["a", "b"].map(|name| table.operator(name).unwrap());
    let mut namesake = other.operator("a").unwrap();
    let checkpoint = a.checkpoint();
    for operator in [&mut a, &mut b, &mut namesake] {
        record(operator, &at(5));
        record(operator, &bad().operator("ignored"));
    }
    assert_has(table.resume(&checkpoint).unwrap_err(), "is running");
    drop(a);
    table.resume(&checkpoint).unwrap();
    assert_eq!(rows(&engine), ["b:5", "b:0", "a:5", "a:0"]);
    assert_eq!(table.status().counts.recorded, 2);
    b.leave();
    assert_eq!(table.status().counts.recorded, 0);
}

#[test]
fn a_checkpoint_is_refused_where_its_rows_are_not() {
    let project = Project::new("");
    drop(open(&project).table("t").unwrap().operator("a").unwrap());
    let backup = files_below(&project.path("errors"));
    let mut operator = open(&project).table("t").unwrap().operator("a").unwrap();
    record(&mut operator, &at(1));
    let checkpoint = operator.checkpoint();
    drop(operator);

    let refuses = |engine: Engine, table: &str, cause: &str| {
        let table = engine.table(table).unwrap();
        if let Ok(mut other) = table.operator("b") {
            let _later_than_the_mark = other.handle(&at(2), &mut Attempts::new());
        }
        let error = table.resume(&checkpoint).unwrap_err();
        assert!(matches!(error, Error::Mismatch { .. }));
        assert_has(error, cause);
        table.resume(&checkpoint.clone().without_mark()).map(|it| it.counts().recorded).ok()
    };
    assert_eq!(refuses(open(&project), "u", "is of table \"t\""), None);
    let mut renamed = config(&project);
    renamed.store.writer = "other".into();
    assert_eq!(refuses(Engine::open(renamed).unwrap(), "t", "this is writer `other`"), Some(1));
    assert_eq!(refuses(open(&Project::new("")), "t", "on another disk"), Some(1));
    assert_eq!(
        refuses(Engine::without_store(config(&project)).unwrap(), "t", "has no store"),
        Some(1)
    );

    std::fs::remove_dir_all(project.path("errors")).unwrap();
    for (path, bytes) in backup {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
    assert_eq!(refuses(open(&project), "t", "an older backup"), Some(1));
}

#[tokio::test(start_paused = true)]
async fn a_window_goes_on_from_where_it_stood() {
    let project = Project::new(
        "defaults = { policy = 'builtin:drop', budget = { max_errors = 8, window = '100s' } }",
    );
    let start = || Engine::without_store(config(&project)).unwrap().table("t").unwrap();
    let table = start();
    let [mut a, mut b] = ["a", "b"].map(|name| table.operator(name).unwrap());
    let lose = |operator: &mut remand::Operator, records| {
        (0..records).for_each(|_| _ = operator.handle(&bad(), &mut Attempts::new()).unwrap());
    };
    lose(&mut a, 1);
    advance(Duration::from_secs(60)).await;
    lose(&mut a, 2);
    let checkpoint = saved(&a.checkpoint());
    advance(Duration::from_secs(1000)).await;
    lose(&mut a, 3);
    lose(&mut b, 4);
    drop(a);

    let moved = start();
    let _operators = [&table, &moved].map(|table| table.resume(&checkpoint).unwrap());
    for (after, expected) in [(0, [7, 3]), (30, [7, 3]), (20, [6, 2]), (60, [0, 0])] {
        advance(Duration::from_secs(after)).await;
        let spent = [&table, &moved].map(|table| (table.status().budget_used.unwrap() * 8.0) as u8);
        assert_eq!(spent, expected, "after {after} s more");
    }
}

#[tokio::test(start_paused = true)]
async fn restored_attempts_keep_their_count_and_delay_and_pass_over_downtime() {
    let retry = rules("{ decide = 'retry', backoff = '8s' }");
    let project = Project::new(&format!("[defaults]\n{retry}\nretry.max_elapsed = '60s'"));
    let engine = open(&project);
    let (table, mut attempts) = (engine.table("t").unwrap(), Attempts::new());
    let _retry = table.handle(&timeout(), &mut attempts).unwrap();
    advance(Duration::from_secs(50)).await;
    let Outcome::Retry(retry) = table.handle(&timeout(), &mut attempts).unwrap() else { panic!() };
    let bytes = attempts.to_bytes();
    advance(Duration::from_secs(3600)).await;

    let (mut attempts, restored) = (Attempts::from_bytes(&bytes).unwrap(), Instant::now());
    assert_eq!(attempts.due(), Some((restored + retry.after()).into_std()));
    assert!(matches!(table.handle(&timeout(), &mut attempts).unwrap(), Outcome::Retry(_)));
    advance(Duration::from_secs(10)).await;
    let Outcome::Escalated(last) = table.handle(&timeout(), &mut attempts).unwrap() else {
        panic!()
    };
    let row = engine.errors().get(last.row()).unwrap().unwrap();
    assert_eq!((row.attempts, row.context().elapsed), (4, Duration::from_secs(60)));
}

#[test]
fn an_edited_record_keeps_its_original_through_a_checkpoint() {
    let project = Project::new(&format!(
        "[defaults]\n{}",
        rules("{ decide = 'retry', set_null = ['amount'] }")
    ));
    let engine = open(&project);
    let [mut a, mut b] = ["a", "b"].map(|name| engine.table("t").unwrap().operator(name).unwrap());
    let mut attempts = Attempts::accepting_edits();
    let _retry = a.handle(&at(3), &mut attempts).unwrap();
    let row = b.repaired(Attempts::from_bytes(&attempts.to_bytes()).unwrap()).unwrap().unwrap();
    assert_eq!(engine.errors().get(row).unwrap().unwrap().status, Status::Repaired);
    assert_eq!((rows(&engine), b.counts().repaired), (vec!["b:3".to_owned()], 1));
}

#[test]
fn saved_bytes_that_are_cut_changed_or_of_another_kind_are_refused() {
    let table = Engine::without_store(remand::Config::default()).unwrap().table("t").unwrap();
    let bytes = table.operator("a").unwrap().checkpoint().to_bytes();
    for place in 0..bytes.len() {
        let mut changed = bytes.clone();
        changed[place] ^= 1;
        for wrong in [&bytes[..place], &changed] {
            assert_has(Checkpoint::from_bytes(wrong).unwrap_err(), "Checkpoint::to_bytes");
        }
    }
    assert_has(Attempts::from_bytes(&bytes).unwrap_err(), "Attempts::to_bytes");
}

#[test]
fn a_replay_refuses_a_row_of_another_table() {
    let project = Project::new("");
    let engine = open(&project);
    let [own, other] = ["t", "u"].map(|name| {
        match engine.table(name).unwrap().handle(&bad(), &mut Attempts::new()).unwrap() {
            Outcome::Recorded(row) => row,
            outcome => panic!("{outcome:?}"),
        }
    });
    let mut replay = engine.table("t").unwrap().replay();
    replay.succeeded(own);
    replay.succeeded(other);
    assert_has(replay.commit().unwrap_err(), &format!("row {other} is of table \"u\""));
    let statuses = [own, other].map(|row| engine.errors().get(row).unwrap().unwrap().status);
    assert_eq!(statuses, [Status::Resolved, Status::Open]);
}

#[test]
fn an_error_table_outlives_its_engine_and_reads_the_next() {
    let project = Project::new("");
    let kept = [open(&project).errors(), ErrorTable::open(project.path("errors")).unwrap()];
    let engine = open(&project);
    let _recorded = engine.table("t").unwrap().handle(&bad(), &mut Attempts::new()).unwrap();
    assert_eq!(kept.map(|errors| errors.summary(&Filter::new()).unwrap().rows), [1, 1]);
}
