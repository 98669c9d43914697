//! `remand load` from end to end.

use remand_tests::{Finished, Project};
use serde_json::json;

use crate::support::{HEADER, counts, loader, numbers, orders, rules, texts};

#[test]
fn every_record_is_written_recorded_or_dropped() {
    let project = loader(&rules("{ code = 'parse.columns', decide = 'drop' }"), "");
    project.write("in.csv", format!("{HEADER}1,a,1.5\n2,b\n,c,1.255\n4,\"d\ne\",\nx,f,1\n"));
    assert_eq!(counts(&project.json("load t in.csv --job nightly")), [5, 2, 2, 1]);
    assert_eq!(
        project.read("out.jsonl"),
        "{\"id\":1,\"name\":\"a\",\"amount\":1.5}\n{\"id\":4,\"name\":\"d\\ne\",\"amount\":null}\n"
    );

    let rows = project.errors("");
    assert_eq!(numbers(&rows, "line"), [4, 7]);
    assert_eq!(
        rows[0]["columns"],
        json!([{ "name": "id", "value": "" }, { "name": "amount", "value": "1.255" }])
    );
    assert_eq!(
        [&rows[0]["code"], &rows[0]["source"], &rows[0]["job"]],
        ["cast.null", "in.csv", "nightly"]
    );
}

#[test]
fn the_report_has_the_counts_the_top_causes_and_the_next_command() {
    let project = loader("", "");
    project.write("in.csv", orders(10, |id| id > 7));
    let report = project.run("load t in.csv").exits(0).out;
    let words: Vec<String> =
        report.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(
        words,
        [
            "t: 10 read, 7 written, 3 recorded, 0 dropped",
            "3 cast.invalid amount a/a new",
            "See the rows with: remand errors list --table t"
        ]
    );
}

#[test]
fn json_lines_come_from_standard_input_too_and_numbers_keep_their_digits() {
    let project = loader("", "format = 'jsonl'");
    project.reconfigure("decimal(10,2)", "decimal(30,2)");
    project.write("in", "{\"id\":1,\"amount\":12345678901234567890123.10}\n{\"id\":3.2}\n");
    let input = std::fs::File::open(project.path("in")).unwrap();
    assert_eq!(
        counts(&Finished::of(project.command("load t --json").stdin(input)).exits(0).json()),
        [2, 1, 1, 0]
    );
    assert!(project.read("out.jsonl").contains(":12345678901234567890123.10}"));
}

#[test]
fn bytes_that_are_no_text_come_back_exactly() {
    let project = loader("", "");
    project.write("in.csv", b"id,name,amount\r\n1,caf\xe9\0,1\r\n2,\0,x\r\n3,c,1\r\n");
    project.run("load t in.csv").exits(0);
    let rows = project.errors("");
    assert_eq!([&rows[0]["payload_base64"], &rows[1]["payload"]], ["MSxjYWbpACwx", "2,\0,x"]);
    assert_eq!(texts(&rows, "code"), ["parse.encoding", "cast.invalid"]);
}

#[test]
fn a_load_that_loses_everything_exits_3_and_a_budget_stops_it_early() {
    let project = loader("", "");
    project.write("in.csv", orders(200, |_| true));
    assert_eq!(
        counts(&project.run("load t in.csv --json").exits(3).says("every record failed").json()),
        [200, 0, 200, 0]
    );
    project.reconfigure("[tables.t]", "[tables.t]\nbudget.max_errors = 50");
    assert_eq!(
        counts(
            &project.run("load t in.csv --json --force").exits(3).says("budget.max_errors").json()
        ),
        [51, 0, 51, 0]
    );
}

#[test]
fn an_empty_file_is_no_failure_and_a_missing_one_stops_the_load_before_it_begins() {
    let project = loader("", "");
    project.write("empty.csv", "");
    project.write("header.csv", HEADER);
    project.write("in.csv", orders(1, |_| false));
    assert_eq!(counts(&project.json("load t empty.csv header.csv")), [0; 4]);
    project.run("load t in.csv gone.csv").exits(1).says("gone.csv");
    project.run("load t out.jsonl").exits(2).says("own sink");
    assert_eq!(project.written().len(), 0);
}

#[test]
fn each_type_is_written_in_one_spelling() {
    let types = [
        "text(3)",
        "bigint",
        "double",
        "bool",
        "date', format = '%Y-%m",
        "timestamp",
        "timestamptz",
        "uuid",
        "json",
    ];
    let columns: String = (b'a'..)
        .zip(types)
        .map(|(name, kind)| format!("{{ name = '{}', type = '{kind}' }},", name as char))
        .collect();
    let project = Project::new(&format!(
        "[load.t]\nheader = false\ncolumns = [{columns}]\nsink = {{ type = 'jsonl', path = 'out.jsonl' }}"
    ));
    project.write("in.csv", "åäö,9007199254740993,1e3,YES,1958-03,2026-01-02 03:04:05,2026-01-02T03:04:05+01:00,67E55044-10B1-426F-9247-BB680E5FE0C8,[1]\n");
    project.run("load t in.csv").exits(0);
    let right = json!({
        "a": "åäö", "b": 9_007_199_254_740_993u64, "c": 1e3, "d": true, "e": "1958-03-01", "f": "2026-01-02T03:04:05",
        "g": "2026-01-02T03:04:05+01:00", "h": "67e55044-10b1-426f-9247-bb680e5fe0c8", "i": [1],
    });
    assert_eq!(project.written(), [right]);
}

#[test]
fn the_report_says_how_many_rows_were_evicted_and_its_parts_add_up() {
    let project = loader("", "[store]\nmax_size = '100KB'\nwhen_full = 'evict'");
    project.write("in.csv", orders(2001, |id| id > 1));
    let report = project.json("load t in.csv");
    let kept = project.errors("").len() as u64;
    assert_eq!((report["evicted"].as_u64(), kept < 2000), (Some(2000 - kept), true));

    project.write("next.csv", orders(2001, |id| id > 1));
    let report = project.run("load t next.csv").exits(0).says("(evicted)").out;
    let counts =
        report.lines().filter_map(|line| line.split_whitespace().next()?.parse::<u64>().ok());
    assert_eq!(counts.sum::<u64>(), 2000, "{report}");
    // Dismissing them makes the rows of a full store larger.
    project.run("load t next.csv --force").exits(0).says("dismissed");
}
