//! A column's type, by trying the real casts on its values.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::tally::{Tally, is_held_by_a_double};
use crate::cast::{Raw, Surroundings, Unkept, cast};
use crate::column::{Column, ColumnType};
use crate::json;
use crate::read::NULL_WORDS;
use crate::settings::Format;

/// Day first and month first, for each separator.
const DAY_FORMATS: [[&str; 2]; 3] =
    [["%d/%m/%Y", "%m/%d/%Y"], ["%d.%m.%Y", "%m.%d.%Y"], ["%d-%m-%Y", "%m-%d-%Y"]];
const TIME_FORMATS: [&str; 5] = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"];
/// Wide enough to ask "is it a number at all?".
const ANY_DECIMAL: ColumnType = ColumnType::Decimal { precision: 1000, scale: 500 };
/// With more places, numbers are measurements rather than amounts.
const MAX_DECIMAL_SCALE: usize = 6;
/// A spreadsheet shows a longer whole number with an exponent, and saves it so.
const SPREADSHEET_DIGITS: usize = 11;

pub(super) struct Guess {
    pub(super) column: Column,
    /// Words among the values that mean null, unless the column is text.
    pub(super) null_words: Vec<&'static str>,
    pub(super) remark: Option<String>,
}

pub(super) fn guess(tally: &Tally, format: Format, delimiter: u8) -> Guess {
    let value = |(text, count)| match json::string(text).filter(|_| format == Format::Jsonl) {
        Some(text) => Value { text, is_json: false, count },
        None => Value { text: text.into(), is_json: format == Format::Jsonl, count },
    };
    let (nulls, values): (Vec<_>, Vec<_>) =
        tally.values().map(value).partition(|it| NULL_WORDS.contains(&&*it.text));
    let votes = Votes {
        total: tally.others + values.iter().map(|it| it.count).sum::<u64>(),
        around: Surroundings { points_may_group: delimiter == b';', ..Surroundings::default() },
        values,
    };

    // In JSON, a number that is written as a string is meant as one.
    let may_be_number = format == Format::Csv || votes.is_nearly_all(votes.count(|it| it.is_json));
    let number = || may_be_number.then(|| votes.number())?;
    let found = votes.json(format).or_else(number).or_else(|| votes.flag());
    let found = found.or_else(|| votes.other()).or_else(|| votes.spelled_time());
    let is_there = |word: &&str| nulls.iter().any(|it| it.text == *word);
    let null_words = NULL_WORDS.into_iter().filter(is_there).collect();
    match found.unwrap_or_else(|| Err(votes.near_miss().filter(|_| format == Format::Csv))) {
        Ok(column) => Guess { remark: votes.remark(&column), column, null_words },
        Err(remark) => Guess { column: plain(ColumnType::TEXT), null_words, remark },
    }
}

/// A type, or why the column stays text. `None` leaves it to the next kind.
type Verdict = Option<Result<Column, Option<String>>>;

struct Value<'a> {
    text: Cow<'a, str>,
    is_json: bool,
    count: u64,
}

struct Votes<'a> {
    values: Vec<Value<'a>>,
    total: u64,
    around: Surroundings,
}

impl Value<'_> {
    fn cast(&self, column: &Column, around: &Surroundings) -> Option<String> {
        let raw = if self.is_json { Raw::Json(&self.text) } else { Raw::Text(&self.text) };
        cast(raw, column, around, &mut String::new()).ok().map(str::to_owned)
    }

    fn has_exponent(&self) -> bool {
        self.text.contains(['e', 'E'])
    }
}

