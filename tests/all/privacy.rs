//! What was masked appears nowhere.

use remand_tests::Finished;
use serde_json::Value;

use crate::support::{
    HEADER, LiveLoad, SECRET, assert_has, compiled, files_below, load_and_search, loader, probe,
    texts,
};

fn record(name: &str) -> String {
    format!(r#"{{"id":2,"name":"{name}","amount":"{SECRET}"}}"#)
}

fn mask(keys: &str) -> String {
    format!(
        "policy = '{}'\nsettings = {{ fields = ['amount'], keep_bytes = 60 }}\n{keys}",
        compiled("mask")
    )
}

#[test]
fn without_redaction_the_search_finds_the_secret_in_the_store_and_never_in_the_log() {
    let project = loader("", "");
    assert!(load_and_search(&project, &record("a")).1);
    assert!(
        files_below(&project.path("errors/writers"))
            .iter()
            .any(|(_, bytes)| String::from_utf8_lossy(bytes).contains(SECRET))
    );
    let log = project.run("load t in.jsonl --force -v").exits(0).says("recorded").err;
    assert!(!log.contains(SECRET), "{log}");
}

#[test]
fn the_example_masks_fields_and_cuts_to_valid_json() {
    let long = format!(r#"{{"amount":"{SECRET}","id":2,"more":[{}1]}}"#, "1,".repeat(500));
    let broken = format!(r#"{{"id":2,"amount":"{SECRET}"#);
    let (rows, leaked) =
        load_and_search(&loader(&mask(""), ""), &[record("a"), long, broken].join("\n"));
    assert!(!leaked && rows.iter().all(|row| row["redacted"] == true));
    let payloads = texts(&rows, "payload");
    assert_eq!(payloads[0], r#"{"id":2,"name":"a","amount":"***"}"#);
    assert!(
        payloads
            .iter()
            .all(|it| it.len() <= 60
                && serde_json::from_str::<Value>(it).unwrap()["amount"] == "***")
    );
}

#[test]
fn a_masking_policy_that_faults_stores_nothing_of_the_record() {
    let (rows, leaked) = load_and_search(
        &loader(&mask("limits.fuel = 100\non_policy_fault = 'record'"), ""),
        &record("a"),
    );
    assert!(!leaked && rows[0]["fault"].is_string() && rows[0]["payload"].is_null());
}

#[test]
fn a_table_that_stores_no_values_keeps_neither_a_panics_text_nor_a_policys_log() {
    let project = loader(&probe("store_values = false\non_policy_fault = 'record'"), "");
    let (rows, leaked) =
        load_and_search(&project, &["a", "!panic", "!log", "!redact"].map(record).join("\n"));
    assert!(!leaked);
    assert_eq!(texts(&rows, "payload"), ["null"; 4]);
    assert_eq!(rows[0]["columns"], serde_json::json!([{ "name": "amount", "value": null }]));
}

#[test]
fn a_row_that_fails_again_under_a_masking_policy_loses_its_raw_payload_and_its_correction() {
    let project = loader("", "");
    load_and_search(&project, &[record("a"), record("b")].join("\n"));
    let export = project.run("errors export").exits(0).out;
    project.write("fixed", export.lines().last().unwrap().replace(r#"\"b\""#, r#"\"c\""#));
    project.run("replay t --edited fixed").exits(0);
    assert_has(&project.errors("")[1]["edited_payload"], SECRET);

    project.reconfigure("[tables.t]", &format!("[tables.t]\n{}", mask("")));
    assert_eq!(project.json("replay t")["failed"], 2);
    let rows = project.errors("");
    let masked = ["a", "c"].map(|name| record(name).replace(SECRET, "***"));
    assert_eq!(texts(&rows, "payload"), masked);
    assert!(rows.iter().all(|row| row["redacted"] == true && !row.to_string().contains(SECRET)));

    // The rows still know their records, which a replay finds in the file.
    project.reconfigure("'decimal(10,2)'", "'text'");
    assert_eq!(project.json("replay t")["resolved"], 2);
    assert_eq!(texts(&project.written()[1..], "amount"), [SECRET; 2]);
}

/// A policy that quotes its settings wherever it can: in a log line, and then in its reason and its
/// message, or in a panic for the code `boom`.
const TELLTALE: &str = r#"(module
  (import "remand" "log_line" (func $log (param i32 i32)))
  (import "remand" "report_panic" (func $panic (param i32 i32 i32 i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) "\01")
  (global $len (mut i32) (i32.const 0))
  (func $field (param $at i32) (param $tag i32) (result i32)
    (i32.store8 (local.get $at) (local.get $tag))
    (i32.store offset=1 (local.get $at) (global.get $len))
    (memory.copy (i32.add (local.get $at) (i32.const 5)) (i32.const 8192) (global.get $len))
    (i32.add (local.get $at) (i32.add (global.get $len) (i32.const 5))))
  (func (export "remand_abi_v1"))
  (func (export "remand_buffer") (param i32) (result i32) (i32.const 16384))
  (func (export "remand_configure") (param i32) (result i64)
    (global.set $len (local.get 0))
    (memory.copy (i32.const 8192) (i32.const 16384) (local.get 0))
    (i64.const 1))
  (func (export "remand_decide") (param i32) (result i64)
    (call $log (i32.const 8192) (global.get $len))
    (if (i32.eq (i32.load (i32.const 16476)) (i32.const 4))
      (then (call $panic (i32.const 8192) (global.get $len) (i32.const 8192) (global.get $len))))
    (i32.store8 (i32.const 0) (i32.const 3))
    (i64.extend_i32_u
      (call $field (call $field (i32.const 1) (i32.const 1)) (i32.const 6)))))"#;

#[track_caller]
fn hides(done: Finished) -> Finished {
    assert!(!done.out.contains(SECRET) && !done.err.contains(SECRET), "{}{}", done.out, done.err);
    done
}

#[test]
fn a_setting_from_the_environment_reaches_the_policy_and_only_jobs_need_it() {
    let project = loader(&probe("settings_env.otherwise = 'ORDER'"), "");
    project.write("in.csv", format!("{HEADER}1,a,1\n2,b,n/a\n"));
    project.run("load t in.csv").exits(2).says("the variable ORDER is not set");
    Finished::of(project.command("check").env("ORDER", "")).exits(2).says("ORDER is empty");
    Finished::of(project.command("load t in.csv").env("ORDER", "truncate")).exits(0);
    assert_eq!(texts(&project.errors(""), "payload"), ["2,b,n"]);
    for command in ["errors summary", "errors export", "status", "errors purge --table t"] {
        project.run(command).exits(0);
    }
}

#[test]
fn a_setting_from_the_environment_is_never_shown() {
    let keys = "policy = 'telltale.wasm'\nshadow = 'telltale.wasm'\nsettings_env.key = 'KEY'";
    let mut project = loader(keys, "");
    project.write("telltale.wasm", wat::parse_str(TELLTALE).unwrap());
    project.write("in.csv", format!("{HEADER}1,a,1\n2,b,n/a\n"));
    let cases = [r#""boom""#, r#""x", "expect_reason": "none""#];
    project.write(
        "cases",
        cases.map(|code| format!(r#"{{"class": "data", "code": {code}}}"#)).join("\n"),
    );
    // It needs escapes, and is longer than a line that the host keeps.
    project.set_env("KEY", format!("\"{SECRET}\"\n").repeat(100));

    let commands = [
        ("check --all", 0, "KEY"),
        ("check --json", 0, "settings_env.key"),
        ("load t in.csv -v", 0, "(hidden)"),
        ("errors export", 0, r#""reason":"{\"key\":\"(hidden)"#),
        ("errors export", 0, r#""message":"{\"key\":\"(hidden)"#),
        ("policy test telltale.wasm cases --table t", 1, "panic: at {\"key\":\"(hidden)"),
        ("policy test telltale.wasm cases --settings-env key=KEY --json", 1, "(hidden)"),
        ("policy diff t builtin:standard --settings {}", 0, "1 of 1"),
        ("policy diff t builtin:rules --settings {} --settings-env rules=KEY", 2, "(hidden)"),
        ("policy diff t builtin:standard", 2, "key: unknown field"),
    ];
    for (command, code, says) in commands {
        hides(project.run(command)).exits(code).says(says);
    }
    let on_disk = files_below(&project.path("errors"));
    assert!(!on_disk.iter().any(|(_, bytes)| String::from_utf8_lossy(bytes).contains(SECRET)));
}

#[test]
fn a_refusal_that_quotes_a_setting_from_the_environment_hides_it_in_a_reload_too() {
    let mut project = loader("", "");
    project.set_env("KEY", SECRET);
    let load = LiveLoad::start(&project, "");
    let config = project.read("remand.toml");
    let shadow = "shadow = 'builtin:rules'\nshadow_settings_env";
    for keys in ["policy = 'builtin:rules'\nsettings_env", shadow] {
        let section = format!("[tables.t]\n{keys}.rules = 'KEY'");
        project.write("remand.toml", config.replace("[tables.t]", &section));
        for command in ["check", "reload"] {
            hides(project.run(command)).says(r#"rules: invalid type: string "(hidden)""#);
        }
    }
    load.finish();
}
