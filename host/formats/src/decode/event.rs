//! What JSON from Kafka may be wrapped in: Connect's `schema` and `payload`, and Debezium's change
//! event. A tombstone has only its key to be read.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::Value;

use super::cell::{Cell, Cells};
use super::object::{self, Keys};
use crate::column::{Column, ColumnType, UNSCALED};
use crate::json::{Entries, entries, string};
use crate::logical::{Counted, decimal};
use crate::pointer::steps;
use crate::rejection::Rejection;
use crate::settings::{Messages, Settings};

/// What Debezium writes for a large value that has not changed: as text, in base64, and as a UUID.
const UNCHANGED: [&str; 3] = [
    "__debezium_unavailable_value",
    "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
    "b68a35a7-17ad-35b3-af2a-ae46edb4545a",
];

/// What is needed of one of Connect's schemas.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Schema<'a> {
    #[serde(borrow)]
    field: Cow<'a, str>,
    name: Option<Cow<'a, str>>,
    fields: Vec<Schema<'a>>,
    parameters: Parameters,
}

#[derive(Default, Deserialize)]
struct Parameters {
    scale: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct VariableScale {
    scale: i32,
    value: String,
}

impl<'a> Schema<'a> {
    fn of_column(&self, column: &Column) -> Option<&Schema<'a>> {
        let nested = |path: &String| steps(path)?.iter().try_fold(self, |it, key| it.of(key));
        let named = column.source_names().iter().find_map(|name| self.of(name));
        named.or_else(|| column.paths.iter().find_map(nested))
    }

    fn of(&self, field: &str) -> Option<&Schema<'a>> {
        let exact = self.fields.iter().find(|it| it.field == field);
        exact.or_else(|| self.fields.iter().find(|it| it.field.eq_ignore_ascii_case(field)))
    }
}

pub(super) fn of_value<'a>(
    record: &'a str,
    keys: &Keys,
    settings: &Settings,
) -> Result<Cells<'a>, Rejection> {
    let fields = entries(record)?;
    if settings.messages != Messages::Kafka && !settings.has_change_events() {
        return object::cells(&fields, keys, settings);
    }
    let (fields, schema) = unwrapped(fields, settings)?;
    if !settings.has_change_events() {
        return typed(&fields, schema.as_ref(), false, keys, settings);
    }
    let (side, deletes) = match value_of(&fields, "op").and_then(string).as_deref() {
        Some("c" | "u" | "r") => ("after", false),
        Some("d") => ("before", true),
        Some("t") => {
            return Err(Rejection::new(
                "parse.operation",
                "its table was truncated, which is never done to the sink",
            ));
        }
        Some(_) => {
            return Err(Rejection::new("parse.operation", "it is not an insert, update or delete"));
        }
        None => {
            return Err(Rejection::new(
                "parse.envelope",
                "it has no `op`, so it is not a change event of Debezium",
            ));
        }
    };
    let missing = || Rejection::new("parse.envelope", format!("its `{side}` is not a row"));
    let row = value_of(&fields, side).filter(|it| it.starts_with('{')).ok_or_else(missing)?;
    typed(&entries(row)?, schema.as_ref().and_then(|it| it.of(side)), deletes, keys, settings)
}

/// The object within `record` that holds the columns.
pub(super) fn row_of<'a>(record: &'a str, settings: &Settings) -> Option<&'a str> {
    let fields = entries(record).ok()?;
    let may_be_wrapped = settings.messages == Messages::Kafka || settings.has_change_events();
    let is_wrapped = may_be_wrapped && is_wrapped(&fields, settings);
    let inner = if is_wrapped { value_of(&fields, "payload")? } else { record };
    if !settings.has_change_events() {
        return Some(inner);
    }
    let event = entries(inner).ok()?;
    let deletes = value_of(&event, "op").and_then(string)? == "d";
    value_of(&event, if deletes { "before" } else { "after" })
}

