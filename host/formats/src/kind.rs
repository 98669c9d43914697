//! The types of columns.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

const MAX_PRECISION: u32 = 1000;

/// A column's `type`, such as `bigint`, `text(20)` or `decimal(10,2)`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", extend("examples" = PLAIN_TYPES.map(|(name, _)| name)))]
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

impl ColumnType {
    pub(crate) const TEXT: ColumnType = ColumnType::Text { max_chars: None };

    pub(crate) fn is_number(self) -> bool {
        use ColumnType::{BigInt, Decimal, Double, Int};
        matches!(self, Int | BigInt | Double | Decimal { .. })
    }

    pub(crate) fn is_time(self) -> bool {
        matches!(self, ColumnType::Date | ColumnType::Timestamp | ColumnType::TimestampTz)
    }
}
