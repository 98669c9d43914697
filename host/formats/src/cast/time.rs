//! Dates and times. Without a `format`, only spellings that mean one thing are read.

use std::fmt::Write;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::{Pieces, TimeZoneAnnotationKind};
use jiff::tz::{Offset, TimeZone};

use super::terms::{PLAINLY_INVALID, Refusal, Surroundings};
use super::zone::{offset_in, offset_in_named};
use crate::column::{Column, ColumnType};
use crate::logical::{epoch_unit, since_1970};

const UNMISTAKABLE_DATES: [&str; 10] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d %b %Y",
    "%d-%b-%Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%B %d %Y",
];
const UNMISTAKABLE_TIMES: [&str; 5] = ["", " %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p"];
const DEFAULT_FIRST_YEAR: i16 = 1969;

const DAY_OR_MONTH: Refusal = Refusal::Invalid(
    "the day or the month may come first; set the column's format, such as \"%d/%m/%Y\" or \"%m/%d/%Y\"",
);
const TWO_DIGIT_YEAR: Refusal = Refusal::Invalid(
    "its year has two digits; set the column's format with %y, such as \"%d/%m/%y\", and its first_year",
);

#[derive(Debug, Clone, Copy, PartialEq)]
struct Moment {
    local: DateTime,
    offset: Option<Offset>,
}

#[inline]
pub(super) fn cast<'a>(
    text: &'a str,
    column: &Column,
    around: &Surroundings,
    out: &'a mut String,
) -> Result<&'a str, Refusal> {
    if column.kind == ColumnType::Date && column.formats.is_empty() && is_iso_date(text.as_bytes())
    {
        return Ok(text);
    }
    let Moment { mut local, offset } = read(text, column)?;
    if column.cut_to.is_some() {
        local = local.with().nanosecond(0).build().unwrap_or(local);
    }
    if local.year() < 1 {
        return Err(Refusal::Range("its year is before 1"));
    } else if local.second() == 59 && has_leap_second(text, column) {
        return Err(Refusal::Range("a leap second cannot be kept"));
    } else if let Some(why) = around.unkept.nanoseconds.filter(|_| local.nanosecond() != 0) {
        return Err(Refusal::Range(why));
    }
    let _ = match (column.kind, offset, &column.timezone) {
        (ColumnType::TimestampTz, Some(offset), _) => write_with_offset(out, local, offset),
        (ColumnType::TimestampTz, None, Some(zone)) => {
            write_with_offset(out, local, offset_in(&zone.0, local)?)
        }
        (ColumnType::TimestampTz, None, None) => {
            return Err(Refusal::Invalid(
                "it has no offset; set the column's timezone, or use timestamp",
            ));
        }
        (_, Some(_), _) => {
            return Err(Refusal::Invalid("its offset would be lost; use timestamptz"));
        }
        (ColumnType::Date, ..) if local.time() != Time::midnight() => {
            return Err(Refusal::Invalid("its time of day would be lost; use timestamp"));
        }
        (ColumnType::Date, ..) => write!(out, "{}", local.date()),
        _ => write!(out, "{local}"),
    };
    Ok(out)
}

#[inline]
fn is_iso_date(text: &[u8]) -> bool {
    let [a, b, c, d, b'-', e, f, b'-', g, h] = *text else { return false };
    let digits = [a, b, c, d, e, f, g, h].map(|digit| digit.wrapping_sub(b'0'));
    if digits.iter().any(|digit| *digit > 9) {
        return false;
    }
    let pair = |at: usize| (digits[at] * 10 + digits[at + 1]) as i8;
    let year = i16::from(pair(0)) * 100 + i16::from(pair(2));
    year > 0 && Date::new(year, pair(4), pair(6)).is_ok()
}

fn read(text: &str, column: &Column) -> Result<Moment, Refusal> {
    if column.formats.is_empty() { unmistakable(text) } else { declared(text, column) }
}

/// The parser takes second 60 for 59. Whether a `60` is the second shows when it is changed.
fn has_leap_second(text: &str, column: &Column) -> bool {
    let is_count =
        text.parse::<i128>().is_ok() && column.formats.iter().any(|it| epoch_unit(it).is_some());
    !is_count
        && text.match_indices("60").any(|(at, _)| {
            let changed = [&text[..at], "58", &text[at + 2..]].concat();
            read(&changed, column).is_ok_and(|moment| moment.local.second() == 58)
        })
}

