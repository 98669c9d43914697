//! The repair loop: find, fix, replay.

use std::time::Instant;

use remand_tests::Project;
use serde_json::{Value, json};

use crate::support::{HEADER, LiveLoad, loader, numbers, orders, run_and_kill, sink_len, texts};

fn loaded(table: &str, load: &str, file: impl AsRef<[u8]>) -> Project {
    let project = loader(table, load);
    project.write("in.csv", file);
    project.run("load t in.csv").exits(0);
    project
}

fn accept_na(project: &Project) {
    project.reconfigure("[load.t]", "[load.t]\nnull = ['', 'n/a']");
}

/// `replayed`, `resolved`, `failed` and `skipped`.
#[track_caller]
fn replay(project: &Project, flags: &str) -> [u64; 4] {
    let report = project.json(&format!("replay t {flags}"));
    ["replayed", "resolved", "failed", "skipped"].map(|key| report[key].as_u64().unwrap())
}

#[test]
fn rows_resolve_or_stay_the_same_rows_with_their_newest_cause() {
    let project = loaded("", "", orders(2, |id| id == 2) + "99999999999,c,n/a\n");
    let before = project.errors("");
    assert_eq!(replay(&project, ""), [2, 0, 2, 0]);
    accept_na(&project);
    assert_eq!(replay(&project, "--dry-run"), [2, 1, 1, 0]);
    assert_eq!(project.written().len(), 1);
    assert_eq!(replay(&project, ""), [2, 1, 1, 0]);
    assert_eq!(replay(&project, ""), [1, 0, 1, 0]);

    let after = project.errors("");
    assert_eq!(numbers(&project.written(), "id"), [1, 2]);
    assert_eq!(texts(&after, "id"), texts(&before, "id"));
    assert_eq!(
        (texts(&after, "status"), numbers(&after, "replays")),
        (vec!["resolved".into(), "open".into()], vec![2, 3])
    );
    assert_eq!([&before[1], &after[1]].map(|row| row["columns"].as_array().unwrap().len()), [2, 1]);
}

#[test]
fn a_dry_run_says_why_rows_would_still_fail_up_to_an_escalation() {
    let project = loaded("", "", orders(2, |id| id == 2) + "3,c,x\n4,d\n5,e,y\n");
    accept_na(&project);
    let cause = |code, column: Option<&str>, rows, example| json!({ "code": code, "column": column, "rows": rows, "example": example });
    assert_eq!(
        project.json("replay t --dry-run")["failed_because"],
        json!([
            cause("cast.invalid", Some("amount"), 2, "amount: `x` is not a valid decimal(10,2)"),
            cause("parse.columns", None, 1, "expected 3 fields, found 2")
        ])
    );
    project.reconfigure("[tables.t]", "[tables.t]\npolicy = 'builtin:escalate'");
    assert_eq!(
        project.run("replay t --dry-run --json").exits(3).json()["failed_because"],
        json!([cause(
            "cast.invalid",
            Some("amount"),
            1,
            "amount: `x` is not a valid decimal(10,2)"
        )])
    );
}

#[test]
fn original_bytes_survive_five_failed_replays() {
    let project = loaded("", "", b"id,name,amount\n1,a,1\n2,\xff\0,1\n");
    (0..5).for_each(|_| assert_eq!(replay(&project, ""), [1, 0, 1, 0]));
    assert_eq!(project.errors("")[0]["payload_base64"], "Miz/ACwx");
}

#[test]
fn filters_a_limit_and_dismissal_choose_the_rows_and_a_rate_paces_them() {
    let project = loaded("", "", orders(9, |id| id > 1) + "x,a,1\n");
    accept_na(&project);
    project.run("errors dismiss --column id").exits(2).says("--reason");
    assert_eq!(project.json("errors dismiss --column id --reason hopeless")["dismissed"], 1);
    assert_eq!(replay(&project, "--code parse.*"), [0; 4]);
    assert_eq!(replay(&project, "--limit 2"), [2, 2, 0, 0]);
    let start = Instant::now();
    assert_eq!(replay(&project, "--rate 2"), [6, 6, 0, 0]);
    assert!(start.elapsed().as_millis() >= 2500);
    assert_eq!(texts(&project.errors("--status dismissed"), "note"), ["hopeless"]);
}

#[test]
fn a_row_is_read_with_the_header_and_dialect_of_its_own_file() {
    let project = loaded("", "", orders(2, |id| id == 2));
    project.write("other.csv", "amount;id;name\n1;3;a\nn/a;4;b,c\n");
    project.run("load t other.csv").exits(0);
    ["in.csv", "other.csv"]
        .iter()
        .for_each(|name| std::fs::remove_file(project.path(name)).unwrap());
    accept_na(&project);
    assert_eq!(replay(&project, ""), [2, 2, 0, 0]);
    assert_eq!(project.written()[3], json!({ "id": 4, "name": "b,c", "amount": null }));
}

#[test]
fn a_cut_or_redacted_payload_is_read_from_its_source_or_skipped() {
    for table in ["settings.keep_bytes = 9", "store_values = false"] {
        let file = format!("{HEADER}1,a,1\n2,n/a,12345\n");
        let project = loader(table, "");
        project.reconfigure("'text'", "'text(1)'");
        project.write("in.csv", &file);
        project.run("load t in.csv").exits(0);
        accept_na(&project);

        project.write("in.csv", file.replace("12345", "12399"));
        project.run("replay t").exits(0).says("1 skipped").says("in.csv is gone or has changed");
        project.write("in.csv", &file);
        assert_eq!(replay(&project, ""), [1, 1, 0, 0]);
        assert_eq!(project.written()[1]["amount"], 12345);
    }
}

