//! Works out a file's layout from its first lines. A key in the config always overrides it.

use std::collections::HashSet;

use super::foreign::{refuse_foreign, refuse_other_text};
use super::input::Input;
use super::layout::{Layout, nearest, normalized};
use super::records::Records;
use super::sample::{DELIMITERS, SAMPLE_ROWS, SampleRow, is_data, labels_over, sample_rows};
use super::split::Dialect;
use crate::column::{Column, ColumnType};
use crate::error::{Error, Result};
use crate::json;
use crate::settings::{Format, LineEnding, Settings, Trim};

const SAMPLE_BYTES: usize = 1 << 20;

/// A file, positioned at its first record.
pub struct Opened {
    /// Those after the header.
    pub records: Records,
    /// How they are to be decoded.
    pub layout: Layout,
    /// What was detected, each with the key that overrides it.
    pub notes: Vec<String>,
    /// The line of the first record, if that looks like a header too.
    pub second_header: Option<u64>,
}

/// Detects the layout of the file called `name`, and reads up to its first record.
pub fn open(input: Input, name: &str, settings: &Settings) -> Result<Opened> {
    refuse_foreign(&input)?;
    let Input { text, encoding, mut notes, is_pipe, .. } = input;
    let mut records = Records::new(text, settings.max_record as usize);
    let mut layout = Layout::declared(settings, settings.format.unwrap_or_else(|| format_of(name)));
    layout.encoding = encoding.name().to_owned();

    let format = layout.format;
    let enough = |text: &[u8]| {
        text.len() >= SAMPLE_BYTES
            || memchr::memchr2_iter(b'\n', b'\r', text).nth(2 * SAMPLE_ROWS).is_some()
            || (is_pipe && is_plain_already(text, format, settings))
    };
    let (sample, at_end) = records.peek(enough)?;
    layout.dialect.cr = settings
        .line_ending
        .map_or_else(|| has_cr_endings(sample, at_end), |it| it == LineEnding::Cr);
    if layout.dialect.cr && settings.line_ending.is_none() {
        notes.push("CR line endings (line_ending)".into());
    }
    let hint = separator_hint(sample).filter(|_| layout.format == Format::Csv);
    records.dialect = layout.dialect;
    let skipped = settings.skip_rows.unwrap_or(0).max(hint.is_some().into());
    records.skip_lines(skipped)?;
    if hint.is_some() {
        notes.push("Excel's sep= line (delimiter)".into());
    }

    let (sample, at_end) = records.peek(enough)?;
    refuse_other_text(sample, at_end, layout.format)?;
    if encoding.is_single_byte() && was_utf8(sample, encoding) {
        notes.push(format!(
            "text that looks like UTF-8, and is read as {} all the same (encoding)",
            encoding.name()
        ));
    }
    let delimiters =
        settings.delimiter.map(|it| it.0).or(hint).map_or(DELIMITERS.to_vec(), |only| vec![only]);
    let (layout_so_far, second_header) = (&mut layout, None);
    let mut csv = Detection {
        sample,
        at_end,
        delimiters,
        settings,
        layout: layout_so_far,
        notes: &mut notes,
        second_header,
    };
    let header_lines = match (csv.layout.format, settings.header) {
        (Format::Jsonl, _) => csv.note_absent_keys().map_err(Error::Mismatch)?,
        (Format::Csv, true) => csv.find_header().map_err(Error::Mismatch)?,
        (Format::Csv, false) => csv.find_delimiter(),
    };
    let second_header = csv.second_header.map(|lines_before| skipped + lines_before + 1);
    if layout.dialect.delimiter != b',' && settings.delimiter.is_none() {
        notes
            .push(format!("{:?} between fields (delimiter)", char::from(layout.dialect.delimiter)));
    }
    if layout.trailing_delimiter && settings.trailing_delimiter.is_none() {
        notes.push("a delimiter at the end of each line (trailing_delimiter)".into());
    }
    records.skip_lines(header_lines)?;
    records.follow(&layout, settings);
    Ok(Opened { records, layout, notes, second_header })
}

/// The beginning of a text, before anything is known of it.
pub(crate) struct Start {
    pub(crate) text: Vec<u8>,
    pub(crate) is_whole: bool,
    pub(crate) cr: bool,
}

pub(crate) fn start_of(input: Input) -> Result<Start> {
    refuse_foreign(&input)?;
    let mut records = Records::new(input.text, SAMPLE_BYTES);
    let (text, is_whole) = records.peek(|text| text.len() >= SAMPLE_BYTES)?;
    let format =
        if text.trim_ascii_start().starts_with(b"{") { Format::Jsonl } else { Format::Csv };
    refuse_other_text(text, is_whole, format)?;
    Ok(Start { text: text.to_vec(), is_whole, cr: has_cr_endings(text, is_whole) })
}

