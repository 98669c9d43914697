//! An example of a retry with edits: "n/a" becomes null, and "1.234,50" becomes 1234.50.

use std::time::Duration;

use remand_policy::{Backoff, Class, Column, Decision, Failure, Policy, export_policy};

#[derive(serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Repair {
    /// Words that mean "no value", in any case.
    null_words: Vec<String>,
}

impl Default for Repair {
    fn default() -> Self {
        Repair { null_words: vec!["n/a".into()] }
    }
}

impl Policy for Repair {
    fn decide(&self, failure: &Failure) -> Decision {
        match failure.class() {
            Class::Data => self.repair(failure).unwrap_or_else(Decision::record),
            Class::Transient => Decision::retry(Backoff::exponential(Duration::from_millis(100))),
            Class::Fatal => Decision::escalate("needs a person"),
        }
    }
}

impl Repair {
    /// A retry, if every column at fault can be repaired.
    fn repair(&self, failure: &Failure) -> Option<Decision> {
        if !failure.accepts_edits() || failure.code() != "cast.invalid" {
            return None;
        }
        let retry = Decision::retry(Backoff::NONE).because("repaired a known spelling");
        failure.columns().try_fold(retry, |retry, column| self.edit(retry, column))
    }

    fn edit(&self, retry: Decision, column: Column<'_>) -> Option<Decision> {
        let value = column.value().trim();
        if column.is_truncated() {
            None
        } else if self.null_words.iter().any(|word| word.eq_ignore_ascii_case(value)) {
            Some(retry.set_null(column.name()))
        } else {
            Some(retry.set(column.name(), with_decimal_point(value)?))
        }
    }
}

/// Rewrites a number that has a decimal comma. "1,234" is left alone: it may be a thousand.
fn with_decimal_point(value: &str) -> Option<String> {
    let (whole, fraction) = value.split_once(',')?;
    let digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let mut groups = whole.strip_prefix('-').unwrap_or(whole).split('.');
    let well_formed = digits(fraction)
        && groups.next().is_some_and(digits)
        && groups.all(|group| group.len() == 3 && digits(group));
    let ambiguous = fraction.len() == 3 && !whole.contains('.');
    (well_formed && !ambiguous).then(|| format!("{}.{fraction}", whole.replace('.', "")))
}

export_policy!(Repair);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unmistakable_decimal_comma_is_rewritten() {
        assert_eq!(with_decimal_point("1.234,50").as_deref(), Some("1234.50"));
        assert_eq!(with_decimal_point("-3,5").as_deref(), Some("-3.5"));
        for value in ["1,234", "1.23,4", "1,2,3", "a,1", ",5"] {
            assert_eq!(with_decimal_point(value), None, "{value}");
        }
    }

    #[test]
    fn one_hopeless_column_records_the_whole_record() {
        let failure = Failure::builder(Class::Data, "cast.invalid").column("a", "N/A");
        assert_eq!(Repair::default().decide(&failure.build()).edits().len(), 1);
        let failure = failure.column("b", "soon").build();
        assert_eq!(Repair::default().decide(&failure), Decision::record());
    }
}
