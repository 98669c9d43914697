//! Groups of rows that one fix would mend.

use remand_tests::Project;
use serde_json::Value;

use crate::support::{HEADER, LiveLoad, loader, numbers, texts, wait_for_rows};

const RECORDS: &str = "1,a,n/a\n2,b,$12.00\n3,c,\"1.234,50\"\n4,d,N/A\n5,e,$3.50\n6,f,n/a\n7,g,1\n";

fn loaded(table: &str) -> Project {
    let project = loader(table, "");
    project.write("in.csv", format!("{HEADER}{RECORDS}"));
    project.json("load t in.csv");
    project
}

#[test]
fn each_shape_is_a_cause_that_chooses_its_rows_and_counts_its_values() {
    let project = loaded("");
    let causes = project.lines("errors causes");
    assert_eq!(
        (texts(&causes, "shape"), numbers(&causes, "rows")),
        (["a/a", "$9.9", "9.9,9"].map(String::from).to_vec(), vec![3, 2, 1])
    );
    let chosen = format!("--cause {}", texts(&causes, "fingerprint")[0]);
    assert_eq!(numbers(&project.errors(&chosen), "line"), [2, 5, 7]);
    assert_eq!(project.json(&format!("errors summary {chosen}"))["rows"], 3);
    let values = project.lines(&format!("errors values {chosen}"));
    assert_eq!(
        (texts(&values, "value"), numbers(&values, "rows")),
        (vec!["n/a".into(), "N/A".into()], vec![2, 1])
    );
    assert_eq!(project.json(&format!("errors purge {chosen}"))["purged"], 3);
    assert_eq!(project.errors("").len(), 3);
    project.run("errors list --cause 12").exits(2).says("16 hex digits");
}

#[test]
fn a_cause_is_new_then_settled_then_returned_also_in_a_running_job() {
    let project = loader("", "");
    let mut load = LiveLoad::start(&project, "");
    let states = |flags: &str| texts(&project.lines(&format!("errors causes {flags}")), "state");
    load.send("1,a,n/a\n");
    wait_for_rows(&project, 1);
    assert_eq!(states(""), ["new"]);
    project.json("errors dismiss --all --reason known");
    assert_eq!(states(""), ["settled"]);
    load.send("2,a,n/a\n");
    wait_for_rows(&project, 2);
    assert_eq!(states("--status open"), ["returned"]);
    assert_eq!(project.json("errors reopen --all")["reopened"], 1);
    assert_eq!(
        (states(""), texts(&project.errors(""), "note")),
        (vec!["new".into()], vec!["null".into(); 2])
    );
    load.finish();
}

#[test]
fn a_private_table_has_no_shapes() {
    let causes = loaded("store_values = false").lines("errors causes");
    assert_eq!(
        (numbers(&causes, "rows"), &causes[0]["shape"], &causes[0]["column"]),
        (vec![6], &Value::Null, &"amount".into())
    );
}

#[test]
fn a_pipe_gets_whole_messages() {
    let project = loader("", "");
    project.write("in.csv", format!("{HEADER}{0},a,{0}\n1,b,1\n", "x".repeat(35)));
    project.json("load t in.csv");
    project.run("errors list").says(&texts(&project.errors(""), "message")[0]);
}

#[test]
fn a_load_says_which_causes_are_new_and_quotes_no_value() {
    let project = loaded("");
    project.write("next.csv", format!("{HEADER}8,h,n/a\n9,i,7%\n10,j,8%\n11,k,1\n"));
    let new = project.json("load t next.csv")["new_causes"].as_array().unwrap().clone();
    assert_eq!((texts(&new, "shape"), numbers(&new, "rows")), (vec!["9%".into()], vec![2]));
    assert_eq!(project.errors(&format!("--cause {}", texts(&new, "fingerprint")[0])).len(), 2);

    project.write("last.csv", format!("{HEADER}12,l,n/a\n13,m,(55)\n14,n,1\n"));
    let printed = project.run("load t last.csv").exits(0).out;
    let is_new = |shape| printed.lines().find(|it| it.contains(shape)).unwrap().ends_with("new");
    assert_eq!((is_new("a/a"), is_new("(9)"), printed.contains("55")), (false, true, false));
}

#[test]
fn any_text_of_a_record_finds_its_row_also_in_a_running_job() {
    let project = loader("", "");
    let mut load = LiveLoad::start(&project, "");
    load.send("1,Ångström & Co,n/a\n2,bob,n/a\n3,100%_,x\n");
    wait_for_rows(&project, 3);
    let found = |text| numbers(&project.errors(&format!("--search {text}")), "line");
    assert_eq!(
        [found("ngström"), found("BOB"), found("%_"), found("n/a"), found("carl")],
        [&[3][..], &[4], &[5], &[3, 4], &[]]
    );
    assert_eq!(project.json("errors summary --search bob")["rows"], 1);
    load.finish();
    assert_eq!(numbers(&project.lines("errors sources"), "rows"), [3]);
}

#[test]
fn people_are_not_shown_internal_attributes() {
    let project = loaded("");
    let row = &project.errors("")[0];
    assert!(row["attributes"]["remand.reading"].is_string());
    let shown =
        project.run(&format!("errors show {}", row["id"].as_str().unwrap())).says("1,a,n/a");
    assert!(!shown.out.contains("remand."), "{}", shown.out);
}
