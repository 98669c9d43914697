//! The failures on which a shadow policy disagrees.

use remand_tests::{Project, wait_until};

use crate::support::{HEADER, LiveLoad, SECRET, load_and_search, loader, numbers, texts};

const SHADOW: &str = "shadow = 'builtin:rules'
shadow_settings.rules = [{ value = 'x', decide = 'record' }, { decide = 'retry', set.amount = '0' }]";

fn load(project: &Project, file: &str, records: &str) {
    project.write(file, format!("{HEADER}0,{file},1\n{records}"));
    project.json(&format!("load t {file}"));
}

#[test]
fn they_are_kept_though_their_records_are_dropped_until_the_shadow_changes() {
    let project = loader(&format!("policy = 'builtin:drop'\n{SHADOW}"), "");
    load(&project, "a.csv", &"1,a,n/a\n".repeat(6));
    load(&project, "b.csv", "1,a,n/a\n2,b,x\n");
    let all = project.lines("policy shadow");
    assert_eq!(
        (texts(&all, "shadow_said"), numbers(&all, "failures")),
        (vec!["retry (editing amount)".into(), "record".into()], vec![7, 1])
    );
    assert_eq!((all[0]["examples"].as_array().unwrap().len(), project.errors("").len()), (5, 0));
    project.run("policy shadow t").says("a.csv:3").says("amount: `n/a` → `0`");

    project.reconfigure("'0'", "'1'");
    load(&project, "c.csv", "");
    project.run("policy shadow").exits(0).says("No shadow has disagreed");
}

#[test]
fn a_running_job_shows_them_and_a_replay_adds_none() {
    let project = loader(SHADOW, "");
    let mut load = LiveLoad::start(&project, "");
    load.send("1,a,n/a\n");
    wait_until("it is seen", || project.lines("policy shadow").len() == 1);
    load.finish();
    assert_eq!(project.json("replay t")["failed"], 1);
    assert_eq!(numbers(&project.lines("policy shadow"), "failures"), [1]);
}

#[test]
fn those_of_a_private_table_hold_no_value() {
    let project = loader(&format!("store_values = false\n{SHADOW}"), "");
    let (_, shows) = load_and_search(&project, &format!(r#"{{"id":2,"amount":"{SECRET}"}}"#));
    assert_eq!((project.lines("policy shadow").len(), shows), (1, false));
}
