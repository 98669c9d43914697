//! A file's first records by column, read with no config to go by.

use std::collections::HashMap;
use std::io;

use crate::column::{Column, ColumnType};
use crate::error::{Error, Result};
use crate::json;
use crate::read::{self, DELIMITERS, Dialect, Input, Opened, SampleRow};
use crate::settings::{Charset, Delimiter, Format, Settings};

const MAX_RECORDS: u64 = 20_000;
const MAX_BYTES: usize = 32 << 20;
const MAX_COLUMNS: usize = 2000;

pub(super) struct Sample {
    pub(super) format: Format,
    pub(super) delimiter: u8,
    pub(super) has_header: bool,
    pub(super) title_lines: u64,
    pub(super) is_not_utf8: bool,
    /// It could also be a title above two columns of whole numbers.
    pub(super) is_one_column_of_decimals: bool,
    pub(super) records: u64,
    /// Records with too many or too few fields.
    pub(super) misfits: u64,
    pub(super) repeated_name: Option<String>,
    pub(super) columns: Vec<SampleColumn>,
}

pub(super) struct SampleColumn {
    pub(super) name: String,
    /// Those that are not empty: CSV fields, or JSON values as they were written.
    pub(super) values: Vec<String>,
}

impl Sample {
    pub(super) fn read(name: &str, text: impl Fn(&Settings) -> io::Result<Input>) -> Result<Self> {
        let mismatch = |problem: &str| Error::Mismatch(problem.to_owned());
        let mut settings = Settings::default();
        let mut start = read::start_of(text(&settings)?)?;
        let is_not_utf8 = is_another_encoding(&start.text);
        if is_not_utf8 {
            settings.encoding = Some(Charset(encoding_rs::WINDOWS_1252));
            start = read::start_of(text(&settings)?)?;
        }
        let mut sample = Sample {
            format: if start.text.trim_ascii_start().starts_with(b"{") {
                Format::Jsonl
            } else {
                read::format_of(name)
            },
            delimiter: b',',
            has_header: true,
            title_lines: 0,
            is_not_utf8,
            is_one_column_of_decimals: false,
            records: 0,
            misfits: 0,
            repeated_name: None,
            columns: Vec::new(),
        };
        if sample.format == Format::Csv {
            let dialect = |delimiter| Dialect { delimiter, quote: Some(b'"'), cr: start.cr };
            let rows =
                |delimiter| read::sample_rows(&start.text, start.is_whole, dialect(delimiter));
            sample.find_table(rows, &mut settings).ok_or_else(|| mismatch("it has no rows"))?;
        }
        settings.format = Some(sample.format);
        sample.collect(read::open(text(&settings)?, name, &settings)?, &settings)?;
        if sample.columns.is_empty() {
            Err(mismatch("it has no records with fields"))
        } else {
            Ok(sample)
        }
    }

    /// The table is the widest run of rows that agree on their width.
    fn find_table(
        &mut self,
        rows: impl Fn(u8) -> Vec<SampleRow>,
        settings: &mut Settings,
    ) -> Option<()> {
        self.is_one_column_of_decimals = are_decimals_under_one_name(&rows(b','));
        let delimiters = if self.is_one_column_of_decimals { &b";"[..] } else { &DELIMITERS };
        let shapes = delimiters.iter().rev().filter_map(|&delimiter| {
            let rows = rows(delimiter);
            let agreeing =
                |width: usize| rows.iter().filter(|row| row.fields.len() == width).count();
            let width = rows
                .iter()
                .map(|row| row.fields.len())
                .max_by_key(|width| (agreeing(*width), *width))?;
            // Decimal commas make commas agree too, but not in the header.
            Some(((width > 1, agreeing(width), delimiter != b',', width), delimiter, rows))
        });
        let ((.., width), delimiter, rows) = shapes.max_by_key(|(score, ..)| *score)?;
        let filled =
            |row: &SampleRow| row.fields.iter().filter(|field| !field.trim().is_empty()).count();
        // Of two fields, a lone second one heads a table whose first column has no name.
        let is_lone_first = |row: &SampleRow| {
            !row.fields[0].is_empty() && rows.iter().any(|other| filled(other) == width)
        };
        let is_title = |row: &&SampleRow| {
            width > 1
                && (row.fields.len() != width && filled(row) + 1 < width
                    || filled(row) == 1
                        && (width > 2 || row.fields.len() == 1 || is_lone_first(row)))
        };
        let first = rows.iter().find(|row| !is_title(row)).or(rows.first())?;

        let mut names: Vec<&str> = first.fields.iter().map(|name| name.trim()).collect();
        let is_data = |name: &&str| {
            name.starts_with(|it: char| it.is_ascii_digit() || it == '-')
                && !name.contains(char::is_alphabetic)
        };
        let is_year =
            |name: &&str| name.parse::<u16>().is_ok_and(|year| (1900..2200).contains(&year));
        let years_head_columns = names.iter().filter(|name| is_year(name)).count() > 1;
        self.has_header =
            !names.iter().any(|name| is_data(name) && !(years_head_columns && is_year(name)));
        if self.has_header {
            // A header can only be matched by names that it has once.
            let all = names.clone();
            let is_repeated = |name: &&str| all.iter().filter(|other| *other == name).count() > 1;
            names.retain(|name| !name.is_empty());
            self.repeated_name = names.iter().copied().find(is_repeated).map(str::to_owned);
            names.retain(|name| !is_repeated(name));
        } else {
            let always_ends_empty =
                rows.iter().all(|row| row.fields.last().is_some_and(String::is_empty));
            names = vec![""; width - usize::from(always_ends_empty && width > 1)];
            settings.skip_rows = Some(first.lines_before);
        }
        (self.delimiter, self.title_lines) = (delimiter, first.lines_before);
        (settings.header, settings.delimiter) = (self.has_header, Some(Delimiter(delimiter)));
        settings.columns = names
            .iter()
            .map(|name| Column::new(name, ColumnType::Text { max_chars: None }))
            .collect();
        self.columns = names
            .iter()
            .map(|name| SampleColumn { name: (*name).to_owned(), values: Vec::new() })
            .collect();
        Some(())
    }

