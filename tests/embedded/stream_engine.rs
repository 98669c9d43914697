//! The example of a stream engine, crashed at each epoch.

use std::collections::BTreeMap;

use remand_tests::{Finished, Project};
use serde_json::{Value, json};

const LAST_EPOCH: u64 = 6;

fn run(project: &Project, mode: &str, crash_at: Option<u64>) -> Finished {
    let mut program = project.program(env!("CARGO_BIN_EXE_stream-engine"));
    Finished::of(program.args([".", mode]).args(crash_at.map(|epoch| epoch.to_string())))
}

fn finish(project: &Project, mode: &str) -> Value {
    let mut report: Value = serde_json::from_str(&run(project, mode, None).exits(0).out).unwrap();
    for row in report["rows"].as_array_mut().unwrap() {
        row.as_object_mut().unwrap().retain(|key, _| key != "id" && key != "time");
    }
    report
}

fn a_crash_at_any_epoch_changes_nothing(mode: &str) {
    let expected = finish(&Project::empty(), mode);
    for epoch in 0..=LAST_EPOCH {
        let project = Project::empty();
        run(&project, mode, Some(epoch)).exits(9);
        assert_eq!(finish(&project, mode), expected, "after a crash at epoch {epoch}");
    }
    let project = Project::empty();
    (0..=LAST_EPOCH).for_each(|epoch| _ = run(&project, mode, Some(epoch)).exits(9));
    assert_eq!(finish(&project, mode), expected, "after a crash at every epoch");
    assert_eq!(project.path("errors").exists(), mode == "store");
}

#[test]
fn with_the_store_a_crash_at_any_epoch_changes_nothing() {
    a_crash_at_any_epoch_changes_nothing("store");
}

#[test]
fn with_no_disk_and_the_actors_moved_a_crash_at_any_epoch_changes_nothing() {
    a_crash_at_any_epoch_changes_nothing("no-disk");
}

#[test]
fn the_sums_are_those_of_the_orders_that_are_left_and_only_inserts_make_rows() {
    let project = Project::empty();
    let report = finish(&project, "store");
    assert_eq!(report, finish(&Project::empty(), "no-disk"));

    // Worked out from the source's log alone, with no retractions.
    let (mut left, mut counts) = (BTreeMap::new(), BTreeMap::<&str, u64>::new());
    for line in run(&project, "log", None).exits(0).out.lines() {
        let [epoch, id, fields @ ..] = &line.split(',').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let [customer, total, units] = fields else {
            left.remove(*id);
            continue;
        };
        let (is_altered, units) = (*epoch >= "4", units.parse::<i64>().unwrap());
        let (fate, each) = match total.parse::<i64>() {
            Ok(total) if units > 0 => (None, total / units),
            Ok(total) if is_altered => (Some("repaired"), total),
            Err(_) if is_altered && *total == "test" => (Some("dropped"), 0),
            _ => (Some("recorded"), 0),
        };
        fate.into_iter()
            .chain(["records"])
            .for_each(|count| *counts.entry(count).or_default() += 1);
        left.insert((*id).to_owned(), ((*customer).to_owned(), each));
    }
    let mut sums = BTreeMap::<_, i64>::new();
    left.into_values().for_each(|(customer, each)| *sums.entry(customer).or_default() += each);
    assert_eq!([&report["sums"], &report["counts"]], [&json!(sums), &json!(counts)]);
    assert_eq!(
        report["rows"].as_array().unwrap().len() as u64,
        counts["recorded"] + counts["repaired"]
    );
    assert_eq!(report["budget_used"], (counts["recorded"] + counts["dropped"]) as f64 / 256.0);
}
