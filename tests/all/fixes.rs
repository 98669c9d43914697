//! Mending records as they are replayed: by fixes, and by an export with a cell for each field.

use remand_tests::{Finished, Project};
use serde_json::{Value, json};

use crate::support::{HEADER, LiveLoad, SECRET, files_below, loader, texts, wait_for_rows};

fn loaded(table: &str, records: &str) -> Project {
    let project = loader(table, "");
    project.write("in.csv", format!("{HEADER}0,sound,1\n{records}"));
    project.json("load t in.csv");
    project
}

fn replay(project: &Project, flags: &[&str]) -> Finished {
    Finished::of(project.command("replay t --json").args(flags))
}

/// The names and amounts that replays have written.
fn sent(project: &Project) -> Vec<String> {
    let row = |it: &Value| {
        format!("{} {}", it["name"].as_str().unwrap_or("null"), it["amount"]).replace('"', "")
    };
    project.written()[1..].iter().map(row).collect()
}

#[test]
fn fixes_are_tried_first_made_in_order_and_kept_beside_the_original() {
    let project = loaded("", "1,a,\"1.234,50\"\n2,b,\"9.999.999.999,00\"\n3,c,n/a\n");
    let fixes =
        ["--search", ",50", "--replace", "amount", r"\.", "", "--replace", "amount", ",", "."];
    let before = project.errors("");
    let tried = replay(&project, &[&fixes[2..], &["--dry-run"]].concat()).exits(0).json();
    assert_eq!((&tried["resolved"], &tried["failed"]), (&json!(1), &json!(2)));
    assert_eq!(
        tried["edits"][0],
        json!({ "field": "amount", "before": "1.234,50", "after": "1234.50" })
    );
    assert!(tried["failed_because"][1]["example"].as_str().unwrap().contains("9999999999.00"));
    assert_eq!((project.errors(""), sent(&project)), (before, vec![]));

    replay(&project, &fixes).exits(0);
    assert_eq!(sent(&project), ["a 1234.5"]);
    let row = &project.errors("--status resolved")[0];
    assert_eq!([&row["payload"], &row["edited_payload"]], ["1,a,\"1.234,50\"", "1,a,1234.50"]);
}

#[test]
fn one_fix_builds_on_another_and_to_repeat_one_does_no_harm() {
    let project = loaded("", "x,a,\"1.234,50\"\n");
    let amount = ["--replace", "amount", r"\.", "", "--replace", "amount", ",", "."];
    for _ in 0..2 {
        assert_eq!(replay(&project, &amount).exits(0).json()["failed"], 1);
    }
    replay(&project, &["--set", "id=7", "--uppercase", "name"]).exits(0);
    assert_eq!(sent(&project), ["A 1234.5"]);
}

#[test]
fn a_value_that_still_fails_or_that_a_person_has_set_is_not_changed_again() {
    let amount = ["--replace", "amount", r"\.", "", "--replace", "amount", ",", "."];
    for table in ["", "limits.payload = '8 B'"] {
        let project = loaded(table, "x,a,\"1.234,50\"\ny,b,\"7,5\"\n");
        replay(&project, &["--id", &texts(&project.errors(""), "id")[1], "--set", "amount=9.5"])
            .exits(0);
        (0..2).for_each(|_| _ = replay(&project, &amount).exits(0));
        replay(&project, &["--set", "id=7"]).exits(0);
        assert_eq!(sent(&project), ["a 1234.5", "b 9.5"], "{table}");
    }
    let too_fine = loaded("", "1,a,\"1.234,567\"\n");
    for _ in 0..2 {
        assert_eq!(replay(&too_fine, &amount).exits(0).json()["failed"], 1);
    }
    too_fine.write("fixed.jsonl", too_fine.run("errors export").out);
    replay(&too_fine, &["--edited", "fixed.jsonl", "--trim", "name"]).exits(2).says("either");
}

