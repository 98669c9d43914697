//! The `[load]` sections of the config.

mod column;
mod jetstream;
mod postgres;
mod url;

use std::collections::BTreeMap;
use std::path::PathBuf;

use encoding_rs::Encoding;
use remand::{Config, Size};
use serde::{Deserialize, Serialize};

pub(crate) use column::{Column, ColumnType};
pub(crate) use jetstream::JetStreamSettings;
pub(crate) use postgres::PostgresSettings;
pub(crate) use url::UrlVariable;

use crate::error::Result;

const MAX_RECORD: u64 = 256 << 20;
const MAX_BATCH: usize = 1_000_000;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    pub(crate) format: Option<Format>,
    #[serde(default = "yes")]
    pub(crate) header: bool,
    pub(crate) skip_rows: Option<u64>,
    #[serde(default = "empty_is_null")]
    pub(crate) null: Vec<String>,
    #[serde(default = "one_mebibyte")]
    pub(crate) max_record: Size,
    pub(crate) delimiter: Option<Delimiter>,
    #[serde(default)]
    pub(crate) quote: Quote,
    pub(crate) trailing_delimiter: Option<bool>,
    pub(crate) line_ending: Option<LineEnding>,
    pub(crate) encoding: Option<Charset>,
    pub(crate) compression: Option<Compression>,
    pub(crate) trim: Option<Trim>,
    #[serde(default = "yes")]
    pub(crate) skip_blank_rows: bool,
    #[serde(default = "yes")]
    pub(crate) ignore_extra_columns: bool,
    pub(crate) decimal_separator: Option<char>,
    pub(crate) thousands_separator: Option<char>,
    pub(crate) batch_size: Option<usize>,
    pub(crate) columns: Vec<Column>,
    pub(crate) sink: SinkSettings,
    pub(crate) source: Option<SourceSettings>,
}

fn yes() -> bool {
    true
}

fn empty_is_null() -> Vec<String> {
    vec![String::new()]
}

fn one_mebibyte() -> Size {
    Size::from(1 << 20)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    Csv,
    Jsonl,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LineEnding {
    /// LF or CRLF; a CR alone is data.
    #[serde(alias = "crlf")]
    Lf,
    /// A CR alone ends a line too.
    Cr,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Compression {
    None,
    Gzip,
}

/// Which values lose the spaces around them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Trim {
    None,
    /// All but those of text columns.
    Typed,
    /// Those too, unless they stand in quotes.
    Unquoted,
    All,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Delimiter(pub(crate) u8);

impl TryFrom<String> for Delimiter {
    type Error = &'static str;

    fn try_from(text: String) -> std::result::Result<Delimiter, &'static str> {
        match text.as_bytes() {
            b"tab" | b"\\t" => Ok(Delimiter(b'\t')),
            [byte] if !b"\r\n".contains(byte) => Ok(Delimiter(*byte)),
            _ => Err("expected one ASCII character, or \"tab\""),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Quote(pub(crate) Option<u8>);

impl Default for Quote {
    fn default() -> Quote {
        Quote(Some(b'"'))
    }
}

impl TryFrom<String> for Quote {
    type Error = &'static str;

    fn try_from(text: String) -> std::result::Result<Quote, &'static str> {
        match text.as_bytes() {
            [] => Ok(Quote(None)),
            [byte] if byte.is_ascii_punctuation() => Ok(Quote(Some(*byte))),
            _ => Err("expected one ASCII punctuation mark, or \"\" for no quoting"),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Charset(pub(crate) &'static Encoding);

impl TryFrom<String> for Charset {
    type Error = &'static str;

    fn try_from(label: String) -> std::result::Result<Charset, &'static str> {
        let known = |label: &str| Encoding::for_label_no_replacement(label.as_bytes());
        let encoding = known(&label).or_else(|| known(&label.replace(['-', '_'], "")));
        encoding
            .map(Charset)
            .ok_or("expected an encoding such as \"utf-8\", \"windows-1252\" or \"utf-16le\"")
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", deny_unknown_fields)]
pub(crate) enum SinkSettings {
    Jsonl { path: PathBuf },
    Postgres(PostgresSettings),
}

#[derive(Debug, Clone, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub(crate) enum SourceSettings {
    Jetstream(JetStreamSettings),
}

impl Settings {
    /// Every default, and no columns or sink yet.
    pub(crate) fn bare() -> Settings {
        let json = serde_json::json!({ "columns": [], "sink": { "type": "jsonl", "path": "" } });
        serde_json::from_value(json).expect("these are the only keys without a default")
    }

    /// Every `[load.*]` section, checked.
    pub(crate) fn read_all(config: &Config) -> Result<BTreeMap<String, Settings>> {
        #[derive(Deserialize)]
        struct File {
            #[serde(default)]
            load: BTreeMap<String, Settings>,
        }
        let File { mut load } = config.executor_settings()?;
        for (table, settings) in &mut load {
            let in_section = |(key, problem)| config.error(&format!("load.{table}.{key}"), problem);
            settings.complete().map_err(in_section)?;
        }
        Ok(load)
    }

    /// Hands the table's separators down to its columns, and says which key is wrong, if one is.
    fn complete(&mut self) -> std::result::Result<(), (String, String)> {
        let require = |holds: bool, key: &str, problem: &str| match holds {
            true => Ok(()),
            false => Err((key.to_owned(), problem.to_owned())),
        };
        require(!self.columns.is_empty(), "columns", "declare at least one column")?;
        require(
            (1..=MAX_RECORD).contains(&self.max_record.bytes()),
            "max_record",
            "expected 1 B to 256 MiB",
        )?;
        require(
            self.batch_size.is_none_or(|it| (1..=MAX_BATCH).contains(&it)),
            "batch_size",
            "expected 1 to 1,000,000",
        )?;
        require(
            self.delimiter.is_none_or(|it| Some(it.0) != self.quote.0),
            "delimiter",
            "is also the quote",
        )?;
        require(
            self.source.is_none() || self.format != Some(Format::Csv),
            "format",
            "a stream's messages are JSON",
        )?;

        let mut names = std::collections::BTreeSet::new();
        for (index, column) in self.columns.iter_mut().enumerate() {
            let key = format!("columns[{index}]");
            require(
                names.insert(column.name.clone()),
                &key,
                &format!("`{}` is declared twice", column.name),
            )?;
            column.decimal_separator = column.decimal_separator.or(self.decimal_separator);
            column.thousands_separator = column.thousands_separator.or(self.thousands_separator);
            column.check().map_err(|problem| (key, problem))?;
        }
        if let SinkSettings::Postgres(sink) = &self.sink {
            for name in sink.key.iter().chain(&sink.version) {
                require(
                    names.contains(name),
                    "sink",
                    &format!("`{name}` is not among the declared columns"),
                )?;
            }
            require(
                sink.version.is_none() || !sink.key.is_empty(),
                "sink.version",
                "needs a `key` to upsert on",
            )?;
        }
        Ok(())
    }
}
