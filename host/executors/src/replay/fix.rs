//! Changes to columns, made to each record that a replay sends.

use std::collections::BTreeMap;
use std::fmt;

use regex_lite::Regex;
use remand::Row;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::section::Section;

/// A change to one column. The fixes of one column are made in order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fix {
    /// The column's name in the config.
    pub column: String,
    /// What becomes of its value.
    #[serde(flatten)]
    pub op: Op,
}

/// What becomes of a value. `builtin:rules` has the same, with the same regular expressions.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Op {
    /// It becomes another.
    Set {
        /// As it would stand in the record.
        value: String,
    },
    /// It becomes null.
    SetNull,
    /// Each match of a regular expression is replaced.
    Replace {
        /// The regular expression.
        pattern: String,
        /// In it, `${1}` is the first group, and `$$` a dollar sign.
        with: String,
    },
    /// It loses the white space at its ends.
    Trim,
    /// Its letters become lower case.
    Lowercase,
    /// Its letters become upper case.
    Uppercase,
}

impl fmt::Display for Fix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let column = &self.column;
        match &self.op {
            Op::Set { value } => write!(f, "set {column} to `{value}`"),
            Op::SetNull => write!(f, "make {column} null"),
            Op::Replace { pattern, with } => {
                write!(f, "replace `{pattern}` with `{with}` in {column}")
            }
            Op::Trim => write!(f, "trim {column}"),
            Op::Lowercase => write!(f, "make {column} lower case"),
            Op::Uppercase => write!(f, "make {column} upper case"),
        }
    }
}

/// From a value, or null, to the next.
type Step = Box<dyn Fn(Option<String>) -> Option<String>>;

impl Fix {
    /// Refuses a pattern that is not a regular expression, or a replacement that names no group of it.
    pub fn check(&self) -> Result<()> {
        self.step().map(drop)
    }

    fn step(&self) -> Result<Step> {
        fn on_text(change: impl Fn(&str) -> String + 'static) -> Step {
            Box::new(move |value| value.as_deref().map(&change))
        }
        Ok(match self.op.clone() {
            Op::Set { value } => Box::new(move |_| Some(value.clone())),
            Op::SetNull => Box::new(|_| None),
            Op::Replace { pattern, with } => {
                let regex = Regex::new(&pattern).map_err(|why| {
                    Error::Mismatch(format!("`{pattern}` is not a regular expression: {why}"))
                })?;
                check_groups(&regex, &with)?;
                on_text(move |text| regex.replace_all(text, &with).into_owned())
            }
            Op::Trim => on_text(|text| text.trim().to_owned()),
            Op::Lowercase => on_text(str::to_lowercase),
            Op::Uppercase => on_text(str::to_uppercase),
        })
    }
}

/// A group that does not exist would be replaced with nothing, and `$10` would lose a digit.
fn check_groups(regex: &Regex, with: &str) -> Result<()> {
    let is_in_name = |it: char| it.is_ascii_alphanumeric() || it == '_';
    let references = with.split("$$").flat_map(|part| part.split('$').skip(1));
    let mut names = references.filter_map(|rest| match rest.strip_prefix('{') {
        Some(braced) => braced.split_once('}').map(|(name, _)| name),
        None => rest.split(|it| !is_in_name(it)).next().filter(|name| !name.is_empty()),
    });
    let exists = |name: &str| match name.parse::<usize>() {
        Ok(number) => number < regex.captures_len(),
        Err(_) => regex.capture_names().any(|it| it == Some(name)),
    };
    names.find(|name| !exists(name)).map_or(Ok(()), |name| {
        Err(Error::Mismatch(format!(
            "the pattern has no group `{name}`; write ${{1}} for its first, and $$ for a dollar sign"
        )))
    })
}

/// The fixes of each column, by its index.
pub(super) struct Fixes(BTreeMap<usize, OfColumn>);

#[derive(Default)]
struct OfColumn {
    name: String,
    steps: Vec<Step>,
    /// Whether the result is the same whatever the value was.
    is_constant: bool,
}

impl Fixes {
    pub(super) fn new(section: &Section, fixes: &[Fix]) -> Result<Fixes> {
        let mut columns = BTreeMap::<_, OfColumn>::new();
        for fix in fixes {
            let column = columns.entry(section.column(&fix.column)?).or_default();
            column.name.clone_from(&fix.column);
            column.steps.push(fix.step()?);
            column.is_constant |= matches!(fix.op, Op::Set { .. } | Op::SetNull);
        }
        Ok(Fixes(columns))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each column's index and new value. `original` is `None` if it is not known.
    ///
    /// To repeat a replay must not change a value twice, nor undo a person's correction.
    pub(super) fn new_values(
        &self,
        row: &Row,
        current: &[Option<String>],
        original: Option<&[Option<String>]>,
    ) -> Vec<(usize, Option<String>)> {
        let new_value = |(&index, column): (&usize, &OfColumn)| {
            let fixed = |value| column.steps.iter().fold(value, |value, step| step(value));
            let (current, original) = (&current[index], original.map(|values| &values[index]));
            let is_untouched = original == Some(current);
            let failed = row.columns.iter().find(|it| it.name == column.name && !it.truncated);
            // A row has null as an empty text.
            let failed = failed.and_then(|it| it.value.clone()).filter(|it| !it.is_empty());
            let old = match failed {
                _ if column.is_constant => None,
                _ if is_untouched => current.clone(),
                _ if original.is_some_and(|it| fixed(it.clone()) == *current) => return None,
                // A correction that has not been tried is not what failed.
                Some(failed) => Some(failed),
                None => return None,
            };
            Some((index, fixed(old)))
        };
        self.0.iter().filter_map(new_value).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replacement_names_only_groups_that_exist() {
        let regex = Regex::new(r"(\d)(?<cents>\d)").unwrap();
        let is_sound = |with| check_groups(&regex, with).is_ok();
        assert!(["$1.$2", "${1}0", "$cents", "$$9", "$", "$ 1", ""].into_iter().all(is_sound));
        assert!(!["$10", "$3", "$1a", "${euros}", "$$$9"].into_iter().any(is_sound));
    }
}
