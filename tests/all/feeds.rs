//! Whole files under a scheduler: tried first, repeated, bad, or all or nothing.

use remand_tests::{Project, Signal};
use serde_json::{Value, json};

use crate::support::{
    HEADER, LiveLoad, assert_has, assert_loaded, counts, loader, numbers, orders, rules, texts,
};

fn outcomes(report: &Value) -> Vec<String> {
    texts(report["files"].as_array().unwrap(), "outcome")
}

fn runs(project: &Project) -> Vec<Value> {
    project.json("status")["runs"][0]["runs"].as_array().unwrap().clone()
}

#[test]
fn a_dry_run_says_what_the_load_will_and_changes_nothing() {
    let project = loader("budget.max_errors = 3", "");
    project.write("a.csv", orders(10, |id| id < 3));
    let tried = project.run("load t a.csv --dry-run").exits(0);
    tried
        .says("t (dry run): 10 read, 8 written, 2 recorded")
        .says("2  cast.invalid  amount  a/a  new");
    assert!(!project.path("errors").exists() && !project.path("out.jsonl").exists());

    assert_eq!(counts(&project.json("load t a.csv")), [10, 8, 2, 0]);
    project.write("b.csv", orders(20, |id| id > 10));
    let tried =
        project.run("load t a.csv b.csv --dry-run --json").exits(3).says("over budget").json();
    assert_eq!(
        (outcomes(&tried), &tried["new_causes"]),
        (vec!["already_loaded".into(), "failed".into()], &json!([]))
    );
    assert_loaded(&project, 10, |id| id < 3);
    assert_eq!(runs(&project).len(), 1);
}

#[test]
fn the_same_bytes_under_a_new_name_are_said_and_the_feed_says_what_they_mean() {
    for (meaning, exit, rows) in [("load", 0, 6), ("skip", 0, 2), ("refuse", 3, 2)] {
        let project = loader("", &format!("repeated_content = '{meaning}'"));
        ["a.csv", "b.csv", "c.csv"]
            .iter()
            .for_each(|name| project.write(name, orders(2, |_| false)));
        project.run("load t a.csv b.csv").exits(exit).says("b.csv has the same bytes as a.csv");
        project.run("load t c.csv").exits(exit).says("c.csv has the same bytes");
        assert_eq!(project.written().len(), rows);
        assert_eq!(project.json("load t c.csv --force")["written"], 2);
    }
}

#[test]
fn each_days_file_can_have_the_same_name_and_the_same_first_row() {
    let project = loader("", "repeated_name = 'new'");
    for (day, flag) in ["1,a,1\n2,b,n/a\n", "1,a,1\n2,b,n/a\n3,c,1\n", "1,a,1\n4,d,1\n"]
        .iter()
        .zip(["", "", "--force"])
    {
        project.write("in.csv", format!("{HEADER}{day}"));
        project.json(&format!("load t in.csv {flag}"));
        assert_eq!(outcomes(&project.json("load t in.csv")), ["already_loaded"]);
    }
    assert_eq!(numbers(&project.written(), "id"), [1, 1, 3, 1, 4]);
    assert_eq!(project.errors("--status open").len(), 2);
}

#[test]
fn each_file_has_its_result_and_the_others_can_go_on() {
    let project = loader("", "min_records = 2");
    project.write("a.csv", orders(2, |_| false));
    project.write("b.csv", "id,name\n1,a\n");
    project.write("c.csv", orders(3, |_| false));
    project.write("d.csv", orders(1, |_| false));
    let stopped = project.run("load t a.csv b.csv c.csv --json").exits(2).json();
    assert_eq!(outcomes(&stopped), ["loaded", "failed", "not_reached"]);
    assert_has(stopped["files"][1]["error"].as_str().unwrap(), "b.csv: the header has no column");

    project.reconfigure("min_records", "on_bad_file = 'continue'\nmin_records");
    let went_on = project.run("load t a.csv b.csv gone.csv d.csv c.csv").exits(2);
    went_on
        .says("d.csv: failed with 0 written: min_records is 2, and it has 1")
        .says("c.csv: 3 read");
    assert_eq!(project.written().len(), 5);
    project
        .run("load t a.csv c.csv")
        .exits(0)
        .says("2 files, from a.csv to c.csv, are already loaded");
}

#[test]
fn an_empty_file_is_said_or_refused() {
    let project = loader("", "");
    project.write("in.csv", "");
    project.run("load t in.csv").exits(0).says("in.csv has no records");
    project.reconfigure("[load.t]", "[load.t]\nmin_records = 1");
    project.write("in.csv", HEADER);
    project.run("load t in.csv").exits(3).says("min_records is 1");
    project.run("load t -").exits(3).says("min_records is 1");
}

#[test]
fn a_second_header_row_that_makes_every_record_fail_is_named() {
    let project = loader("", "");
    project.write("in.csv", "id,name,amount\nid,first,last,amount\n1,a,b,1\n2,c,d,2\n");
    project.run("load t in.csv").exits(3).says("in.csv: line 2 looks like a second header row");
    project.reconfigure("[load.t]", "[load.t]\nheader_rows = 2");
    project.write("units.csv", format!("{HEADER},,EUR\n1,a,1\n"));
    assert_eq!(counts(&project.json("load t units.csv")), [1, 1, 0, 0]);
}

