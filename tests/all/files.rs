//! Files as people save them.

use std::io::Write;

use remand_tests::{Finished, Project};

use crate::faults::quick_loader;
use crate::support::{HEADER, assert_has, counts, loader, numbers, orders, texts};

const CLEAN: &str = "id,name,amount\n1,Åsa,1.50\n2,b,n/a\n3,c,2\n";
const WRITTEN: &str =
    "{\"id\":1,\"name\":\"Åsa\",\"amount\":1.50}\n{\"id\":3,\"name\":\"c\",\"amount\":2}\n";

fn load(keys: &str, name: &str, file: impl AsRef<[u8]>) -> (Finished, Project) {
    let project = loader("", keys);
    project.write(name, file);
    (project.run(&format!("load t {name} --json")), project)
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

pub(crate) fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect()
}

#[test]
fn an_ordinary_file_gives_the_result_of_a_clean_one_and_says_what_was_detected() {
    let text = |text: String, note| (text.into_bytes(), note);
    let files = [
        text(format!("\u{feff}{CLEAN}"), "byte order mark (encoding)"),
        (utf16(CLEAN, u16::to_le_bytes), "UTF-16LE"),
        (utf16(&CLEAN.replace(',', "\t"), u16::to_be_bytes), "UTF-16BE"),
        (gzip(CLEAN.as_bytes()), "gzip (compression)"),
        ([gzip(CLEAN.as_bytes()), vec![0; 40_000]].concat(), "gzip (compression)"),
        ([&CLEAN[..20], "", &CLEAN[20..]].map(|part| gzip(part.as_bytes())).concat(), "gzip"),
        text(CLEAN.replace('\n', "\r\n"), ""),
        text(CLEAN.replace('\n', "\r"), "(line_ending)"),
        text(CLEAN.trim_end().into(), ""),
        text(CLEAN.replace(',', ";"), "';' between fields (delimiter)"),
        text(CLEAN.replace(',', "|"), "'|' between fields (delimiter)"),
        text(format!("sep=;\n{}", CLEAN.replace(',', ";")), "sep= line"),
        text(format!("Orders, March\n\n{CLEAN}"), "(skip_rows)"),
        text(CLEAN.replace("\n2", "\n\n,,\n2") + " \n", ""),
        text(CLEAN.replace('\n', ",\n"), "(trailing_delimiter)"),
        text(
            "Note, AMOUNT ,Id,name\nx, 1.50 ,1 ,Åsa\nx,n/a,2,b\nx,2,3,c\n".into(),
            r#"{"name":"Note","records":3"#,
        ),
    ];
    for (file, note) in files {
        let (done, project) = load("", "in.csv", &file);
        assert_eq!(
            counts(&done.exits(0).says(note).json()),
            [3, 2, 1, 0],
            "{}",
            file.escape_ascii()
        );
        assert_eq!(project.read("out.jsonl"), WRITTEN, "{}", file.escape_ascii());
    }
}

#[test]
fn spaces_after_delimiters_go_and_spaces_within_quotes_stay() {
    let file = "id, name, amount\n1, a , 1\n2, \" b \", \" 2 \"\n";
    for (keys, names) in
        [("", ["a", " b "]), ("trim = 'all'", ["a", "b"]), ("trim = 'typed'", [" a ", " b "])]
    {
        assert_eq!(texts(&load(keys, "in.csv", file).1.written(), "name"), names);
    }
}

#[test]
fn blank_rows_are_counted_apart() {
    assert_eq!(load("", "in.csv", format!("{CLEAN}\n,,\n")).0.json()["blank"], 2);
    let (done, _) = load("skip_blank_rows = false", "in.csv", format!("{CLEAN},,\n"));
    assert_eq!(counts(&done.json()), [4, 2, 2, 0]);
}

