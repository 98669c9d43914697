//! A declared column.

use std::fmt;
use std::num::NonZero;

use jiff::tz::TimeZone;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::{self, Deserializer, SeqAccess, Visitor};

pub(crate) use crate::kind::ColumnType;
use crate::pointer::steps;

/// The format of a decimal that is its digits as one integer, in base64.
pub(crate) const UNSCALED: &str = "unscaled";

/// One of a table's `columns`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Column {
    /// Its name in rows.
    pub name: String,
    /// Its name in the input, or a list of names, of which the first that is there counts.
    #[serde(default, deserialize_with = "one_or_several")]
    #[schemars(schema_with = "schema_of_one_or_several")]
    pub(crate) from: Vec<String>,
    /// Which it is of a header's fields of that name, from 1.
    pub(crate) occurrence: Option<NonZero<usize>>,
    /// A JSON Pointer to its value, or a list of them. They are tried after `from`.
    #[serde(default, rename = "path", deserialize_with = "one_or_several")]
    #[schemars(schema_with = "schema_of_one_or_several")]
    pub(crate) paths: Vec<String>,
    /// What it holds in place of a value from the record.
    pub(crate) fill: Option<Fill>,
    /// What its values are cast to.
    #[serde(rename = "type")]
    pub kind: ColumnType,
    /// Whether a record without a value for it fails.
    #[serde(default)]
    pub required: bool,
    /// Whether a header may lack it.
    #[serde(default)]
    pub(crate) optional: bool,
    /// The values that mean null, in place of the table's.
    pub(crate) null: Option<Vec<String>>,
    /// Drops a timestamp's finer digits.
    pub(crate) cut_to: Option<CutTo>,
    /// Such as "%d/%m/%Y" or "epoch_ms", or a list of formats.
    #[serde(default, rename = "format", deserialize_with = "one_or_several")]
    #[schemars(schema_with = "schema_of_one_or_several")]
    pub(crate) formats: Vec<String>,
    /// The first of the hundred years that `%y` stands for.
    pub(crate) first_year: Option<i16>,
    /// The zone of times that have no offset, such as "Europe/Oslo".
    pub(crate) timezone: Option<Zone>,
    /// "." or ",".
    pub(crate) decimal_separator: Option<char>,
    /// What stands between groups of three digits.
    pub(crate) thousands_separator: Option<char>,
}

/// What a column holds that is not read from the record.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(with = "String", extend("enum" = ["source", "line", "offset", "partition", "load_time"]))]
pub(crate) enum Fill {
    Source,
    #[serde(alias = "offset")]
    Line,
    Partition,
    LoadTime,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum CutTo {
    Microseconds,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(crate) struct Zone(pub(crate) TimeZone);

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(name: String) -> Result<Zone, String> {
        // Both of these would be read as UTC.
        let is_a_place =
            |zone: &TimeZone| !zone.is_unknown() && zone.iana_name() != Some("Factory");
        TimeZone::get(&name).ok().filter(is_a_place).map(Zone).ok_or_else(|| {
            format!(
                "`{name}` is not a zone in this machine's database; expected \"UTC\" or such as \
                 \"Europe/Oslo\", or install or update tzdata"
            )
        })
    }
}

impl Column {
    pub(crate) fn new(name: &str, kind: ColumnType) -> Column {
        Column {
            name: name.to_owned(),
            from: Vec::new(),
            occurrence: None,
            paths: Vec::new(),
            fill: None,
            optional: false,
            null: None,
            cut_to: None,
            kind,
            required: false,
            formats: Vec::new(),
            first_year: None,
            timezone: None,
            decimal_separator: None,
            thousands_separator: None,
        }
    }

    /// Its names in a header, or among a record's own keys. The first that is there counts.
    pub(crate) fn source_names(&self) -> &[String] {
        let has_own_name = self.from.is_empty() && self.paths.is_empty() && self.fill.is_none();
        if has_own_name { std::slice::from_ref(&self.name) } else { &self.from }
    }

    /// The keys that lead to it in a JSON record, for each of its names and paths.
    pub(crate) fn routes(&self) -> impl Iterator<Item = Vec<String>> {
        let named = self.source_names().iter().map(|name| vec![name.clone()]);
        named.chain(self.paths.iter().filter_map(|path| steps(path)))
    }

    /// How a change event without a schema spells this decimal, if the config says.
    pub(crate) fn decimal_format(&self) -> Option<&str> {
        match (self.kind, &self.formats[..]) {
            (ColumnType::Decimal { .. }, [only]) if [UNSCALED, "text"].contains(&&**only) => {
                Some(only)
            }
            _ => None,
        }
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let is_time = self.kind.is_time();
        let fill_fits = |fill| match fill {
            Fill::Source => matches!(self.kind, ColumnType::Text { .. }),
            Fill::Line | Fill::Partition => {
                matches!(self.kind, ColumnType::Int | ColumnType::BigInt)
            }
            Fill::LoadTime => self.kind == ColumnType::TimestampTz && self.formats.is_empty(),
        };
        let has_time_format = !self.formats.is_empty() && self.decimal_format().is_none();
        let decimal = self.decimal_separator.unwrap_or('.');
        let problem = if self.name.is_empty() {
            "its name is empty"
        } else if self.paths.iter().any(|path| steps(path).is_none()) {
            "path is a JSON Pointer such as \"/customer/address/city\", with ~1 for a slash in a key, and ~0 for a tilde"
        } else if self.fill.is_some() && !(self.from.is_empty() && self.paths.is_empty()) {
            "a column with fill is not read from the record; leave out its from and path"
        } else if !self.fill.is_none_or(fill_fits) {
            "fill needs the type text for the source, bigint for a line, offset or partition, and timestamptz for load_time"
        } else if self.optional && self.required {
            "it is both optional, so that a file may lack it, and required to have a value; leave one out"
        } else if self.cut_to.is_some() && !is_time {
            "cut_to is for timestamp and timestamptz; leave it out"
        } else if !is_time && (has_time_format || self.first_year.is_some()) {
            "format and first_year are for date, timestamp and timestamptz; a decimal's format may be \"unscaled\" or \"text\""
        } else if self.timezone.is_some() && self.kind != ColumnType::TimestampTz {
            "timezone is for timestamptz; leave it out, or change the type"
        } else if self.first_year.is_some_and(|year| !(1..=9900).contains(&year)) {
            "first_year must be from 1 to 9900"
        } else if !matches!(decimal, '.' | ',') {
            "decimal_separator must be \".\" or \",\""
        } else if self.thousands_separator.is_some_and(|it| it == decimal || !".,' _’".contains(it))
        {
            "thousands_separator must be one of . , ' _ or a space, and differ from decimal_separator (\".\" by default)"
        } else {
            return Ok(());
        };
        Err(problem.to_owned())
    }
}

fn schema_of_one_or_several(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": ["string", "array"], "items": { "type": "string" } })
}

fn one_or_several<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    struct Texts;

    impl<'de> Visitor<'de> for Texts {
        type Value = Vec<String>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a text in quotes, or a list of them")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<String>, E> {
            Ok(vec![text.to_owned()])
        }

        fn visit_seq<A: SeqAccess<'de>>(self, texts: A) -> Result<Vec<String>, A::Error> {
            Vec::deserialize(de::value::SeqAccessDeserializer::new(texts))
        }
    }

    from.deserialize_any(Texts)
}
