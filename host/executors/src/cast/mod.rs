//! From a raw value to the one canonical spelling of its type. No value changes silently: what
//! cannot be kept exactly is refused.

mod number;
mod time;
mod zone;

pub(crate) use time::check_format;

use crate::decode::json;
use crate::settings::{Column, ColumnType};

/// A raw value that is not null.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Raw<'a> {
    /// A CSV field, or the contents of a JSON string.
    Text(&'a str),
    /// Any other JSON value, as it was written.
    Json(&'a str),
}

impl<'a> Raw<'a> {
    pub(crate) fn as_str(self) -> &'a str {
        let (Raw::Text(text) | Raw::Json(text)) = self;
        text
    }
}

/// What the input and the sink add to a column's own rules.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Surroundings {
    /// The file is separated by semicolons, as it is where `1.500` is fifteen hundred.
    pub(crate) points_may_group: bool,
    /// The sink takes no NUL and rounds to microseconds.
    pub(crate) postgres: bool,
}

/// Why a value is refused. The text goes on from "`value` is no `type`".
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Refusal {
    Invalid(&'static str),
    Range(&'static str),
    /// The value may be sound, and this machine's time zones at fault.
    Zone(Box<str>),
}

pub(crate) const PLAINLY_INVALID: Refusal = Refusal::Invalid("");

/// The canonical text, which is `raw` itself where it can be, and otherwise in `scratch`.
#[inline(always)]
pub(crate) fn cast<'a>(
    raw: Raw<'a>,
    column: &Column,
    around: Surroundings,
    scratch: &'a mut String,
) -> Result<&'a str, Refusal> {
    let text = raw.as_str();
    scratch.clear();
    match column.kind {
        ColumnType::Text { max_chars } => {
            if max_chars
                .is_some_and(|max| text.len() > max as usize && text.chars().count() > max as usize)
            {
                Err(Refusal::Range("it is too long"))
            } else if around.postgres && text.contains('\0') {
                Err(Refusal::Invalid("PostgreSQL cannot store a NUL character"))
            } else {
                Ok(text)
            }
        }
        ColumnType::Int | ColumnType::BigInt | ColumnType::Double | ColumnType::Decimal { .. } => {
            number::cast(raw, column, around, scratch)
        }
        ColumnType::Date | ColumnType::Timestamp | ColumnType::TimestampTz => {
            time::cast(text, column, around, scratch)
        }
        ColumnType::Bool => {
            let is_one_of =
                |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
            let truth = is_one_of(["true", "t", "yes", "y", "1"]).then_some("true");
            let truth =
                truth.or_else(|| is_one_of(["false", "f", "no", "n", "0"]).then_some("false"));
            truth.ok_or(Refusal::Invalid("expected true/false, t/f, yes/no, y/n or 1/0"))
        }
        ColumnType::Uuid => {
            let uuid = uuid::Uuid::try_parse(text).map_err(|_| PLAINLY_INVALID)?;
            scratch.push_str(uuid.hyphenated().encode_lower(&mut uuid::Uuid::encode_buffer()));
            Ok(scratch)
        }
        ColumnType::Json => {
            if matches!(raw, Raw::Text(_)) {
                serde_json::from_str::<serde::de::IgnoredAny>(text).map_err(|_| PLAINLY_INVALID)?;
                if json::is_too_deep(text) {
                    return Err(Refusal::Range(json::TOO_DEEP));
                }
            }
            // In valid JSON these are only ever white space, and a sink's line must stay one line.
            scratch.extend(text.trim().split(['\n', '\r']));
            Ok(scratch)
        }
    }
}

#[cfg(test)]
mod tests;
