//! A column as it is proposed, and its line in the config.

use std::collections::HashSet;
use std::fmt::Write;

use super::tally::Tally;
use super::types::{Guess, guess};
use crate::column::{Column, ColumnType};
use crate::settings::Format;

/// PostgreSQL cuts a longer name.
const MAX_NAME: usize = 63;
/// Such a column is text, though its sample may have only digits.
const CODES: [&str; 5] = ["zip", "zipcode", "postal", "postcode", "phone"];

/// One of the `columns` that a sample calls for.
#[derive(Debug)]
pub struct Proposed {
    pub(super) column: Column,
    /// What its user should know or decide.
    pub remark: Option<String>,
}

impl Proposed {
    /// One that no sample has.
    pub fn new(name: &str, kind: ColumnType, is_required: bool) -> Proposed {
        Proposed {
            column: Column { required: is_required, ..Column::new(name, kind) },
            remark: None,
        }
    }

    /// For a field that has come since the config was written, and that earlier files lack.
    pub(crate) fn later(
        field: &str,
        is_nested: bool,
        values: &[String],
        format: Format,
        delimiter: u8,
        taken: &mut HashSet<String>,
    ) -> Proposed {
        let mut tally = Tally::default();
        values.iter().for_each(|value| tally.add(value));
        let mut new =
            Proposed::of(guess(&tally, format, delimiter), &[""], field, is_nested, taken);
        new.column.optional = format == Format::Csv;
        new
    }

    /// `field` is its name or its path in the input. `nulls` are the table's null words.
    pub(super) fn of(
        Guess { mut column, mut null_words, mut remark }: Guess,
        nulls: &[&str],
        field: &str,
        is_nested: bool,
        taken: &mut HashSet<String>,
    ) -> Proposed {
        let words =
            if is_nested { field.replace("~0", "_").replace("~1", "_") } else { field.to_owned() };
        let base = identifier(&words).unwrap_or_else(|| format!("column_{}", taken.len() + 1));
        if column.kind == ColumnType::BigInt && base.split('_').any(|word| CODES.contains(&word)) {
            (column, null_words, remark) = (Column::new("", ColumnType::TEXT), Vec::new(), None);
        }
        for number in 1.. {
            let end = if number == 1 { String::new() } else { format!("_{number}") };
            let start = &base[..base.floor_char_boundary(MAX_NAME - end.len())];
            column.name = format!("{}{end}", start.trim_end_matches('_'));
            if taken.insert(column.name.clone()) {
                break;
            }
        }
        *(if is_nested { &mut column.paths } else { &mut column.from }) = vec![field.to_owned()];
        let own = null_words.iter().filter(|word| !nulls.contains(word));
        let all: Vec<_> = nulls.iter().chain(own).map(|word| (*word).to_owned()).collect();
        column.null = (all.len() > nulls.len()).then_some(all);
        Proposed { column, remark }
    }

    /// Its name in rows.
    pub fn name(&self) -> &str {
        &self.column.name
    }

    /// Whether it is the one for a sink's column of this name.
    pub fn is_for(&self, name: &str) -> bool {
        let squeezed = |name: &str| identifier(name).map(|it| it.replace('_', ""));
        self.column.name == name
            || squeezed(&self.column.name).is_some_and(|it| Some(it) == squeezed(name))
    }

    /// Takes the name and the type of the sink's column, and keeps what it knows of the spelling.
    pub fn fit(&mut self, Proposed { column: of_sink, remark }: Proposed) {
        let Proposed { column, remark: own_remark } = self;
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

/// "Amount (EUR)" as `amount_eur`.
fn identifier(name: &str) -> Option<String> {
    let name = name.to_lowercase().replace('%', " pct");
    let words: Vec<&str> =
        name.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    (!words.is_empty()).then(|| words.join("_"))
}