#[test]
fn where_files_were_joined_no_record_is_taken_for_a_title() {
    let (_, project) = load("", "in.csv", CLEAN.repeat(2));
    assert_eq!(numbers(&project.errors("--code parse.repeated_header"), "line"), [5]);
    assert_eq!(project.written().len(), 4);
    load("", "in.csv", CLEAN.replace("amount", "amt") + CLEAN)
        .0
        .exits(2)
        .says("no column `amount`");
}

#[test]
fn an_ambiguous_value_names_the_key_that_settles_it() {
    let cases: [(&[u8], &str, &str, &str, &str); 6] = [
        (b"\"1,5\"", "decimal(10,2)", "decimal_separator", "decimal_separator = ','", "1.5"),
        (
            b"\"1,234.5\"",
            "decimal(10,2)",
            "thousands_separator",
            "thousands_separator = ','",
            "1234.5",
        ),
        (b"03/02/2026", "date", "format", "format = '%d/%m/%Y'", "\"2026-02-03\""),
        (b"03.02.2026", "date", "format", "format = ['%d/%m/%Y', '%d.%m.%Y']", "\"2026-02-03\""),
        (
            b"03/02/26",
            "date",
            "first_year",
            "format = '%d/%m/%y', first_year = 1950",
            "\"2026-02-03\"",
        ),
        (b"caf\xe9", "text", "windows-1252", "", "\"café\""),
    ];
    for (value, kind, key, settled, right) in cases {
        let project = loader("", "");
        project.reconfigure("'decimal(10,2)'", &format!("'{kind}'"));
        project.write("in.csv", [HEADER.as_bytes(), b"1,a,\n2,b,", value].concat());
        project.run("load t in.csv").exits(0);
        assert!(texts(&project.errors(""), "message")[0].contains(key), "{:?}", project.errors(""));

        match settled {
            "" => project.reconfigure("[load.t]", "[load.t]\nencoding = 'windows-1252'"),
            keys => project.reconfigure("name = 'amount'", &format!("name = 'amount', {keys}")),
        }
        project.run("replay t").exits(0);
        assert!(project.read("out.jsonl").ends_with(&format!(":{right}}}\n")), "{key}");
    }
}

#[test]
fn a_header_without_a_declared_column_stops_the_load_and_suggests_the_nearest() {
    let (done, project) = load("", "in.csv", CLEAN.replace("amount", "amuont"));
    done.exits(2).says("no column `amount`; the nearest is `amuont`");
    assert_eq!((project.written().len(), project.errors("").len()), (0, 0));
}

#[test]
fn an_unclosed_quote_costs_its_own_line_of_ten_thousand() {
    for max_record in ["1MiB", "1KiB"] {
        let file = orders(10_000, |_| false).replace("\n2,n2,", "\n2,\"n2,");
        let (done, project) = load(&format!("max_record = '{max_record}'"), "in.csv", file);
        assert_eq!(counts(&done.json()), [10_000, 9999, 1, 0]);
        let rows = project.errors("");
        assert_eq!(
            (numbers(&rows, "line"), texts(&rows, "payload")),
            (vec![3], vec!["2,\"n2,1.50".into()])
        );
    }
}

#[test]
fn each_flaw_of_a_json_line_has_its_own_code() {
    let deep = format!("{{\"id\":1,\"x\":{}{}}}", "[".repeat(100_000), "]".repeat(100_000));
    let lines = [
        "{\"id\":1}",
        "{\"id\":",
        "[1]",
        "{\"id\":1,\"id\":2}",
        &deep,
        "{\"other\":1}",
        "{\"ID\":2}",
        "{\"ID\":3,\"Id\":4}",
    ];
    let (_, project) = load("", "in.jsonl", lines.join("\r\n"));
    let codes = [
        "parse.syntax",
        "parse.not_object",
        "parse.duplicate_key",
        "parse.too_deep",
        "parse.columns",
        "parse.duplicate_key",
    ];
    assert_eq!(texts(&project.errors(""), "code"), codes);
    assert_eq!(numbers(&project.written(), "id"), [1, 2]);
}

