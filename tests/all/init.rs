//! `remand init`.

use remand_tests::{Finished, Project};
use serde_json::{Value, json};

use crate::support::{assert_has, counts};

/// The inferred types, and the counts of a load under them.
fn infer(name: &str, file: &str) -> (Vec<String>, [u64; 4]) {
    let project = Project::empty();
    project.write(name, file);
    project.run(&format!("init --table t --from {name}")).exits(0);
    let config: Value = toml::from_str(&project.read("remand.toml")).unwrap();
    let columns = config["load"]["t"]["columns"].as_array().unwrap();
    (crate::support::texts(columns, "type"), counts(&project.json(&format!("load t {name}"))))
}

#[test]
fn a_few_bad_values_leave_a_number_a_number_and_codes_stay_text() {
    let line = |id| {
        format!(
            "{id};0{id};{};{}/02/2026;yes\n",
            if id == 7 { "oops" } else { "2,50" },
            id % 28 + 1
        )
    };
    let file = format!(
        "Export\nId;Zip code;Price (EUR);Day;Paid\n{}",
        (1..=100).map(line).collect::<String>()
    );
    let (types, counts) = infer("in.csv", &file);
    assert_eq!([&types[1], &types[3], &types[4]], ["text", "date", "bool"]);
    assert!(types[0].ends_with("int") && types[2].starts_with("decimal"), "{types:?}");
    assert_eq!(counts, [100, 99, 1, 0]);
}

#[test]
fn a_date_that_can_be_read_in_two_ways_is_not_guessed() {
    assert_eq!(infer("in.csv", "day,n\n01/02/2026,1\n03/04/2026,2\n").0[0], "text");
}

#[test]
fn json_lines_and_files_without_a_header_load_next_too() {
    let (types, counts) = infer(
        "in.jsonl",
        "{\"a b\":\"x\",\"tags\":[1]}\n{\"a b\":\"y\",\"at\":\"2026-01-02T03:04:05Z\"}\n",
    );
    assert_eq!(
        (types, counts),
        (vec!["text".into(), "json".into(), "timestamptz".into()], [2, 2, 0, 0])
    );
    assert_eq!(infer("in.csv", "1,a\n2,b\n3,c\n").1, [3, 3, 0, 0]);
}

#[test]
fn the_starter_config_is_sound_and_is_never_overwritten() {
    let project = Project::empty();
    project.run("init").exits(0);
    project.run("check").exits(0);
    project.write("remand.toml", "# mine");
    project.run("init").exits(2).says("is left as it is");
    assert_eq!(project.read("remand.toml"), "# mine");
}

#[test]
fn a_title_above_two_columns_is_no_header() {
    assert_eq!(infer("in.csv", "Sales report,\nid,name\n1,a\n2,b\n").1, [2, 2, 0, 0]);
}

#[test]
fn one_column_of_decimal_commas_is_not_two_columns() {
    let project = Project::empty();
    project.write("in.csv", "Preis\n1,5\n7\n-20,25\n");
    project.run("init --table out --from in.csv").exits(0).says("decimal commas");
    project.run("load out in.csv").exits(0);
    assert_eq!(project.read("out.jsonl"), "{\"preis\":1.5}\n{\"preis\":7}\n{\"preis\":-20.25}\n");
}

/// What `init` says, and the lines that a load under its config writes. No record may fail.
fn loaded(file: impl AsRef<[u8]>) -> (String, Vec<String>) {
    let project = Project::empty();
    project.write("in.csv", file);
    let notes = project.run("init --table out --from in.csv").exits(0).err;
    let report = project.json("load out in.csv");
    assert_eq!(
        (&report["recorded"], &report["unknown_columns"]),
        (&json!(0), &json!([])),
        "{notes}"
    );
    (notes, project.read("out.jsonl").lines().map(str::to_owned).collect())
}

