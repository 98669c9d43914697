//! Every flag, route and JSON field of each release stays. The tests of other targets cover `consume`,
//! `policy build` and `remand-sql`.

use remand_tests::release::Surface;
use remand_tests::{Project, Ui, wait_until};

use crate::support::{HEADER, LiveLoad, compiled, loader, probe, wait_for_rows};

#[test]
fn every_command_and_flag_of_the_release_stays() {
    Surface::of_flags(&Project::binary()).assert_keeps("flags");
}

#[test]
fn every_route_and_field_of_the_api_stays() {
    let project = loader("", "");
    Surface::of_schema(&Ui::start(&project, "").get("openapi.json")).assert_keeps("api");
}

/// Runs commands with `--json`, and notes their fields.
struct Script {
    project: Project,
    surface: Surface,
}

impl Script {
    fn new(project: Project) -> Script {
        Script { project, surface: Surface::default() }
    }

    #[track_caller]
    fn run(&mut self, command: &str, arguments: &str, code: i32) -> String {
        let printed = self.project.run(&format!("{command} {arguments} --json")).exits(code).out;
        self.surface.add_json(command, &printed);
        printed
    }
}

/// The rows are such that each field has a value in one of them.
#[test]
fn every_json_field_of_jobs_and_rows_stays() {
    let mut script = Script::new(loader(&probe("on_policy_fault = 'record'"), ""));
    let records = b"1,a,1\n2,b,n/a\n3,c,n/a\n4,\xff,1\n5,e,!panic\n6,f,!truncate\n7,g,!escalate\n";
    script.project.write("in.csv", [HEADER.as_bytes(), records].concat());
    script.run("check", "", 0);
    script.run("load", "t in.csv --job nightly", 3);

    let export = script.project.run("errors export").exits(0).out;
    let corrected = export.replace("2,b,n/a", "2,b,2").replace("3,c,n/a", "3,c,none");
    script.project.write("fixed.jsonl", corrected.replace("NCz/LDE=", "NCz+LDE="));
    script.run("replay", "t --edited fixed.jsonl", 0);
    script.run("errors dismiss", "--code parse.* --reason binary", 0);

    script.run("errors list", "", 0);
    script.run("errors export", "", 0);
    script.run("errors export --as-cases", "", 0);
    script.run("errors summary", "", 0);
    for row in script.project.errors("") {
        script.run("errors show", row["id"].as_str().unwrap(), 0);
    }
    let tail = script.project.start("tail", "errors tail --json");
    wait_until("it shows every row", || script.project.read("tail.out").matches('\n').count() == 6);
    drop(tail);
    script.surface.add_json("errors tail", &script.project.read("tail.out"));

    let csv = script.project.run("errors export --format csv").exits(0).out;
    for (place, name) in (1..).zip(csv.lines().next().unwrap().split(',')) {
        let name = name.trim_start_matches('\u{feff}');
        script.surface.add(format!("errors export --format csv: column {place} is {name}"));
    }
    script.run("policy diff", "t builtin:drop", 0);
    script.run("errors purge", "--all", 0);
    script.surface.assert_keeps("json-rows");
}

#[test]
fn every_json_field_about_a_running_job_stays() {
    let mut script = Script::new(loader("shadow = 'builtin:standard'\nbudget.max_errors = 3", ""));
    let mut load = LiveLoad::start(&script.project, "");
    load.send("1,a,n/a\n");
    wait_for_rows(&script.project, 1);
    script.run("status", "", 0);
    script.run("reload", "", 0);
    script.project.reconfigure("builtin:standard", "missing.wasm");
    script.run("reload", "", 2);
    load.finish();
    script.run("status", "", 0);
    script.surface.assert_keeps("json-running");
}

#[test]
fn every_json_field_of_the_authors_commands_stays() {
    let (mut script, probe) = (Script::new(Project::empty()), compiled("probe"));
    script.run("init", "", 0);
    script.run("policy new", "mine", 0);
    script.run("policy inspect", &probe, 0);
    script.project.write("empty.wasm", b"\0asm\x01\0\0\0");
    script.run("policy inspect", "empty.wasm", 2);

    let case = |code| format!("{{\"class\":\"data\",\"code\":\"{code}\",\"expect\":\"drop\"}}\n");
    script.project.write("cases.jsonl", ["!log", "!count", "!count"].map(case).concat());
    script.run("policy test", &format!("{probe} cases.jsonl"), 1);
    script.surface.assert_keeps("json-authoring");
}

#[test]
fn every_json_field_about_causes_fixes_and_feeds_stays() {
    let mut script = Script::new(loader("shadow = 'builtin:drop'", ""));
    script.project.write("in.csv", "id,name,amount,extra\n1,a,1,x\n2,b,n/a,x\n3,c,$3,x\n");
    script.run("load", "t in.csv", 0);
    script.run("init", "--table other --from in.csv --create-table", 0);
    for command in ["errors causes", "errors values", "errors sources", "policy shadow"] {
        script.run(command, "", 0);
    }
    let cause = script.project.errors("")[0]["fingerprint"].as_str().unwrap().to_owned();
    script.run("policy rule", &format!("{cause} --set-null amount"), 0);
    script.run("replay", "t --replace amount [$] 1", 0);
    script.run("errors dismiss", "--all --reason known", 0);
    for command in ["errors reopen", "errors retry"] {
        script.run(command, "--all", 0);
    }
    script.run("errors history", "", 0);
    script.surface.assert_keeps("json-mending");
}
