//! What a release has stored or compiled works in every later one. The `make` beside each
//! fixture made it; they are never made again, and a new format gets new ones beside them.

use remand::Outcome;
use remand_tests::release::{self, assert_rows_are_as_listed};
use remand_tests::{Finished, Project, repository};

use crate::support::{Embedded, assert_has, bad, counts, numbers, texts};

fn unpacked() -> Project {
    of_format(1)
}

fn of_format(format: u32) -> Project {
    let (project, archive) =
        (Project::empty(), repository().join(format!("tests/fixtures/format-{format}.tar.gz")));
    Finished::of(project.program("tar").arg("-xzf").arg(archive)).exits(0);
    project
}

#[test]
fn a_store_of_format_1_opens_with_every_field_of_every_row() {
    assert_rows_are_as_listed(&unpacked());
}

#[test]
fn its_rows_have_causes_before_and_after_some_are_rewritten() {
    let project = unpacked();
    for _ in 0..2 {
        let rows = project.errors("");
        let causes = project.run("errors causes --json").exits(0).out;
        let counted =
            causes.lines().map(|line| line.parse::<serde_json::Value>().unwrap()).map(|cause| {
                let own =
                    rows.iter().filter(|row| row["fingerprint"] == cause["fingerprint"]).count();
                assert_eq!(cause["rows"], own);
                own
            });
        assert_eq!(counted.sum::<usize>(), rows.len());
        project.json("errors dismiss --table t --reason old");
    }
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
fn the_waiting_rows_of_format_2_are_sent_in_order_with_their_edits() {
    let project = of_format(2);
    assert_eq!(texts(&project.errors("--status waiting"), "payload"), ["1,ann,x", "3,ann,1"]);
    project.json("load t in.csv --wait");
    assert_eq!(
        (numbers(&project.written(), "id"), numbers(&project.written(), "amount")),
        (vec![2, 1, 3], vec![1, 7, 1])
    );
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

/// Checks that the sink has the release's 40 orders once each, but for these.
#[track_caller]
fn assert_written_once_but_for(project: &Project, left_out: &[u64]) {
    let mut ids = numbers(&project.written(), "id");
    ids.sort_unstable();
    assert_eq!(ids, Vec::from_iter((1..=40).filter(|id| !left_out.contains(id))));
}

#[test]
fn rows_in_each_status_open_whole_and_only_the_open_ones_replay() {
    let project = release::unpacked("replayed");
    assert_rows_are_as_listed(&project);
    for (status, rows) in [("open", 5), ("repaired", 1), ("resolved", 1), ("dismissed", 1)] {
        assert_eq!(project.errors(&format!("--status {status}")).len(), rows, "{status}");
    }
    assert_eq!(counts(&project.json("load t in.csv")), [0; 4]);

    // Order 14 is sent as it was corrected, and order 5 is dismissed.
    project.reconfigure(r#"null = [""]"#, "null = ['n/a', '=1+1']");
    let replayed = project.json("replay t");
    assert_eq!([&replayed["resolved"], &replayed["failed"]], [4, 1]);
    assert_eq!(texts(&project.errors("--status open"), "edited_payload"), ["14,still bad"]);
    assert_written_once_but_for(&project, &[5, 14]);
}

#[test]
fn a_row_that_its_replay_sent_and_did_not_mark_is_not_sent_again() {
    let project = release::unpacked("replay-cut");
    assert_rows_are_as_listed(&project);
    project.reconfigure(r#"null = [""]"#, "null = ['n/a']");
    assert_eq!(project.json("replay t")["resolved"], 2);
    assert_eq!(numbers(&project.errors("--status resolved"), "line"), [8, 22, 29, 36]);
    assert_written_once_but_for(&project, &[5, 9, 14]);
}

#[test]
fn an_export_in_either_format_is_corrected_and_replayed() {
    for name in ["export.jsonl", "export.csv"] {
        let project = release::unpacked("replayed");
        project.write(name, project.read(name).replace("28,n/a", "28,280"));
        assert_eq!(project.json(&format!("replay t --edited {name}"))["resolved"], 1, "{name}");
        assert_has(project.read("out.jsonl"), r#"{"id":28,"amount":280}"#);
        assert_written_once_but_for(&project, &[5, 9, 14, 21, 35]);
    }
}

#[test]
fn exported_cases_still_pass() {
    let project = release::unpacked("replayed");
    project.run("policy test builtin:rules cases.jsonl --table t").exits(0).says("8 of 8");
}
