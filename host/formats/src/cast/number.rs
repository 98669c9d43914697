//! Numbers, kept as digits from end to end.

use std::fmt::Write;

use super::terms::{PLAINLY_INVALID, Raw, Refusal, Surroundings};
use crate::column::{Column, ColumnType};

const SEPARATORS: &str = "if it has a decimal comma or thousands separators, set decimal_separator and \
                          thousands_separator";
const POINT_OR_GROUP: &str = "its point may mark decimals or thousands; set decimal_separator, and \
                              thousands_separator if it has one";
const OUT_OF_RANGE: Refusal = Refusal::Range("it is out of range");
/// Past any precision, and small enough to write the zeros out.
const MAX_SHIFT: u32 = 2000;

/// A number taken apart. `whole` has no leading zeros, and so may be empty.
struct Digits<'a> {
    negative: bool,
    whole: &'a str,
    fraction: &'a str,
    /// With its `e`.
    exponent: &'a str,
}

#[inline]
pub(super) fn cast<'a>(
    raw: Raw<'a>,
    column: &Column,
    around: &Surroundings,
    out: &'a mut String,
) -> Result<&'a str, Refusal> {
    let (text, typed) = (raw.as_str(), matches!(raw, Raw::Text(_)));
    let is_integer = matches!(column.kind, ColumnType::Int | ColumnType::BigInt);
    if is_integer && is_small_integer(text.as_bytes()) {
        return Ok(text);
    }
    let plain;
    let text = match (column.decimal_separator.unwrap_or('.'), column.thousands_separator) {
        (decimal, thousands) if typed && (decimal != '.' || thousands.is_some()) => {
            plain =
                without_separators(text, decimal, thousands).ok_or(Refusal::Invalid(SEPARATORS))?;
            &plain
        }
        _ => text,
    };
    let digits = Digits::parse(text).ok_or_else(|| why_not(text))?;

    let (precision, scale) = match column.kind {
        ColumnType::Decimal { precision, scale } => (precision as usize, scale as usize),
        ColumnType::Double => return double(&digits, out),
        _ => (19, 0),
    };
    let unsettled =
        typed && column.decimal_separator.is_none() && column.thousands_separator.is_none();
    if unsettled && scale < 3 && (is_integer || around.points_may_group) && digits.may_be_grouped()
    {
        return Err(Refusal::Invalid(POINT_OR_GROUP));
    }
    if digits.exponent.is_empty() {
        fixed(&digits, precision, scale, out)?;
    } else if typed && is_integer {
        return Err(Refusal::Invalid(
            "a spreadsheet may have rounded it; export the digits in full",
        ));
    } else {
        let shifted = digits.without_exponent().ok_or(OUT_OF_RANGE)?;
        fixed(&Digits::parse(&shifted).ok_or(PLAINLY_INVALID)?, precision, scale, out)?;
    }
    match column.kind {
        ColumnType::Int if out.parse::<i32>().is_err() => Err(OUT_OF_RANGE),
        ColumnType::BigInt if out.parse::<i64>().is_err() => Err(OUT_OF_RANGE),
        _ => Ok(out),
    }
}

/// Whether it is canonical already, and fits any integer type.
#[inline]
fn is_small_integer(text: &[u8]) -> bool {
    matches!(text, [b'0'] | [b'1'..=b'9', ..])
        && text.len() <= 9
        && text.iter().all(u8::is_ascii_digit)
}

fn fixed(
    digits: &Digits<'_>,
    precision: usize,
    scale: usize,
    out: &mut String,
) -> Result<(), Refusal> {
    let (fraction, beyond_scale) = digits.fraction.split_at(digits.fraction.len().min(scale));
    if beyond_scale.bytes().any(|digit| digit != b'0') {
        return Err(match scale {
            0 => Refusal::Invalid("it has a fraction"),
            _ => Refusal::Range("it has too many decimal places"),
        });
    }
    if digits.whole.len() > precision - scale {
        return Err(OUT_OF_RANGE);
    }
    Digits { negative: digits.negative && !digits.is_zero(), fraction, ..*digits }.write(out);
    Ok(())
}

fn double<'a>(digits: &Digits<'_>, out: &'a mut String) -> Result<&'a str, Refusal> {
    digits.write(out);
    if digits.exponent.is_empty() && digits.whole.len() <= 15 && digits.fraction.len() <= 300 {
        return Ok(out);
    }
    let value: f64 = out.parse().map_err(|_| PLAINLY_INVALID)?;
    if !value.is_finite() || (value == 0.0 && !digits.is_zero()) {
        return Err(OUT_OF_RANGE);
    }
    let is_integer = digits.fraction.is_empty() && digits.exponent.is_empty();
    if is_integer && format!("{value:.0}") != *out && value.to_string() != *out {
        return Err(Refusal::Range(
            "a double cannot hold this integer exactly; use bigint or decimal",
        ));
    }
    Ok(out)
}

