//! A row as a line of JSON.

use crate::column::ColumnType::{Date, Text, Timestamp, TimestampTz, Uuid};
use crate::column::{Column, ColumnType};
use crate::values::{Row, is_plain};

/// Writes rows as JSON objects. It has, for each column, what stands before its value, and its type.
#[derive(Debug)]
pub struct JsonEncoder(Vec<(String, ColumnType)>);

impl JsonEncoder {
    /// For rows of these columns.
    pub fn new(columns: &[Column]) -> JsonEncoder {
        let lead = |(index, column): (usize, &Column)| {
            let mark = if index == 0 { '{' } else { ',' };
            (format!("{mark}{}:", serde_json::Value::from(&*column.name)), column.kind)
        };
        JsonEncoder(columns.iter().enumerate().map(lead).collect())
    }

    /// Adds the row to `out`, with a line break after it.
    #[inline]
    pub fn line(&self, row: Row<'_>, out: &mut Vec<u8>) {
        for ((lead, kind), value) in self.0.iter().zip(row) {
            out.extend_from_slice(lead.as_bytes());
            match (kind, value) {
                (Text { .. }, Some(text)) if !is_plain(text) => {
                    let _a_vec_takes_any_write = serde_json::to_writer(&mut *out, text);
                }
                (Text { .. } | Date | Timestamp | TimestampTz | Uuid, Some(text)) => {
                    out.push(b'"');
                    out.extend_from_slice(text.as_bytes());
                    out.push(b'"');
                }
                (_, value) => out.extend_from_slice(value.unwrap_or("null").as_bytes()),
            }
        }
        out.extend_from_slice(b"}\n");
    }
}