/// The key is an object with the key's columns, or else the value of its only one.
pub(super) fn of_tombstone<'a>(
    key: &'a [u8],
    keys: &Keys,
    settings: &Settings,
) -> Result<Cells<'a>, Rejection> {
    let refuse =
        |why: &str| Rejection::new("parse.tombstone", format!("its value is null, and {why}"));
    let changes =
        settings.changes.as_ref().ok_or_else(|| refuse("only an upsert can delete a row"))?;
    let mut values = vec![Cell::Absent; settings.columns.len()];
    match (str::from_utf8(key), &changes.key[..]) {
        (_, []) => {}
        (Ok(object), columns) if object.starts_with('{') => {
            let fields = entries(object)?;
            match (value_of(&fields, "payload").filter(|it| !it.starts_with('{')), columns) {
                (Some(value), [only]) if is_wrapper(&fields) => {
                    values[*only] = object::cell(value, &settings.columns[*only])?
                }
                _ => {
                    let (fields, schema) = unwrapped(fields, settings)?;
                    return typed(&fields, schema.as_ref(), true, keys, settings);
                }
            }
        }
        (Ok(text), [only]) if !text.is_empty() => {
            values[*only] = Cell::Text(string(text).unwrap_or(text.into()))
        }
        _ => return Err(refuse("its key does not name the row to delete")),
    }
    Ok(Cells { values, deletes: true, unknown: Vec::new() })
}

fn value_of<'a>(fields: &Entries<'a>, key: &str) -> Option<&'a str> {
    fields.iter().find(|(name, _)| name == key).map(|(_, value)| *value)
}

fn is_wrapper(fields: &Entries<'_>) -> bool {
    fields.len() == 2
        && value_of(fields, "payload").is_some()
        && value_of(fields, "schema").is_some_and(|it| it == "null" || it.starts_with('{'))
}

fn is_wrapped(fields: &Entries<'_>, settings: &Settings) -> bool {
    let names = || settings.columns.iter().flat_map(Column::source_names);
    let is_declared = |key| names().any(|name| name == key);
    is_wrapper(fields) && !(is_declared("schema") && is_declared("payload"))
}

fn unwrapped<'a>(
    fields: Entries<'a>,
    settings: &Settings,
) -> Result<(Entries<'a>, Option<Schema<'a>>), Rejection> {
    if !is_wrapped(&fields, settings) {
        return Ok((fields, None));
    }
    let [schema, payload] =
        ["schema", "payload"].map(|key| value_of(&fields, key).unwrap_or_default());
    let schema = serde_json::from_str(schema).map_err(|cause| {
        Rejection::new("parse.envelope", format!("its `schema` is none of Connect's: {cause}"))
    })?;
    Ok((entries(payload)?, schema))
}

fn typed<'a>(
    fields: &Entries<'a>,
    schema: Option<&Schema<'_>>,
    deletes: bool,
    keys: &Keys,
    settings: &Settings,
) -> Result<Cells<'a>, Rejection> {
    let Cells { mut values, unknown, .. } = object::cells(fields, keys, settings)?;
    let (is_event, key) =
        (settings.has_change_events(), settings.changes.as_ref().map(|it| &it.key));
    for (index, (cell, column)) in values.iter_mut().zip(&settings.columns).enumerate() {
        let is_needless = deletes && key.is_some_and(|key| !key.contains(&index));
        if is_needless || (is_event && is_unchanged(cell)) {
            *cell = Cell::Absent;
            continue;
        }
        let read = match schema.and_then(|it| it.of_column(column)) {
            Some(schema) => by_schema(cell, schema, column),
            None => by_config(cell, column, is_event).map_err(|why| Rejection {
                columns: vec![(index, cell.raw().map_or("", |it| it.as_str()).to_owned())],
                ..Rejection::new(
                    "cast.invalid",
                    format!("{} is not a valid {} ({why})", column.name, column.kind),
                )
            })?,
        };
        if let Some(read) = read {
            *cell = read;
        }
    }
    Ok(Cells { values, deletes, unknown })
}

