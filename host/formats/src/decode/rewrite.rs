//! A record's values by column, and the record with one of them changed. All its other bytes stay.

use std::ops::Range;

use serde::de::IgnoredAny;
use serde_json::{Number, Value};

use super::decoder::{Body, Decoder, utf8};
use super::event;
use crate::column::{Column, ColumnType};
use crate::json::{entries, members};
use crate::read::{normalized, split_one};
use crate::settings::Format;

const UNSPLIT: &str = "the record cannot be split into columns; correct it as a whole, on the page or in a csv or jsonl export";

impl Decoder {
    /// Each column's value before it is cast, unless the record cannot be split into columns.
    pub fn values(&self, record: &[u8]) -> Option<Vec<Option<String>>> {
        let cells = self.cells(Body::Value(record)).ok()?.values;
        let values = cells.iter().map(|cell| cell.raw().map(|raw| raw.as_str().to_owned()));
        (cells.len() == self.columns().len()).then(|| values.collect())
    }

    /// The record with another value in the column of this index. The error says why such records
    /// are skipped.
    pub fn rewrite(
        &self,
        record: &[u8],
        index: usize,
        value: Option<&str>,
    ) -> Result<Vec<u8>, &'static str> {
        let (text, column) = (utf8(record).map_err(|_| UNSPLIT)?, &self.columns()[index]);
        if column.fill.is_some() {
            return Err("the column is filled by the load, and is not part of their record");
        }
        let (place, new) = match self.layout.format {
            Format::Csv => {
                let position =
                    self.positions[index].ok_or("their file does not have that column")?;
                (self.place_in_csv(text, position).ok_or(UNSPLIT)?, self.in_csv(value, column)?)
            }
            _ => self.put_in_json(text, column, in_json(value, column)?).ok_or(UNSPLIT)?,
        };
        Ok([&text[..place.start], &new, &text[place.end..]].concat().into_bytes())
    }

    fn place_in_csv(&self, record: &str, position: usize) -> Option<Range<usize>> {
        let fields = split_one(record.as_bytes(), self.layout.dialect).ok()?;
        self.csv_text(record.as_bytes(), &fields).ok()?;
        Some(fields[position].with_quotes(record, self.layout.dialect.quote))
    }

    fn in_csv(&self, value: Option<&str>, column: &Column) -> Result<String, &'static str> {
        let (nulls, dialect) = (self.settings.null_words(column), self.layout.dialect);
        let written = match (value, dialect.escape.map(char::from)) {
            (Some(value), Some(escape)) => value.replace(escape, &format!("{escape}{escape}")),
            (Some(value), None) => value.to_owned(),
            (None, _) => {
                nulls.first().ok_or("the table's `null` has no word to write for null")?.clone()
            }
        };
        let would_split = written.contains([char::from(dialect.delimiter), '\r', '\n']);
        let would_change = written.trim() != written
            || (value.is_some() && !self.settings.quoted_null && nulls.contains(&written));
        match dialect.quote.map(char::from) {
            Some(quote) if would_split || would_change || written.contains(quote) => {
                Ok(format!("{quote}{}{quote}", written.replace(quote, &format!("{quote}{quote}"))))
            }
            None if would_split => Err("the new value needs quotes, and their file has none"),
            _ => Ok(written),
        }
    }

    /// What to replace, and with what, to give the column the value `json`.
    fn put_in_json(
        &self,
        record: &str,
        column: &Column,
        json: String,
    ) -> Option<(Range<usize>, String)> {
        let (object, routes) =
            (event::row_of(record, &self.settings)?, Vec::from_iter(column.routes()));
        let follow = |(place, route)| follow(object, route, place < column.source_names().len());
        let reached: Vec<_> = routes.iter().map(Vec::as_slice).enumerate().map(follow).collect();
        let (outer, lacking) =
            *reached.iter().find(|(_, lacking)| lacking.is_empty()).or(reached.first())?;
        let start = outer.as_ptr().addr() - record.as_ptr().addr();
        let within = |json, key: &String| format!("{{{}:{json}}}", Value::from(&**key));
        let new = lacking.iter().rev().fold(json, within);
        if lacking.is_empty() || outer == "null" {
            return Some((start..start + outer.len(), new));
        }
        let comma = if entries(outer).ok()?.is_empty() { "" } else { "," };
        let end = start + outer.rfind('}')?;
        Some((end..end, format!("{comma}{}", &new[1..new.len() - 1])))
    }
}

/// The value as far along the route as the record goes, and the keys that it lacks.
fn follow<'a, 'r>(
    mut json: &'a str,
    mut route: &'r [String],
    ignores_case: bool,
) -> (&'a str, &'r [String]) {
    while let [step, rest @ ..] = route
        && let Some(Ok(members)) = members(json.trim_ascii_start())
    {
        let loosely =
            || members.iter().find(|it| ignores_case && normalized(&it.0) == normalized(step));
        let Some(found) = members.iter().find(|(key, _)| key == step).or_else(loosely) else {
            break;
        };
        (json, route) = (found.1, rest);
    }
    (json, route)
}

/// A number goes without quotes, as a message's schema may take a string for Base64.
fn in_json(value: Option<&str>, column: &Column) -> Result<String, &'static str> {
    let Some(value) = value else { return Ok("null".into()) };
    let is_plain = column.decimal_separator.is_none() && column.thousands_separator.is_none();
    match column.kind {
        ColumnType::Json => serde_json::from_str::<IgnoredAny>(value)
            .map(|_| value.to_owned())
            .map_err(|_| "the new value of a json column is not JSON"),
        ColumnType::Decimal { .. } if is_plain && value.parse::<Number>().is_ok() => {
            Ok(value.into())
        }
        _ => Ok(Value::from(value).to_string()),
    }
}