struct Detection<'a> {
    sample: &'a [u8],
    at_end: bool,
    delimiters: Vec<u8>,
    settings: &'a Settings,
    layout: &'a mut Layout,
    notes: &'a mut Vec<String>,
    /// How many lines stand before it.
    second_header: Option<u64>,
}

/// Each returns how many lines stand before the first record.
impl Detection<'_> {
    fn rows(&self, delimiter: u8) -> Vec<SampleRow> {
        sample_rows(self.sample, self.at_end, Dialect { delimiter, ..self.layout.dialect })
    }

    /// The declared names are the surest sign of the header, and of its delimiter.
    fn find_header(&mut self) -> std::result::Result<u64, String> {
        let wanted = declared_names(self.settings);
        let searched = if self.settings.skip_rows.is_some() { 1 } else { SAMPLE_ROWS };
        let candidates = self.delimiters.iter().flat_map(|&delimiter| {
            self.rows(delimiter).into_iter().take(searched).map(move |row| (delimiter, row))
        });
        let worst_first = |(_, row): &(u8, SampleRow)| {
            let names: HashSet<String> = row.fields.iter().map(|name| normalized(name)).collect();
            std::cmp::Reverse((
                names.intersection(&wanted).count(),
                std::cmp::Reverse(row.lines_before),
                row.fields.len(),
            ))
        };
        let Some((delimiter, row)) = candidates.min_by_key(worst_first) else {
            let is_empty =
                self.at_end && self.sample.iter().all(|byte| b" \t\r\n,;|".contains(byte));
            return if is_empty {
                Ok(0)
            } else {
                Err("it has no header that can be read; check `quote`, or set header = false"
                    .into())
            };
        };
        // Where files were joined, a later header may fit better; the rows above it are no title.
        let is_header_too = |other: &SampleRow| {
            other.fields.len() == row.fields.len()
                && other.fields.iter().any(|name| wanted.contains(&normalized(name)))
        };
        let first = self.rows(delimiter).into_iter().take(searched).find(is_header_too);
        let SampleRow { fields: mut header, lines_before, lines_through } = first.unwrap_or(row);
        // One name shows no delimiter, and where numbers have commas, files have semicolons.
        let mut read = self.settings.columns.iter().filter(|it| it.fill.is_none());
        let has_decimal_commas = read.all(|it| it.decimal_separator == Some(','));
        let is_free = header.len() == 1 && self.delimiters.len() > 1;
        self.layout.dialect.delimiter =
            if is_free && has_decimal_commas { b';' } else { delimiter };
        if header.len() > 1
            && header.last().is_some_and(|name| name.trim().is_empty())
            && self.settings.trailing_delimiter != Some(false)
        {
            header.pop();
            self.layout.trailing_delimiter = true;
        }
        if header.len() > 1
            && header[1..].iter().all(|name| name.starts_with(' '))
            && self.settings.trim.is_none()
        {
            self.layout.trim = Trim::Unquoted;
            self.notes.push("spaces around the delimiters (trim)".into());
        }
        if lines_before > 0 {
            let lines = if lines_before == 1 { "line" } else { "lines" };
            self.notes.push(format!("the header after {lines_before} other {lines} (skip_rows)"));
        }
        self.layout.header = Some(header);
        self.layout.positions(self.settings)?;

        let mut below = self.rows(delimiter);
        below.retain(|row| row.lines_before >= lines_through);
        let (passed_over, records) =
            below.split_at(below.len().min(self.settings.header_rows.get() - 1));
        if let Some(row) = passed_over.iter().find(|row| row.fields.iter().any(|it| is_data(it))) {
            let line = row.lines_before + 1;
            self.notes
                .push(format!("what looks like data in the header's line {line} (header_rows)"));
        }
        let has_types = self.settings.columns.iter().any(|it| it.kind != ColumnType::TEXT);
        if let [first, body @ ..] = records
            && !first.fields.iter().any(|field| is_data(field))
            && (labels_over(first, body) > 0
                || (body.is_empty() && has_types && first.fields.len() > 1))
        {
            self.second_header = Some(first.lines_before);
        }
        Ok(passed_over.last().map_or(lines_through, |row| row.lines_through))
    }

    /// Without a header, the delimiter that gives most rows the declared number of fields.
    fn find_delimiter(&mut self) -> u64 {
        let columns = self.settings.fields();
        let trailing =
            self.settings.trailing_delimiter.map_or(vec![false, true], |only| vec![only]);
        let mut best = 0;
        // With one column, any delimiter that the file lacks would fit.
        for &delimiter in &self.delimiters[..if columns == 1 { 1 } else { self.delimiters.len() }] {
            let rows = self.rows(delimiter);
            for &trailing in &trailing {
                let fits = |row: &&SampleRow| {
                    row.fields.len() == columns + usize::from(trailing)
                        && (!trailing || row.fields[columns].is_empty())
                };
                let fitting = rows.iter().filter(fits).count();
                if fitting > best {
                    (best, self.layout.dialect.delimiter, self.layout.trailing_delimiter) =
                        (fitting, delimiter, trailing);
                }
            }
        }
        0
    }

    /// A key that no record has is more likely a typing mistake than a column of nulls.
    fn note_absent_keys(&mut self) -> std::result::Result<u64, String> {
        let text = String::from_utf8_lossy(self.sample);
        let lines = text.split(['\n', '\r']).take(SAMPLE_ROWS);
        let objects: Vec<_> = lines.filter_map(|line| json::entries(line).ok()).collect();
        let keys: HashSet<String> =
            objects.iter().flatten().map(|(key, _)| normalized(key)).collect();
        let others: Vec<String> =
            keys.difference(&declared_names(self.settings)).cloned().collect();
        for column in self.settings.columns.iter().filter(|column| column.paths.is_empty()) {
            let names = column.source_names();
            let is_absent = !names.iter().any(|name| keys.contains(&normalized(name)));
            for name in names.iter().filter(|_| is_absent) {
                objects.iter().find_map(|it| json::meant_as_path(it, name)).map_or(Ok(()), Err)?;
                if let Some(nearest) = nearest(name, &others).filter(|_| !column.optional) {
                    let note =
                        format!("no key `{name}` in the first records, but `{nearest}` (from)");
                    self.notes.push(note);
                }
            }
        }
        Ok(0)
    }
}

