//! Running a load or a replay again, also from a restored backup.

use std::io::Write;

use remand_tests::{Finished, Project};

use crate::support::{
    HEADER, assert_loaded, counts, loader, numbers, orders, rules, texts, wait_for_rows,
};

const STOP_AT_AN_ID: &str = "{ column = 'id', decide = 'escalate' }";

fn with_file(table: &str, load: &str, file: impl AsRef<[u8]>) -> Project {
    let project = loader(table, load);
    project.write("in.csv", file);
    project
}

fn back_up(project: &Project) {
    Finished::of(project.program("cp").args(["-a", "errors", "backup"])).exits(0);
}

fn restore(project: &Project) {
    std::fs::remove_dir_all(project.path("errors")).unwrap();
    Finished::of(project.program("cp").args(["-a", "backup", "errors"])).exits(0);
}

fn accept_na(project: &Project) {
    project.reconfigure("[load.t]", "[load.t]\nnull = ['', 'n/a']");
}

#[test]
fn a_file_over_its_budget_stays_so_until_the_config_changes_or_a_flag_says_otherwise() {
    let is_bad = |id| id % 100 >= 38;
    let project = with_file("budget.max_ratio = 0.05", "", orders(500, is_bad));
    project.run("load t in.csv").exits(3).says("budget.max_ratio");
    let stopped = (project.written(), project.errors(""));
    project.reconfigure("[load.t]", "# A comment is no change.\n[load.t]");
    for flags in ["", "--continue"] {
        let again = project.run(&format!("load t in.csv --json {flags}")).exits(3);
        assert_eq!(counts(&again.says("--new-budget").json()), [0; 4]);
    }
    assert_eq!((project.written(), project.errors("")), stopped);

    project.run("load t in.csv --new-budget").exits(3).says("budget.max_ratio");
    assert!(project.written().len() > stopped.0.len());
    project.reconfigure("0.05", "0.9");
    project.run("load t in.csv").exits(0);
    assert_loaded(&project, 500, is_bad);
}

#[test]
fn a_kill_does_not_give_a_file_its_budget_back() {
    let table =
        rules("{ column = 'id', decide = 'retry', backoff = '30s' }") + "\nbudget.max_errors = 3";
    let file = orders(10, |id| id % 2 == 0);
    let project = with_file(&table, "batch_size = 2", file.replace("7,n7", "x,n7"));
    let stuck = project.start("stuck", "load t in.csv");
    remand_tests::wait_until("it backs off", || project.read("stuck.err").contains("retrying"));
    drop(stuck);
    project.write("in.csv", file);
    let rest = project.run("load t in.csv --continue --json").exits(3).says("max_errors");
    assert_eq!(counts(&rest.json()), [2, 1, 1, 0]);
}

#[test]
fn a_file_in_which_every_record_failed_fails_again_while_its_rows_are_open() {
    let project = with_file("", "", orders(3, |_| true));
    project.write("good.csv", orders(1, |_| false));
    project.run("load t good.csv").exits(0);
    for _ in 0..2 {
        project.run("load t good.csv in.csv").exits(3).says("every record failed");
    }
    project.run("errors dismiss --all --reason hopeless").exits(0);
    project.run("load t in.csv").exits(0).says("already loaded");
}

#[test]
fn a_second_run_has_the_verdict_of_the_first_with_several_files() {
    for (files, code) in [("in.csv good.csv", 0), ("in.csv", 3)] {
        let project = with_file("", "", orders(3, |_| true));
        project.write("good.csv", orders(1, |_| false));
        (0..2).for_each(|_| _ = project.run(&format!("load t {files}")).exits(code));
    }
}

#[test]
fn a_file_is_known_after_an_edit_of_its_first_record_or_a_spreadsheets_save() {
    let file = orders(200, |id| id == 200);
    let project = with_file("", "", &file);
    project.run("load t in.csv").exits(0);
    let next_day = HEADER.to_owned() + &file[file.find("150,n150").unwrap()..] + "201,n201,1\n";
    for edited in [file.replace("1,n1,", "1,one,"), file.replace("1.50", "\"1.5\""), next_day] {
        project.write("in.csv", edited);
        project.run("load t in.csv").exits(2).says("--new").says("replay --edited");
    }
    assert_loaded(&project, 200, |id| id == 200);

    assert_eq!(counts(&project.json("load t in.csv --new")), [52, 51, 1, 0]);
    assert_eq!(counts(&project.json("load t in.csv --new")), [0; 4]);
    assert_eq!(project.errors("--status open").len(), 2);
}

