//! What was masked appears nowhere.

use serde_json::Value;

use crate::support::{SECRET, compiled, files_below, load_and_search, loader, probe, texts};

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
