//! What a release has stored or compiled works in every later one. A `make` here or beside
//! each fixture made it; they are never made again, and a new format gets new ones beside them.

use remand::Outcome;
use remand_tests::release::{self, assert_includes, assert_rows_are_as_listed};
use remand_tests::{Finished, Project, repository};
use serde_json::{Value, json};

use crate::support::{Embedded, HEADER, assert_has, bad, counts, loader, numbers, rules, texts};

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

/// The answers that `make_mended` keeps.
fn beside_the_rows(project: &Project) -> Value {
    let causes = project.lines("errors causes");
    json!({
        "causes": [texts(&causes, "fingerprint"), texts(&causes, "shape")],
        "history": project.lines("errors history"),
        "shadow": project.lines("policy shadow"),
        "runs": project.json("status")["runs"],
    })
}

/// A load with a repair and a waiting key, and then a fix, a failed fix and a dismissal.
fn make_mended() -> Project {
    let policy = rules(
        "{ value = '?', decide = 'retry', set_null = ['*'] }, \
         { value = 'later', decide = 'retry', backoff = '1h', max_backoff = '1h' }",
    );
    let retry = "retry = { park = true, max_delay = '1h', max_elapsed = '365 days' }";
    let shadow = "shadow = 'builtin:drop'\nshadow_settings = {}";
    let mut project = loader(&format!("{policy}\n{retry}\n{shadow}"), "order_key = ['name']");
    project.set_env("REMAND_USER", "on call");
    let records = "1,a,1\n2,b,?\n3,c,$3\n4,d,n/a\n5,e\n6,f,later\n7,f,7\n";
    project.write("in.csv", format!("{HEADER}{records}"));
    project.json("load t in.csv");
    project.json("replay t --search $ --replace amount [$] 1");
    project.json("replay t --search n/a --set amount=none");
    project.json("errors dismiss --code parse.* --reason short");
    project.write("answers.json", beside_the_rows(&project).to_string());
    project
}

#[test]
fn the_causes_history_shadows_runs_and_checkpoints_of_0_1_1_go_on() {
    let project = release::left_by("0.1.1", "mended", make_mended);
    let statuses = || texts(&project.errors(""), "status").join(" ");
    assert_eq!(statuses(), "resolved open dismissed repaired waiting waiting");
    let then = serde_json::from_str(&project.read("answers.json")).unwrap();
    assert_includes(&beside_the_rows(&project), &then);
    for (row, then) in project.errors("").iter().zip(project.read("rows.jsonl").lines()) {
        let mut then: Value = serde_json::from_str(then).unwrap();
        // It is told by this machine's clock.
        then.as_object_mut().unwrap().remove("next_attempt");
        assert_includes(row, &then);
    }

    project.reconfigure("[load.t]", "[load.t]\nnull = ['later', 'none']");
    project.json("errors retry --all");
    project.run("load t in.csv").exits(0).says("already loaded");
    assert_eq!(project.json("replay t")["resolved"], 1);
    assert_eq!(numbers(&project.written(), "id"), [1, 2, 3, 6, 7, 4]);
    assert_eq!(statuses(), "resolved resolved dismissed repaired resolved resolved");
}