impl<'a> Digits<'a> {
    #[inline]
    fn parse(text: &'a str) -> Option<Digits<'a>> {
        let take_digits =
            |text: &'a str| text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let unsigned = |text: &'a str| text.strip_prefix(['-', '+']).unwrap_or(text);
        let minus = text.strip_prefix('-').or_else(|| text.strip_prefix('−'));
        let (whole, rest) = take_digits(minus.unwrap_or_else(|| unsigned(text)));
        let (fraction, exponent) = rest.strip_prefix('.').map_or(("", rest), take_digits);
        let power = || take_digits(unsigned(exponent.strip_prefix(['e', 'E']).unwrap_or("?")));
        let exponent_is_sound =
            exponent.is_empty() || matches!(power(), (digits, "") if !digits.is_empty());
        let has_digits = !whole.is_empty() || !fraction.is_empty();
        let whole = &whole[whole.bytes().take_while(|digit| *digit == b'0').count()..];
        (has_digits && exponent_is_sound).then_some(Digits {
            negative: minus.is_some(),
            whole,
            fraction,
            exponent,
        })
    }

    fn is_zero(&self) -> bool {
        self.whole.is_empty() && self.fraction.bytes().all(|digit| digit == b'0')
    }

    fn may_be_grouped(&self) -> bool {
        (1..=3).contains(&self.whole.len()) && self.fraction.len() == 3 && self.exponent.is_empty()
    }

    fn without_exponent(&self) -> Option<String> {
        let shift = self.exponent[1..]
            .parse::<i32>()
            .ok()
            .filter(|shift| shift.unsigned_abs() <= MAX_SHIFT)?;
        let Digits { whole, fraction, .. } = self;
        let width = shift.unsigned_abs() as usize;
        let mut text = String::from(if self.negative { "-0" } else { "0" });
        if shift >= 0 {
            let _ = write!(text, "{whole}{fraction:0<width$}");
            text.insert(text.len() - fraction.len().saturating_sub(width), '.');
        } else {
            let _ = write!(text, "{whole:0>width$}{fraction}");
            text.insert(text.len() - fraction.len() - width, '.');
        }
        Some(text)
    }

    #[inline]
    fn write(&self, out: &mut String) {
        if self.negative {
            out.push('-');
        }
        out.push_str(if self.whole.is_empty() { "0" } else { self.whole });
        if !self.fraction.is_empty() {
            out.push('.');
            out.push_str(self.fraction);
        }
        out.push_str(self.exponent);
    }
}

/// Rewrites with a decimal point and no grouping. Groups must be where they belong, so that a
/// decimal mark of the other kind is never swallowed.
fn without_separators(text: &str, decimal: char, thousands: Option<char>) -> Option<String> {
    let (whole, fraction) = text.split_once(decimal).unwrap_or((text, ""));
    let is_separator = |it: char| match thousands {
        Some(' ') => matches!(it, ' ' | '\u{a0}' | '\u{202f}'),
        Some('\'' | '’') => matches!(it, '\'' | '’'),
        other => Some(it) == other,
    };
    let groups: Vec<&str> = whole.split(is_separator).collect();
    let grouped_well = match groups.as_slice() {
        [first, middle @ .., last] => {
            let first = first.trim_start_matches(['-', '+', '−']);
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && last.len() == 3
                // Groups of two are the Indian way.
                && (middle.iter().all(|group| group.len() == 3) || middle.iter().all(|group| group.len() == 2))
        }
        _ => true,
    };
    let whole = groups.concat();
    let point = if text.contains(decimal) { "." } else { "" };
    (grouped_well && !whole.contains('.')).then(|| format!("{whole}{point}{fraction}"))
}

#[cold]
fn why_not(text: &str) -> Refusal {
    let only_digits_and_marks =
        text.chars().all(|it| it.is_ascii_digit() || "-+.,' _’\u{a0}\u{202f}".contains(it));
    let is_marked = text.contains([',', '.', '\'', ' ', '_', '’', '\u{a0}', '\u{202f}']);
    let has_digit = text.contains(|it: char| it.is_ascii_digit());
    if only_digits_and_marks && is_marked && has_digit {
        Refusal::Invalid(SEPARATORS)
    } else {
        PLAINLY_INVALID
    }
}