/// An array has those words as its only item, or their bytes as its numbers. An `hstore` has them as
/// its only key and value, and comes as JSON in a string.
fn is_unchanged(cell: &Cell<'_>) -> bool {
    let Some(text) =
        cell.raw().map(|it| it.as_str()).filter(|it| (UNCHANGED[0].len()..256).contains(&it.len()))
    else {
        return false;
    };
    let are_the_words = |value: &Value| value.as_str().is_some_and(|it| UNCHANGED.contains(&it));
    let is_nested = text.starts_with(['[', '{', '"']);
    match is_nested.then(|| serde_json::from_str(text).ok()).flatten() {
        Some(Value::Array(items)) if items.len() == 1 => are_the_words(&items[0]),
        Some(Value::Array(items)) => {
            items.iter().map(Value::as_f64).eq(UNCHANGED[0].bytes().map(|it| Some(it.into())))
        }
        Some(Value::Object(entries)) => {
            entries.len() == 1 && entries.get(UNCHANGED[0]).is_some_and(are_the_words)
        }
        Some(Value::String(text)) => is_unchanged(&Cell::Text(text.into())),
        _ => UNCHANGED.contains(&text),
    }
}

/// `None` leaves the value as it is, for its cast to judge.
fn by_schema<'a>(cell: &Cell<'_>, schema: &Schema<'_>, column: &Column) -> Option<Cell<'a>> {
    let text = cell.raw()?.as_str();
    match schema.name.as_deref()? {
        "org.apache.kafka.connect.data.Decimal" if matches!(cell, Cell::Text(_)) => {
            from_base64(text, schema.parameters.scale.as_ref()?.parse().ok()?)
        }
        "io.debezium.data.VariableScaleDecimal" => with_own_scale(text),
        // A column of numbers gets the count itself.
        name if !matches!(column.kind, ColumnType::Int | ColumnType::BigInt) => {
            Some(Cell::Text(Counted::named(name)?.text(text.parse().ok()?)?.into()))
        }
        _ => None,
    }
}

fn by_config<'a>(
    cell: &Cell<'_>,
    column: &Column,
    is_event: bool,
) -> Result<Option<Cell<'a>>, &'static str> {
    let ColumnType::Decimal { scale, .. } = column.kind else { return Ok(None) };
    match (cell, column.decimal_format()) {
        (Cell::Json(json), _) if json.starts_with('{') => Ok(with_own_scale(json)),
        (Cell::Text(text), Some(UNSCALED)) => {
            from_base64(text, scale as i32).map(Some).ok_or("it is not base64")
        }
        // Even `1234` is base64.
        (Cell::Text(text), None)
            if is_event && BASE64_STANDARD.decode(&**text).is_ok() && !text.is_empty() =>
        {
            Err(
                "it may be base64, and has no schema; set the column's format to \"unscaled\" if it is, \
             with the source's scale in its type, or else to \"text\"",
            )
        }
        _ => Ok(None),
    }
}

fn with_own_scale<'a>(json: &str) -> Option<Cell<'a>> {
    let VariableScale { scale, value } = serde_json::from_str(json).ok()?;
    from_base64(&value, scale)
}

fn from_base64<'a>(text: &str, scale: i32) -> Option<Cell<'a>> {
    Some(Cell::Json(decimal(&BASE64_STANDARD.decode(text).ok()?, scale)?.into()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_unchanged_value_is_known_in_each_type_and_in_no_other_value() {
        let (words, is_it) =
            (UNCHANGED[0], |value: &Value| is_unchanged(&Cell::Json(value.to_string().into())));
        let hstore = json!({ words: words });
        assert!(
            [
                json!(words),
                json!([words]),
                json!([UNCHANGED[2]]),
                json!(words.as_bytes()),
                json!(hstore.to_string()),
                hstore
            ]
            .iter()
            .all(is_it)
        );
        assert!(
            ![json!([words, words]), json!(format!("{words}!")), json!(words.as_bytes()[1..])]
                .iter()
                .any(is_it)
        );
    }
}
