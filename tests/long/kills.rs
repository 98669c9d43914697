//! Loads that are killed, interrupted or escalated, and then run again.

use fastrand::Rng;
use remand_tests::{Project, Running, Signal, wait_until};

use crate::support::{
    HEADER, LiveLoad, assert_loaded, counts, loader, numbers, orders, probe, rules, run_and_kill,
    sink_len, sized, texts, wait_for_rows,
};

#[test]
fn after_any_kills_each_record_is_in_its_place_exactly_once() {
    std::thread::scope(|threads| {
        for seed in 1..=sized(1, 3) {
            threads.spawn(move || kill_loads(seed));
        }
    });
}

fn kill_loads(seed: u64) {
    let (mut rng, mut kills, is_bad) = (Rng::with_seed(seed), 0, |id| id % 7 == 0);
    while kills < sized(25, 3000) {
        let project = loader("", "batch_size = 40");
        project.write("in.csv", orders(3000, is_bad));
        while !run_and_kill(&project, "load t in.csv", &mut rng, &|| sink_len(&project)) {
            kills += 1;
        }
        assert_loaded(&project, 3000, is_bad);
    }
}

#[test]
fn a_kill_while_the_store_is_first_made_does_no_harm() {
    for appears in ["errors", "errors/writers/t", "errors/writers/t/db-1"] {
        // A kill that comes after the database is whole proves nothing, and is tried again.
        wait_until("a kill comes in time", || {
            let project = loader("", "");
            project.write("in.csv", orders(5, |id| id == 2));
            let mut running = project.start("killed", "load t in.csv");
            while !project.path(appears).exists() && !running.has_ended() {
                std::thread::yield_now();
            }
            drop(running);
            let has = |name: &str| project.path(&format!("errors/writers/t/{name}")).exists();
            let came_in_time = has("db-1.incomplete") || !has("db-1");
            project.run("load t in.csv").exits(0);
            assert_loaded(&project, 5, |id| id == 2);
            came_in_time
        });
    }
}

/// A load that has stored line 3's error row, and waits in a long backoff on line 5 of the same batch.
fn stuck() -> (Project, Running) {
    let project = loader(&rules("{ column = 'id', decide = 'retry', backoff = '30s' }"), "");
    project.write("in.csv", orders(6, |id| id == 2).replace("4,n4", "four,n4"));
    let running = project.start("stuck", "load t in.csv --json");
    wait_for_rows(&project, 1);
    (project, running)
}

fn finish_after_being_stuck(project: &Project) {
    project.reconfigure("decide = 'retry', backoff = '30s'", "decide = 'record'");
    project.run("load t in.csv").exits(0);
    assert_loaded(project, 6, |id| id == 2 || id == 4);
}

#[test]
fn a_kill_between_an_error_row_and_the_checkpoint_leaves_one_row() {
    let (project, running) = stuck();
    drop(running);
    assert_eq!((project.errors("").len(), project.written().len()), (1, 0));
    finish_after_being_stuck(&project);
}

#[test]
fn a_signal_interrupts_a_backoff_and_checkpoints() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let (project, mut running) = stuck();
        running.signal(signal);
        assert_eq!(running.wait().code(), Some(code));
        assert_eq!(
            counts(&serde_json::from_str(&project.read("stuck.out")).unwrap()),
            [3, 2, 1, 0]
        );
        finish_after_being_stuck(&project);
    }
}

#[test]
fn after_an_escalation_the_load_resumes_at_the_record_that_stopped_it() {
    let project = loader(&probe("settings.otherwise = 'escalate'"), "");
    project.write("in.csv", orders(10, |id| id == 5));
    assert_eq!(counts(&project.run("load t in.csv --json").exits(3).json()), [5, 4, 1, 0]);
    assert_eq!(counts(&project.run("load t in.csv --json").exits(3).json()), [1, 0, 1, 0]);
    project.reconfigure("'escalate'", "'record'");
    assert_eq!(counts(&project.json("load t in.csv")), [6, 5, 1, 0]);
    assert_loaded(&project, 10, |id| id == 5);
}

