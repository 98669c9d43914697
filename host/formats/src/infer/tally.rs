//! All of a column's values, in bounded memory: the first distinct ones as they are, and then one of
//! each shape.

use std::collections::HashMap;

use serde::de::IgnoredAny;

use crate::read::NULL_WORDS;

/// No number or time is longer.
const MAX_VALUE: usize = 200;
const MAX_DISTINCT: usize = 2000;
const MAX_SHAPES: usize = 2000;

#[derive(Debug, Clone, Default)]
pub(super) struct Tally {
    distinct: HashMap<String, u64>,
    by_shape: HashMap<String, (String, u64)>,
    /// Values that only a text column would take.
    pub(super) others: u64,
}

impl Tally {
    /// `value` is a CSV field or JSON as it was written, and is not empty.
    pub(super) fn add(&mut self, mut value: &str) {
        if value.len() > MAX_VALUE {
            let is_json =
                value.starts_with(['{', '[']) && serde_json::from_str::<IgnoredAny>(value).is_ok();
            if !is_json {
                self.others += 1;
                return;
            }
            value = "[]";
        }
        if let Some(count) = self.distinct.get_mut(value) {
            *count += 1;
        } else if self.distinct.len() < MAX_DISTINCT
            || NULL_WORDS.contains(&value.trim_matches('"'))
        {
            self.distinct.insert(value.to_owned(), 1);
        } else {
            let shape = shape(value);
            let has_room = self.by_shape.len() < MAX_SHAPES || self.by_shape.contains_key(&shape);
            match has_room {
                true => self.by_shape.entry(shape).or_insert_with(|| (value.to_owned(), 0)).1 += 1,
                false => self.others += 1,
            }
        }
    }

    /// Each with how many it stands for.
    pub(super) fn values(&self) -> impl Iterator<Item = (&str, u64)> {
        let distinct = self.distinct.iter().map(|(value, count)| (value.as_str(), *count));
        distinct.chain(self.by_shape.values().map(|(value, count)| (value.as_str(), *count)))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.distinct.is_empty() && self.others == 0
    }
}

/// All that a type depends on: the marks, the lengths, a leading zero, and whether a float holds it.
fn shape(value: &str) -> String {
    let text = value.trim_matches('"');
    if text.starts_with(['{', '[']) {
        return format!("json {}", serde_json::from_str::<IgnoredAny>(text).is_ok());
    } else if uuid::Uuid::try_parse(text).is_ok() {
        return format!("uuid {}", text.len());
    }
    // Whether the day or the month comes first shows only in their digits.
    let is_day_and_month = ['/', '.', '-']
        .iter()
        .any(|mark| text.chars().take(6).filter(|it| it == mark).count() == 2);
    let kept = if is_day_and_month { 5 } else { usize::from(text.starts_with('0')) };
    let mut shape = String::from(if value.starts_with('"') { "\"" } else { "" });
    for (place, next) in text.chars().enumerate() {
        match next {
            _ if place < kept || next == 'e' || next == 'E' => shape.push(next),
            '0'..='9' => shape.push('9'),
            _ if !next.is_alphabetic() => shape.push(next),
            _ if !shape.ends_with('a') => shape.push('a'),
            _ => {}
        }
    }
    if text.len() > 15 && !is_held_by_a_double(text) {
        shape.push('!');
    }
    shape
}

/// Whether a number's digits come back from the nearest `f64`.
pub(super) fn is_held_by_a_double(number: &str) -> bool {
    let digits = |text: &str| {
        let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['-', '+', '.'], "").trim_matches('0').to_owned()
    };
    let (Ok(float), given) = (number.parse::<f64>(), digits(number)) else { return false };
    let places = given.len().saturating_sub(1);
    float.is_finite()
        && [format!("{float:e}"), format!("{float:.places$e}")].iter().any(|it| digits(it) == given)
}
