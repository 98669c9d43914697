//! From a record's bytes to its row in the sink's own encoding, or to every reason why not.

mod encode;
pub(crate) mod json;
mod rejection;

use std::borrow::Cow;
use std::sync::Arc;

use remand::Edit;

pub(crate) use encode::Encoding;
pub(crate) use rejection::{Rejection, Rejections, borrowed};

use self::encode::Encoder;
use crate::cast::{Raw, Refusal, Surroundings, cast};
use crate::read::{Field, HeldRecords, Layout, split_one};
use crate::settings::{ColumnType, Format, Settings, Trim};

/// How much of a value a message quotes.
const QUOTED_CHARS: usize = 40;
/// A row keeps 1 KiB of a value, and marks a longer one as cut.
const KEPT_VALUE: usize = 1028;
const MAX_MESSAGE: usize = 4096;

/// One column's value in a record.
#[derive(Debug, Clone)]
pub(crate) enum Cell<'a> {
    Null,
    Text(Cow<'a, str>),
    Json(&'a str),
}

impl Cell<'_> {
    fn raw(&self) -> Option<Raw<'_>> {
        match self {
            Cell::Null => None,
            Cell::Text(text) => Some(Raw::Text(text)),
            Cell::Json(json) => Some(Raw::Json(json)),
        }
    }
}

/// Decodes the records of one layout.
#[derive(Debug)]
pub(crate) struct Decoder {
    pub(crate) settings: Arc<Settings>,
    pub(crate) layout: Layout,
    /// For CSV, the field that each column comes from.
    positions: Vec<usize>,
    keys: json::Keys,
    encoder: Encoder,
    row_overhead: usize,
    around: Surroundings,
}

impl Decoder {
    /// Fails, with advice, if the layout lacks a declared column.
    pub(crate) fn new(
        settings: Arc<Settings>,
        layout: Layout,
        encoding: Encoding,
    ) -> Result<Decoder, String> {
        let encoder = Encoder::new(encoding, &settings.columns);
        Ok(Decoder {
            positions: layout.positions(&settings)?,
            keys: json::Keys::new(&settings.columns),
            row_overhead: encoder.overhead(),
            encoder,
            around: Surroundings {
                points_may_group: layout.dialect.delimiter == b';',
                postgres: encoding == Encoding::CopyText,
            },
            settings,
            layout,
        })
    }

    /// About what the rows of these records will take.
    #[inline]
    pub(crate) fn row_bytes(&self, records: &HeldRecords) -> usize {
        records.text_bytes() + records.len() * self.row_overhead
    }

    /// Appends the row to `out`, or leaves `out` as it was. `fields` are those of a CSV record.
    #[inline]
    pub(crate) fn decode_split(
        &self,
        record: &[u8],
        fields: &[Field],
        scratch: &mut String,
        out: &mut Vec<u8>,
    ) -> Result<(), Rejection> {
        if self.layout.format == Format::Jsonl {
            return self.encode(self.cells(record)?.iter().map(Cell::raw), scratch, out);
        }
        let text = self.csv_text(record, fields)?;
        if self.layout.trim == Trim::Unquoted || fields.iter().any(|field| field.has_doubled_quotes)
        {
            return self.encode(self.csv_cells(text, fields).iter().map(Cell::raw), scratch, out);
        }
        let values = self.positions.iter().map(|at| Some(Raw::Text(fields[*at].as_written(text))));
        self.encode(values, scratch, out)
    }

    /// Like [`decode_split`](Self::decode_split), for one record by itself, after `edits`.
    pub(crate) fn decode(
        &self,
        record: &[u8],
        edits: &[Edit],
        out: &mut Vec<u8>,
    ) -> Result<(), Rejection> {
        let (cells, missed) = self.edited_cells(record, edits)?;
        let encoded = self.encode(cells.iter().map(Cell::raw), &mut String::new(), out);
        encoded.map_err(|why| Rejection { message: why.message + &missed, ..why })
    }

    /// The canonical values of the named columns, if each has one, whatever else is wrong.
    pub(crate) fn key(
        &self,
        record: &[u8],
        edits: &[Edit],
        names: &[String],
    ) -> Option<Vec<String>> {
        let ((cells, _), mut scratch) = (self.edited_cells(record, edits).ok()?, String::new());
        let value = |name: &String| {
            let index = self.column_index(name)?;
            let column = &self.settings.columns[index];
            let raw = self.tidied(cells[index].raw(), column.kind)?;
            cast(raw, column, self.around, &mut scratch).ok().map(str::to_owned)
        };
        names.iter().map(value).collect()
    }

