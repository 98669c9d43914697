//! `remand init`.

use remand_tests::Project;
use serde_json::Value;

use crate::support::counts;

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

#[test]
fn what_the_config_will_not_load_is_said() {
    for (file, note) in
        [("a,b\n1,2,3\n4,5,6\n", "2 of 2 records"), ("a,b,b\n1,2,3\n", "`b`, are left out")]
    {
        let project = Project::empty();
        project.write("in.csv", file);
        project.run("init --from in.csv").exits(0).says(note);
    }
}
