//! All that it takes to read one of a file's records by itself.

use std::collections::{HashMap, HashSet};
use std::num::NonZero;

use serde::{Deserialize, Serialize};

use super::split::{Dialect, Field};
use crate::column::Column;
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
    /// Whether a record shows by itself that it is whole, as a JSON object does.
    pub fn is_json(&self) -> bool {
        self.format == Format::Jsonl
    }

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
            dialect: Dialect {
                quote: settings.quote.0.and(self.dialect.quote),
                escape: self.dialect.escape.or(settings.escape.0),
                ..self.dialect
            },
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
                escape: settings.escape.0,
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

    /// The field that each declared column comes from, unless it is filled, or optional and missing.
    pub(crate) fn positions(&self, settings: &Settings) -> Result<Vec<Option<usize>>, String> {
        let columns = settings.columns.iter();
        let nested = columns.clone().find(|it| !it.paths.is_empty() && it.from.is_empty());
        if let Some(Column { name, .. }) = nested.filter(|_| self.format == Format::Csv) {
            return Err(format!("this is read as CSV, and `{name}` has a path, which is for JSON"));
        }
        let Some(header) = &self.header else {
            let mut in_order = 0..;
            return Ok(columns.map(|it| it.fill.is_none().then(|| in_order.next())?).collect());
        };
        let mut by_name = HashMap::<String, Vec<usize>>::new();
        for (position, name) in header.iter().enumerate() {
            by_name.entry(normalized(name)).or_default().push(position);
        }
        let position = |column: &Column| {
            let known = |name| Some((name, by_name.get(&normalized(name))?));
            let found = column.source_names().iter().map(String::as_str).find_map(known);
            let Some((wanted, candidates)) = found else { return Ok(None) };
            let exact: Vec<usize> =
                candidates.iter().copied().filter(|it| header[*it].trim() == wanted).collect();
            match (column.occurrence, &candidates[..], &exact[..]) {
                (Some(which), ..) => Ok(candidates.get(which.get() - 1).copied()),
                (_, [only], _) | (_, _, [only]) => Ok(Some(*only)),
                _ => Err(format!(
                    "the header has `{wanted}` twice; choose one with the column's occurrence = 1 or 2"
                )),
            }
        };
        let positions = columns.clone().map(position).collect::<Result<Vec<_>, _>>()?;
        let is_needed = |column: &Column| !column.optional && column.fill.is_none();
        if let Some((column, _)) =
            columns.zip(&positions).find(|(it, at)| at.is_none() && is_needed(it))
        {
            let free: Vec<_> =
                self.unknown(settings, &positions).map(|it| it.1.to_owned()).collect();
            return Err(missing(column, header, &free));
        }
        let extra = self.unknown(settings, &positions).next();
        match extra {
            Some((_, extra)) if !settings.ignore_extra_columns => Err(format!(
                "the header has `{extra}`, which is not declared, and ignore_extra_columns is false"
            )),
            _ => Ok(positions),
        }
    }

    /// The header's fields that no column takes, and that the settings do not say to ignore.
    pub(crate) fn unknown(
        &self,
        settings: &Settings,
        positions: &[Option<usize>],
    ) -> impl Iterator<Item = (usize, &str)> + use<'_> {
        let used: HashSet<usize> = positions.iter().flatten().copied().collect();
        let ignored: HashSet<_> = settings.ignore_columns.iter().map(|it| normalized(it)).collect();
        let names = self.header.iter().flatten().map(|name| name.trim()).enumerate();
        names.filter(move |(at, name)| !used.contains(at) && !ignored.contains(&normalized(name)))
    }

    /// Which of the fields of its name this one is, if the header has several.
    pub(crate) fn occurrence(&self, position: usize) -> Option<NonZero<usize>> {
        let (header, same) =
            (self.header.as_ref()?, |a: &str, b: &str| normalized(a) == normalized(b));
        let count =
            |names: &[String]| names.iter().filter(|it| same(it, &header[position])).count();
        NonZero::new(count(&header[..=position])).filter(|_| count(header) > 1)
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
                field.text(record, self.dialect).trim_start_matches('\u{feff}') == name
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

/// The name among `names` that is most like `wanted`, if any is like it.
pub(crate) fn nearest<'a>(wanted: &str, names: &'a [String]) -> Option<&'a str> {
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

/// `free` are the header's names that no column uses.
fn missing(column: &Column, header: &[String], free: &[String]) -> String {
    let names = column.source_names();
    let advice = match names.iter().find_map(|name| nearest(name, free)) {
        _ if header.iter().any(|name| name.contains('\u{fffd}')) => {
            "it is not UTF-8, so set the file's encoding, such as encoding = \"windows-1252\""
                .to_owned()
        }
        Some(nearest) => {
            let all: Vec<&str> = names.iter().map(String::as_str).chain([nearest]).collect();
            format!("the nearest is `{nearest}`, which from = {all:?} would choose")
        }
        None if free.len() < header.len() => {
            "if some files lack it, give the column optional = true, and if it has another name \
             here, add that to its from"
                .to_owned()
        }
        None => format!(
            "it has {} fields; check `from`, `delimiter` and `skip_rows`, or set header = false",
            header.len()
        ),
    };
    format!("the header has no column `{}`; {advice}", names.join("` or `"))
}