    /// The cells after `edits`, and a word on any edit that names no column.
    fn edited_cells<'a>(
        &self,
        record: &'a [u8],
        edits: &'a [Edit],
    ) -> Result<(Vec<Cell<'a>>, String), Rejection> {
        let (mut cells, mut missed) = (self.cells(record)?, String::new());
        for edit in edits {
            match self.column_index(edit.field()) {
                Some(at) => cells[at] = edit.value().map_or(Cell::Null, |it| Cell::Text(it.into())),
                None => {
                    missed = format!("; the policy edits `{}`, which is no column", edit.field())
                }
            }
        }
        Ok((cells, missed))
    }

    /// The named columns that are declared, each with its raw value in `record`.
    pub(crate) fn raw_values(&self, record: &[u8], names: &[String]) -> Vec<(usize, String)> {
        let cells = self.cells(record).unwrap_or_default();
        let value = |index| Some((index, kept(cells.get(index).map(Cell::raw)?)));
        names.iter().filter_map(|name| value(self.column_index(name)?)).collect()
    }

    fn column_index(&self, name: &str) -> Option<usize> {
        self.settings.columns.iter().position(|column| column.name == name)
    }

    fn cells<'a>(&self, record: &'a [u8]) -> Result<Vec<Cell<'a>>, Rejection> {
        match self.layout.format {
            Format::Csv => {
                let fields = split_one(record, self.layout.dialect)?;
                Ok(self.csv_cells(self.csv_text(record, &fields)?, &fields))
            }
            Format::Jsonl => json::cells(utf8(record)?, &self.keys, &self.settings),
        }
    }

    #[inline]
    fn csv_text<'a>(&self, record: &'a [u8], fields: &[Field]) -> Result<&'a str, Rejection> {
        let text = utf8(record)?;
        self.layout.check_fields(text, fields, self.settings.columns.len()).map(|()| text)
    }

    fn csv_cells<'a>(&self, text: &'a str, fields: &[Field]) -> Vec<Cell<'a>> {
        let quote = self.layout.dialect.quote;
        let cell = |at: &usize| match fields[*at] {
            field if self.layout.trim == Trim::Unquoted && !field.is_quoted(text, quote) => {
                Cell::Text(field.as_written(text).trim().into())
            }
            field => Cell::Text(field.text(text, quote)),
        };
        self.positions.iter().map(cell).collect()
    }

    #[inline]
    fn encode<'a>(
        &self,
        cells: impl Iterator<Item = Option<Raw<'a>>>,
        scratch: &mut String,
        out: &mut Vec<u8>,
    ) -> Result<(), Rejection> {
        let (start, mut rejection) = (out.len(), None);
        for ((index, column), cell) in self.settings.columns.iter().enumerate().zip(cells) {
            let value = match self.tidied(cell, column.kind) {
                Some(raw) => cast(raw, column, self.around, scratch).map(Some).map_err(Some),
                None if column.required => Err(None),
                None => Ok(None),
            };
            match value {
                Ok(value) => self.encoder.value(index, value, out),
                Err(refusal) => self.reject(&mut rejection, index, cell, refusal),
            }
        }
        self.encoder.end_row(out);
        rejection.map_or(Ok(()), Err).inspect_err(|_| out.truncate(start))
    }

    /// The value to cast, or `None` for null.
    #[inline(always)]
    fn tidied<'a>(&self, cell: Option<Raw<'a>>, kind: ColumnType) -> Option<Raw<'a>> {
        let Some(Raw::Text(text)) = cell else { return cell };
        let is_text = matches!(kind, ColumnType::Text { .. });
        let trims = match self.layout.trim {
            Trim::None => false,
            Trim::Typed | Trim::Unquoted => !is_text,
            Trim::All => true,
        };
        let is_bare = text.as_bytes().first().zip(text.as_bytes().last());
        let is_bare = is_bare
            .is_some_and(|(first, last)| first.is_ascii_graphic() && last.is_ascii_graphic());
        let text = if trims && !is_bare { text.trim() } else { text };
        // JSON has a null of its own, so there an empty string is a string.
        let is_empty_string = is_text && text.is_empty() && self.layout.format == Format::Jsonl;
        (is_empty_string || !self.settings.null.iter().any(|null| null == text))
            .then_some(Raw::Text(text))
    }

    /// Adds a bad column. The first gives the record its code. No `refusal` means a missing value.
    #[cold]
    fn reject(
        &self,
        rejection: &mut Option<Rejection>,
        index: usize,
        cell: Option<Raw<'_>>,
        refusal: Option<Refusal>,
    ) {
        let (column, value) = (&self.settings.columns[index], kept(cell));
        let (code, hint) = match &refusal {
            Some(Refusal::Invalid(hint)) => ("cast.invalid", *hint),
            Some(Refusal::Zone(hint)) => ("cast.invalid", &**hint),
            Some(Refusal::Range(hint)) => ("cast.range", *hint),
            None => ("cast.null", ""),
        };
        let new = || Rejection::new(code, String::with_capacity(96));
        let Rejection { message, columns, .. } = rejection.get_or_insert_with(new);
        if message.len() < MAX_MESSAGE {
            message.extend([if columns.is_empty() { "" } else { "; " }, &column.name]);
            if refusal.is_none() {
                message.push_str(" is required, and has no value");
            } else {
                let end = value.char_indices().nth(QUOTED_CHARS).map_or(value.len(), |(at, _)| at);
                let dots = if end < value.len() { "…" } else { "" };
                message.extend([
                    ": `",
                    &value[..end],
                    dots,
                    "` is no ",
                    self.encoder.type_name(index),
                ]);
                message.extend(if hint.is_empty() { ["", "", ""] } else { [" (", hint, ")"] });
            }
        }
        columns.push((index, value));
    }
}

fn kept(value: Option<Raw<'_>>) -> String {
    let text = value.map_or("", Raw::as_str);
    text[..text.floor_char_boundary(KEPT_VALUE)].to_owned()
}

#[inline]
fn utf8(record: &[u8]) -> Result<&str, Rejection> {
    str::from_utf8(record).map_err(|error| {
        let byte = error.valid_up_to() + 1;
        Rejection::new("parse.encoding", format!(
            "byte {byte} is not valid text; if the file is not UTF-8, set its encoding, such as \
             encoding = \"windows-1252\""
        ))
    })
}
