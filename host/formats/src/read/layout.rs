//! All that it takes to read one of a file's records by itself.

use serde::{Deserialize, Serialize};

use super::split::{Dialect, Field};
use crate::rejection::Rejection;
use crate::settings::{Format, Settings, Trim};

/// How a file's records are laid out. Its JSON is stored, so that a replay reads a row as its file
/// was read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub(crate) format: Format,
    pub(crate) dialect: Dialect,
    /// Without the empty name that a trailing delimiter makes.
    pub(crate) header: Option<Vec<String>>,
    /// Whether each record ends with one more field, which is empty.
    pub(crate) trailing_delimiter: bool,
    pub(crate) trim: Trim,
    /// The encoding from which records were turned into UTF-8.
    pub(crate) encoding: String,
}

/// A column's name as it is compared.
pub(crate) fn normalized(name: &str) -> String {
    name.trim_matches(|it: char| it.is_whitespace() || it == '\u{feff}').to_lowercase()
}

impl Layout {
    /// That of a stream's messages.
    pub fn of_messages(settings: &Settings) -> Layout {
        Layout::declared(settings, Format::Jsonl)
    }

    /// That of a record whose file is not known, unless only its header could tell.
    pub fn assumed(settings: &Settings) -> Option<Layout> {
        let format = settings.format.unwrap_or(Format::Jsonl);
        (format != Format::Csv || !settings.header).then(|| Layout::declared(settings, format))
    }

    /// A stored layout under today's keys, with which a user mends the failures that it caused.
    pub fn amended(self, settings: &Settings) -> Layout {
        Layout {
            header: self.header.filter(|_| settings.header),
            trailing_delimiter: settings.trailing_delimiter.unwrap_or(self.trailing_delimiter),
            trim: settings.trim.unwrap_or(self.trim),
            dialect: Dialect { quote: settings.quote.0.and(self.dialect.quote), ..self.dialect },
            ..self
        }
    }

    /// What the settings say, with the usual values for the rest.
    pub(crate) fn declared(settings: &Settings, format: Format) -> Layout {
        Layout {
            format,
            dialect: Dialect {
                delimiter: settings.delimiter.map_or(b',', |it| it.0),
                quote: settings.quote.0,
                cr: false,
            },
            header: None,
            trailing_delimiter: settings.trailing_delimiter.unwrap_or(false),
            trim: settings.trim.unwrap_or(Trim::Typed),
            encoding: encoding_rs::UTF_8.name().to_owned(),
        }
    }

    pub(super) fn width(&self, columns: usize) -> usize {
        self.header.as_ref().map_or(columns, Vec::len) + usize::from(self.trailing_delimiter)
    }

    /// The field that each declared column comes from.
    pub(crate) fn positions(&self, settings: &Settings) -> Result<Vec<usize>, String> {
        let Some(header) = &self.header else { return Ok((0..settings.columns.len()).collect()) };
        let mut by_name = std::collections::HashMap::<String, Vec<usize>>::new();
        for (position, name) in header.iter().enumerate() {
            by_name.entry(normalized(name)).or_default().push(position);
        }
        let position = |wanted: &str| {
            let candidates =
                by_name.get(&normalized(wanted)).ok_or_else(|| missing(wanted, header))?;
            let exact: Vec<usize> =
                candidates.iter().copied().filter(|it| header[*it].trim() == wanted).collect();
            match (&candidates[..], &exact[..]) {
                ([only], _) | (_, [only]) => Ok(*only),
                _ => Err(format!(
                    "the header has `{wanted}` twice; rename one, or set header = false and skip_rows = 1"
                )),
            }
        };
        let positions: Vec<usize> = settings
            .columns
            .iter()
            .map(|it| position(it.source_name()))
            .collect::<Result<_, _>>()?;
        let extra = unused(header, &positions).next();
        match extra {
            Some(extra) if !settings.ignore_extra_columns => Err(format!(
                "the header has `{extra}`, which is not declared, and ignore_extra_columns is false"
            )),
            _ => Ok(positions),
        }
    }

    #[inline]
    pub(crate) fn check_fields(
        &self,
        record: &str,
        fields: &[Field],
        columns: usize,
    ) -> Result<(), Rejection> {
        let (width, found) = (self.width(columns), fields.len());
        let ends_blank = || fields.last().is_some_and(|field| field.is_blank(record.as_bytes()));
        if found != width {
            let hint = match found > width {
                true if found == width + 1 && ends_blank() => {
                    "; if every record ends with a delimiter, set trailing_delimiter = true"
                }
                true => "; a value that holds the delimiter needs quotes",
                false => "",
            };
            return Err(Rejection::new(
                "parse.columns",
                format!("expected {width} fields, found {found}{hint}"),
            ));
        } else if self.trailing_delimiter && !ends_blank() {
            let message = "a value stands after the last column; if it is a column without a name, set trailing_delimiter = false";
            return Err(Rejection::new("parse.columns", message));
        }
        let repeats = |header: &Vec<String>| {
            let same = |(name, field): (&String, &Field)| {
                field.text(record, self.dialect.quote).trim_start_matches('\u{feff}') == name
            };
            header.len() > 1 && header.iter().zip(fields).rev().all(same)
        };
        match self.header.as_ref().is_some_and(repeats) {
            true => Err(Rejection::new(
                "parse.repeated_header",
                "it is the header again, as where files were joined",
            )),
            false => Ok(()),
        }
    }
}

pub(super) fn unused<'a>(
    header: &'a [String],
    positions: &[usize],
) -> impl Iterator<Item = &'a str> {
    let used: std::collections::HashSet<usize> = positions.iter().copied().collect();
    header
        .iter()
        .enumerate()
        .filter(move |(position, _)| !used.contains(position))
        .map(|(_, name)| name.trim())
}

/// The name among `names` that is most like `wanted`, if any is like it.
pub(super) fn nearest<'a>(wanted: &str, names: &'a [String]) -> Option<&'a str> {
    let wanted = normalized(wanted);
    let likeness =
        |name: &&String| (strsim::jaro_winkler(&wanted, &normalized(name)) * 100.0) as u32;
    names
        .iter()
        .filter(|name| name.len() <= 256)
        .max_by_key(likeness)
        .filter(|name| likeness(name) >= 70)
        .map(|name| name.trim())
}

fn missing(wanted: &str, header: &[String]) -> String {
    let advice = match nearest(wanted, header) {
        _ if header.iter().any(|name| name.contains('\u{fffd}')) => {
            "it is not UTF-8, so set the file's encoding, such as encoding = \"windows-1252\""
                .to_owned()
        }
        Some(nearest) => {
            format!("the nearest is `{nearest}`, which from = {nearest:?} would choose")
        }
        None => format!(
            "it has {} fields; check `from`, `delimiter` and `skip_rows`, or set header = false",
            header.len()
        ),
    };
    format!("the header has no column `{wanted}`; {advice}")
}
