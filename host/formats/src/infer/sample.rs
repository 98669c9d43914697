//! One file's values by column, and the settings under which most of its records can be read.

use std::collections::HashMap;
use std::io;
use std::num::NonZero;

use super::nested::Node;
use super::table;
use super::tally::Tally;
use crate::column::{Column, ColumnType};
use crate::error::{Error, Result};
use crate::json;
use crate::read::{self, Dialect, Input, Layout, NULL_WORDS, Opened, Record, normalized};
use crate::settings::{Charset, Format, Quote, Settings};

/// As much as a table can be set to take.
const MAX_RECORD: u64 = 256 << 20;

pub(super) type Text<'a> = &'a dyn Fn(&Settings) -> io::Result<Input>;

/// The values of all files so far.
#[derive(Debug, Clone, Default)]
pub(super) struct Values {
    pub(super) fields: Vec<Field>,
    pub(super) keys: Node,
}

/// One of a CSV's columns.
#[derive(Debug, Clone, Default)]
pub(super) struct Field {
    pub(super) name: String,
    /// Among those of its name, from 0.
    pub(super) occurrence: usize,
    pub(super) tally: Tally,
    /// How many of the files have it.
    pub(super) files: usize,
    /// Whether it ends the header of a file.
    pub(super) is_last: bool,
    pub(super) has_quoted_null: bool,
    pub(super) has_bare_null: bool,
}

pub(super) struct Sample {
    pub(super) settings: Settings,
    pub(super) values: Values,
    pub(super) notes: Vec<String>,
    pub(super) counts: Counts,
    pub(super) ends_line: bool,
}

#[derive(Default)]
pub(super) struct Counts {
    pub(super) records: u64,
    pub(super) longest: usize,
    /// Records that are no JSON object, or have a stray quote.
    malformed: u64,
    /// Records with too many or too few fields.
    misfits: u64,
    not_utf8: u64,
    beyond_ascii: u64,
    quoted_fields: u64,
    has_keys_left_out: bool,
}

impl Counts {
    fn failures(&self) -> u64 {
        self.malformed + self.misfits + self.not_utf8
    }
}

impl Sample {
    /// Adds up to `limit` of the file's records to a copy of `so_far`.
    pub(super) fn read(name: &str, text: Text<'_>, limit: u64, so_far: &Values) -> Result<Sample> {
        let read = |settings| Sample::read_as(name, text, limit, so_far, settings);
        let mut base = Settings { max_record: MAX_RECORD, ..Settings::default() };
        let mut best = read(base.clone())?;
        // A few damaged records do not make a UTF-8 file something else.
        if best.counts.not_utf8 > best.counts.beyond_ascii {
            base.encoding = Some(Charset(encoding_rs::WINDOWS_1252));
            best = read(base.clone())?;
        }
        if best.counts.failures() > 0 && best.settings.format == Some(Format::Csv) {
            let quoting = |quote, escape| {
                let mut settings = base.clone();
                (settings.quote, settings.escape) = (Quote(quote), Quote(escape));
                read(settings).ok()
            };
            let (escaped, unquoted) = (quoting(Some(b'"'), Some(b'\\')), || quoting(None, None));
            let Counts { malformed, quoted_fields, .. } = best.counts;
            let may_not_quote = malformed > 1 && quoted_fields <= 10 * malformed;
            if let Some(it) = escaped.filter(|it| 2 * it.counts.failures() < best.counts.failures())
            {
                best = it;
            } else if let Some(it) =
                may_not_quote.then(unquoted).flatten().filter(|it| it.counts.failures() == 0)
            {
                best = it;
            }
        }
        let (failures, records) = (best.counts.failures(), best.counts.records);
        if failures > 0 {
            best.notes.push(format!(
                "{failures} of {records} records are malformed, and will be error rows"
            ));
        }
        if best.counts.has_keys_left_out {
            best.notes
                .push("its records have over 1,600 keys, and the later ones are left out".into());
        }
        Ok(best)
    }

