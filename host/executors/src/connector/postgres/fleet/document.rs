//! An error row as the JSON that fills a row of the fleet's table.

use remand::{Field, FieldKind, Row};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::schema::{OF_MESSAGES, fields};

/// In bytes. Two such texts fit in one entry of a B-tree index.
const CUT_LENGTH: usize = 1000;
/// The attribute that names the form of a row that is not whole.
pub(super) const FORM: &str = "remand.form";
/// The attribute that has the partition, key and headers.
pub(super) const MESSAGE: &str = "kafka";
const PAYLOADS: [&str; 2] = ["payload", "payload_base64"];
/// A part of a correction would pass for all of it.
const CORRECTIONS: [&str; 2] = ["edited_payload", "edited_payload_base64"];

/// How much of a row is sent, for a table whose indexes and constraints may refuse some of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Whole,
    /// `jsonb` refuses some valid JSON.
    WithoutJson,
    Cut,
    Bare,
}

pub(super) struct Document<'a> {
    pub(super) fields: String,
    pub(super) payload_json: Option<&'a str>,
}

impl<'a> Document<'a> {
    pub(super) fn new(row: &'a Row, key: &str, writer: &str, form: Form) -> Document<'a> {
        let values = fields().map(|field| (field.sql_name(), value(field, row)));
        let own = [("record_key", key.into()), ("writer", writer.into())];
        // A field that is left out is null too, and the server need not parse it.
        let mut json: Value = values.chain(own).filter(|(_, value)| !value.is_null()).collect();
        if row.partition.is_some() {
            let parts = OF_MESSAGES.into_iter().filter_map(Field::named);
            json["attributes"][MESSAGE] = parts.map(|it| (it.name(), value(it, row))).collect();
        }
        replace_nul(&mut json);
        match form {
            Form::Whole | Form::WithoutJson => {}
            Form::Cut => reduce(&mut json, "cut", cut),
            Form::Bare => reduce(&mut json, "bare", |value| *value = Value::Null),
        }
        let payload_json = (form == Form::Whole).then(|| json_payload(row)).flatten();
        Document { fields: json.to_string(), payload_json }
    }

    /// A row with nothing of any record in it.
    pub(super) fn blank(writer: &str) -> Document<'a> {
        let id = uuid::Uuid::now_v7();
        let fields = json!({
            "record_key": id, "id": id, "time": "now", "writer": writer, "status": "open",
        });
        Document { fields: fields.to_string(), payload_json: None }
    }
}

fn value(field: Field, row: &Row) -> Value {
    match field.kind() {
        FieldKind::U32 | FieldKind::U64 => field.number(row).into(),
        FieldKind::Flag => field.flag(row).into(),
        FieldKind::Json => field.text(row).and_then(|json| json.parse().ok()).unwrap_or_default(),
        _ => field.sql_text(row).into(),
    }
}

fn reduce(json: &mut Value, form: &str, shrink: fn(&mut Value)) {
    let payloads = PAYLOADS.map(|name| json[name].clone());
    let had_correction = CORRECTIONS.map(|name| json[name].take()).iter().any(|it| !it.is_null());
    for field in fields().filter(|field| field.may_quote_record()) {
        shrink(&mut json[field.sql_name()]);
    }
    if had_correction || PAYLOADS.iter().zip(payloads).any(|(name, before)| json[name] != before) {
        json["truncated"] = true.into();
    }
    json["attributes"][FORM] = form.into();
}

fn cut(json: &mut Value) {
    match json {
        Value::String(text) => text.truncate(text.floor_char_boundary(CUT_LENGTH)),
        Value::Array(items) => items.iter_mut().for_each(cut),
        Value::Object(entries) => entries.values_mut().for_each(cut),
        _ => {}
    }
}

/// The same for one message, whichever worker recorded it. Any other row stands for itself.
pub(super) fn record_key(row: &Row) -> String {
    let Some((sequence, payload)) = row.sequence.zip(row.payload_sha256()) else {
        return row.id.to_string();
    };
    let mut identity = vec![json!(row.table), json!(row.source), json!(sequence), json!(payload)];
    identity.extend(row.partition.map(Value::from));
    Sha256::digest(Value::from(identity).to_string())
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

fn json_payload(row: &Row) -> Option<&str> {
    let text = str::from_utf8(row.payload.as_deref().filter(|_| !row.truncated)?).ok()?;
    (!text.contains("\\u0000") && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok())
        .then_some(text)
}

/// No string in `jsonb` can hold NUL.
fn replace_nul(json: &mut Value) {
    let clean = |text: &str| text.replace('\0', Field::NUL_SYMBOL);
    match json {
        Value::String(text) if text.contains('\0') => *text = clean(text),
        Value::Array(items) => items.iter_mut().for_each(replace_nul),
        Value::Object(entries) => {
            if entries.keys().any(|key| key.contains('\0')) {
                let old = std::mem::take(entries).into_iter();
                entries.extend(old.map(|(key, value)| (clean(&key), value)));
            }
            entries.values_mut().for_each(replace_nul);
        }
        _ => {}
    }
}
