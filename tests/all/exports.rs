//! What a spreadsheet makes of an export.

use remand_tests::{Finished, Project};

use crate::faults::quick_loader;
use crate::support::{HEADER, texts};

const EXCEL_CELL: usize = 32_767;

/// A project in which each of these names is in a record whose id is no number.
fn rejected(names: &[impl AsRef<str>]) -> Project {
    let project = quick_loader();
    let quoted = |name: &str| match name.contains(['"', '\r', '\n']) {
        true => format!("\"{}\"", name.replace('"', "\"\"")),
        false => name.to_owned(),
    };
    let records = names.iter().map(|name| format!("BAD,{},12345\n", quoted(name.as_ref())));
    project.write("in.csv", format!("{HEADER}1,first,1\n{}", records.collect::<String>()));
    project.run("load t in.csv").exits(0);
    project
}

fn export(project: &Project) -> String {
    project.run("errors export --format csv").exits(0).out
}

/// Each row's `id`, `whole` and `payload`, or its `payload_base64`.
fn cells(export: &str) -> Vec<[String; 4]> {
    let rows = csv::Reader::from_reader(export.as_bytes()).into_records().map(Result::unwrap);
    rows.map(|row| [0, 8, 9, 10].map(|column| row[column].to_owned())).collect()
}

/// The same, as exports were while only the start of a cell had an apostrophe.
fn cells_as_of_old(project: &Project) -> Vec<[String; 4]> {
    let rows = project.errors("");
    let rows = texts(&rows, "id").into_iter().zip(texts(&rows, "payload"));
    rows.map(|(id, payload)| [id, "true".into(), payload, String::new()]).collect()
}

/// Mends each record's id, passes its cell through `edit`, and replays.
fn replay(project: &Project, rows: &[[String; 4]], edit: impl Fn(&str) -> String) -> Finished {
    let mut file = csv::WriterBuilder::new().delimiter(b';').from_writer(Vec::new());
    file.write_record(["id", "whole", "payload", "payload_base64"]).unwrap();
    for [id, whole, text, base64] in rows {
        // `QkFE` is `BAD`, and `MDA3` is `007`.
        let mended = [text.replacen("BAD", "007", 1), base64.replacen("QkFE", "MDA3", 1)];
        file.write_record([id, whole, &edit(&mended[0]), &edit(&mended[1])]).unwrap();
    }
    project.write("fixed.csv", file.into_inner().unwrap());
    project.run("replay t --edited fixed.csv").exits(0)
}

const HOSTILE: [&str; 9] = [
    "a;=1+1;b",
    "a\t@SUM(A1)",
    "a\n+cmd",
    "a\r\n-1",
    "a; \"=1+1\"",
    "a;＝1",
    "a;'quoted';=1",
    "a;'=of its own",
    "a;'=of its own;=and not",
];

#[test]
fn no_cell_is_a_formula_whatever_the_spreadsheet_splits_on() {
    let project = rejected(&HOSTILE);
    project.write("a;=1.csv", format!("{HEADER}1,a,1\n2,b,x;=1\n"));
    project.run("load t a;=1.csv").exits(0);
    for cell in export(&project).split([';', '\t', '\r', '\n']) {
        let start = cell.trim_start_matches([' ', '"']);
        assert!(!start.starts_with(['=', '+', '-', '@', '＝']), "{cell}");
    }
}

#[test]
fn a_corrected_cell_comes_back_exactly_from_todays_export_and_from_an_older_one() {
    for cells in [|project: &Project| cells(&export(project)), cells_as_of_old] {
        let project = rejected(&HOSTILE);
        replay(&project, &cells(&project), str::to_owned).says("9 resolved");
        assert_eq!(texts(&project.written()[1..], "name"), HOSTILE);
    }
}

#[test]
fn an_export_that_comes_back_unchanged_corrects_nothing() {
    let project = rejected(&HOSTILE);
    project.write("same.csv", export(&project));
    project.run("replay t --edited same.csv").exits(0).says("9 failed");
    assert_eq!(texts(&project.errors(""), "edited_payload"), ["null"; 9]);
}

#[test]
fn a_cell_that_a_spreadsheet_has_cut_is_never_replayed() {
    // Cut, the first still parses, with 123 for its amount. A spreadsheet counts UTF-16 units.
    let names = ["x".repeat(EXCEL_CELL - 8), "x".repeat(40_000), "😀".repeat(16_380) + "x"];
    let project = rejected(&names);
    let (today, of_old) = (cells(&export(&project)), cells_as_of_old(&project));
    assert!(today.iter().all(|[_, whole, ..]| whole == "false"));
    let cut = |cell: &str| {
        String::from_utf16_lossy(&cell.encode_utf16().take(EXCEL_CELL).collect::<Vec<_>>())
    };
    for rows in [&today, &of_old] {
        replay(&project, rows, cut).says("3 skipped: their cell ends where a spreadsheet cuts");
    }
    let cut_and_shortened = |cell: &str| cut(cell).chars().take(100).collect();
    replay(&project, &today, cut_and_shortened).says("3 skipped").says("set `whole` to true");
    assert_eq!(texts(&project.errors(""), "edited_payload"), ["null"; 3]);

    // A text editor cuts nothing.
    replay(&project, &today, str::to_owned).says("3 resolved");
    assert!(project.written()[1..].iter().all(|row| row["amount"] == 12345));
}