impl Votes<'_> {
    fn json(&self, format: Format) -> Verdict {
        let column = plain(ColumnType::Json);
        let is_nested = |it: &Value<'_>| it.text.starts_with(['{', '[']) && self.takes(&column, it);
        let is_json = match format {
            Format::Jsonl => self.values.iter().any(|it| it.is_json && is_nested(it)),
            Format::Csv => self.total > 0 && self.count(is_nested) == self.total,
        };
        is_json.then_some(Ok(column))
    }

    fn number(&self) -> Verdict {
        let spelled = |(decimal_separator, thousands_separator)| Column {
            decimal_separator,
            thousands_separator,
            ..plain(ANY_DECIMAL)
        };
        let spellings = [
            (None, None),
            (Some(','), None),
            (None, Some(',')),
            (Some(','), Some('.')),
            (Some(','), Some(' ')),
        ]
        .map(spelled);
        let counted = spellings.iter().rev().filter(|it| self.fits(it));
        let best = counted.max_by_key(|it| self.fitting(it))?;
        let read = |column| self.values.iter().map(move |it| it.cast(column, &self.around));
        let reads_otherwise =
            |other| self.fitting(other) == self.fitting(best) && !read(other).eq(read(best));
        let is_usual = best.decimal_separator.is_none()
            && best.thousands_separator.is_none()
            && !self.around.points_may_group;
        if !is_usual && spellings.iter().any(reads_otherwise) {
            return Some(Err(Some("numbers like 1,234 or 1.234: to type it, set decimal_separator and thousands_separator".into())));
        }
        let is_code = |it: &Value<'_>| {
            matches!(it.text.as_bytes(), [b'0', b'0'..=b'9', ..] | [b'+', _, _, _, _, _, _, _, ..])
        };
        if self.values.iter().any(is_code) {
            return Some(Err(Some(
                "codes, whose leading zeros or plus sign a number would lose".into(),
            )));
        } else if self.values.iter().any(|it| it.text.parse::<f64>().is_ok_and(f64::is_infinite)) {
            return Some(Err(Some("numbers, but some are infinite".into())));
        }
        let numbers: Vec<_> =
            self.values.iter().zip(read(best)).filter_map(|(it, read)| Some((it, read?))).collect();
        let column = Column { kind: exact_kind(&numbers), ..best.clone() };
        // Such as 1.500, which a column of whole numbers takes to be ambiguous.
        let decided =
            Column { decimal_separator: column.decimal_separator.or(Some('.')), ..column.clone() };
        let column = if self.fitting(&decided) > self.fitting(&column) { decided } else { column };
        let rounded = || Some("long numbers, many of which a spreadsheet has rounded".into());
        Some(if self.fits(&column) { Ok(column) } else { Err(rounded()) })
    }

    /// A rare third answer is no mistake, and a column of `F` alone may well be of women.
    fn flag(&self) -> Verdict {
        let column = plain(ColumnType::Bool);
        let has = |truth| {
            self.values.iter().any(|it| it.cast(&column, &self.around).as_deref() == Some(truth))
        };
        let is_plain =
            self.values.iter().all(|it| it.text.len() > 2) || (has("true") && has("false"));
        (is_plain && self.total > 0 && self.fitting(&column) == self.total).then_some(Ok(column))
    }

    fn other(&self) -> Verdict {
        use ColumnType::{Date, Timestamp, TimestampTz, Uuid};
        // A string of digits is a code, though it may read as a date, and a hash is no UUID.
        if self.is_nearly_all(self.count(|it| it.text.bytes().all(|byte| byte.is_ascii_hexdigit())))
        {
            return None;
        }
        let columns = [Uuid, Date, Timestamp, TimestampTz].map(plain).into_iter().rev();
        columns.filter(|it| self.fits(it)).max_by_key(|it| self.fitting(it)).map(Ok)
    }

    fn spelled_time(&self) -> Verdict {
        let spelled = |day: &str, time: &str| Column {
            formats: vec![format!("{day}{time}")],
            ..plain(if time.is_empty() { ColumnType::Date } else { ColumnType::Timestamp })
        };
        let mut orders = DAY_FORMATS
            .iter()
            .flat_map(|orders| TIME_FORMATS.map(|time| orders.map(|day| spelled(day, time))));
        let Some([day_first, month_first]) =
            orders.find(|both| both.iter().any(|it| self.fits(it)))
        else {
            let advice =
                "months: for each one's first day, set type = \"date\" and format = \"%Y-%m\"";
            return self.fits(&spelled("%Y-%m", "")).then(|| Err(Some(advice.into())));
        };
        Some(match self.fitting(&day_first).cmp(&self.fitting(&month_first)) {
            Ordering::Greater => Ok(day_first),
            Ordering::Less => Ok(month_first),
            Ordering::Equal => Err(Some(format!(
                "day or month first? Set type = \"{}\" and format = {:?} or {:?}",
                day_first.kind, day_first.formats[0], month_first.formats[0]
            ))),
        })
    }

    /// For a text column of which most values are something else.
    fn near_miss(&self) -> Option<String> {
        [(ANY_DECIMAL, "numbers"), (ColumnType::Timestamp, "dates")].into_iter().find_map(
            |(kind, name)| {
                let (fitting, total) = (self.fitting(&plain(kind)), self.total);
                (2 * fitting > total && fitting < total).then(|| {
                    format!("text, as {} of {total} values are no {name}", total - fitting)
                })
            },
        )
    }

    fn remark(&self, column: &Column) -> Option<String> {
        let (misfits, total) = (self.total - self.fitting(column), self.total);
        let unkept = Unkept { nanoseconds: Some(""), ..Unkept::default() };
        let coarse = Surroundings { unkept, ..self.around };
        let is_instant = |digits| {
            let in_this_age =
                |it: &Value<'_>| it.text.len() == digits && it.text.starts_with(['1', '2']);
            column.kind == ColumnType::BigInt && self.count(in_this_age) == total
        };
        let mut units = [(10, "epoch_s"), (13, "epoch_ms"), (16, "epoch_us")].into_iter();
        if column.kind == ColumnType::Json {
            None
        } else if misfits > 0 {
            Some(format!("{misfits} of {total} values do not fit, and will be error rows"))
        } else if column.kind.is_time()
            && self.values.iter().any(|it| it.cast(column, &coarse).is_none())
        {
            Some("finer than PostgreSQL keeps: for that, add cut_to = \"microseconds\"".into())
        } else {
            let (_, unit) = units.find(|(digits, _)| is_instant(*digits))?;
            Some(format!("if these are times, set type = \"timestamptz\" and format = \"{unit}\""))
        }
    }

    fn takes(&self, column: &Column, value: &Value<'_>) -> bool {
        value.cast(column, &self.around).is_some()
    }

    fn count(&self, holds: impl Fn(&Value<'_>) -> bool) -> u64 {
        self.values.iter().filter(|it| holds(it)).map(|it| it.count).sum()
    }

    fn fitting(&self, column: &Column) -> u64 {
        self.count(|it| self.takes(column, it))
    }

    fn fits(&self, column: &Column) -> bool {
        let mut left = self.values.iter().map(|it| it.count).sum::<u64>();
        self.is_nearly_all(left)
            && self.values.iter().filter(|it| !self.takes(column, it)).all(|misfit| {
                left -= misfit.count;
                self.is_nearly_all(left)
            })
    }

    /// A few bad values are what the error table is for, and more than one in a hundred are data.
    fn is_nearly_all(&self, count: u64) -> bool {
        count > 0 && self.total - count <= self.total / 100
    }
}

/// A type that rounds none of these numbers, each with its canonical text.
fn exact_kind(numbers: &[(&Value<'_>, String)]) -> ColumnType {
    let size = |with_exponents: bool| {
        let chosen = numbers.iter().filter(|(it, _)| with_exponents || !it.has_exponent());
        chosen.fold((0, 0), |(digits, scale), (_, text)| {
            let (whole, fraction) = text
                .trim_start_matches('-')
                .split_once('.')
                .unwrap_or((text.trim_start_matches('-'), ""));
            (whole.len().max(digits), fraction.len().max(scale))
        })
    };
    let has_exponent = numbers.iter().any(|(it, _)| it.has_exponent());
    let are_floats = numbers.iter().all(|(_, text)| is_held_by_a_double(text));
    match (size(false), size(true)) {
        // The column refuses the ones with an exponent.
        ((digits, 0), _)
            if has_exponent && digits > SPREADSHEET_DIGITS && (!are_floats || digits > 15) =>
        {
            ColumnType::BigInt
        }
        (_, (..=18, 0)) if !has_exponent => ColumnType::BigInt,
        (_, (_, scale)) if are_floats && (has_exponent || scale > MAX_DECIMAL_SCALE) => {
            ColumnType::Double
        }
        (_, (digits, scale)) => ColumnType::Decimal {
            precision: (digits + scale + 4).clamp(18, 1000) as u32,
            scale: scale as u32,
        },
    }
}

fn plain(kind: ColumnType) -> Column {
    Column::new("", kind)
}
