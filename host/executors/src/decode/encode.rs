//! Canonical values, written as a sink wants them.

use crate::settings::{Column, ColumnType};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Encoding {
    JsonLines,
    /// The text format of PostgreSQL's COPY. Unlike its CSV, no value can end the data early.
    CopyText,
}

#[derive(Debug)]
pub(super) struct Encoder {
    encoding: Encoding,
    columns: Vec<Slot>,
}

#[derive(Debug)]
struct Slot {
    /// What stands before the value.
    lead: Vec<u8>,
    is_json_string: bool,
    is_free_text: bool,
    type_name: String,
}

impl Encoder {
    pub(super) fn new(encoding: Encoding, columns: &[Column]) -> Encoder {
        use ColumnType::{Date, Json, Text, Timestamp, TimestampTz, Uuid};
        let slot = |(index, column): (usize, &Column)| Slot {
            lead: match encoding {
                Encoding::JsonLines => {
                    let (mark, key) = (
                        if index == 0 { '{' } else { ',' },
                        serde_json::Value::from(&*column.name),
                    );
                    format!("{mark}{key}:").into_bytes()
                }
                Encoding::CopyText => vec![b'\t'; index.min(1)],
            },
            is_json_string: matches!(
                column.kind,
                Text { .. } | Date | Timestamp | TimestampTz | Uuid
            ),
            is_free_text: matches!(column.kind, Text { .. } | Json),
            type_name: column.kind.to_string(),
        };
        Encoder { encoding, columns: columns.iter().enumerate().map(slot).collect() }
    }

    pub(super) fn type_name(&self, column: usize) -> &str {
        &self.columns[column].type_name
    }

    /// What a row takes beside its values, at most.
    pub(super) fn overhead(&self) -> usize {
        self.columns.iter().map(|slot| slot.lead.len() + "null".len()).sum::<usize>() + "}\n".len()
    }

    #[inline(always)]
    pub(super) fn value(&self, column: usize, value: Option<&str>, out: &mut Vec<u8>) {
        let slot = &self.columns[column];
        out.extend_from_slice(&slot.lead);
        let escapes = |text: &str| slot.is_free_text && has_special_bytes(text.as_bytes());
        match (self.encoding, value) {
            (Encoding::JsonLines, None) => out.extend_from_slice(b"null"),
            (Encoding::JsonLines, Some(text)) if slot.is_json_string && escapes(text) => {
                let _a_vec_takes_any_write = serde_json::to_writer(out, text);
            }
            (Encoding::JsonLines, Some(text)) if slot.is_json_string => {
                out.push(b'"');
                out.extend_from_slice(text.as_bytes());
                out.push(b'"');
            }
            (Encoding::CopyText, None) => out.extend_from_slice(b"\\N"),
            (Encoding::CopyText, Some(text)) if escapes(text) => {
                text.bytes().for_each(|byte| match byte {
                    b'\\' => out.extend_from_slice(b"\\\\"),
                    b'\t' => out.extend_from_slice(b"\\t"),
                    b'\n' => out.extend_from_slice(b"\\n"),
                    b'\r' => out.extend_from_slice(b"\\r"),
                    byte => out.push(byte),
                })
            }
            (_, Some(text)) => out.extend_from_slice(text.as_bytes()),
        }
    }

    #[inline]
    pub(super) fn end_row(&self, out: &mut Vec<u8>) {
        match self.encoding {
            Encoding::JsonLines => out.extend_from_slice(b"}\n"),
            Encoding::CopyText => out.push(b'\n'),
        }
    }
}

/// Whether either encoding escapes any of it. Whole chunks become vector instructions, and the last
/// one overlaps the others so that no tail is left.
#[inline(always)]
fn has_special_bytes(text: &[u8]) -> bool {
    let is_special = |byte: &u8| (*byte < b' ') | (*byte == b'"') | (*byte == b'\\');
    let any_in = |chunk: &[u8; 8]| chunk.iter().fold(false, |any, byte| any | is_special(byte));
    match text.last_chunk() {
        Some(last) => any_in(last) || text.as_chunks().0.iter().any(any_in),
        None => text.iter().any(is_special),
    }
}