#[test]
fn a_new_value_stays_one_value_in_any_format() {
    let awkward = "name= \"a,b\"\n\\";
    let csv = loaded("", "1,\"old, \"\"x\"\"\",n/a\n");
    replay(&csv, &["--set", awkward, "--set-null", "amount"]).exits(0);

    let jsonl = loader("", "");
    jsonl.write("in.jsonl", "{\"id\":0}\n{ \"AMOUNT\": \"n/a\", \"id\": 1, \"more\": [1.10] }\n");
    jsonl.json("load t in.jsonl");
    replay(&jsonl, &["--set", awkward, "--set-null", "amount"]).exits(0);
    assert!(
        texts(&jsonl.errors(""), "edited_payload")[0]
            .starts_with(r#"{ "AMOUNT": null, "id": 1, "more": [1.10] ,"name":"#)
    );
    for project in [csv, jsonl] {
        assert_eq!(project.written()[1], json!({ "id": 1, "name": &awkward[5..], "amount": null }));
    }
}

#[test]
fn a_wrong_fix_is_refused_and_a_record_that_cannot_be_split_is_skipped() {
    let project = loaded("", "1,a,n/a\n2,b\n");
    replay(&project, &["--set", "amout=1"])
        .exits(2)
        .says("no column `amout`; it has id, name, amount");
    replay(&project, &["--replace", "amount", "(", ""]).exits(2).says("not a regular expression");
    replay(&project, &["--replace", "amount", "(n)", "$10"]).exits(2).says("no group `10`");
    replay(&project, &["--due", "--trim", "name"]).exits(2);
    let report = replay(&project, &["--set", "amount=2"]).exits(0).says("cannot be split").json();
    assert_eq!((&report["skipped"], sent(&project)), (&json!(1), vec!["a 2".into()]));
}

#[test]
fn a_fix_reaches_a_record_that_is_read_again_and_a_private_table_keeps_none_of_it() {
    let project = loaded("store_values = false", &format!("1,a,{SECRET}\n2,b,{SECRET}x\n"));
    let done = replay(&project, &["--replace", "amount", &format!("^{SECRET}"), "5"]).exits(0);
    assert_eq!(sent(&project), ["a 5"]);
    let mut kept = files_below(&project.path("errors/actions"));
    kept.extend(files_below(&project.path("errors/writers")));
    let mut texts =
        kept.iter().map(|(_, bytes)| String::from_utf8_lossy(bytes)).chain([done.out.into()]);
    assert!(!texts.any(|text| text.contains(SECRET) || text.contains("`5x`")));
}

#[test]
fn one_row_is_mended_beside_a_running_job() {
    let project = loader("", "");
    let mut load = LiveLoad::start(&project, "");
    load.send("1,a,n/a\n2,b,n/a\n3,c,3\n");
    wait_for_rows(&project, 2);
    remand_tests::wait_until("the batch has committed", || project.written().len() == 2);
    replay(&project, &["--id", &texts(&project.errors(""), "id")[1], "--set", "amount=2"]).exits(0);
    load.send("4,d,4\n");
    load.finish();
    assert_eq!(sent(&project), ["c 3", "b 2", "d 4"]);
}

#[test]
fn a_spreadsheet_mends_the_bad_cells_and_what_it_respells_is_not_taken() {
    let project = loaded("", "1,007,n/a\n2,=cmd,$5\n3,c,x\n4,\"open\n");
    let export = project.run("errors export --format fields").exits(0).out;
    assert!(
        export.contains(r#""remand.problem","id","name","amount""#) && export.contains("'=cmd")
    );
    // With semicolons, without quotes, and with a row that was once in use.
    let saved = export.replace("\",\"", ";").replace('"', "").replace('\n', "\r\n") + ";;;;;\r\n";
    project.write(
        "fixed.csv",
        saved.replace(";007;n/a", ";7;1").replace(";$5\r", ";5\r").replace(";x\r", ";\r"),
    );

    replay(&project, &["--edited", "fixed.csv"])
        .exits(0)
        .says("`name` has changed, though it was not at fault");
    assert_eq!(sent(&project), ["=cmd 5", "c null"]);
    replay(&project, &["--edited", "fixed.csv", "--take", "amount"]).exits(0);
    assert_eq!(sent(&project)[2..], ["007 1"]);
    assert_eq!(texts(&project.errors("--status open"), "edited_payload"), ["null"]);
}

#[test]
fn cells_for_a_record_that_cannot_be_split_and_a_file_that_is_no_export_get_the_way_out() {
    let project = loaded("", "1,short\n");
    let export = project.run("errors export --format fields").exits(0).out;
    project.write("fixed.csv", export.replace(r#""","","""#, "1,short,2"));
    project.run("replay t --edited fixed.csv").exits(0).says("in a csv or jsonl export");
    project.run("replay t --edited in.csv").exits(2).says("neither a column `payload`");
}