#[test]
fn a_file_that_is_all_or_nothing_leaves_only_its_error_rows_until_it_is_mended() {
    let sound = orders(200, |id| id == 5);
    let rules = rules(
        "{ value = 'stop', decide = 'escalate' }, { value = 'zero', decide = 'retry', set.amount = '0' }",
    );
    for (file, cause, rows) in [
        (sound[..sound.len() - 2].to_owned(), "does not end with a line break", 1),
        (sound[..sound.len() - 8].to_owned(), "cut short within its last record", 2),
        (orders(200, |id| id <= 30), "30 of 200 records failed", 30),
        (orders(200, |id| id > 150), "over budget", 17),
        (format!("{sound}201,a,zero\n202,a,stop\n203,a,1\n"), "escalated", 3),
    ] {
        let project = loader(
            &format!("{rules}\nbudget.max_ratio = 0.1"),
            "all_or_nothing = true\nbatch_size = 16",
        );
        project.write("in.csv", file);
        for _ in 0..2 {
            let report = project.run("load t in.csv --json").exits(3).says(cause).json();
            let [read, written, recorded, _] = counts(&report);
            assert_eq!((written, &report["undone"]), (0, &json!(read - recorded)));
            assert_eq!(
                (project.read("out.jsonl"), project.errors("--status open").len()),
                (String::new(), rows)
            );
        }
        assert_eq!(project.json("replay t --set amount=1")["resolved"], 0);

        project.write("in.csv", format!("{sound}201,a,zero\n"));
        assert_eq!(counts(&project.json("load t in.csv")), [201, 200, 1, 0]);
        let statuses = ["dismissed", "open", "repaired"]
            .map(|it| project.errors(&format!("--status {it}")).len());
        assert_eq!((project.written().len(), statuses), (200, [rows, 1, 1]));
    }
}

#[test]
fn each_such_file_has_a_budget_of_its_own_and_parking_is_refused() {
    let load = "all_or_nothing = true\non_bad_file = 'continue'\nfinal_line_break = false";
    let project = loader("budget.max_errors = 1", load);
    project.write("a.csv", orders(4, |id| id > 1));
    project.write("b.csv", orders(3, |id| id == 1).trim());
    assert_eq!(
        outcomes(&project.run("load t a.csv b.csv --json").exits(3).json()),
        ["failed", "loaded"]
    );
    assert_eq!(numbers(&project.written(), "id"), [2, 3]);
    project.reconfigure("budget.max_errors = 1", "retry.park = true");
    project.run("check").exits(2).says("turn retry.park off");
}

#[test]
fn status_says_what_ran_and_whether_it_was_worse_than_usual() {
    let project = loader("", "");
    project.write("mon.csv", orders(10, |id| id == 1));
    project.write("tue.csv", orders(10, |id| id <= 5));
    for files in ["mon.csv", "mon.csv tue.csv", "mon.csv", "mon.csv tue.csv"] {
        project.json(&format!("load t {files}"));
    }
    project.run("load t wed.csv").exits(1);
    let mut load = LiveLoad::start(&project, "");
    assert_eq!(runs(&project)[0]["outcome"], "running");
    load.0.signal(Signal::KILL);
    load.0.wait();

    assert_eq!(
        texts(&runs(&project), "outcome"),
        ["killed", "failed", "finished", "finished", "finished"]
    );
    let shown = project.run("status").exits(0).says("failed: wed.csv: No such file").out;
    let lines: Vec<_> = shown
        .lines()
        .map(|it| it.split_whitespace().skip(1).collect::<Vec<_>>().join(" "))
        .collect();
    for line in [
        "finished 10 5 50.0% 10.0% tue.csv, 1 loaded before",
        "finished 0 0 - 10.0% 2 loaded before",
    ] {
        assert!(lines.iter().any(|it| it == line), "{shown}");
    }
}

#[test]
fn a_file_that_is_undone_leaves_the_last_load_of_its_name_as_it_was() {
    let project = loader("budget.max_errors = 2", "all_or_nothing = true");
    let (first, bad) = (orders(10, |id| id == 1), orders(12, |id| id > 5));
    let open = || project.errors("--status open").len();
    project.write("in.csv", &first);
    project.json("load t in.csv");
    project.write("in.csv", &bad);
    for _ in 0..2 {
        project.run("load t in.csv --force").exits(3);
        assert_eq!((project.written().len(), open()), (9, 1 + 3));
    }
    project.run("load t in.csv").exits(2).says("has changed since it was loaded");
    project.write("in.csv", &first);
    assert_eq!(outcomes(&project.json("load t in.csv")), ["already_loaded"]);
    assert_eq!(project.json("replay t --set amount=1 --dry-run")["resolved"], 1);

    project.write("in.csv", orders(11, |_| false));
    project.json("load t in.csv --force");
    assert_eq!((project.written().len(), open()), (9 + 11, 0));
}

#[test]
fn a_repeat_stays_skipped_when_the_file_that_it_repeats_is_replaced() {
    let project = loader("", "repeated_content = 'skip'\nrepeated_name = 'new'");
    for name in ["latest.csv", "mon.csv"] {
        project.write(name, orders(3, |_| false));
    }
    project.json("load t latest.csv mon.csv");
    project.write("latest.csv", format!("{HEADER}9,z,1\n"));
    for _ in 0..2 {
        project.json("load t latest.csv mon.csv");
        assert_eq!(numbers(&project.written(), "id"), [1, 2, 3, 9]);
    }
}

#[test]
fn a_dry_run_counts_a_file_that_is_named_twice_once() {
    let project = loader("", "");
    project.write("in.csv", orders(3, |_| false));
    assert_eq!(counts(&project.json("load t in.csv in.csv --dry-run")), [3, 3, 0, 0]);
}
