//! Every flag, JSON field and column of the release's `remand-sql` stays.

use std::fs::File;
use std::path::PathBuf;

use remand_tests::release::{Surface, unpacked};
use remand_tests::{Finished, Project, Running, wait_until};

/// The one that `remand sql` runs, so that `REMAND_BINARY` chooses both programs.
fn program() -> PathBuf {
    Project::binary().with_file_name("remand-sql")
}

#[test]
fn every_command_and_flag_of_the_release_stays() {
    Surface::of_flags(&program()).assert_keeps("flags-sql");
}

#[test]
fn every_json_field_and_column_of_the_release_stays() {
    let (project, mut surface) = (unpacked("replayed"), Surface::default());
    let json = |arguments: &[&str]| {
        Finished::of(project.program(program()).arg("--json").args(arguments)).exits(0).out
    };
    surface.add_json("query", &json(&["query", "SELECT * FROM errors"]));
    for (place, line) in (1..).zip(json(&["query", "DESCRIBE errors"]).lines()) {
        let column: serde_json::Value = serde_json::from_str(line).unwrap();
        let [name, kind] = ["column_name", "data_type"].map(|key| column[key].as_str().unwrap());
        surface.add(format!("errors: column {place} is {name} {kind}"));
    }

    project.write("sales.csv", "units\n1\nnone\n");
    let sql = "SELECT units::int FROM sales";
    surface.add_json("run", &json(&["run", "-i", "sales=sales.csv", "-o", "units.csv", sql]));

    let mut serve = project.program(program());
    serve.args(["serve", "--json", "--listen", "127.0.0.1:0"]).env_remove("REMAND_SQL_PASSWORD");
    let mut server = Running::start(serve.stdout(File::create(project.path("said")).unwrap()));
    wait_until("it listens", || project.read("said").ends_with('\n') || server.has_ended());
    surface.add_json("serve", &project.read("said"));
    surface.assert_keeps("json-sql");
}