#[test]
fn a_replay_is_exactly_once_across_kills() {
    let project = loaded("", "batch_size = 10", orders(600, |id| id > 1));
    accept_na(&project);
    let (mut rng, mut kills) = (fastrand::Rng::with_seed(1), 0);
    while !run_and_kill(&project, "replay t", &mut rng, &|| sink_len(&project)) {
        kills += 1;
    }
    assert!(kills > 0 && numbers(&project.written(), "id").into_iter().eq(1..=600));
    assert_eq!(project.errors("--status resolved").len(), 599);
}

#[test]
fn the_row_of_an_unfinished_load_is_left_to_that_load() {
    let project = loader("policy = 'builtin:escalate'", "");
    project.write("in.csv", orders(3, |id| id == 2));
    project.run("load t in.csv").exits(3);
    accept_na(&project);
    project.run("replay t").exits(0).says("is unfinished");
    project.run("load t in.csv").exits(0);
    assert_eq!(numbers(&project.written(), "id"), [1, 2, 3]);
}

#[test]
fn corrections_come_back_from_either_export_and_the_original_is_kept() {
    for format in ["jsonl", "csv"] {
        let project = loaded("", "", format!("{HEADER}1,a,1\n-2,b,n/a\n3,c,n/a\n"));
        let export = project.run(&format!("errors export --format {format}")).exits(0).out;
        project.write("fixed", export.replace("-2,b,n/a", "-2,b,4.20"));
        assert_eq!(replay(&project, "--edited fixed"), [2, 1, 1, 0]);
        assert_eq!(project.written()[1], json!({ "id": -2, "name": "b", "amount": 4.2 }));
        let rows = project.errors("");
        assert_eq!([&rows[0]["payload"], &rows[0]["edited_payload"]], ["-2,b,n/a", "-2,b,4.20"]);
        assert_eq!(rows[1]["edited_payload"], Value::Null);
    }
}

#[test]
fn no_cell_of_a_csv_export_is_a_formula() {
    let project = loaded("", "", format!("{HEADER}1,a,1\n=1+1,b,1\n@SUM(A1)\n \t+cmd\n-1,a\n"));
    let export = project.run("errors export --format csv").exits(0).out;
    let rows: Vec<_> =
        csv::Reader::from_reader(export.as_bytes()).into_records().map(Result::unwrap).collect();
    assert_eq!(rows.len(), 4);
    assert!(rows.iter().flatten().all(|cell| !cell.trim_start().starts_with(['=', '+', '-', '@'])));
}

#[test]
fn a_correction_of_a_cut_payload_is_sent_only_when_it_is_said_to_be_whole() {
    let flags =
        [("csv", r#""false""#, "TRUE"), ("jsonl", r#""truncated":true"#, r#""truncated":false"#)];
    for (format, cut, whole) in flags {
        let file = format!("{HEADER}1,a,1\nx,b,12345\n");
        let project = loaded("settings.keep_bytes = 7", "", file);
        let export = project.run(&format!("errors export --format {format}")).exits(0).out;
        project.write("fixed", export.replace("x,b,123", "2,b,123"));
        project.run("replay t --edited fixed").exits(0).says("1 skipped").says("whole record");
        project.write("fixed", export.replace("x,b,123", "2,b,12345").replace(cut, whole));
        assert_eq!(replay(&project, "--edited fixed"), [1, 1, 0, 0]);
        assert_eq!(project.written()[1]["amount"], 12345);
    }
}

#[test]
fn a_wrong_correction_shows_in_the_next_export_and_can_be_taken_back() {
    for format in ["jsonl", "csv"] {
        let project = loaded("", "", orders(2, |id| id == 2));
        let export = || project.run(&format!("errors export --format {format}")).exits(0).out;
        project.write("before", export());
        project.write("wrong", export().replace("2,n2,n/a", "2,n2,oops"));
        assert_eq!(replay(&project, "--edited wrong"), [1, 0, 1, 0]);
        accept_na(&project);
        project.write("after", export());
        assert!(project.read("after").contains("2,n2,oops"));
        assert_eq!(replay(&project, "--edited after"), [1, 0, 1, 0]);
        assert_eq!(replay(&project, "--edited before"), [1, 1, 0, 0]);
        assert_eq!(project.written()[1]["amount"], Value::Null);
    }
}

#[test]
fn every_row_of_a_corrected_file_is_counted() {
    let project = loaded("", "", orders(3, |id| id > 1));
    let export = project.run("errors export --format csv").exits(0).out;
    project.write("fixed", export.replace("2,n2,n/a", "2,n2,1").replace("3,n3,n/a", ""));
    assert_eq!(replay(&project, "--edited fixed"), [1, 1, 0, 1]);
    assert_eq!(replay(&project, "--edited fixed"), [0, 0, 0, 2]);
}

#[test]
fn the_row_that_stopped_a_pipe_can_be_replayed() {
    let project = loader("policy = 'builtin:escalate'", "");
    let mut load = LiveLoad::start(&project, "");
    load.send("1,a,n/a\n");
    assert_eq!(load.0.wait().code(), Some(3));
    accept_na(&project);
    assert_eq!(replay(&project, ""), [1, 1, 0, 0]);
}