    fn read_as(
        name: &str,
        text: Text<'_>,
        limit: u64,
        so_far: &Values,
        mut settings: Settings,
    ) -> Result<Sample> {
        let start = read::start_of(text(&settings)?)?;
        let is_json = start.text.trim_ascii_start().starts_with(b"{");
        settings.format = Some(if is_json { Format::Jsonl } else { read::format_of(name) });
        let (mut values, mut places, mut notes) = (so_far.clone(), Vec::new(), Vec::new());
        let mut counts = Counts::default();
        if settings.format == Some(Format::Csv) {
            let (quote, escape, cr) = (settings.quote.0, settings.escape.0, start.cr);
            let dialect = |delimiter| Dialect { delimiter, quote, escape, cr };
            let rows =
                |delimiter| read::sample_rows(&start.text, start.is_whole, dialect(delimiter));
            let no_rows = || Error::Mismatch("it has no rows".into());
            let table = table::find(rows, &mut settings).ok_or_else(no_rows)?;
            counts.not_utf8 += u64::from(table.names.iter().any(|name| name.contains('\u{fffd}')));
            places = values.join(&table.names);
            let column = |place: &usize| {
                let Field { name, occurrence, .. } = &values.fields[*place];
                Column {
                    occurrence: NonZero::new(occurrence + 1),
                    ..Column::new(name, ColumnType::TEXT)
                }
            };
            (settings.columns, notes) = (places.iter().map(column).collect(), table.notes);
            settings.trailing_delimiter.get_or_insert(false);
        }

        let Opened { mut records, layout, notes: found, .. } =
            read::open(text(&settings)?, name, &settings)?;
        notes.extend(
            found
                .into_iter()
                .filter(|note| note.ends_with("(encoding)"))
                .map(|note| format!("found {note}")),
        );
        while counts.records < limit
            && let Some(record) = records.read()?
        {
            if !record.is_blank() {
                counts.add(&record, &layout, &places, &mut values);
            }
        }
        Ok(Sample { settings, values, notes, counts, ends_line: records.ends_line() })
    }
}

impl Values {
    /// The place of each of a file's columns among those of all files.
    fn join(&mut self, names: &[String]) -> Vec<usize> {
        let mut known: HashMap<_, _> = (self.fields.iter().enumerate())
            .map(|(place, field)| ((normalized(&field.name), field.occurrence), place))
            .collect();
        let mut seen = HashMap::<_, usize>::new();
        let place = |(at, name): (usize, &String)| {
            let occurrence =
                *seen.entry(normalized(name)).and_modify(|count| *count += 1).or_default();
            let place = *known.entry((normalized(name), occurrence)).or_insert_with(|| {
                self.fields.push(Field { name: name.clone(), occurrence, ..Field::default() });
                self.fields.len() - 1
            });
            self.fields[place].files += 1;
            self.fields[place].is_last |= at + 1 == names.len();
            place
        };
        names.iter().enumerate().map(place).collect()
    }
}

impl Counts {
    fn add(&mut self, record: &Record<'_>, layout: &Layout, places: &[usize], values: &mut Values) {
        self.records += 1;
        self.longest = self.longest.max(record.bytes.len());
        let Ok(text) = str::from_utf8(record.bytes) else {
            self.not_utf8 += 1;
            return;
        };
        self.beyond_ascii += u64::from(!text.is_ascii());
        if layout.is_json() {
            match json::entries(text) {
                Ok(entries) => self.has_keys_left_out |= !values.keys.add_record(entries),
                Err(_) => self.malformed += 1,
            }
        } else if record.flaw.is_some() {
            self.malformed += 1;
        } else if layout.check_fields(text, record.fields, places.len()).is_err() {
            self.misfits += 1;
        } else {
            for (field, place) in record.fields.iter().zip(places) {
                let (column, value) =
                    (&mut values.fields[*place], field.text(text, layout.dialect));
                let (value, is_quoted) =
                    (value.trim(), field.is_quoted(text, layout.dialect.quote));
                self.quoted_fields += u64::from(is_quoted);
                if value.is_empty() || NULL_WORDS.contains(&value) {
                    *(if is_quoted {
                        &mut column.has_quoted_null
                    } else {
                        &mut column.has_bare_null
                    }) = true;
                }
                if !value.is_empty() {
                    column.tally.add(value);
                }
            }
        }
    }
}
