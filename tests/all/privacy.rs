//! What was masked appears nowhere.

use remand_tests::{Postgres, Project};
use serde_json::Value;

use crate::support::{compiled, files_below, loader, loader_into, probe, texts};

const SECRET: &str = "s3Cr9tQz";

/// Loads `records`, and returns the rows and whether the secret shows on disk or in any output.
/// Compression keeps the first occurrence of a text as it is, so a search of the files finds it.
fn load(project: &Project, records: &str) -> (Vec<Value>, bool) {
    project.write("in.jsonl", format!("{{\"id\":1}}\n{records}\n"));
    let mut shown = Vec::new();
    for command in [
        "load t in.jsonl -v",
        "errors export",
        "errors export --as-cases",
        "errors summary",
        "status",
    ] {
        let done = project.run(command).exits(0);
        shown.extend([done.out.into_bytes(), done.err.into_bytes()]);
    }
    shown.extend(files_below(&project.path("errors/writers")).into_iter().map(|(_, bytes)| bytes));
    assert!(!shown.iter().any(|bytes| String::from_utf8_lossy(bytes).contains(Postgres::PASSWORD)));
    (project.errors(""), shown.iter().any(|bytes| String::from_utf8_lossy(bytes).contains(SECRET)))
}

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
    assert!(load(&project, &record("a")).1);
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
    let (rows, leaked) = load(&loader(&mask(""), ""), &[record("a"), long, broken].join("\n"));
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
    let (rows, leaked) =
        load(&loader(&mask("limits.fuel = 100\non_policy_fault = 'record'"), ""), &record("a"));
    assert!(!leaked && rows[0]["fault"].is_string() && rows[0]["payload"].is_null());
}

#[test]
fn a_table_that_stores_no_values_keeps_neither_a_panics_text_nor_a_policys_log() {
    let project = loader(&probe("store_values = false\non_policy_fault = 'record'"), "");
    let (rows, leaked) = load(&project, &["a", "!panic", "!log", "!redact"].map(record).join("\n"));
    assert!(!leaked);
    assert_eq!(texts(&rows, "payload"), ["null"; 4]);
    assert_eq!(rows[0]["columns"], serde_json::json!([{ "name": "amount", "value": null }]));
}

#[test]
fn postgres_quoting_the_row_leaks_neither_it_nor_the_password() {
    let server = Postgres::new();
    server.sql("CREATE TABLE orders (id int CHECK (id = 1), name text, amount numeric)");
    let project = loader_into(&server, "store_values = false", "");
    let (rows, leaked) = load(&project, &format!(r#"{{"id":2,"name":"{SECRET}"}}"#));
    assert!(!leaked && rows[0]["code"] == "sink.check");

    project.reconfigure("store_values = false", "policy = 'builtin:escalate'");
    let stopped = project.run("load t in.jsonl --force -v").exits(3).says("sink.check");
    assert!(!stopped.err.contains(SECRET), "{}", stopped.err);
}
