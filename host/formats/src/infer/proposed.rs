//! A column as it is proposed, and its line in the config.

use std::collections::HashSet;
use std::fmt::Write;
use std::num::NonZero;

use super::tally::Tally;
use super::types::{Guess, guess};
use crate::column::{Column, ColumnType};
use crate::settings::{Format, Settings};

/// PostgreSQL cuts a longer name.
const MAX_NAME: usize = 63;
/// Such a column is text, though its sample may have only digits.
const CODES: [&str; 5] = ["zip", "zipcode", "postal", "postcode", "phone"];

/// PostgreSQL has these in each table.
const SYSTEM_COLUMNS: [&str; 6] = ["xmin", "xmax", "cmin", "cmax", "ctid", "tableoid"];

/// A field that no column takes, with some of its values.
pub(crate) struct NewField<'a> {
    pub(crate) name: &'a str,
    pub(crate) occurrence: Option<NonZero<usize>>,
    pub(crate) is_nested: bool,
    pub(crate) values: &'a [String],
    pub(crate) format: Format,
    pub(crate) delimiter: u8,
}

/// One of the `columns` that a sample calls for.
#[derive(Debug)]
pub struct Proposed {
    pub(super) column: Column,
    /// What its user should know or decide.
    pub remark: Option<String>,
    /// Its own null words, under any type but text.
    typed_nulls: Option<Vec<String>>,
}

impl Proposed {
    /// One that no sample has.
    pub fn new(name: &str, kind: ColumnType, is_required: bool) -> Proposed {
        Proposed {
            column: Column { required: is_required, ..Column::new(name, kind) },
            remark: None,
            typed_nulls: None,
        }
    }

    /// For a field that has come since the `table` was configured, and that earlier files lack.
    pub(crate) fn later(
        field: &NewField<'_>,
        table: &Settings,
        taken: &mut HashSet<String>,
    ) -> Proposed {
        let (mut tally, nulls) =
            (Tally::default(), Vec::from_iter(table.null.iter().map(String::as_str)));
        let values = || field.values.iter().filter(|value| !nulls.contains(&value.as_str()));
        values().for_each(|value| tally.add(value));
        let mut guess = guess(&tally, field.format, field.delimiter);
        // The table's separators hold for each column that has none of its own.
        let Column { kind, decimal_separator, thousands_separator, .. } = guess.column;
        let decimal = decimal_separator.unwrap_or('.');
        let clashes = table.decimal_separator.is_some_and(|it| it != decimal)
            || table
                .thousands_separator
                .is_some_and(|it| it != thousands_separator.unwrap_or(it) || it == decimal);
        if kind.is_number() && clashes && values().any(|value| value.contains(['.', ','])) {
            guess.column = Column::new("", ColumnType::TEXT);
        }
        let mut new = Proposed::of(guess, &nulls, field.name, field.is_nested, taken);
        (new.column.optional, new.column.occurrence) =
            (field.format == Format::Csv, field.occurrence);
        new
    }

    /// `field` is its name or its path in the input. `nulls` are the table's null words.
    pub(super) fn of(
        Guess { mut column, null_words, mut remark }: Guess,
        nulls: &[&str],
        field: &str,
        is_nested: bool,
        taken: &mut HashSet<String>,
    ) -> Proposed {
        let words =
            if is_nested { field.replace("~0", "_").replace("~1", "_") } else { field.to_owned() };
        let base = identifier(&words).unwrap_or_else(|| format!("column_{}", taken.len() + 1));
        if column.kind == ColumnType::BigInt && base.split('_').any(|word| CODES.contains(&word)) {
            (column, remark) = (Column::new("", ColumnType::TEXT), None);
        }
        for number in 1.. {
            let end = if number == 1 { String::new() } else { format!("_{number}") };
            let start = &base[..base.floor_char_boundary(MAX_NAME - end.len())];
            column.name = format!("{}{end}", start.trim_end_matches('_'));
            column.name.extend(SYSTEM_COLUMNS.contains(&&*column.name).then_some('_'));
            if taken.insert(column.name.clone()) {
                break;
            }
        }
        *(if is_nested { &mut column.paths } else { &mut column.from }) = vec![field.to_owned()];
        let own = null_words.iter().filter(|word| !nulls.contains(word));
        let all: Vec<_> = nulls.iter().chain(own).map(|word| (*word).to_owned()).collect();
        let typed_nulls = (all.len() > nulls.len()).then_some(all);
        column.null = typed_nulls.clone().filter(|_| column.kind != ColumnType::TEXT);
        Proposed { column, remark, typed_nulls }
    }

