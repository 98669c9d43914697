//! From a record's bytes to its row, or to every reason why it has none.

use std::borrow::Cow;
use std::sync::Arc;

use super::cell::{Cell, Cells, UnknownKey};
use super::source::{At, Source};
use super::{event, object};
use crate::cast::{Raw, Refusal, Surroundings, cast};
use crate::column::{Column, ColumnType};
use crate::drift::{Drift, Sighting};
use crate::read::{Field, Flaw, HeldRecords, Layout, Record, malformed, split_one};
use crate::rejection::Rejection;
use crate::settings::{Format, Messages, Settings, Trim};
use crate::values::{RowStart, Values, shape};

/// How much of a value a message quotes.
const QUOTED_CHARS: usize = 40;
/// A row keeps 1 KiB of a value, and marks a longer one as cut.
const KEPT_VALUE: usize = 1028;
const MAX_MESSAGE: usize = 4096;

/// A new value for one of a record's columns.
#[derive(Debug)]
pub(crate) struct Edit {
    pub(crate) column: String,
    pub(crate) value: Option<String>,
}

/// What there is to decode of a record.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Body<'a> {
    Value(&'a [u8]),
    KeyOfTombstone(&'a [u8]),
}

/// Decodes the records of one layout.
#[derive(Debug)]
pub struct Decoder {
    pub(super) settings: Arc<Settings>,
    pub(super) layout: Layout,
    /// For CSV, the field that each column comes from.
    pub(super) positions: Vec<Option<usize>>,
    /// The same, if each has a field that can be cast as it stands.
    plain_positions: Option<Vec<usize>>,
    fields: usize,
    source: Source,
    keys: object::Keys,
    type_names: Vec<String>,
    around: Surroundings,
}

impl Decoder {
    /// Fails, with advice, if the layout lacks a declared column.
    pub fn new(
        settings: Arc<Settings>,
        layout: Layout,
        source: Source,
    ) -> Result<Arc<Decoder>, String> {
        let points_may_group = layout.dialect.delimiter == b';';
        let positions = layout.positions(&settings)?;
        let is_plain = settings.quoted_null && layout.trim != Trim::Unquoted;
        Ok(Arc::new(Decoder {
            plain_positions: positions.iter().map(|at| at.filter(|_| is_plain)).collect(),
            fields: settings.fields(),
            positions,
            source,
            keys: object::Keys::new(&settings),
            type_names: settings.columns.iter().map(|column| column.kind.to_string()).collect(),
            around: Surroundings { points_may_group, unkept: settings.unkept },
            settings,
            layout,
        }))
    }

    /// The same under the settings of the last reload, if those fit its layout.
    pub(crate) fn reloaded(self: Arc<Decoder>) -> Arc<Decoder> {
        let renew = |newer| Decoder::new(newer, self.layout.clone(), self.source.clone()).ok();
        self.settings.reloaded.get().and_then(renew).unwrap_or(self)
    }

    /// The layout that it was made for.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    #[inline]
    pub(crate) fn columns(&self) -> &[Column] {
        &self.settings.columns
    }

    /// How many values a row has.
    #[inline]
    pub(crate) fn width(&self) -> usize {
        self.settings.columns.len() + usize::from(self.settings.changes.is_some())
    }

    /// A record that once failed as UTF-8, read in the encoding that has been declared since.
    pub fn as_text<'a>(&self, record: &'a [u8]) -> Cow<'a, [u8]> {
        let is_undecoded =
            || self.layout.encoding == encoding_rs::UTF_8.name() && str::from_utf8(record).is_err();
        let declared = self.settings.encoding.map(|it| it.0).filter(|it| it.is_ascii_compatible());
        declared
            .filter(|_| is_undecoded())
            .and_then(|it| it.decode_without_bom_handling_and_without_replacement(record))
            .map_or(record.into(), |text| text.into_owned().into_bytes().into())
    }

    /// Adds the row to `out`, or leaves `out` as it was.
    #[inline]
    pub(crate) fn decode_split(
        &self,
        &Record { bytes, fields, flaw, line }: &Record<'_>,
        scratch: &mut String,
        out: &mut Values,
        drift: &mut Drift,
    ) -> Result<RowStart, Rejection> {
        let at = Some(At { position: line, partition: None });
        match flaw {
            Some(Flaw::Malformed(why)) => return Err(malformed(why, bytes, self.layout.dialect)),
            Some(Flaw::TooLarge(whole)) => return Err(self.too_large(whole.len)),
            None if self.layout.format == Format::Jsonl => {
                let cells = self.filled(self.cells(Body::Value(bytes))?, at);
                self.note_unknown_keys(&cells, drift);
                return self.cast_cells(&cells, scratch, out);
            }
            None => {}
        }
        let text = self.csv_text(bytes, fields)?;
        let has_escapes = || fields.iter().any(|field| field.has_escapes);
        let Some(positions) = self.plain_positions.as_ref().filter(|_| !has_escapes()) else {
            return self.cast_cells(&self.filled(self.csv_cells(text, fields), at), scratch, out);
        };
        let values = positions.iter().map(|at| Some(Raw::Text(fields[*at].as_written(text))));
        self.cast_all(values, None, scratch, out)
    }

    /// Tells `drift` of the header's fields that no column takes.
    pub(crate) fn note_unknown_fields(&self, records: &HeldRecords, drift: &mut Drift) {
        let absent = self.columns().iter().zip(&self.positions).filter(|(_, at)| at.is_none());
        for (position, name) in self.layout.unknown(&self.settings, &self.positions) {
            let values = records.iter().filter_map(|Record { bytes, fields, .. }| {
                let text = self.csv_text(bytes, fields).ok()?;
                Some(fields[position].text(text, self.layout.dialect))
            });
            let mut values =
                values.take(Drift::VALUES).filter(|it| !it.trim().is_empty()).peekable();
            if !name.is_empty() || values.peek().is_some() {
                let seen = Sighting {
                    name,
                    occurrence: self.layout.occurrence(position),
                    is_nested: false,
                    layout: &self.layout,
                    records: records.count() as u64,
                };
                drift.add(seen, values, absent.clone().map(|(column, _)| column));
            }
        }
    }

    #[inline]
    fn note_unknown_keys(&self, cells: &Cells<'_>, drift: &mut Drift) {
        let empty = self.columns().iter().zip(&cells.values).filter(|(_, it)| it.raw().is_none());
        for &UnknownKey { ref name, is_nested, json } in &cells.unknown {
            let seen =
                Sighting { name, occurrence: None, is_nested, layout: &self.layout, records: 1 };
            let values = Some(json).filter(|it| !matches!(*it, "null" | "\"\""));
            drift.add(seen, values.into_iter(), empty.clone().map(|(column, _)| column));
        }
    }

    #[inline]
    fn filled<'a>(&self, mut cells: Cells<'a>, at: Option<At>) -> Cells<'a> {
        if self.fields < self.columns().len() {
            for (cell, column) in cells.values.iter_mut().zip(self.columns()) {
                column.fill.into_iter().for_each(|fill| *cell = self.source.cell(fill, at));
            }
        }
        cells
    }

    /// Like [`decode_split`](Self::decode_split), for one record by itself, after `edits`.
    pub(crate) fn decode(
        &self,
        record: Body<'_>,
        at: At,
        edits: &[Edit],
        out: &mut Values,
        drift: &mut Drift,
    ) -> Result<RowStart, Rejection> {
        if let Body::Value(record) = record
            && record.len() as u64 > self.settings.max_record
        {
            return Err(self.too_large(record.len() as u64));
        }
        let (cells, missed) = self.edited_cells(record, Some(at), edits)?;
        self.note_unknown_keys(&cells, drift);
        let row = self.cast_cells(&cells, &mut String::new(), out);
        row.map_err(|why| Rejection { message: why.message + &missed, ..why })
    }

    fn too_large(&self, len: u64) -> Rejection {
        let size = |bytes| bytesize::ByteSize(bytes).to_string().replace(".0 ", " ");
        let (len, max) = (size(len), size(self.settings.max_record));
        let message = format!("the record takes {len}, and max_record is {max}");
        Rejection::new("parse.too_large", message)
    }

    /// A record's values in these columns, if each has one, whatever else is wrong with it.
    pub fn key(&self, record: &[u8], columns: &[usize]) -> Option<Vec<String>> {
        self.edited_key(Body::Value(record), None, &[], columns)
    }

    /// The same for a tombstone, whose message has this key.
    pub fn key_of_tombstone(&self, key: &[u8], columns: &[usize]) -> Option<Vec<String>> {
        self.edited_key(Body::KeyOfTombstone(key), None, &[], columns)
    }

    pub(crate) fn edited_key(
        &self,
        record: Body<'_>,
        at: Option<At>,
        edits: &[Edit],
        columns: &[usize],
    ) -> Option<Vec<String>> {
        let ((cells, _), mut scratch) = (self.edited_cells(record, at, edits).ok()?, String::new());
        let value = |&index: &usize| {
            let column = &self.settings.columns[index];
            let raw = self.tidied(cells.values[index].raw(), column)?;
            cast(raw, column, &self.around, &mut scratch).ok().map(str::to_owned)
        };
        columns.iter().map(value).collect()
    }

    /// The cells after `edits`, and a word on any edit that names no column.
    fn edited_cells<'a>(
        &self,
        record: Body<'a>,
        at: Option<At>,
        edits: &'a [Edit],
    ) -> Result<(Cells<'a>, String), Rejection> {
        let (mut cells, mut missed) = (self.filled(self.cells(record)?, at), String::new());
        for Edit { column, value } in edits {
            match self.settings.column(column) {
                Some(at) => {
                    cells.values[at] = value.as_ref().map_or(Cell::Null, |it| Cell::Text(it.into()))
                }
                None => missed = format!("; the policy edits `{column}`, which is not a column"),
            }
        }
        Ok((cells, missed))
    }

    /// The named columns that are declared, each with its raw value in `record`.
    pub(crate) fn raw_values(&self, record: Body<'_>, names: &[String]) -> Vec<(String, String)> {
        let cells = self.cells(record).unwrap_or_default().values;
        let value = |name: &str| Some(kept(cells.get(self.settings.column(name)?)?.raw()));
        names.iter().filter_map(|name| Some((name.clone(), value(name)?))).collect()
    }

    pub(super) fn cells<'a>(&self, record: Body<'a>) -> Result<Cells<'a>, Rejection> {
        match record {
            _ if self.settings.messages == Messages::Opaque => Ok(Cells::default()),
            Body::KeyOfTombstone(key) => event::of_tombstone(key, &self.keys, &self.settings),
            Body::Value(record) if self.layout.format == Format::Csv => {
                let fields = split_one(record, self.layout.dialect)?;
                Ok(self.csv_cells(self.csv_text(record, &fields)?, &fields))
            }
            Body::Value(record) => event::of_value(utf8(record)?, &self.keys, &self.settings),
        }
    }

    #[inline]
    pub(super) fn csv_text<'a>(
        &self,
        record: &'a [u8],
        fields: &[Field],
    ) -> Result<&'a str, Rejection> {
        let text = utf8(record)?;
        self.layout.check_fields(text, fields, self.fields).map(|()| text)
    }

    fn csv_cells<'a>(&self, text: &'a str, fields: &[Field]) -> Cells<'a> {
        let dialect = self.layout.dialect;
        let cell = |field: Field| {
            let is_quoted = field.is_quoted(text, dialect.quote);
            match field.text(text, dialect) {
                value if is_quoted && !self.settings.quoted_null => Cell::Literal(value),
                // `\\N` is text, where `\N` is null.
                value if dialect.escape.is_some() && value != field.as_written(text) => {
                    Cell::Literal(value)
                }
                Cow::Borrowed(value) if self.layout.trim == Trim::Unquoted && !is_quoted => {
                    Cell::Text(value.trim().into())
                }
                value => Cell::Text(value),
            }
        };
        let of_column = |at: &Option<usize>| {
            at.map_or_else(|| object::absent(&self.settings), |at| cell(fields[at]))
        };
        Cells { values: self.positions.iter().map(of_column).collect(), ..Cells::default() }
    }

    #[inline]
    fn cast_cells(
        &self,
        cells: &Cells<'_>,
        scratch: &mut String,
        out: &mut Values,
    ) -> Result<RowStart, Rejection> {
        let Cells { values, deletes, .. } = cells;
        let is_absent = |cell: &Cell<'_>| matches!(cell, Cell::Absent);
        let mask = (*deletes || values.iter().any(is_absent)).then(|| {
            // A key that is absent names no row, and fails as a null one does.
            let is_key = |index| self.settings.changes.iter().any(|it| it.key.contains(&index));
            let mark = |(at, cell)| {
                if is_absent(cell) && !is_key(at) { shape::ABSENT } else { shape::PRESENT }
            };
            values.iter().enumerate().map(mark).collect::<String>()
        });
        let partial =
            mask.as_deref().map(|mask| (mask, if *deletes { shape::DELETE } else { mask }));
        self.cast_all(values.iter().map(Cell::raw), partial, scratch, out)
    }

    /// A row that is not whole has a mask of its absent columns, and a shape.
    #[inline]
    fn cast_all<'a>(
        &self,
        cells: impl Iterator<Item = Option<Raw<'a>>>,
        partial: Option<(&str, &str)>,
        scratch: &mut String,
        out: &mut Values,
    ) -> Result<RowStart, Rejection> {
        let (start, mut rejection) = (out.end(), None);
        let is_absent =
            |at: usize| partial.is_some_and(|(mask, _)| mask[at..].starts_with(shape::ABSENT));
        for ((index, column), cell) in self.settings.columns.iter().enumerate().zip(cells) {
            let value = match self.tidied(cell, column) {
                Some(raw) => cast(raw, column, &self.around, scratch).map(Some).map_err(Some),
                None if column.required && !is_absent(index) => Err(None),
                None => Ok(None),
            };
            match value {
                Ok(value) => out.push(value),
                Err(refusal) => self.reject(&mut rejection, index, cell, refusal),
            }
        }
        if self.settings.changes.is_some() {
            out.push(partial.map(|(_, shape)| shape));
        }
        rejection.map_or(Ok(start), Err).inspect_err(|_| out.truncate(start))
    }

    /// The value to cast, or `None` for null.
    #[inline(always)]
    fn tidied<'a>(&self, cell: Option<Raw<'a>>, column: &Column) -> Option<Raw<'a>> {
        let Some(raw @ (Raw::Text(text) | Raw::Literal(text))) = cell else { return cell };
        let is_text = matches!(column.kind, ColumnType::Text { .. });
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
        let is_null = self.settings.null_words(column).iter().any(|null| null == text);
        (!is_null || is_empty_string || matches!(raw, Raw::Literal(_))).then_some(Raw::Text(text))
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
                    "` is not a valid ",
                    &self.type_names[index],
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
pub(super) fn utf8(record: &[u8]) -> Result<&str, Rejection> {
    str::from_utf8(record).map_err(|error| {
        let byte = error.valid_up_to() + 1;
        Rejection::new("parse.encoding", format!(
            "byte {byte} is not valid text; if the file is not UTF-8, set its encoding, such as \
             encoding = \"windows-1252\""
        ))
    })
}
