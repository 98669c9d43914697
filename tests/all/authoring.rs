//! `remand policy`. The target `toolchain` covers `new` and `build` at work.

use remand_tests::{Finished, Project};
use serde_json::{Value, json};

use crate::support::{HEADER, compiled, loader, orders, rules};

fn try_cases(project: &Project, module: &str, cases: &[Value]) -> Finished {
    project.write("cases.jsonl", cases.iter().map(|case| format!("{case}\n")).collect::<String>());
    project.run(&format!("policy test {module} cases.jsonl"))
}

#[test]
fn a_missing_target_is_named_with_the_command_that_installs_it() {
    let project = Project::empty();
    project.run("policy new mine").exits(0);
    // Like a toolchain without the target, `echo` names a directory that has no libraries.
    let built = Finished::of(project.command("policy build mine").env("RUSTC", "echo"));
    built.exits(1).says("rustup target add wasm32-unknown-unknown");
}

#[test]
fn inspect_gives_the_facts_and_a_verdict() {
    let project = Project::empty();
    let info = project.json(&format!("policy inspect {}", compiled("probe")));
    assert_eq!((&info["abi"], &info["problem"]), (&json!(1), &Value::Null));
    assert_eq!(info["size"], std::fs::metadata(compiled("probe")).unwrap().len());
    assert_eq!(info["imports"].as_array().unwrap().len(), 2);
    project.write(
        "wasi.wasm",
        wat::parse_str(r#"(import "wasi" "clock" (func)) (func (export "remand_abi_v1"))"#)
            .unwrap(),
    );
    project.run("policy inspect wasi.wasm").exits(2).says("refused").says("wasi.clock");
}

#[test]
fn test_reports_mismatches_faults_logs_and_state() {
    let (project, probe) = (Project::empty(), compiled("probe"));
    let case =
        |code, expect| json!({ "class": "data", "code": code, "payload": "p", "expect": expect });
    let passed = try_cases(&project, &probe, &[case("!log", "record")])
        .exits(0)
        .says(" fuel")
        .says("log: 16: p");
    assert!(!passed.out.contains("log: 17") && !passed.out.contains("warning"));
    try_cases(&project, &probe, &[case("!drop", "record")])
        .exits(1)
        .says(r#"the decision is "drop", expected "record""#);
    try_cases(&project, &probe, &[case("!panic", "record")]).exits(1).says("cannot cope with p");
    try_cases(&project, &probe, &[case("!count", "drop"), case("!count", "record")])
        .exits(0)
        .says("a fresh instance disagrees");
    try_cases(&project, &probe, &[json!({ "class": "data", "code": "x", "expct": "drop" })])
        .exits(2)
        .says("cases.jsonl:1");
    try_cases(&project, &probe, &[]).exits(2).says("no cases");
}

#[test]
fn real_failures_become_cases_that_their_own_policy_passes() {
    let project = loader(&rules("{ value = 'n/a', decide = 'escalate' }"), "");
    project.write("in.csv", [HEADER.as_bytes(), b"1,\xff,1\n2,b\n3,c,n/a\n"].concat());
    project.run("load t in.csv").exits(3);
    project.write("cases.jsonl", project.run("errors export --as-cases").exits(0).out);
    project.run("policy test builtin:rules cases.jsonl --table t").exits(0).says("3 of 3");
    project.run("policy test builtin:standard cases.jsonl").exits(1).says("2 of 3");
}

#[test]
fn diff_groups_what_would_change_and_changes_nothing() {
    let project = loader("policy = 'builtin:standard'", "");
    project.write("in.csv", orders(10, |id| id > 5) + "11,short\n");
    project.run("load t in.csv").exits(0);
    let (before, diff) = (project.errors(""), format!("policy diff t {}", compiled("repair")));
    let report = project.json(&diff);
    assert_eq!(
        [&report["compared"], &report["changed"], &report["changes"][0]["count"]],
        [6, 5, 5]
    );
    assert_eq!(
        [&report["changes"][0]["from"], &report["changes"][0]["to"]],
        ["record", "retry (editing amount)"]
    );
    project.run(&diff).exits(0).says("in.csv:7").says("no dropped records");
    assert_eq!(project.json("policy diff t builtin:standard")["changed"], 0);
    assert_eq!(project.errors(""), before);

    project.reconfigure("[tables.t]", "[tables.t]\nsettings.keep_bytes = 2");
    project.run("load t in.csv --force").exits(0);
    project.run("policy diff t builtin:standard").exits(0).says("6 payloads, which had been cut");
}

#[test]
fn a_module_that_needs_javascript_or_a_clock_is_told_the_way_out() {
    let project = Project::empty();
    let inspect = |import: &str, decide: &str| {
        let module = format!(
            r#"(module {import}
                 (memory (export "memory") 1)
                 (data (i32.const 0) "\01time not implemented on this platform")
                 (func (export "remand_abi_v1"))
                 (func (export "remand_buffer") (param i32) (result i32) (i32.const 1024))
                 (func (export "remand_configure") (param i32) (result i64) (i64.const 1))
                 (func (export "remand_decide") (param i32) (result i64) {decide} unreachable))"#
        );
        project.write("mine.wasm", wat::parse_str(module).unwrap());
        project.run("policy inspect mine.wasm")
    };
    inspect(r#"(import "__wbindgen_placeholder__" "__wbindgen_describe" (func))"#, "")
        .exits(2)
        .says("For chrono, that is `wasmbind`");
    inspect(
        r#"(import "remand" "report_panic" (func (param i32 i32 i32 i32)))"#,
        "(call 0 (i32.const 1) (i32.const 37) (i32.const 0) (i32.const 0))",
    )
    .exits(0)
    .says("a policy has no clock");
}
