//! `builtin:rules`: ordered rules in the table's settings, for those who want no Rust.

mod rewrite;

use std::collections::BTreeMap;
use std::time::Duration;

use remand_policy::{
    Backoff, Class, Column, Decision, DecisionKind, Failure, Policy, Severity, export_policy,
    matches_pattern,
};
use serde::Deserialize;

use self::rewrite::Rewrite;

const DEFAULT_BACKOFF: Duration = Duration::from_millis(100);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rules {
    rules: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    class: Option<Class>,
    code: Option<String>,
    stage: Option<String>,
    column: Option<String>,
    value: Option<String>,
    shape: Option<String>,
    #[serde(default)]
    attributes: BTreeMap<String, String>,
    min_attempt: Option<u32>,
    max_attempt: Option<u32>,

    decide: DecisionKind,
    reason: Option<String>,
    keep_bytes: Option<usize>,
    severity: Option<Severity>,
    backoff: Option<Delay>,
    max_backoff: Option<Delay>,
    #[serde(default)]
    set: BTreeMap<String, String>,
    #[serde(default)]
    set_null: Vec<String>,
    #[serde(default)]
    rewrite: Vec<Rewrite>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
struct Delay(Duration);

impl TryFrom<String> for Delay {
    type Error = String;

    fn try_from(text: String) -> Result<Delay, String> {
        let parsed = humantime::parse_duration(&text);
        parsed
            .map(Delay)
            .map_err(|_| format!("`{text}` is not a duration; write \"100ms\" or \"2s\""))
    }
}

impl Policy for Rules {
    fn check(&self) -> Result<(), String> {
        let mut rules = self.rules.iter().enumerate();
        rules.try_for_each(|(at, rule)| rule.check().map_err(|why| format!("rules[{at}]: {why}")))
    }

    fn decide(&self, failure: &Failure) -> Decision {
        match self.rules.iter().enumerate().find(|(_, rule)| rule.matches(failure)) {
            Some((index, rule)) if rule.edits() => {
                self.with_other_rewrites(rule.decision(index, failure), failure)
            }
            Some((index, rule)) => rule.decision(index, failure),
            None => match failure.class() {
                Class::Data => Decision::record(),
                Class::Transient => Decision::retry(Backoff::exponential(DEFAULT_BACKOFF)),
                Class::Fatal => Decision::escalate(""),
            },
        }
    }
}

impl Rules {
    /// A rewrite gets no second attempt, so one record's bad columns are all rewritten at once.
    fn with_other_rewrites(&self, mut retry: Decision, failure: &Failure) -> Decision {
        for rule in self.rules.iter().filter(|it| !it.rewrite.is_empty() && it.matches(failure)) {
            for (column, new) in rule.rewritten(failure) {
                if retry.edits().iter().all(|edit| edit.field() != column) {
                    retry = retry.set(column, new);
                }
            }
        }
        retry
    }
}

impl Rule {
    fn check(&self) -> Result<(), &'static str> {
        let paces = self.backoff.is_some() || self.max_backoff.is_some();
        if self.decide != DecisionKind::Retry && (paces || self.edits()) {
            return Err("backoff, max_backoff, set, set_null and rewrite need decide = \"retry\"");
        }
        self.rewrite.iter().try_for_each(Rewrite::check)
    }

    fn matches(&self, failure: &Failure) -> bool {
        // A later attempt may fail on what a rewrite has made, which must not be rewritten again.
        let first = self.min_attempt.unwrap_or(1);
        let last = if self.rewrite.is_empty() { u32::MAX } else { first };
        let attempts = first..=self.max_attempt.unwrap_or(last);
        let any_column = self.column.is_none() && self.value.is_none() && self.shape.is_none();
        self.class.is_none_or(|class| class == failure.class())
            && attempts.contains(&failure.attempt())
            && allows(&self.code, failure.code())
            && allows(&self.stage, failure.stage())
            && (any_column || self.columns(failure).next().is_some())
            && self.attributes.iter().all(|(key, pattern)| {
                failure.attribute(key).is_some_and(|value| matches_pattern(pattern, value))
            })
            // A value that stays as it is would only fail again.
            && (self.rewrite.is_empty() || self.rewritten(failure).next().is_some())
    }

    /// The columns at fault that this rule is about.
    fn columns<'a>(&'a self, failure: &'a Failure) -> impl Iterator<Item = Column<'a>> {
        failure.columns().filter(|it| {
            allows(&self.column, it.name())
                && allows(&self.value, it.value())
                && self.shape.as_ref().is_none_or(|shape| *shape == it.shape())
        })
    }

    /// Those of them that `rewrite` changes, with their new values.
    fn rewritten<'a>(&'a self, failure: &'a Failure) -> impl Iterator<Item = (&'a str, String)> {
        self.columns(failure).filter(|it| !it.is_truncated()).filter_map(|column| {
            let (name, old) = (column.name(), column.value());
            let new = self.rewrite.iter().fold(old.to_owned(), |it, step| step.apply(name, it));
            (new != old).then_some((name, new))
        })
    }

    fn edits(&self) -> bool {
        !self.set.is_empty() || !self.set_null.is_empty() || !self.rewrite.is_empty()
    }

    fn decision(&self, index: usize, failure: &Failure) -> Decision {
        let reason = self.reason.clone().unwrap_or_else(|| format!("rules[{index}]"));
        let mut decision = match self.decide {
            DecisionKind::Drop => Decision::drop(reason),
            DecisionKind::Retry => self.retry(failure).because(reason),
            DecisionKind::Record => Decision::record().because(reason),
            DecisionKind::Escalate => Decision::escalate(reason),
        };
        if let Some(bytes) = self.keep_bytes {
            decision = decision.truncate(bytes);
        }
        if let Some(severity) = self.severity {
            decision = decision.with_severity(severity);
        }
        decision
    }

    fn retry(&self, failure: &Failure) -> Decision {
        let unless_given = if self.edits() { Duration::ZERO } else { DEFAULT_BACKOFF };
        let first = self.backoff.map_or(unless_given, |delay| delay.0);
        let max = self.max_backoff.map_or(Duration::MAX, |delay| delay.0);
        let retry = Decision::retry(Backoff::exponential(first).up_to(max));
        let mut retry = self.rewritten(failure).fold(retry, |it, (name, new)| it.set(name, new));
        let sets = self.set.iter().map(|(field, value)| (field, Some(value)));
        for (field, value) in sets.chain(self.set_null.iter().map(|field| (field, None))) {
            let fields = match field.as_str() {
                "*" => self.columns(failure).map(|column| column.name()).collect(),
                field => vec![field],
            };
            for field in fields {
                retry = match value {
                    Some(value) => retry.set(field, value),
                    None => retry.set_null(field),
                };
            }
        }
        retry
    }
}

fn allows(pattern: &Option<String>, text: &str) -> bool {
    pattern.as_ref().is_none_or(|pattern| matches_pattern(pattern, text))
}

export_policy!(Rules);