#[test]
fn a_record_that_was_loaded_during_its_upload_is_read_again() {
    let whole = format!("{HEADER}8,a,10.00\n9,b,1234.50\n10,c,1\n");
    for (loaded, says, ids) in [
        ("9,b,12", "line 3 was loaded before it was whole", &[8, 9, 9, 10][..]),
        ("9,b", "dismissed 1", &[8, 9, 10]),
    ] {
        let project = with_file("", "", format!("{HEADER}8,a,10.00\n{loaded}"));
        project.run("load t in.csv").exits(0);
        project.write("in.csv", &whole);
        project.run("load t in.csv").exits(2).says("line 3").says("--continue");
        project.run("load t in.csv --continue").exits(0).says(says);
        let written = project.written();
        assert_eq!(numbers(&written, "id"), ids);
        assert_eq!(written[ids.len() - 2]["amount"], 1234.5);
        assert_eq!(project.errors("--status open").len(), 0);
    }
}

#[test]
fn a_load_that_cannot_read_its_header_dismisses_nothing() {
    let project = with_file("", "", orders(2, |id| id == 2));
    project.run("load t in.csv").exits(0);
    project.reconfigure("name = 'name'", "name = 'customer'");
    project.run("load t in.csv --force").exits(2).says("no column `customer`");
    assert_eq!(project.errors("--status open").len(), 1);
}

#[test]
fn a_restored_store_is_noticed_before_anything_is_written_and_gets_its_rows_back() {
    // Enough bad lines to outgrow the checkpoint.
    let (count, is_bad) = (9000, |id| id % 5 > 0);
    let file = orders(count, is_bad).replace("\n8001,", "\nx,");
    let project = with_file(&rules(STOP_AT_AN_ID), "batch_size = 1000", file);
    project.write("other.csv", format!("{HEADER}0,a,1\n0,b,n/a\n"));
    project.run("load t other.csv").exits(0);
    back_up(&project);
    project.run("load t in.csv").exits(3);
    restore(&project);
    // Newer rows must not hide that older ones are missing.
    project.run("load t other.csv --force").exits(0);
    project.reconfigure("'escalate'", "'record'");

    let written = project.read("out.jsonl");
    project.run("load t in.csv").exits(2).says("lacks 6400 of its error rows").says("--recover");
    assert_eq!(project.read("out.jsonl"), written);
    project.run("load t in.csv --recover").exits(0).says("made 6400");
    let bad_lines: Vec<u64> = (1..=count).filter(|id| is_bad(*id)).map(|id| id + 1).collect();
    assert_eq!(numbers(&project.errors("--source in.csv"), "line"), bad_lines);
    assert_eq!(project.written().len(), 2 + 1800);
    assert!(!project.run("load t in.csv").exits(0).err.contains("lacks"));
}

#[test]
fn a_purge_is_not_taken_for_a_restored_store() {
    let file = orders(4, |id| id == 2).replace("3,n3", "x,n3");
    let project = with_file(&rules(STOP_AT_AN_ID), "", file);
    project.run("load t in.csv").exits(3);
    project.run("errors purge --all").exits(0);
    project.reconfigure("'escalate'", "'record'");
    project.run("load t in.csv").exits(0);
}

#[test]
fn rows_made_again_for_a_finished_file_are_not_sent_twice() {
    let project = with_file("", "", orders(3, |id| id > 1));
    project.run("load t in.csv").exits(0);
    accept_na(&project);
    assert_eq!(project.json("replay t --limit 1")["resolved"], 1);
    std::fs::remove_dir_all(project.path("errors")).unwrap();

    project.run("load t in.csv").exits(0).says("lacks 2 of its error rows");
    project.run("load t in.csv --recover").exits(0).says("made 2");
    assert_eq!(texts(&project.errors(""), "code"), ["load.recovered"; 2]);
    let report = project.json("replay t");
    assert_eq!([&report["resolved"], &report["sent_before"]], [1, 1]);
    assert_eq!(numbers(&project.written(), "id"), [1, 2, 3]);
}

#[test]
fn a_replay_from_a_restored_store_sends_nothing_twice() {
    let project = with_file("", "batch_size = 400", orders(2000, |id| id > 1));
    project.run("load t in.csv").exits(0);
    back_up(&project);
    accept_na(&project);
    assert_eq!(project.json("replay t --limit 1500")["resolved"], 1500);
    restore(&project);

    for flags in ["--dry-run", ""] {
        let report = project.json(&format!("replay t {flags}"));
        assert_eq!([&report["resolved"], &report["sent_before"]], [499, 1500]);
    }
    assert!(numbers(&project.written(), "id").into_iter().eq(1..=2000));
    assert_eq!(project.errors("--status open").len(), 0);
}

