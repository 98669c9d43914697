//! Values that PostgreSQL would round, cut or shift instead of refusing them.
//!
//! A pair of types that changes most values is refused whole. Where only some would change, each
//! value is looked at. What the column cannot read at all passes here, and the server refuses it.

use std::fmt;

use remand_formats::ColumnType;

const NAME_BYTES: usize = 63;
const MOST_SECOND_DIGITS: usize = 6;
/// No `double precision` has more significant digits than this.
const MOST_FLOAT_DIGITS: usize = 767;

/// Whether `kind` must not be loaded into `sql_type` at all.
pub(super) fn would_round(kind: ColumnType, sql_type: &str) -> bool {
    let sql_scale = numeric_scale(sql_type);
    let digits_kept = match sql_type {
        "real" => 6,
        "double precision" => 15,
        _ => u32::MAX,
    };
    let loses_half =
        sql_type == "date" || sql_type.starts_with("time ") || sql_type.starts_with("time(");
    match kind {
        ColumnType::Int => digits_kept < 10,
        ColumnType::BigInt => digits_kept < 19,
        ColumnType::Decimal { precision, scale } => {
            digits_kept < precision || sql_scale.is_some_and(|it| it < scale.into())
        }
        ColumnType::Double => sql_scale.is_some() || sql_type == "real",
        ColumnType::Date => sql_type.ends_with("with time zone"),
        ColumnType::Timestamp => loses_half || sql_type.ends_with("with time zone"),
        ColumnType::TimestampTz => loses_half || sql_type.ends_with("without time zone"),
        _ => false,
    }
}

/// How much of a value a column keeps.
#[derive(Debug)]
pub(super) enum Limit {
    /// Decimal places, or zeros before the point if it is negative.
    Scale(i64),
    Money {
        scale: usize,
        point: char,
    },
    Real,
    Double,
    Time {
        digits: usize,
        drops_zone: bool,
    },
    Date,
    Bytes(usize),
    /// `varchar` refuses a longer value, unless only spaces would be cut.
    Chars(usize),
    Elements(Box<Limit>),
}

impl Limit {
    /// `None` if `sql_type` keeps or refuses each value of `kind`.
    pub(super) fn of(kind: ColumnType, sql_type: &str) -> Option<Limit> {
        let is_text = matches!(kind, ColumnType::Text { .. } | ColumnType::Json);
        let (name, rest) = sql_type.split_once('(').unwrap_or((sql_type, ""));
        let size = rest.split_once(')').and_then(|(size, _)| size.parse::<usize>().ok());
        let is_time =
            sql_type.ends_with(" time zone") || name.split(' ').next() == Some("interval");
        match name {
            "name" => Some(Limit::Bytes(NAME_BYTES)),
            "\"char\"" => Some(Limit::Bytes(1)),
            "numeric" => numeric_scale(sql_type).filter(|it| is_text || *it < 0).map(Limit::Scale),
            "real" if is_text => Some(Limit::Real),
            "double precision" if is_text => Some(Limit::Double),
            "date" if is_text => Some(Limit::Date),
            "character varying" if is_text => size.map(Limit::Chars),
            _ if is_time && (is_text || size.is_some()) => Some(Limit::Time {
                digits: size.unwrap_or(MOST_SECOND_DIGITS),
                drops_zone: is_text && sql_type.ends_with("without time zone"),
            }),
            _ => None,
        }
    }

    pub(super) fn money(scale: i32, has_point: bool) -> Limit {
        Limit::Money {
            scale: scale.unsigned_abs() as usize,
            point: if has_point { '.' } else { ',' },
        }
    }

    pub(super) fn for_each_element(self) -> Limit {
        Limit::Elements(Box::new(self))
    }

    pub(super) fn would_change(&self, value: &str) -> bool {
        match self {
            Limit::Scale(scale) => significant(value).is_some_and(|(_, places)| places > *scale),
            Limit::Money { scale, point } => {
                value.split_once(*point).is_some_and(|(_, rest)| places(rest) > *scale)
            }
            Limit::Real => is_rounded::<f32>(value),
            Limit::Double => is_rounded::<f64>(value),
            Limit::Time { digits, drops_zone } => clock(value).is_some_and(|(time, rest)| {
                time.split_once('.').is_some_and(|(_, fraction)| places(fraction) > *digits)
                    || *drops_zone && names_a_zone(rest)
            }),
            Limit::Date => clock(value).is_some_and(|(time, rest)| {
                let is_midnight = rest.trim().eq_ignore_ascii_case("am") && time.starts_with("12:");
                has_nonzero_digit(if is_midnight { &time[2..] } else { time })
            }),
            Limit::Bytes(most) => value.len() > *most,
            Limit::Chars(most) => {
                value.ends_with(' ')
                    && value.chars().count() > *most
                    && value.trim_end_matches(' ').chars().count() <= *most
            }
            Limit::Elements(limit) => elements(value).iter().any(|it| limit.would_change(it)),
        }
    }
}

