//! From a raw value to the one canonical spelling of its type. No value changes silently: what
//! cannot be kept exactly is refused.

mod number;
mod terms;
mod time;
mod zone;

pub use terms::Unkept;
pub(crate) use terms::{Raw, Refusal, Surroundings};
pub(crate) use time::check_format;

use self::terms::PLAINLY_INVALID;
use crate::column::{Column, ColumnType};
use crate::json;

/// The canonical text, which is `raw` itself where it can be, and otherwise in `scratch`.
#[inline(always)]
pub(crate) fn cast<'a>(
    raw: Raw<'a>,
    column: &Column,
    around: &Surroundings,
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
            } else if let Some(why) = around.unkept.nul.filter(|_| text.contains('\0')) {
                Err(Refusal::Invalid(why))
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
