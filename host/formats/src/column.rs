//! A declared column.

use std::fmt;

use jiff::tz::TimeZone;
use serde::Deserialize;
use serde::de::{self, Deserializer, SeqAccess, Visitor};

const MAX_PRECISION: u32 = 1000;
/// The format of a decimal that is its digits as one integer, in base64.
pub(crate) const UNSCALED: &str = "unscaled";

/// One of a table's `columns`.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Column {
    /// Its name in rows.
    pub name: String,
    pub(crate) from: Option<String>,
    /// What its values are cast to.
    #[serde(rename = "type")]
    pub kind: ColumnType,
    #[serde(default)]
    pub(crate) required: bool,
    #[serde(default, rename = "format", deserialize_with = "one_or_several")]
    pub(crate) formats: Vec<String>,
    /// The first of the hundred years that `%y` stands for.
    pub(crate) first_year: Option<i16>,
    pub(crate) timezone: Option<Zone>,
    pub(crate) decimal_separator: Option<char>,
    pub(crate) thousands_separator: Option<char>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Zone(pub(crate) TimeZone);

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(name: String) -> Result<Zone, String> {
        // Both of these would be read as UTC.
        let is_a_place =
            |zone: &TimeZone| !zone.is_unknown() && zone.iana_name() != Some("Factory");
        TimeZone::get(&name).ok().filter(is_a_place).map(Zone).ok_or_else(|| {
            format!(
                "`{name}` is no zone of this machine's database; expected \"UTC\" or such as \
                 \"Europe/Oslo\", or install or update tzdata"
            )
        })
    }
}

impl Column {
    pub(crate) fn new(name: &str, kind: ColumnType) -> Column {
        Column {
            name: name.to_owned(),
            from: None,
            kind,
            required: false,
            formats: Vec::new(),
            first_year: None,
            timezone: None,
            decimal_separator: None,
            thousands_separator: None,
        }
    }

    /// Its name in the input.
    pub(crate) fn source_name(&self) -> &str {
        self.from.as_deref().unwrap_or(&self.name)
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
        let is_time =
            matches!(self.kind, ColumnType::Date | ColumnType::Timestamp | ColumnType::TimestampTz);
        let has_time_format = !self.formats.is_empty() && self.decimal_format().is_none();
        let decimal = self.decimal_separator.unwrap_or('.');
        let problem = if self.name.is_empty() {
            "its name is empty"
        } else if !is_time && (has_time_format || self.first_year.is_some()) {
            "format and first_year are for date, timestamp and timestamptz; a decimal's format may be \"unscaled\" or \"text\""
        } else if self.timezone.is_some() && self.kind != ColumnType::TimestampTz {
            "timezone is for timestamptz"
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

/// A column's `type`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
#[allow(missing_docs, reason = "the names are those of the config")]
pub enum ColumnType {
    Text { max_chars: Option<u32> },
    Int,
    BigInt,
    Double,
    Decimal { precision: u32, scale: u32 },
    Bool,
    Date,
    Timestamp,
    TimestampTz,
    Uuid,
    Json,
}

const PLAIN_TYPES: [(&str, ColumnType); 10] = [
    ("text", ColumnType::Text { max_chars: None }),
    ("int", ColumnType::Int),
    ("bigint", ColumnType::BigInt),
    ("double", ColumnType::Double),
    ("bool", ColumnType::Bool),
    ("date", ColumnType::Date),
    ("timestamp", ColumnType::Timestamp),
    ("timestamptz", ColumnType::TimestampTz),
    ("uuid", ColumnType::Uuid),
    ("json", ColumnType::Json),
];

impl TryFrom<String> for ColumnType {
    type Error = String;

    fn try_from(written: String) -> Result<ColumnType, String> {
        let text = written.to_lowercase().replace(' ', "");
        let arguments = |name: &str| text.strip_prefix(name)?.strip_prefix('(')?.strip_suffix(')');
        let plain = PLAIN_TYPES.iter().find(|(name, _)| *name == text).map(|(_, kind)| *kind);
        let sized = || Some(ColumnType::Text { max_chars: Some(arguments("text")?.parse().ok()?) });
        let decimal = || {
            let (precision, scale) = arguments("decimal")?.split_once(',')?;
            let (precision, scale) = (precision.parse().ok()?, scale.parse().ok()?);
            let sound = (1..=MAX_PRECISION).contains(&precision) && scale <= precision;
            sound.then_some(ColumnType::Decimal { precision, scale })
        };
        plain.or_else(sized).or_else(decimal).ok_or_else(|| {
            let plain = PLAIN_TYPES.map(|(name, _)| name).join(", ");
            format!("unknown type `{written}`; expected {plain}, text(n), or decimal(p,s) with s <= p <= 1000")
        })
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            ColumnType::Text { max_chars: Some(max) } => write!(f, "text({max})"),
            ColumnType::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            plain => f.write_str(
                PLAIN_TYPES.iter().find(|(_, kind)| kind == plain).map_or("", |it| it.0),
            ),
        }
    }
}

fn one_or_several<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    struct Formats;

    impl<'de> Visitor<'de> for Formats {
        type Value = Vec<String>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a format such as \"%d/%m/%Y\", or a list of them")
        }

        fn visit_str<E: de::Error>(self, format: &str) -> Result<Vec<String>, E> {
            Ok(vec![format.to_owned()])
        }

        fn visit_seq<A: SeqAccess<'de>>(self, formats: A) -> Result<Vec<String>, A::Error> {
            Vec::deserialize(de::value::SeqAccessDeserializer::new(formats))
        }
    }

    from.deserialize_any(Formats)
}