/// Goes on from "the column keeps".
impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Limit::Scale(scale) => write!(f, "{scale} decimal places"),
            Limit::Money { scale, .. } => write!(f, "{scale} decimal places"),
            Limit::Real => f.write_str("about 6 digits"),
            Limit::Double => f.write_str("about 15 digits"),
            Limit::Time { digits, drops_zone: false } => write!(f, "{digits} digits of a second"),
            Limit::Time { digits, .. } => write!(f, "{digits} digits of a second and no zone"),
            Limit::Date => f.write_str("no time of day"),
            Limit::Bytes(most) => write!(f, "{most} bytes"),
            Limit::Chars(most) => write!(f, "{most} characters"),
            Limit::Elements(limit) => write!(f, "{limit} in each element"),
        }
    }
}

fn numeric_scale(sql_type: &str) -> Option<i64> {
    sql_type.strip_prefix("numeric(")?.strip_suffix(')')?.split_once(',')?.1.parse().ok()
}

/// How many of the digits at the start of `fraction` matter.
fn places(fraction: &str) -> usize {
    let digits = fraction.split(|it: char| !it.is_ascii_digit()).next().unwrap_or_default();
    digits.trim_end_matches('0').len()
}

fn has_nonzero_digit(text: &str) -> bool {
    text.bytes().any(|byte| matches!(byte, b'1'..=b'9'))
}

/// A number's digits without the zeros around them, and the decimal place of the last. `None` for
/// zero, and for what is no decimal number.
fn significant(number: &str) -> Option<(String, i64)> {
    let number = number.trim().trim_start_matches(['+', '-']).replace('_', "");
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((&number, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let kept = digits.trim_end_matches('0');
    let places = kept.len() as i64 - whole.len() as i64 - i64::from(exponent.parse::<i32>().ok()?);
    let is_number = !kept.is_empty() && kept.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then(|| (kept.trim_start_matches('0').to_owned(), places))
}

/// Whether the nearest float differs from `number` within the digits that it has.
fn is_rounded<F: std::str::FromStr + fmt::LowerExp>(number: &str) -> bool {
    let Some((given, float)) = significant(number).zip(number.trim().parse::<F>().ok()) else {
        return false;
    };
    let decimals = given.0.len().clamp(1, MOST_FLOAT_DIGITS) - 1;
    let differs = |shown: String| significant(&shown).is_some_and(|kept| kept != given);
    differs(format!("{float:e}")) && differs(format!("{float:.decimals$e}"))
}

/// The `12:30:59.5` in a text, and what follows it.
fn clock(text: &str) -> Option<(&str, &str)> {
    let before = text.split_once(':')?.0.trim_end_matches(|it: char| it.is_ascii_digit());
    let from_hour = &text[before.len()..];
    let rest =
        from_hour.trim_start_matches(|it: char| it.is_ascii_digit() || it == ':' || it == '.');
    Some(from_hour.split_at(from_hour.len() - rest.len()))
}

/// Whether what follows a clock ends in a zone other than UTC.
fn names_a_zone(rest: &str) -> bool {
    const HARMLESS: [&str; 7] = ["am", "pm", "ad", "bc", "z", "utc", "gmt"];
    let last = rest.split_whitespace().last().unwrap_or_default();
    match last.split_once(['+', '-']) {
        Some((_, offset)) if !last.contains('/') => has_nonzero_digit(offset),
        _ => {
            last.starts_with(|it: char| it.is_ascii_alphabetic())
                && !HARMLESS.iter().any(|word| word.eq_ignore_ascii_case(last))
        }
    }
}

/// The elements of an array's text, such as `{1.5,"a,b"}`.
fn elements(array: &str) -> Vec<String> {
    let (mut elements, mut element, mut in_quotes) = (Vec::new(), String::new(), false);
    let mut chars = array.chars();
    while let Some(char) = chars.next() {
        match char {
            '\\' => element.extend(chars.next()),
            '"' => in_quotes = !in_quotes,
            '{' | '}' | ',' if !in_quotes => elements.push(std::mem::take(&mut element)),
            ' ' if !in_quotes && element.is_empty() => {}
            _ => element.push(char),
        }
    }
    elements.retain(|element| !element.eq_ignore_ascii_case("null"));
    elements
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn no_text_panics(text in r#"[-+0-9:.eE_ ,{}"\\éam/]{0,24}"#) {
            let kind = ColumnType::Text { max_chars: None };
            for sql_type in ["numeric(4,1)", "real", "date", "time(0) without time zone", "name"] {
                let limit = Limit::of(kind, sql_type).unwrap();
                limit.would_change(&text);
                limit.for_each_element().would_change(&text);
            }
        }

        #[test]
        fn a_float_that_is_printed_in_full_fits(float: f64) {
            for text in [float.to_string(), format!("{float:e}"), format!("{float:.16e}")] {
                prop_assert!(!Limit::Double.would_change(&text), "{text}");
            }
        }
    }
}