    fn collect(&mut self, opened: Opened, settings: &Settings) -> io::Result<()> {
        let Opened { mut records, layout, .. } = opened;
        let positions = layout.positions(settings).unwrap_or_default();
        let (mut bytes, mut keys) = (0, HashMap::new());
        while let Some(record) =
            records.read()?.filter(|_| self.records < MAX_RECORDS && bytes < MAX_BYTES)
        {
            let Some(text) = str::from_utf8(record.bytes)
                .ok()
                .filter(|_| record.flaw.is_none() && !record.is_blank())
            else {
                continue;
            };
            (self.records, bytes) = (self.records + 1, bytes + text.len());
            if self.format == Format::Jsonl {
                self.add_object(text, &mut keys);
            } else if layout.check_fields(text, record.fields, settings.columns.len()).is_ok() {
                for (column, position) in self.columns.iter_mut().zip(&positions) {
                    let value = record.fields[*position].text(text, layout.dialect.quote);
                    column
                        .values
                        .extend(Some(value.trim().to_owned()).filter(|value| !value.is_empty()));
                }
            } else {
                self.misfits += 1;
            }
        }
        Ok(())
    }

    fn add_object(&mut self, record: &str, keys: &mut HashMap<String, usize>) {
        for (key, value) in json::entries(record).unwrap_or_default() {
            if !keys.contains_key(&*key) && self.columns.len() < MAX_COLUMNS {
                keys.insert(key.to_string(), self.columns.len());
                self.columns.push(SampleColumn { name: key.to_string(), values: Vec::new() });
            }
            if let Some(index) = keys.get(&*key).filter(|_| value != "null" && value != "\"\"") {
                self.columns[*index].values.push(value.to_owned());
            }
        }
    }
}

/// Whether the only commas in rows that were split at them are those of numbers such as `1.234,50`.
fn are_decimals_under_one_name(rows: &[SampleRow]) -> bool {
    let is_made_of = |text: &str, marks: &str| {
        !text.is_empty() && text.chars().all(|it| it.is_ascii_digit() || marks.contains(it))
    };
    let is_decimal = |row: &SampleRow| matches!(&row.fields[..], [whole, fraction] if is_made_of(whole, "-.") && is_made_of(fraction, ""));
    rows.first().is_some_and(|header| header.fields.len() == 1)
        && rows.iter().any(is_decimal)
        && rows.iter().all(|row| row.fields.len() == 1 || is_decimal(row))
}

/// A few damaged records do not make a UTF-8 file something else.
fn is_another_encoding(text: &[u8]) -> bool {
    let whole_lines = &text[..memchr::memrchr2(b'\n', b'\r', text).unwrap_or(text.len())];
    let (mut invalid, mut beyond_ascii) = (0, 0);
    for chunk in whole_lines.utf8_chunks() {
        invalid += chunk.invalid().len();
        beyond_ascii += chunk.valid().chars().filter(|it| !it.is_ascii()).count();
    }
    invalid > beyond_ascii
}