#[test]
fn a_sound_file_loads_whole_and_each_guess_is_said() {
    for (file, last_row, note) in [
        (
            "id,a,b\n1,NA,2\n2,3,NA\n3,NA,4\n",
            r#"{"id":3,"a":null,"b":4}"#,
            r#"in `a`, ["", "NA"] are taken for null"#,
        ),
        ("land,n\nSE,1\nNA,NA\n", r#"{"land":"NA","n":null}"#, "in `n`"),
        ("a,b,c,d\n0,x,y,2\n1,\"\",,\n", r#"{"a":1,"b":"","c":null,"d":null}"#, "(quoted_null)"),
        (
            "state,2022\nOhio,-12.4\nUtah,-26.3\n",
            r#"{"state":"Utah","2022":-26.3}"#,
            "line 1 is taken for the header",
        ),
        ("Ohio,2022\nUtah,2023\n", r#"{"column_1":"Utah","column_2":2023}"#, "no header"),
        ("r,0-1,2+\nN,1,2\nS,3,4\n", r#"{"r":"S","0_1":3,"2":4}"#, "the header"),
        ("id,Zip code\n1,15237\n", r#"{"id":1,"zip_code":"15237"}"#, "the header"),
        (",0,1\n0,5,6\n", r#"{"column_1":0,"0":5,"1":6}"#, "the header"),
        ("id,,c\n1,x,z\n", r#"{"id":1,"column_2":"x","c":"z"}"#, "the header"),
        ("id,b,\n1,x,\n2,z,w\n", r#"{"id":2,"b":"z","column_3":"w"}"#, "the header"),
        ("id,b,\n1,x,\n", r#"{"id":1,"b":"x"}"#, "the header"),
        (
            "a,b,B,,\n1,2,3,4,5\n",
            r#"{"a":1,"b":2,"b_2":3,"column_4":4,"column_5":5}"#,
            "the header",
        ),
        (
            "a,b\n1,2,3\n4,5,6\n",
            r#"{"a":4,"b":5,"column_3":6}"#,
            "2 names and the records 3 fields",
        ),
        ("a,b\n1,2,\n3,4,\n", r#"{"a":3,"b":4}"#, "(trailing_delimiter)"),
        ("xmin,ctid\n1,2\n", r#"{"xmin_":1,"ctid_":2}"#, "the header"),
        ("5,10\n0.1,0.2\n0.3,0.4\n0.5,0.6\n", r#"{"5":0.5,"10":0.6}"#, "the header"),
        ("a,n\nx,12345678901.123456789\n", r#"{"a":"x","n":12345678901.123456789}"#, "the header"),
        (
            "a,id\nx,712345678901234567\nx,7.12E+17\n",
            r#"{"a":"x","id":"7.12E+17"}"#,
            "a spreadsheet has rounded",
        ),
        ("sex,month\nF,2026-02\n", r#"{"sex":"F","month":"2026-02"}"#, "months"),
        ("a,b\n1,\\N\n2,\"say \\\"hi\\\" \\\\\"\n", r#"{"a":2,"b":"say \"hi\" \\"}"#, "(escape)"),
        ("a\tb\n1\t\"Al\" Y\n2\t\"B\" Z\n", r#"{"a":2,"b":"\"B\" Z"}"#, "(quote)"),
    ] {
        let (notes, rows) = loaded(file);
        assert_eq!(rows.last().unwrap(), last_row, "{file}");
        assert_has(notes, note);
    }
}

#[test]
fn the_whole_file_is_read_unless_a_sample_is_asked_for() {
    let line = |id| format!("{id},{id}{}\n", if id > 22_000 { "A" } else { "" });
    let file = [
        format!("id,code\n{}", (1..=33_000).map(line).collect::<String>()).as_bytes(),
        b"0,caf\xE9\n",
    ]
    .concat();
    let (notes, rows) = loaded(&file);
    assert_eq!(rows[33_000], r#"{"id":0,"code":"café"}"#);
    assert_has(notes, "windows-1252");

    let project = Project::empty();
    project.write("in.csv", file);
    project.run("init --from in.csv --sample 10").exits(0);
    assert_has(project.read("remand.toml"), r#"{ name = "code", type = "bigint" }"#);
}

#[test]
fn a_second_table_is_added_from_several_files_and_the_comments_stay() {
    let first = "# mine\r\n[defaults]\r\npolicy = 'builtin:drop' # for all";
    let project = Project::new(first);
    project.write("a.csv", "id,Colour\n1,red\n");
    project.write("b.csv", "size;ID\nL;2.5\n");
    project.run("init --table out --from a.csv b.csv").exits(0).says("Added `out` to remand.toml");
    let mut piped = project.command("init --table piped --from -");
    Finished::of(piped.stdin(std::fs::File::open(project.path("a.csv")).unwrap())).exits(0);
    let config = project.read("remand.toml");
    assert!(config.starts_with(first) && !config.contains("standard"), "{config}");
    assert_eq!(config.matches('\n').count(), config.matches("\r\n").count());

    project.json("load out a.csv b.csv");
    let right = [
        json!({ "id": 1, "colour": "red", "size": null }),
        json!({ "id": 2.5, "colour": null, "size": "L" }),
    ];
    assert_eq!(project.written(), right);
    project.run("init --table out --from a.csv").exits(2).says("has the table `out` already");
    project.write("c.jsonl", "{\"id\":1}\n");
    project
        .run("init --table other --from a.csv c.jsonl")
        .exits(2)
        .says("c.jsonl: it has another format");
    assert_eq!(project.read("remand.toml"), config);
}

#[test]
fn a_row_of_units_is_an_error_row_until_the_user_passes_over_it() {
    let project = Project::empty();
    project.write("in.csv", "depth,speed\nm,m/s\n1,2\n3,4\n");
    project.run("init --table out --from in.csv").exits(0).says("set header_rows = 2");
    assert_eq!(counts(&project.json("load out in.csv")), [3, 2, 1, 0]);

    project.reconfigure("# header_rows = 2", "header_rows = 2");
    project.write("bare.csv", "depth,speed\n5,6\n7,8\n");
    project.run("load out bare.csv").exits(0).says("data in the header's line 2 (header_rows)");
}
