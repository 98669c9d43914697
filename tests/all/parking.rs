//! Parked retries, as an operator sees them.

use remand_tests::{Project, wait_until};
use serde_json::{Value, json};

use crate::support::{HEADER, LiveLoad, loader, numbers, rules, texts};

const LATER: &str = "decide = 'retry', backoff = '1h', max_backoff = '1h'";
const MEND: &str = "decide = 'retry', set.amount = '0'";
const RECORDS: &str = "1,ann,1\n2,ann,n/a\n3,bob,1\n4,ann,1\n5,cy,n/a\n6,ann,1\n";

fn parker(retry: &str) -> Project {
    let retry = format!("retry = {{ park = true, max_delay = '1h', max_elapsed = '1d'{retry} }}");
    let project =
        loader(&format!("{}\n{retry}", rules(&format!("{{ {LATER} }}"))), "order_key = ['name']");
    project.write("in.csv", format!("{HEADER}{RECORDS}"));
    project
}

fn tally(report: &Value) -> [u64; 4] {
    ["read", "written", "recorded", "waiting"].map(|key| report[key].as_u64().unwrap())
}

fn written(project: &Project) -> Vec<u64> {
    numbers(&project.written(), "id")
}

#[test]
fn other_keys_go_on_and_a_key_keeps_its_order_across_runs() {
    let project = parker("");
    assert_eq!(tally(&project.json("load t in.csv")), [6, 2, 0, 4]);
    project.write("more.csv", "amount,name,id\n1,ann,7\n1,bob,8\n");
    let report = project.json("load t more.csv");
    assert_eq!((tally(&report), &report["earlier"]["waiting"]), ([2, 1, 0, 1], &json!(4)));

    let rows = project.errors("--status waiting");
    assert_eq!(numbers(&rows, "attempts"), [1, 0, 1, 0, 0]);
    assert_eq!([&rows[1]["behind"], &rows[4]["behind"]], [&rows[0]["id"], &rows[3]["id"]]);
    assert!(rows[0]["next_attempt"].is_string() && rows[1]["next_attempt"].is_null());
    project.run("errors list --status waiting").says("waiting until 20").says("waiting behind 0");
    project.run("status").says("5, the oldest for");
    assert_eq!(project.json("replay t --due")["replayed"], 0);

    project.reconfigure(LATER, MEND);
    assert_eq!(project.json("errors retry --all")["due"], 5);
    assert_eq!(project.json("replay t --due")["resolved"], 5);
    assert_eq!(written(&project), [1, 3, 8, 2, 5, 4, 6, 7]);
    assert_eq!(texts(&project.errors(""), "status"), ["resolved"; 5]);
}

#[test]
fn a_running_load_sends_what_an_operator_frees_while_its_input_is_silent() {
    let project = parker("");
    let mut load = LiveLoad::start(&project, "");
    load.send(RECORDS);
    wait_until("they wait", || project.errors("--status waiting").len() == 4);
    project.run("replay t --due").exits(0).says("is running and sends them itself");
    let head = &texts(&project.errors(""), "id")[0];
    project.run(&format!("errors dismiss {head} --reason wrong")).says("1 dismissed");
    wait_until("the key is free", || project.read("out.jsonl").contains(":6,"));
    load.finish();
    assert_eq!(written(&project), [0, 1, 3, 4, 6]);
    assert_eq!(tally(&serde_json::from_str(&project.read("load.out")).unwrap()), [7, 5, 1, 1]);
}

#[test]
fn wait_stays_until_each_record_is_written_or_given_up() {
    let project = parker(", max_attempts = 3");
    project.reconfigure("backoff = '1h', max_backoff = '1h'", "backoff = '20ms'");
    assert_eq!(tally(&project.json("load t in.csv --wait")), [6, 4, 2, 0]);
    assert_eq!(written(&project), [1, 3, 4, 6]);
    assert_eq!(numbers(&project.errors("--status open"), "attempts"), [3, 3]);
}

#[test]
fn at_the_limit_the_load_stops_and_later_goes_on_where_it_was() {
    let project = parker(", max_waiting = 2");
    project.run("load t in.csv").exits(1).says("retry.max_waiting");
    assert_eq!(numbers(&project.errors(""), "line"), [3, 5]);
    project.reconfigure(LATER, MEND);
    project.json("errors retry --all");
    project.json("load t in.csv");
    assert_eq!(written(&project), [1, 3, 2, 5, 4, 6]);
}

#[test]
fn a_forced_load_takes_the_place_of_the_rows_that_wait() {
    let project = parker("");
    project.json("load t in.csv");
    assert_eq!(tally(&project.json("load t in.csv --force")), [6, 2, 0, 4]);
    assert_eq!(project.errors("--status waiting").len(), 4);
}

#[test]
fn a_restored_store_sends_nothing_twice() {
    let project = parker("");
    project.json("load t in.csv");
    project.program("cp").args(["-a", "errors", "backup"]).status().unwrap();
    project.reconfigure(LATER, MEND);
    for sent in [4, 0] {
        project.json("errors retry --all");
        let report = project.json("replay t --due");
        assert_eq!([&report["resolved"], &report["sent_before"]], [sent, 4 - sent]);
        assert_eq!((written(&project).len(), project.errors("--status waiting").len()), (6, 0));
        project.reconfigure("[tables.t]", "[store]\npath = 'backup'\n[tables.t]");
    }
}

#[test]
fn a_replay_parks_in_order_and_a_dry_run_does_not() {
    let project = parker(", max_attempts = 3");
    project.write("in.csv", format!("{HEADER}1,bob,1\n2,ann,n/a\n3,ann,1.005\n4,cy,1.005\n"));
    project.reconfigure(LATER, "decide = 'record'");
    project.json("load t in.csv");
    project.reconfigure("decide = 'record'", LATER);
    project.reconfigure("decimal(10,2)", "decimal(10,3)");
    project.json("replay t --dry-run");
    assert_eq!(project.errors("--status open").len(), 3);
    let report = project.json("replay t");
    assert_eq!([&report["resolved"], &report["failed"], &report["waiting"]], [1, 0, 2]);
    project.reconfigure(LATER, MEND);
    project.json("errors retry --all");
    project.json("replay t --due");
    assert_eq!(written(&project), [1, 4, 2, 3]);
}

#[test]
fn check_refuses_an_unknown_order_key_and_a_private_table() {
    let project = parker("");
    project.reconfigure("['name']", "['nam']");
    project.run("check").exits(2).says("load.t.order_key").says("`nam` is not among the columns");
    project.reconfigure("['nam']", "['name']");
    project.reconfigure("[tables.t]", "[tables.t]\nstore_values = false");
    project.run("check").exits(2).says("tables.t.retry.park");
}
