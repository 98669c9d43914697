//! The keys of a `[load]` section that say how records are read.

use std::collections::HashSet;
use std::num::NonZero;
use std::sync::{Arc, PoisonError, RwLock};

use encoding_rs::Encoding;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cast::{Unkept, check_format};
use crate::column::Column;

/// How a table's records are read. What is not set is detected in each file.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// By default, it is told from the file's name.
    pub(crate) format: Option<Format>,
    /// Whether a header names the columns, as by default. If not, they go by position.
    pub(crate) header: bool,
    /// How many rows the header has. The first holds the names.
    pub(crate) header_rows: NonZero<usize>,
    /// How many lines stand above the header.
    pub(crate) skip_rows: Option<u64>,
    /// The values that mean null; `[""]` by default.
    pub(crate) null: Vec<String>,
    /// Whether a null word is null in quotes too.
    pub(crate) quoted_null: bool,
    /// One ASCII character, or "tab".
    pub(crate) delimiter: Option<Delimiter>,
    /// The quote character, or "" for a file that does not quote.
    pub(crate) quote: Quote,
    /// The character that makes the next one plain, as a backslash does in MySQL's exports.
    pub(crate) escape: Quote,
    /// Whether each line ends with a delimiter.
    pub(crate) trailing_delimiter: Option<bool>,
    /// `lf` includes CRLF.
    pub(crate) line_ending: Option<LineEnding>,
    /// Such as "windows-1252"; UTF-8 by default.
    pub(crate) encoding: Option<Charset>,
    /// By default, gzip is told from the file's first bytes.
    pub(crate) compression: Option<Compression>,
    /// Which values lose the spaces around them.
    pub(crate) trim: Option<Trim>,
    /// Whether blank lines and rows of only delimiters are passed over, as by default.
    pub skip_blank_rows: bool,
    /// With `false`, an unknown column stops the load, and an unknown key fails its record.
    pub(crate) ignore_extra_columns: bool,
    /// Names and JSON Pointers that are known, and not loaded.
    pub(crate) ignore_columns: Vec<String>,
    /// "." or ",", for each column that sets none.
    pub(crate) decimal_separator: Option<char>,
    /// For each column that sets none.
    pub(crate) thousands_separator: Option<char>,
    /// The table's columns, in the order in which they are written.
    pub columns: Vec<Column>,
    /// Makes each record a change event.
    pub(crate) envelope: Option<ChangeFormat>,
    /// What its records are, beside those of files.
    #[serde(skip)]
    pub messages: Messages,
    /// Set if a record may delete a row, or change a part of it.
    #[serde(skip)]
    pub changes: Option<Changes>,
    /// The bytes past which a record is rejected, and only its start is kept.
    #[serde(skip)]
    pub max_record: u64,
    /// The values that are refused for the sake of whoever takes the rows.
    #[serde(skip)]
    pub unkept: Unkept,
    /// What a reload has made of these.
    #[serde(skip)]
    pub reloaded: Reloaded,
}

/// The settings under which each new batch is decoded, once there are newer ones.
#[derive(Debug, Clone, Default)]
pub struct Reloaded(Arc<RwLock<Option<Arc<Settings>>>>);

impl Reloaded {
    pub(crate) fn get(&self) -> Option<Arc<Settings>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// What a table's stream carries.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Messages {
    /// It has no stream.
    #[default]
    None,
    /// JSON objects.
    Plain,
    /// JSON objects, perhaps in Kafka Connect's wrapper, and tombstones.
    Kafka,
    /// Bytes that are passed on as they are, and have no columns.
    Opaque,
}

/// Gives each row a last value, its [`shape`](crate::shape).
#[derive(Debug, Clone, Default)]
pub struct Changes {
    /// The columns that name the row to change.
    pub key: Vec<usize>,
    /// Whether a column that a record does not mention stays as it is, or becomes null.
    pub keeps_absent: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ChangeFormat {
    Debezium,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            format: None,
            header: true,
            header_rows: NonZero::<usize>::MIN,
            skip_rows: None,
            quoted_null: true,
            escape: Quote(None),
            ignore_columns: Vec::new(),
            reloaded: Reloaded::default(),
            null: vec![String::new()],
            delimiter: None,
            quote: Quote(Some(b'"')),
            trailing_delimiter: None,
            line_ending: None,
            encoding: None,
            compression: None,
            trim: None,
            skip_blank_rows: true,
            ignore_extra_columns: true,
            decimal_separator: None,
            thousands_separator: None,
            columns: Vec::new(),
            envelope: None,
            messages: Messages::None,
            changes: None,
            max_record: 1 << 20,
            unkept: Unkept::default(),
        }
    }
}