/// A field without a name is no sign of a header.
fn declared_names(settings: &Settings) -> HashSet<String> {
    let names = settings.columns.iter().flat_map(Column::source_names);
    names.map(|name| normalized(name)).filter(|name| !name.is_empty()).collect()
}

/// Whether these few lines leave nothing to detect, so that a slow pipe need not be waited for.
fn is_plain_already(text: &[u8], format: Format, settings: &Settings) -> bool {
    let Some(end) = memchr::memrchr(b'\n', text) else { return false };
    let lines = String::from_utf8_lossy(&text[..end]).to_lowercase();
    match (format, settings.header) {
        (Format::Jsonl, _) => lines.lines().any(|line| json::entries(line).is_ok()),
        (Format::Csv, true) => {
            let is_there = |name: &String| lines.contains(&normalized(name));
            let mut needed = settings.columns.iter().filter(|it| !it.optional && it.fill.is_none());
            lines.lines().count() >= settings.header_rows.get()
                && needed.all(|column| column.source_names().iter().any(is_there))
        }
        (Format::Csv, false) => settings.delimiter.is_some(),
    }
}

pub(crate) fn format_of(name: &str) -> Format {
    let name = name.to_lowercase();
    let is_json = [".jsonl", ".ndjson", ".json"]
        .iter()
        .any(|end| name.trim_end_matches(".gz").ends_with(end));
    if is_json { Format::Jsonl } else { Format::Csv }
}

/// Whether the first line break outside quotes is a CR alone.
fn has_cr_endings(sample: &[u8], at_end: bool) -> bool {
    let mut in_quotes = false;
    let outside = sample.iter().position(|byte| {
        in_quotes ^= *byte == b'"';
        !in_quotes && matches!(byte, b'\r' | b'\n')
    });
    match outside.filter(|_| sample.contains(&b'\n')).map(|at| &sample[at..]) {
        Some([b'\r', next, ..]) => *next != b'\n',
        Some(_) => false,
        None => {
            !sample.contains(&b'\n')
                && sample[..sample.len().saturating_sub((!at_end).into())].contains(&b'\r')
        }
    }
}

fn separator_hint(sample: &[u8]) -> Option<u8> {
    let line = sample.split(|byte| matches!(byte, b'\r' | b'\n')).next()?;
    match line.strip_prefix(b"\"").and_then(|line| line.strip_suffix(b"\"")).unwrap_or(line) {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter]
            if delimiter.is_ascii() && *delimiter != b'"' =>
        {
            Some(*delimiter)
        }
        _ => None,
    }
}

fn was_utf8(decoded: &[u8], encoding: &'static encoding_rs::Encoding) -> bool {
    let text = decoded.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let whole_lines = text.rsplit_once('\n').map_or(text, |(lines, _)| lines);
    !whole_lines.is_ascii() && str::from_utf8(&encoding.encode(whole_lines).0).is_ok()
}
