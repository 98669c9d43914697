//! Retries with edits.

use remand::{Attempts, Outcome, Status};
use serde_json::json;

use crate::support::{
    Embedded, HEADER, assert_has, bad, compiled, counts, loader, probe, rules, texts,
};

#[test]
fn the_example_repairs_two_spellings_and_the_originals_are_kept() {
    let project = loader(&format!("policy = '{}'", compiled("repair")), "");
    project.write("in.csv", format!("{HEADER}1,a,n/a\n2,b,\"1.234,50\"\n3,c,soon\n"));
    let report = project.json("load t in.csv");
    assert_eq!((counts(&report), &report["repaired"]), ([3, 2, 1, 0], &json!(2)));
    assert_eq!(
        project.read("out.jsonl"),
        "{\"id\":1,\"name\":\"a\",\"amount\":null}\n{\"id\":2,\"name\":\"b\",\"amount\":1234.50}\n"
    );
    assert_eq!(
        texts(&project.errors("--status repaired"), "payload"),
        ["1,a,n/a", "2,b,\"1.234,50\""]
    );
    assert_eq!(texts(&project.errors("--status open"), "payload"), ["3,c,soon"]);
}

#[test]
fn rules_edit_without_rust() {
    let project = loader(
        &rules(
            "{ value = '?', decide = 'retry', set_null = ['*'] }, { value = 'free', decide = 'retry', set.amount = '0' }",
        ),
        "",
    );
    project.write("in.jsonl", "{\"id\":1,\"amount\":\"?\"}\n{\"id\":2,\"amount\":\"free\"}\n");
    assert_eq!(project.json("load t in.jsonl")["repaired"], 2);
    assert_eq!(
        project.written().iter().map(|row| row["amount"].as_f64()).collect::<Vec<_>>(),
        [None, Some(0.0)]
    );
}

#[test]
fn a_repair_that_never_works_ends_at_the_cap_with_the_original_bytes() {
    let project = loader(&probe("settings.otherwise = 'edit'\nretry.max_attempts = 4"), "");
    project.write("in.csv", format!("{HEADER}1,a,n/a\n2,b,1\n"));
    let report = project.json("load t in.csv");
    assert_eq!([&report["retried"], &report["repaired"]], [3, 0]);
    let [row] = &project.errors("")[..] else { panic!() };
    assert_eq!(
        (&row["payload"], &row["attempts"], &row["status"]),
        (&json!("1,a,n/a"), &json!(4), &json!("open"))
    );
}

#[test]
fn edits_reach_only_an_executor_that_accepts_them() {
    let it = Embedded::new(&probe(""));
    assert_has(it.row_of(&bad("!edit")).reason, "cannot apply the retry's edits");
    let mut attempts = Attempts::accepting_edits();
    let Ok(Outcome::Retry(retry)) = it.table.handle(&bad("!edit"), &mut attempts) else { panic!() };
    let edits: Vec<_> = retry.edits().iter().map(|edit| (edit.field(), edit.value())).collect();
    assert_eq!(edits, [("amount", Some("still bad")), ("name", None)]);
    assert_eq!(it.table.repaired(attempts).unwrap(), Some(it.rows()[1].id));
}

#[test]
fn an_edit_of_no_column_is_named_in_the_row() {
    let project = loader(&rules("{ decide = 'retry', set_null = ['amout'] }"), "");
    project.write("in.csv", format!("{HEADER}1,a,n/a\n2,b,1\n"));
    project.run("load t in.csv").exits(0);
    assert_has(&project.errors("")[0]["message"], "`amout`, which is not a column");
}

#[test]
fn an_edited_record_that_is_recorded_or_replayed_keeps_its_one_row() {
    let (it, mut attempts) = (Embedded::new(&probe("")), Attempts::accepting_edits());
    assert!(matches!(it.table.handle(&bad("!edit"), &mut attempts), Ok(Outcome::Retry(_))));
    assert_eq!(format!("{attempts:?}"), "Attempts { failed: 1, accepts_edits: true, .. }");
    let Ok(Outcome::Recorded(id)) = it.table.handle(&bad("x"), &mut attempts) else { panic!() };
    assert_eq!(it.table.repaired(attempts).unwrap(), None);

    let (mut replay, mut attempts) = (it.table.replay(), Attempts::accepting_edits());
    assert!(matches!(replay.handle(id, &bad("!edit"), &mut attempts), Ok(Outcome::Retry(_))));
    assert_eq!(it.table.repaired(attempts).unwrap(), None);
    for changed in [1, 0] {
        replay.succeeded(id);
        assert_eq!(replay.commit().unwrap(), changed);
    }
    assert_eq!(it.rows().len(), 1);
}

#[test]
fn a_repair_is_an_open_row_until_it_is_confirmed_even_after_a_restart() {
    let it = Embedded::new(&probe(""));
    let repairing = || {
        let mut attempts = Attempts::accepting_edits();
        assert!(matches!(it.table.handle(&bad("!edit"), &mut attempts), Ok(Outcome::Retry(_))));
        it.table.repairing(attempts).unwrap().unwrap()
    };
    let [at_once, after_a_restart, _never] = [(); 3].map(|()| repairing());
    assert_eq!(it.table.repairing(Attempts::accepting_edits()).unwrap(), None);
    assert_eq!(it.table.status().counts.repaired, 0);
    assert_eq!(it.table.confirm_repairs([at_once]).unwrap(), 1);
    assert_eq!(it.table.status().counts.repaired, 1);

    let it = Embedded::open(it.close());
    assert_eq!(it.table.confirm_repairs([at_once, after_a_restart]).unwrap(), 1);
    assert_eq!(it.table.confirm_repairs([]).unwrap(), 0);
    let statuses: Vec<_> = it.rows().iter().map(|row| row.status).collect();
    assert_eq!(statuses, [Status::Repaired, Status::Repaired, Status::Open]);
    assert_eq!(it.rows()[2].replay_payload(), Some(&b"7,anvil,n/a"[..]));
}
