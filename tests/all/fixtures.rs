//! What a release has stored or compiled works in every later one. `tests/fixtures/make` made these
//! files; they are never made again, and a new format gets new ones beside them.

use remand::Outcome;
use remand_tests::{Finished, Project, repository};
use serde_json::Value;

use crate::support::{Embedded, assert_has, bad, numbers};

fn unpacked() -> Project {
    let (project, archive) =
        (Project::empty(), repository().join("tests/fixtures/format-1.tar.gz"));
    Finished::of(project.program("tar").arg("-xzf").arg(archive)).exits(0);
    project
}

#[test]
fn a_store_of_format_1_opens_with_every_field_of_every_row() {
    let project = unpacked();
    let (rows, listed) = (project.errors(""), project.read("rows.jsonl"));
    assert_eq!(rows.len(), listed.lines().count());
    for (row, then) in rows.iter().zip(listed.lines()) {
        let then: Value = serde_json::from_str(then).unwrap();
        then.as_object()
            .unwrap()
            .iter()
            .for_each(|(key, value)| assert_eq!(&row[key], value, "{key}"));
    }
    assert_eq!(project.json("errors summary")["rows"], rows.len());
}

#[test]
fn its_unfinished_load_resumes_and_its_rows_replay() {
    let project = unpacked();
    project.reconfigure("null = ['']", "null = ['', '!escalate', 'n/a']");
    assert_eq!(project.json("load t in.csv")["read"], 2);
    assert_eq!(project.json("replay t")["resolved"], 1);
    assert_eq!(numbers(&project.written(), "id"), [1, 2, 9, 10, 3]);
}

#[test]
fn a_policy_compiled_for_abi_1_still_decides() {
    let it = Embedded::open(unpacked());
    assert_eq!(it.handle(&bad("!drop")), Outcome::Dropped);
    assert!(matches!(it.handle(&bad("!retry")), Outcome::Retry(_)));
    assert!(matches!(it.handle(&bad("!escalate")), Outcome::Escalated(_)));
    assert_eq!(it.row_of(&bad("!redact")).payload.unwrap(), b"***");
    assert_has(it.row_of(&bad("!panic")).fault.unwrap(), "cannot cope with 7,anvil");
    assert_has(
        it.row_of(&bad("!echo").column("a", "1")).reason,
        r#""!echo", "it is bad", Some([55, 44"#,
    );
}