    /// Its name in rows.
    pub fn name(&self) -> &str {
        &self.column.name
    }

    /// Whether it is the one for a sink's column of this name.
    pub fn is_for(&self, name: &str) -> bool {
        is_alike(&self.column.name, name)
    }

    /// Makes a JSON column take the object of its name, if the sample's columns have parted that.
    /// Returns whether they have.
    pub fn take_whole(&mut self, sampled: &[Proposed]) -> bool {
        let paths = sampled.iter().flat_map(|it| &it.column.paths);
        let mut parents =
            paths.flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..end]));
        let is_json = self.column.kind == ColumnType::Json;
        let found = parents.find(|parent| is_json && is_alike(parent, &self.column.name));
        self.column.paths.extend(found.map(str::to_owned));
        found.is_some()
    }

    /// Whether its field lies within that of `other`.
    pub fn is_within(&self, other: &Proposed) -> bool {
        let below =
            |parent: &String| self.column.paths.first()?.strip_prefix(parent)?.strip_prefix('/');
        other.column.paths.first().and_then(below).is_some()
    }

    /// Takes the name and the type of the sink's column, and keeps what it knows of the spelling.
    pub fn fit(&mut self, Proposed { column: of_sink, remark, .. }: Proposed) {
        let Proposed { column, remark: own_remark, typed_nulls } = self;
        let (was, is) = (column.kind, of_sink.kind);
        if !is.is_time() {
            column.formats.clear();
        }
        if !is.is_number() {
            (column.decimal_separator, column.thousands_separator) = (None, None);
        }
        *own_remark = match (was, is) {
            (ColumnType::Date | ColumnType::Timestamp, ColumnType::TimestampTz) => {
                Some("the sample's times have no offset: add such as timezone = \"UTC\"".into())
            }
            (_, ColumnType::Text { .. }) => remark,
            _ => own_remark.take().or(remark),
        };
        // A type that only the sink knows is text here, so a typed guess keeps its null words.
        if !matches!(is, ColumnType::Text { .. }) {
            column.null.clone_from(typed_nulls);
        }
        (column.name, column.kind) = (of_sink.name, is);
        column.required = of_sink.required && !column.optional;
    }

    /// Its inline table.
    pub fn keys(&self) -> String {
        let column = &self.column;
        let mut toml = format!("{{ name = {}", toml_string(&column.name));
        let mut add = |key: &str, value: Option<String>| {
            let _a_string_takes_any_write = value.map(|value| write!(toml, ", {key} = {value}"));
        };
        let first = |texts: &[String]| texts.first().map(|text| toml_string(text));
        add("from", first(&column.from).filter(|_| column.from != [&*column.name]));
        add("occurrence", column.occurrence.map(|it| it.to_string()));
        add("path", first(&column.paths));
        add("type", Some(format!("\"{}\"", column.kind)));
        add("format", first(&column.formats));
        add("decimal_separator", column.decimal_separator.map(|it| format!("\"{it}\"")));
        add("thousands_separator", column.thousands_separator.map(|it| format!("\"{it}\"")));
        add("null", column.null.as_deref().map(toml_list));
        add("required", column.required.then(|| "true".into()));
        add("optional", column.optional.then(|| "true".into()));
        toml + " }"
    }
}

/// Text in double quotes. A JSON string is a TOML string, but for DEL.
pub fn toml_string(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}

/// An array of such texts.
pub fn toml_list(texts: &[impl AsRef<str>]) -> String {
    format!("[{}]", Vec::from_iter(texts.iter().map(|it| toml_string(it.as_ref()))).join(", "))
}

fn is_alike(one: &str, other: &str) -> bool {
    let squeezed = |name: &str| identifier(name).map(|it| it.replace('_', ""));
    one == other || squeezed(one).is_some_and(|it| Some(it) == squeezed(other))
}

/// "Amount (EUR)" as `amount_eur`.
fn identifier(name: &str) -> Option<String> {
    let name = name.to_lowercase().replace('%', " pct");
    let words: Vec<&str> =
        name.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    (!words.is_empty()).then(|| words.join("_"))
}
