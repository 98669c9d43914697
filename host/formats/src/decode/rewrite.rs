//! A record's values by column, and the record with one of them changed. All its other bytes stay.

use std::ops::Range;

use serde::de::IgnoredAny;
use serde_json::Number;

use super::decoder::{Body, Decoder, utf8};
use super::event;
use crate::column::{Column, ColumnType};
use crate::json::entries;
use crate::read::{normalized, split_one};
use crate::settings::Format;

const UNSPLIT: &str = "their record cannot be split into columns; correct it as a whole";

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
        let text = utf8(record).map_err(|_| UNSPLIT)?;
        let (place, new) = match self.layout.format {
            Format::Csv => (self.place_in_csv(text, index).ok_or(UNSPLIT)?, self.in_csv(value)?),
            _ => {
                let column = &self.columns()[index];
                let (place, lead) = self.place_in_json(text, column).ok_or(UNSPLIT)?;
                (place, lead + &in_json(value, column)?)
            }
        };
        Ok([&text[..place.start], &new, &text[place.end..]].concat().into_bytes())
    }

    fn place_in_csv(&self, record: &str, index: usize) -> Option<Range<usize>> {
        let fields = split_one(record.as_bytes(), self.layout.dialect).ok()?;
        self.csv_text(record.as_bytes(), &fields).ok()?;
        Some(fields[self.positions[index]].with_quotes(record, self.layout.dialect.quote))
    }

    fn in_csv(&self, value: Option<&str>) -> Result<String, &'static str> {
        let null = self.settings.null.first().map(String::as_str);
        let value = value.or(null).ok_or("the table's `null` has no word to write for null")?;
        let delimiter = char::from(self.layout.dialect.delimiter);
        let would_split = value.contains([delimiter, '\r', '\n']);
        match self.layout.dialect.quote.map(char::from) {
            Some(quote) if would_split || value.contains(quote) || value.trim() != value => {
                Ok(format!("{quote}{}{quote}", value.replace(quote, &format!("{quote}{quote}"))))
            }
            None if would_split => Err("the new value needs quotes, and their file has none"),
            _ => Ok(value.to_owned()),
        }
    }

    /// Where the column's value stands, and what must come before one that is new.
    fn place_in_json(&self, record: &str, column: &Column) -> Option<(Range<usize>, String)> {
        let object = event::row_of(record, &self.settings)?;
        let (fields, name) = (entries(object).ok()?, column.source_name());
        let exact = fields.iter().find(|(key, _)| key == name);
        let found =
            exact.or_else(|| fields.iter().find(|it| normalized(&it.0) == normalized(name)));
        let start_of = |part: &str| part.as_ptr().addr() - record.as_ptr().addr();
        if let Some((_, value)) = found {
            return Some((start_of(value)..start_of(value) + value.len(), String::new()));
        }
        let end = start_of(object) + object.rfind('}')?;
        let comma = if fields.is_empty() { "" } else { "," };
        Some((end..end, format!("{comma}{}:", serde_json::Value::from(name))))
    }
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
        _ => Ok(serde_json::Value::from(value).to_string()),
    }
}