#[test]
fn a_finished_file_is_loaded_again_only_by_force() {
    let project = loader("", "");
    project.write("in.csv", orders(2, |_| false));
    project.run("load t in.csv").exits(0);
    project.run("load t ./in.csv").exits(0).says("already loaded");
    project.run("load t in.csv --force").exits(0);
    assert_eq!(numbers(&project.written(), "id"), [1, 2, 1, 2]);
}

#[test]
fn a_changed_file_is_never_resumed_at_the_old_offset() {
    let project = loader("policy = 'builtin:escalate'", "");
    project.write("in.csv", "id,name,amount\n1,a,1\n2,b,n/a\n");
    project.run("load t in.csv").exits(3);
    project.write("in.csv", "id,name,amount\n7,a,1\n8,b,1.5\n");
    project.run("load t in.csv").exits(0).says("from its start");
    assert_eq!(numbers(&project.written(), "id"), [1, 7, 8]);
}

#[test]
fn a_file_that_was_mended_or_has_grown_goes_on_only_when_asked() {
    let project = loader("policy = 'builtin:escalate'", "");
    project.write("in.csv", orders(3, |id| id == 2));
    project.run("load t in.csv").exits(3);
    project.write("in.csv", orders(5, |_| false));
    project.run("load t in.csv").exits(2).says("--continue");
    project.run("load t in.csv --continue").exits(0);
    assert_loaded(&project, 5, |_| false);
}

#[test]
fn a_file_mended_where_it_was_loaded_is_refused_and_force_dismisses_its_rows_alone() {
    let project = loader("", "");
    project.write("in.csv", format!("{HEADER}8,yesterday,1\n9,yesterday,n/a\n"));
    project.run("load t in.csv").exits(0);
    project.write("in.csv", orders(3, |id| id != 2));
    project.run("load t in.csv").exits(0);

    project.write("in.csv", orders(3, |id| id == 3));
    project.run("load t in.csv").exits(2).says("records that are in the sink");
    assert_eq!(numbers(&project.written(), "id"), [8, 2]);
    project.run("load t in.csv --force").exits(0).says("dismissed 2");
    project.run("load t in.csv --force").exits(0).says("dismissed 1");
    assert_eq!(texts(&project.errors("--status open"), "payload"), ["9,yesterday,n/a", "3,n3,n/a"]);
}

#[test]
fn half_a_record_from_a_pipe_that_the_same_signal_ended_is_not_loaded() {
    let project = loader("", "");
    let mut load = LiveLoad::start(&project, "");
    load.send("1,cut,12");
    // The worse order: the pipe ends first, by enough for a load that believed it to commit.
    drop(load.0.0.stdin.take());
    std::thread::sleep(std::time::Duration::from_millis(250));
    load.0.signal(Signal::INT);
    assert_eq!(load.0.wait().code(), Some(130));
    assert_eq!(numbers(&project.written(), "id"), [0]);
}

#[test]
fn a_kill_in_the_first_batch_of_a_grown_file_leaves_one_row() {
    let project = loader(&rules("{ column = 'id', decide = 'retry', backoff = '30s' }"), "");
    project.write("in.csv", orders(1, |_| false));
    project.run("load t in.csv").exits(0);
    project.write("in.csv", orders(6, |id| id == 2).replace("4,n4", "four,n4"));
    let running = project.start("stuck", "load t in.csv --continue");
    wait_for_rows(&project, 1);
    drop(running);
    finish_after_being_stuck(&project);
}

#[test]
fn the_row_of_a_first_record_that_escalated_outlives_its_file() {
    let project = loader("policy = 'builtin:escalate'", "");
    project.write("in.csv", orders(1, |_| true));
    project.run("load t in.csv").exits(3);
    project.write("in.csv", format!("{HEADER}7,a,1\n"));
    project.run("load t in.csv").exits(0);
    assert_eq!(texts(&project.errors(""), "payload"), ["1,n1,n/a"]);
}

#[test]
fn a_signal_stops_a_load_that_still_waits_for_its_header() {
    let project = loader("", "");
    let mut load = project.start("load", "load t");
    wait_until("it has its sink", || project.path("out.jsonl").exists());
    load.signal(Signal::TERM);
    assert_eq!(load.wait().code(), Some(143));
}