impl Settings {
    /// Hands the table's separators down to its columns. Fails with a key and what is wrong with it.
    pub fn complete(&mut self) -> Result<(), (String, String)> {
        let wrong = |key: &str, problem: &str| Err((key.to_owned(), problem.to_owned()));
        let has_messages = self.messages != Messages::None;
        if self.messages == Messages::Opaque && !self.columns.is_empty() {
            return wrong("columns", "dead letters are sent on as they are; leave the columns out");
        } else if self.messages != Messages::Opaque && self.columns.is_empty() {
            return wrong("columns", "declare at least one column");
        } else if self.has_change_events() && self.format == Some(Format::Csv) {
            return wrong("envelope", "change events are JSON or Avro; change the format");
        } else if self.delimiter.is_some_and(|it| Some(it.0) == self.quote.0) {
            return wrong("delimiter", "is also the quote; change one of the two");
        } else if self
            .escape
            .0
            .is_some_and(|it| Some(it) == self.quote.0 || Some(Delimiter(it)) == self.delimiter)
        {
            return wrong(
                "escape",
                "is also the quote or the delimiter; a doubled quote needs no key",
            );
        } else if self.header_rows.get() > 100 {
            return wrong("header_rows", "expected 1 to 100");
        } else if !self.columns.is_empty() && self.fields() == 0 {
            return wrong("columns", "declare at least one column without fill");
        } else if has_messages && self.format == Some(Format::Csv) {
            return wrong("format", "a stream's messages are JSON; leave the format out");
        }
        let mut names = HashSet::new();
        for (index, column) in self.columns.iter_mut().enumerate() {
            let key = format!("columns[{index}]");
            if !names.insert(column.name.clone()) {
                return wrong(
                    &key,
                    &format!(
                        "`{}` is declared twice; remove one, or give it another name",
                        column.name
                    ),
                );
            }
            if !column.paths.is_empty() && self.format == Some(Format::Csv) {
                return wrong(&key, "path is for JSON; a header's name goes in from");
            }
            column.decimal_separator = column.decimal_separator.or(self.decimal_separator);
            column.thousands_separator = column.thousands_separator.or(self.thousands_separator);
            let of_times = column.formats.iter().filter(|_| column.decimal_format().is_none());
            let formats = || of_times.clone().try_for_each(|format| check_format(format));
            column.check().and_then(|()| formats()).map_err(|problem| (key, problem))?;
        }
        Ok(())
    }

    /// Has later batches read their values as `new` says. A running job's sink counts on the names and
    /// types of its columns, so those stay. Returns whether `new` has the same.
    pub fn reload(&self, new: &Settings) -> bool {
        let is_same = |one: &Column, other: &Column| {
            (&one.name, one.kind, one.fill) == (&other.name, other.kind, other.fill)
        };
        let newer = |old| new.columns.iter().find(|it| is_same(it, old)).unwrap_or(old).clone();
        let next = Settings {
            columns: self.columns.iter().map(newer).collect(),
            null: new.null.clone(),
            quoted_null: new.quoted_null,
            ignore_columns: new.ignore_columns.clone(),
            ignore_extra_columns: new.ignore_extra_columns,
            reloaded: Reloaded::default(),
            ..self.clone()
        };
        *self.reloaded.0.write().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new(next));
        self.columns.len() == new.columns.len()
            && self.columns.iter().all(|old| new.columns.iter().any(|it| is_same(it, old)))
    }

    /// How many of the columns are read from a record.
    pub(crate) fn fields(&self) -> usize {
        self.columns.iter().filter(|column| column.fill.is_none()).count()
    }

    /// The words that mean null in a column.
    #[inline(always)]
    pub(crate) fn null_words<'a>(&'a self, column: &'a Column) -> &'a [String] {
        column.null.as_ref().unwrap_or(&self.null)
    }

    /// Whether its records are Debezium's.
    pub fn has_change_events(&self) -> bool {
        self.envelope.is_some()
    }

    /// The index of a declared column.
    pub fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(with = "String", extend("enum" = ["csv", "jsonl", "avro"]))]
pub(crate) enum Format {
    Csv,
    /// Avro has become JSON by the time that it is decoded.
    #[serde(alias = "avro")]
    Jsonl,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(with = "String", extend("enum" = ["lf", "crlf", "cr"]))]
pub(crate) enum LineEnding {
    /// LF or CRLF; a CR alone is data.
    #[serde(alias = "crlf")]
    Lf,
    /// A CR alone ends a line too.
    Cr,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Compression {
    None,
    Gzip,
}

/// Which values lose the spaces around them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Trim {
    None,
    /// All but those of text columns.
    Typed,
    /// Those too, unless they stand in quotes.
    Unquoted,
    All,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(crate) struct Delimiter(pub(crate) u8);

impl TryFrom<String> for Delimiter {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Delimiter, &'static str> {
        match text.as_bytes() {
            b"tab" | b"\\t" => Ok(Delimiter(b'\t')),
            [byte] if !b"\r\n".contains(byte) => Ok(Delimiter(*byte)),
            _ => Err("expected one ASCII character, or \"tab\""),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(crate) struct Quote(pub(crate) Option<u8>);

impl TryFrom<String> for Quote {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Quote, &'static str> {
        match text.as_bytes() {
            [] => Ok(Quote(None)),
            [byte] if byte.is_ascii_punctuation() => Ok(Quote(Some(*byte))),
            _ => Err("expected one ASCII punctuation mark, or \"\" for none"),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(crate) struct Charset(pub(crate) &'static Encoding);

impl TryFrom<String> for Charset {
    type Error = &'static str;

    fn try_from(label: String) -> Result<Charset, &'static str> {
        let known = |label: &str| Encoding::for_label_no_replacement(label.as_bytes());
        let encoding = known(&label).or_else(|| known(&label.replace(['-', '_'], "")));
        encoding
            .map(Charset)
            .ok_or("expected an encoding such as \"utf-8\", \"windows-1252\" or \"utf-16le\"")
    }
}
