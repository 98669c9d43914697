//! A column's type, by trying the real casts on its values.

use crate::cast::{Raw, Surroundings, cast};
use crate::column::{Column, ColumnType};
use crate::json;
use crate::settings::Format;

const NULL_WORDS: [&str; 12] =
    ["\\N", "NULL", "null", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "None", "-", "?"];
/// Day first and month first, for each separator.
const DAY_FORMATS: [[&str; 2]; 3] =
    [["%d/%m/%Y", "%m/%d/%Y"], ["%d.%m.%Y", "%m.%d.%Y"], ["%d-%m-%Y", "%m-%d-%Y"]];
const TIME_FORMATS: [&str; 4] = ["", " %H:%M", " %H:%M:%S", " %I:%M %p"];
/// Wide enough to ask "is it a number at all?".
const ANY_DECIMAL: ColumnType = ColumnType::Decimal { precision: 60, scale: 30 };
const MAX_DECIMAL_SCALE: usize = 6;

pub(super) struct Guess {
    pub(super) column: Column,
    /// Words among the values that may mean null.
    pub(super) null_words: Vec<&'static str>,
    pub(super) remark: Option<String>,
}

impl Guess {
    /// The column's further keys, as TOML.
    pub(super) fn options(&self) -> String {
        let Column { formats, decimal_separator, thousands_separator, .. } = &self.column;
        let option = |key, value: Option<String>| {
            value.map(|value| format!(", {key} = {value:?}")).unwrap_or_default()
        };
        option("format", formats.first().cloned())
            + &option("decimal_separator", decimal_separator.map(String::from))
            + &option("thousands_separator", thousands_separator.map(String::from))
    }
}

pub(super) fn guess(values: &[String], format: Format, delimiter: u8) -> Guess {
    let strings: Vec<_> = values
        .iter()
        .map(|value| json::string(value).filter(|_| format == Format::Jsonl))
        .collect();
    let raws = values.iter().zip(&strings).map(|(value, string)| match (string, format) {
        (Some(string), _) => Raw::Text(string),
        (None, Format::Jsonl) => Raw::Json(value),
        (None, Format::Csv) => Raw::Text(value),
    });
    let (nulls, values): (Vec<Raw<'_>>, Vec<Raw<'_>>) =
        raws.partition(|raw| NULL_WORDS.contains(&raw.as_str()));
    let votes = Votes {
        values: &values,
        around: Surroundings { points_may_group: delimiter == b';', ..Surroundings::default() },
    };

    // In JSON, a number that is written as a string is meant as one.
    let may_be_number =
        format == Format::Csv || votes.is_nearly_all(|raw| matches!(raw, Raw::Json(_)));
    let number = || may_be_number.then(|| votes.number())?;
    let found =
        votes.json().or_else(number).or_else(|| votes.other()).or_else(|| votes.spelled_time());
    match found.unwrap_or(Err(None)) {
        Ok(column) => {
            let misfits = values.len() - votes.fitting(&column).count();
            let null_words =
                NULL_WORDS.into_iter().filter(|word| nulls.iter().any(|raw| raw.as_str() == *word));
            let remark =
                (misfits > 0).then(|| format!("{misfits} of {} values do not fit", values.len()));
            Guess { column, null_words: null_words.collect(), remark }
        }
        Err(remark) => Guess {
            column: plain(ColumnType::Text { max_chars: None }),
            null_words: Vec::new(),
            remark,
        },
    }
}

/// A type, or why the column stays text. `None` leaves it to the next kind.
type Verdict = Option<Result<Column, Option<String>>>;

struct Votes<'a> {
    values: &'a [Raw<'a>],
    around: Surroundings,
}

