//! Groups of rows that one fix would mend.

use remand_tests::Project;
use serde_json::Value;

use crate::support::{HEADER, LiveLoad, loader, numbers, texts, wait_for_rows};

const RECORDS: &str = "1,a,n/a\n2,b,$12.00\n3,c,\"1.234,50\"\n4,d,N/A\n5,e,$3.50\n6,f,n/a\n7,g,1\n";

fn lines(project: &Project, command: &str) -> Vec<Value> {
    let printed = project.run(&format!("errors {command} --json")).exits(0).out;
    printed.lines().map(|line| line.parse().unwrap()).collect()
}

fn loaded(table: &str) -> Project {
    let project = loader(table, "");
    project.write("in.csv", format!("{HEADER}{RECORDS}"));
    project.json("load t in.csv");
    project
}

#[test]
fn each_shape_is_a_cause_that_chooses_its_rows_and_counts_its_values() {
    let project = loaded("");
    let causes = lines(&project, "causes");
    assert_eq!(
        (texts(&causes, "shape"), numbers(&causes, "rows")),
        (["a/a", "$9.9", "9.9,9"].map(String::from).to_vec(), vec![3, 2, 1])
    );
    let chosen = format!("--cause {}", texts(&causes, "fingerprint")[0]);
    assert_eq!(numbers(&project.errors(&chosen), "line"), [2, 5, 7]);
    assert_eq!(project.json(&format!("errors summary {chosen}"))["rows"], 3);
    let values = lines(&project, &format!("values {chosen}"));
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
    let states = |flags: &str| texts(&lines(&project, &format!("causes {flags}")), "state");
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
    let causes = lines(&loaded("store_values = false"), "causes");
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