#[test]
fn a_file_of_another_kind_gets_one_message_and_no_rows() {
    let files: [(&str, &[u8], &str); 6] = [
        ("in.json", b"[\n{\"id\":1},\n{\"id\":2}\n]", "one JSON array"),
        ("in.json", b"{\n  \"id\": 1\n}\n", "spread over lines"),
        ("in.csv", b"PK\x03\x04\x14\0\x06\0", "workbook"),
        ("in.csv", b"PAR1\x15\x04\x15", "Parquet"),
        ("in.csv", b"{\"id\":1}\n{\"id\":2}\n", "format = \"jsonl\""),
        ("in.jsonl", CLEAN.as_bytes(), "format = \"csv\""),
    ];
    for (name, file, message) in files {
        let (done, project) = load("", name, file);
        done.exits(2).says(message);
        assert_eq!(project.errors("").len(), 0);
    }
}

#[test]
fn a_gzip_file_that_is_cut_short_is_an_error_and_no_half_record_is_written() {
    let whole = gzip(orders(50_000, |_| false).as_bytes());
    let (done, project) = load("", "in.csv.gz", &whole[..whole.len() / 2]);
    done.exits(1).says("in.csv.gz: this gzip is cut short");
    assert!(project.written().iter().all(|row| row["amount"] == 1.5));
    assert_eq!(project.errors("").len(), 0);
}

#[test]
fn a_flawed_gzip_names_its_flaw_and_from_a_pipe_says_what_that_means_for_its_rows() {
    let whole = gzip(CLEAN.as_bytes());
    let followed_by = |bytes: &[u8]| [&whole, bytes].concat();
    let mut wrong_checksum = whole.clone();
    wrong_checksum[whole.len() - 8] ^= 1;
    let (suspect, incomplete) = ("already written from it are suspect", "records may be missing");
    let files = [
        (whole[..whole.len() - 3].to_vec(), "is cut short", suspect),
        (wrong_checksum, "checksum", suspect),
        (followed_by(b"\n"), "followed by bytes that are not gzip", incomplete),
        (followed_by(b"\x1F is no header"), "followed by bytes", incomplete),
        (followed_by(&[&[0][..], &whole].concat()), "followed by bytes", incomplete),
    ];
    for (file, flaw, of_rows) in files {
        let project = quick_loader();
        project.write("in.csv.gz", file);
        assert!(!project.run("load t in.csv.gz").exits(1).says(flaw).err.contains(of_rows));
        let file = std::fs::File::open(project.path("in.csv.gz")).unwrap();
        Finished::of(project.command("load t").stdin(file)).exits(1).says(flaw).says(of_rows);
    }
    load("compression = 'gzip'", "in.csv", CLEAN).0.exits(1).says("compression = \"none\"");
}

#[test]
fn a_zone_that_says_no_offset_is_named_and_never_guessed() {
    let zones = ["America/Argentina/Not_Yet_Founded", "Etc/Unknown", "Factory", "localtime"];
    let spellings = [("", "[", "]"), (", format = '%FT%T %Q'", " ", "")];
    for (format, before, after) in spellings {
        let project = quick_loader();
        project.reconfigure("'decimal(10,2)'", &format!("'timestamptz', timezone = 'UTC'{format}"));
        let record = |zone| format!("1,a,2026-07-01T10:00:00{before}{zone}{after}\n");
        project.write(
            "in.csv",
            [HEADER, &record("Europe/Oslo"), &zones.map(record).concat()].concat(),
        );
        project.run("load t in.csv").exits(0);
        assert_eq!(texts(&project.written(), "amount"), ["2026-07-01T10:00:00+02:00"]);
        let messages = texts(&project.errors(""), "message");
        for (index, zone) in zones.iter().enumerate() {
            assert_has(&messages[index], &format!("the zone `{zone}`"));
        }
        assert_has(&messages[0], "update tzdata");
    }
    for zone in &zones[..3] {
        let project = quick_loader();
        project.reconfigure("'decimal(10,2)'", &format!("'timestamptz', timezone = '{zone}'"));
        project.run("check").exits(2).says(&format!("`{zone}` is not a zone"));
    }
}