impl Votes<'_> {
    fn json(&self) -> Verdict {
        let column = plain(ColumnType::Json);
        (self.is_nearly_all(|raw| raw.as_str().starts_with(['{', '['])) && self.fits(&column))
            .then_some(Ok(column))
    }

    fn number(&self) -> Verdict {
        let spelled = |decimal, thousands| Column {
            decimal_separator: decimal,
            thousands_separator: thousands,
            ..plain(ANY_DECIMAL)
        };
        let spellings = [
            (None, None),
            (Some(','), None),
            (None, Some(',')),
            (Some(','), Some('.')),
            (Some(','), Some(' ')),
        ];
        let spellings = spellings.map(|(decimal, thousands)| spelled(decimal, thousands));
        let best = spellings
            .iter()
            .rev()
            .filter(|it| self.fits(it))
            .max_by_key(|it| self.fitting(it).count())?;
        let numbers: Vec<String> = self.fitting(best).collect();
        let reads_otherwise = |other: &Column| {
            self.fitting(other).count() == numbers.len()
                && !self.fitting(other).eq(numbers.iter().cloned())
        };
        let is_usual = best.decimal_separator.is_none()
            && best.thousands_separator.is_none()
            && !self.around.points_may_group;
        if !is_usual && spellings.iter().any(reads_otherwise) {
            return Some(Err(Some("numbers like 1,234 or 1.234: to type it, set decimal_separator and thousands_separator".into())));
        }
        let is_code = |raw: &Raw<'_>| {
            matches!(
                raw.as_str().as_bytes(),
                [b'0', b'0'..=b'9', ..] | [b'+', _, _, _, _, _, _, _, ..]
            )
        };
        if self.values.iter().any(is_code) {
            return Some(Err(Some(
                "codes: a number would lose their leading zeros or plus".into(),
            )));
        }

        let typed = |kind| Column { kind, ..best.clone() };
        let parts = || numbers.iter().map(|number| number.split_once('.').unwrap_or((number, "")));
        let (digits, scale) = parts().fold((0, 0), |(digits, scale), (whole, fraction)| {
            (whole.len().max(digits), fraction.len().max(scale))
        });
        let has_exponent = self
            .values
            .iter()
            .any(|raw| raw.as_str().contains(['e', 'E']) && raw.as_str().parse::<f64>().is_ok());
        Some(Ok(typed(match scale {
            0 if digits <= 18 && !has_exponent => ColumnType::BigInt,
            _ if has_exponent || (scale > MAX_DECIMAL_SCALE && digits <= 15) => ColumnType::Double,
            _ => ColumnType::Decimal {
                precision: (digits + scale + 4).max(18) as u32,
                scale: scale as u32,
            },
        })))
    }

    fn other(&self) -> Verdict {
        use ColumnType::{Bool, Date, Timestamp, TimestampTz, Uuid};
        // A string of digits is a code, though it may read as a date.
        if self.is_nearly_all(|raw| raw.as_str().bytes().all(|byte| byte.is_ascii_digit())) {
            return None;
        }
        let columns = [Bool, Uuid, Date, Timestamp, TimestampTz].map(plain).into_iter().rev();
        columns.filter(|it| self.fits(it)).max_by_key(|it| self.fitting(it).count()).map(Ok)
    }

    fn spelled_time(&self) -> Verdict {
        let spelled = |day: &str, time: &str| Column {
            formats: vec![format!("{day}{time}")],
            ..plain(if time.is_empty() { ColumnType::Date } else { ColumnType::Timestamp })
        };
        let orders = DAY_FORMATS
            .iter()
            .flat_map(|orders| TIME_FORMATS.map(|time| orders.map(|day| spelled(day, time))));
        let Some([day_first, month_first]) =
            orders.into_iter().find(|both| both.iter().any(|it| self.fits(it)))
        else {
            return Some(spelled("%Y-%m", "")).filter(|months| self.fits(months)).map(Ok);
        };
        Some(match self.fitting(&day_first).count().cmp(&self.fitting(&month_first).count()) {
            std::cmp::Ordering::Greater => Ok(day_first),
            std::cmp::Ordering::Less => Ok(month_first),
            std::cmp::Ordering::Equal => Err(Some(format!(
                "day or month first? Set type = \"{}\" and format = {:?} or {:?}",
                day_first.kind, day_first.formats[0], month_first.formats[0]
            ))),
        })
    }

    fn fitting<'a>(&'a self, column: &'a Column) -> impl Iterator<Item = String> + 'a {
        self.values.iter().filter_map(|raw| {
            cast(*raw, column, &self.around, &mut String::new()).ok().map(str::to_owned)
        })
    }

    fn fits(&self, column: &Column) -> bool {
        self.is_nearly_all(|raw| cast(*raw, column, &self.around, &mut String::new()).is_ok())
    }

    /// A few bad values are what the error table is for: one in ten, or more of a small sample.
    fn is_nearly_all(&self, holds: impl Fn(&Raw<'_>) -> bool) -> bool {
        let allowed = (self.values.len() / 10).max((self.values.len() / 3).min(3));
        !self.values.is_empty()
            && self.values.iter().filter(|raw| !holds(raw)).nth(allowed).is_none()
    }
}

fn plain(kind: ColumnType) -> Column {
    Column::new("", kind)
}