fn write_with_offset(out: &mut String, local: DateTime, offset: Offset) -> std::fmt::Result {
    let (sign, seconds) = (if offset.is_negative() { '-' } else { '+' }, offset.seconds().abs());
    match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
        (0, 0, 0) => write!(out, "{local}Z"),
        (hours, minutes, 0) => write!(out, "{local}{sign}{hours:02}:{minutes:02}"),
        (hours, minutes, seconds) => {
            write!(out, "{local}{sign}{hours:02}:{minutes:02}:{seconds:02}")
        }
    }
}

fn unmistakable(text: &str) -> Result<Moment, Refusal> {
    let has_year = || text.as_bytes().windows(4).any(|run| run.iter().all(u8::is_ascii_digit));
    let spelled = || {
        let formats = UNMISTAKABLE_DATES
            .iter()
            .filter(|date| BrokenDownTime::parse_prefix(date, text).is_ok());
        let mut formats =
            formats.flat_map(|date| UNMISTAKABLE_TIMES.map(|time| format!("{date}{time}")));
        formats.find_map(|format| with_format(text, &format, DEFAULT_FIRST_YEAR).ok())
    };
    iso(text).unwrap_or_else(|| has_year().then(spelled).flatten().ok_or_else(|| why_not(text)))
}

fn iso(text: &str) -> Option<Result<Moment, Refusal>> {
    let respelled;
    let text = match text.rsplit_once(' ') {
        Some((local, "UTC" | "GMT" | "Z")) => {
            respelled = format!("{local}Z");
            &respelled
        }
        Some((local, offset)) if offset.starts_with(['+', '-']) => {
            respelled = format!("{local}{offset}");
            &respelled
        }
        _ => text,
    };
    let pieces = Pieces::parse(text).ok()?;
    let local = pieces.date().to_datetime(pieces.time().unwrap_or(Time::midnight()));
    let offset =
        match (pieces.to_numeric_offset(), pieces.time_zone_annotation().map(|it| it.kind())) {
            (None, Some(TimeZoneAnnotationKind::Named(zone))) => {
                offset_in_named(zone.as_str(), local).map(Some)
            }
            (None, Some(_)) => return None,
            (offset, _) => Ok(offset),
        };
    Some(offset.map(|offset| Moment { local, offset }))
}

/// Formats that disagree make a value ambiguous; the first does not win.
fn declared(text: &str, column: &Column) -> Result<Moment, Refusal> {
    let mut found = Err(Refusal::Invalid("it does not match the column's format"));
    for format in &column.formats {
        let read = match epoch_unit(format) {
            Some(unit) => from_epoch(text, unit, column.kind),
            None => with_format(text, format, column.first_year.unwrap_or(DEFAULT_FIRST_YEAR)),
        };
        match (read, &found) {
            (Ok(this), Ok(other)) if this != *other => {
                return Err(Refusal::Invalid(
                    "the column's formats read it in two ways; keep one of them",
                ));
            }
            (Ok(this), _) => found = Ok(this),
            (Err(telling), Err(_)) if telling != PLAINLY_INVALID => found = Err(telling),
            (Err(_), _) => {}
        }
    }
    found
}

/// A schema may have given the unit already, so a time in ISO 8601 is read as well.
fn from_epoch(text: &str, unit: i128, kind: ColumnType) -> Result<Moment, Refusal> {
    let Ok(count) = text.parse() else { return iso(text).unwrap_or(Err(PLAINLY_INVALID)) };
    let local = since_1970(count, unit)
        .ok_or(Refusal::Range("it is past the year 9999; is its unit right?"))?;
    Ok(Moment { local, offset: (kind == ColumnType::TimestampTz).then_some(Offset::UTC) })
}

fn with_format(text: &str, format: &str, first_year: i16) -> Result<Moment, Refusal> {
    let parts = BrokenDownTime::parse(format, text).map_err(|_| PLAINLY_INVALID)?;
    complete(parts, text, format, first_year).map_err(|_| PLAINLY_INVALID)?
}

