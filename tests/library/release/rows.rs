//! `Failure`, the `Row` that it leaves, and `ErrorTable`.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use remand::{
    Cause, Class, Column, Context, DecisionKind, ErrorTable, Failure, Filter, Origin, Row, RowId,
    Rows, Severity, Status, Summary, TableRows,
};
use uuid::Uuid;

use super::{bad, open, record};

#[test]
fn a_row_has_all_that_its_failure_had() {
    let (_dir, engine) = open("");
    let table = engine.table("t").unwrap();
    let row_of = |failure: &Failure<'_>| -> Row {
        engine.errors().get(record(&table, failure)).unwrap().unwrap()
    };
    let row = row_of(
        &Failure::from_error(Class::Data, String::from("x"), &std::io::Error::other("it is bad"))
            .owned_payload(b"7,n/a".to_vec())
            .column("amount", String::from("n/a"))
            .attribute("key", String::from("value"))
            .stage("cast")
            .job("nightly")
            .operator("load")
            .origin(Origin::line("in.csv", 3_u64)),
    );
    let texts: [&String; 5] = [&row.table, &row.stage, &row.code, &row.message, &row.policy];
    assert_eq!(texts, ["t", "cast", "x", "it is bad", "builtin:standard"]);
    let optional: [&Option<String>; 5] =
        [&row.job, &row.operator, &row.source, &row.fault, &row.note];
    assert_eq!(
        optional.map(Option::as_deref),
        [Some("nightly"), Some("load"), Some("in.csv"), None, None]
    );
    assert_eq!((row.class, row.severity, row.status), (Class::Data, Severity::Error, Status::Open));
    assert_eq!((row.decision, row.reason.as_str()), (Some(DecisionKind::Record), ""));
    assert_eq!((row.line, row.sequence, row.payload_len), (Some(3_u64), None::<u64>, 5_u64));
    assert_eq!((row.attempts, row.replays, row.updated), (1_u32, 0_u32, None::<SystemTime>));
    assert_eq!((row.truncated, row.redacted), (false, false));
    assert_eq!([&row.payload, &row.edited_payload], [&Some(b"7,n/a".to_vec()), &None]);
    assert_eq!(row.attributes, BTreeMap::from([("key".to_owned(), "value".to_owned())]));
    let Column { name, value, truncated, .. } = &row.columns[0];
    assert_eq!((name.as_str(), value.as_deref(), *truncated), ("amount", Some("n/a"), false));

    assert_eq!([row.whole_payload(), row.replay_payload()], [Some(&b"7,n/a"[..]); 2]);
    assert_eq!([row.payload_sha256().unwrap().len(), row.policy_sha256.len()], [64; 2]);
    assert!(row.is_original(b"7,n/a") && !row.is_original(b"7,1"));
    let context: Context<'_> = row.context();
    assert_eq!((context.table, row_of(&row.failure()).payload), ("t", row.payload.clone()));

    let cut = row_of(&bad("x").payload_prefix(b"7,", 5_u64, Some([0_u8; 32])));
    assert_eq!((cut.truncated, cut.whole_payload()), (true, None));

    let id: RowId = row.id.to_string().parse().unwrap();
    assert_eq!(RowId::from(Uuid::from(id)), row.id);
    assert!(id.time() > SystemTime::UNIX_EPOCH);
}

#[test]
fn the_error_table_is_read_and_tidied() {
    let (dir, engine) = open("");
    let table = engine.table("t").unwrap();
    let ids = [1, 2, 3].map(|line| record(&table, &bad("x").origin(Origin::line("in.csv", line))));
    engine.sync().unwrap();
    drop((table, engine));

    let (errors, hour) =
        (ErrorTable::open(dir.path().join("errors")).unwrap(), Duration::from_secs(3600));
    let filter = Filter::new()
        .table("t")
        .status(Status::Open)
        .code("x*")
        .column("amount")
        .source(String::from("in.csv"))
        .since(ids[0].time() - hour)
        .until(ids[0].time() + hour)
        .ids(ids[0], ids[1]);
    let rows: Rows = errors.rows(&filter.clone().newest_first());
    assert_eq!(Vec::from_iter(rows.map(|row| row.unwrap().id)), [ids[1], ids[0]]);
    let mut poll = errors.follow(&filter);
    assert_eq!([poll().unwrap().len(), poll().unwrap().len()], [2, 0]);

    let Summary { rows, tables, causes, .. } = errors.summary(&Filter::default()).unwrap();
    let TableRows { table, rows: of_table, open, .. } = &tables[0];
    assert_eq!((table.as_str(), [rows, *of_table, *open]), ("t", [3_u64; 3]));
    let Cause { table, code, column, rows, first, last, .. } = &causes[0];
    assert_eq!((table.as_str(), code.as_str(), column.as_deref()), ("t", "x", Some("amount")));
    assert_eq!((*rows, *first, *last), (3_u64, ids[0], ids[2]));

    assert_eq!(errors.correct([(ids[0], b"7,1".to_vec())]).unwrap(), 1_u64);
    assert_eq!(errors.resolve([ids[1]]).unwrap(), 1_u64);
    assert_eq!(errors.dismiss(vec![ids[2]], "given up").unwrap(), 1_u64);
    assert_eq!(errors.purge(&filter).unwrap(), 1_u64);
}

#[test]
fn the_words_are_as_they_were() {
    let statuses = [Status::Open, Status::Repaired, Status::Resolved, Status::Dismissed];
    assert_eq!(statuses.map(Status::as_str), ["open", "repaired", "resolved", "dismissed"]);
    assert_eq!(statuses.map(|it| it.to_string().parse::<Status>().unwrap()), statuses);
}