#[test]
fn no_row_of_a_gzip_file_is_committed_before_its_checksum_is_known() {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    encoder.write_all(orders(3000, |_| false).as_bytes()).unwrap();
    let intact = encoder.finish().unwrap();
    let mut damaged = intact.clone();
    damaged[intact.windows(4).position(|text| text == b"1.50").unwrap()] = b'7';

    let project = with_file("", "batch_size = 100", damaged);
    project.run("load t in.csv").exits(1).says("in.csv");
    assert_eq!(project.written().len(), 0);
    project.write("in.csv", intact);
    project.run("load t in.csv").exits(0);
    assert_loaded(&project, 3000, |_| false);
}

#[test]
fn a_record_from_a_pipe_is_kept_whole_unless_truncation_is_asked_for() {
    let record = format!("2,{},n/a", "x".repeat(70_000));
    for (table, kept) in
        [("", record.len()), ("limits.payload = 100", 100), ("settings.keep_bytes = 9", 9)]
    {
        let project = with_file(table, "", format!("{HEADER}1,a,1\n{record}\n"));
        let input = std::fs::File::open(project.path("in.csv")).unwrap();
        Finished::of(project.command("load t").stdin(input)).exits(0);
        assert_eq!(texts(&project.errors(""), "payload"), [&record[..kept]]);
    }
}

#[test]
fn a_load_stops_when_its_sink_is_removed_under_it() {
    let table = rules("{ column = 'id', decide = 'retry', backoff = '30s' }");
    let project =
        with_file(&table, "batch_size = 2", orders(4, |id| id == 3).replace("4,n4", "x,n4"));
    let mut load = project.start("load", "load t in.csv");
    wait_for_rows(&project, 1);
    std::fs::remove_file(project.path("out.jsonl")).unwrap();
    load.signal(remand_tests::Signal::TERM);
    assert_eq!(load.wait().code(), Some(1));
    project.run("load t in.csv").exits(2).says("emptied or replaced");
}

#[test]
fn a_restored_store_does_not_send_the_rows_that_a_load_has_since_taken_back() {
    for (table, code, flags) in [("budget.max_errors = 0", 3, ""), ("", 0, "--force")] {
        let project = with_file(table, "", orders(3, |id| id == 2));
        project.run("load t in.csv").exits(code);
        back_up(&project);
        accept_na(&project);
        if code == 0 {
            project.write("out.jsonl", "");
        }
        project.run(&format!("load t in.csv {flags}")).exits(0);
        restore(&project);
        assert_eq!(project.json("replay t")["sent_before"], 1);
        assert_eq!(numbers(&project.written(), "id"), [1, 2, 3]);
        assert_eq!(project.errors("--status open").len(), 0);
    }
}

#[test]
fn a_replay_that_was_undone_in_the_sink_is_neither_believed_nor_repeated_unasked() {
    let project = with_file("", "", orders(3, |id| id > 1));
    project.run("load t in.csv").exits(0);
    back_up(&project);
    let sink = project.read("out.jsonl");
    accept_na(&project);
    project.run("replay t --limit 1").exits(0);
    restore(&project);
    project.write("out.jsonl", sink);

    (0..2).for_each(|_| _ = project.run("replay t").exits(0).says("1 skipped").says("--resend"));
    assert_eq!(project.json("replay t --resend")["resolved"], 1);
    assert_eq!(numbers(&project.written(), "id"), [1, 3, 2]);
}

#[test]
fn rows_are_recovered_by_their_records_after_lines_have_moved() {
    let project = with_file("", "", format!("{HEADER}1,a,1\n\n2,b,n/a\n3,c,3\n"));
    project.run("load t in.csv").exits(0);
    project.write("in.csv", format!("{HEADER}1,a,1\n2,b,n/a\n3,c,3\n4,d,4\n"));
    project.run("load t in.csv --new").exits(2).says("--continue");
    project.run("load t in.csv --continue").exits(0);
    assert_eq!(project.json("replay t")["failed"], 1);
    std::fs::remove_dir_all(project.path("errors")).unwrap();
    project.run("load t in.csv --recover").exits(0).says("made 1").says("does not list the lines");
    assert_eq!(texts(&project.errors(""), "payload"), ["2,b,n/a"]);
}

#[test]
fn another_file_under_the_same_name_is_loaded_and_the_earlier_rows_are_named() {
    let project = with_file("", "", format!("{HEADER}1,a,1\n2,b,n/a\n"));
    project.run("load t in.csv").exits(0);
    // A reversal is another record, and so is a longer one after a line that had ended.
    for (records, says) in [("1,a,-1\n", "still has 1 open row"), ("1,a,-12\n", "from its start")] {
        project.write("in.csv", format!("{HEADER}{records}"));
        project.run("load t in.csv").exits(0).says(says);
    }
    assert_eq!((project.written().len(), project.errors("--status open").len()), (3, 1));
}