fn complete(
    mut parts: BrokenDownTime,
    text: &str,
    format: &str,
    first_year: i16,
) -> Result<Result<Moment, Refusal>, jiff::Error> {
    if let Some(instant) = parts.timestamp() {
        let sign = if text.starts_with('-') { -1 } else { 1 };
        let fraction = SignedDuration::new(0, sign * parts.subsec_nanosecond().unwrap_or(0));
        let local = Offset::UTC.to_datetime(instant).checked_add(fraction)?;
        return Ok(Ok(Moment { local, offset: Some(Offset::UTC) }));
    }
    match parts.year() {
        Some(year) if format.contains("%y") || format.contains("%D") => {
            parts.set_year(Some(first_year + (year - first_year).rem_euclid(100)))?;
        }
        Some(year) if year < 1000 && !text.contains(&format!("{year:04}")) => {
            return Ok(Err(TWO_DIGIT_YEAR));
        }
        _ => {}
    }
    // A format may leave out the day, or the day and the month.
    if parts.day().is_none() && parts.day_of_year().is_none() && parts.weekday().is_none() {
        parts.set_month(parts.month().or(Some(1)))?;
        parts.set_day(Some(1))?;
    }
    let local = parts.to_datetime()?;
    let offset = match (parts.offset(), parts.iana_time_zone()) {
        (None, Some(zone)) => offset_in_named(zone, local).map(Some),
        (offset, _) => Ok(offset),
    };
    Ok(offset.map(|offset| Moment { local, offset }))
}

/// A format must read back what it writes, which catches `DD/MM/YYYY`, and `%M` for `%m`.
pub(crate) fn check_format(format: &str) -> Result<(), String> {
    if format.starts_with("epoch") {
        let unknown = || {
            format!(
                "expected epoch_days, epoch_s, epoch_ms, epoch_us or epoch_ns, and not `{format}`"
            )
        };
        return epoch_unit(format).map(drop).ok_or_else(unknown);
    }
    let sample = Offset::UTC.to_timestamp(jiff::civil::date(2001, 11, 23).at(16, 5, 6, 0));
    let sample = sample.map(|instant| instant.to_zoned_datetime(TimeZone::UTC));
    let written = sample.and_then(|sample| jiff::fmt::strtime::format(format, &sample));
    let read = written.ok().and_then(|text| with_format(&text, format, DEFAULT_FIRST_YEAR).ok());
    match read.map(|it| (it.local.year(), it.local.month(), it.local.day(), it.local.hour())) {
        Some((2001, 11, 23, 16 | 0) | (2001, 11 | 1, 1, 0)) if !reads_a_field_twice(format) => {
            Ok(())
        }
        _ => Err(format!(
            "`{format}` cannot read a date; write it with %Y (year), %m (month), %d (day), %H (hour), %M (minute), %S and %z, each at most once"
        )),
    }
}

/// The later one would win, as where `%H:%m` has the month for the minute.
fn reads_a_field_twice(format: &str) -> bool {
    let fields = |specifier: &str| match specifier.chars().find(char::is_ascii_alphabetic) {
        Some('Y' | 'y') => "Y",
        Some('m' | 'b' | 'B' | 'h') => "m",
        Some('d' | 'e') => "d",
        Some('H' | 'I' | 'k' | 'l') => "H",
        Some('M') => "M",
        Some('S') => "S",
        Some('F' | 'D') => "Ymd",
        Some('R') => "HM",
        Some('T') => "HMS",
        Some('s') => "YmdHMS",
        _ => "",
    };
    let fields: String = format.replace("%%", "").split('%').skip(1).map(fields).collect();
    fields.chars().any(|field| fields.matches(field).count() > 1)
}

#[cold]
fn why_not(text: &str) -> Refusal {
    let date = text.split([' ', 'T']).next().unwrap_or_default();
    let parts: Vec<&str> = date.split(['/', '.', '-']).collect();
    let is_number =
        |part: &&str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    match parts.iter().map(|part| part.len()).collect::<Vec<_>>()[..] {
        _ if !parts.first().is_some_and(is_number) => PLAINLY_INVALID,
        [1 | 2, 1 | 2, 4] => DAY_OR_MONTH,
        [1 | 2, 1..=3, 2] => TWO_DIGIT_YEAR,
        [(5..)] if text.bytes().all(|byte| byte.is_ascii_digit()) => Refusal::Invalid(
            "if it counts from 1970, set the column's format to epoch_days, epoch_s, epoch_ms or epoch_us",
        ),
        [4, 1 | 2, 1 | 2] => Refusal::Invalid("there is no such day or time"),
        _ => Refusal::Invalid("expected ISO 8601, or set the column's format"),
    }
}
