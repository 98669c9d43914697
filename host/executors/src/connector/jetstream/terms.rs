//! A consumer's settings, and which of them a worker can work under.
//!
//! They are read from the broker's JSON, since the client's types leave out what newer servers added.

use std::time::Duration;

use serde::Deserialize;

/// Limits are zero or less where there is none, and times are in nanoseconds.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Terms {
    deliver_subject: String,
    deliver_policy: String,
    ack_policy: String,
    ack_wait: i64,
    backoff: Vec<i64>,
    max_deliver: i64,
    filter_subject: String,
    filter_subjects: Vec<String>,
    headers_only: bool,
    priority_groups: Vec<String>,
    priority_policy: String,
    inactive_threshold: i64,
    max_ack_pending: i64,
    max_batch: i64,
    max_bytes: i64,
    max_expires: i64,
}

impl Terms {
    /// What is wrong with them, as the rest of a sentence about the consumer.
    pub(super) fn objection(&self, subject: Option<&str>) -> Option<String> {
        let has_priorities = !matches!(self.priority_policy.as_str(), "" | "none");
        let has_other_filter = match subject {
            Some(subject) => self.filters() != [subject],
            None => !self.filter_subject.is_empty(),
        };
        Some(if !self.deliver_subject.is_empty() {
            "has a deliver_subject, and a worker needs a pull consumer".to_owned()
        } else if self.headers_only {
            "has headers_only, so its messages come without their records".to_owned()
        } else if self.ack_policy != "explicit" {
            format!("has the ack_policy {:?}, and only \"explicit\" loses nothing", self.ack_policy)
        } else if self.max_deliver > 0 {
            format!("has a max_deliver of {}, past which a message is lost", self.max_deliver)
        } else if has_priorities {
            format!("has the priority_groups {:?}, and a worker is in none", self.priority_groups)
        } else if has_other_filter {
            let subject = subject.map_or("not set".to_owned(), |it| format!("{it:?}"));
            format!("has the filter_subject {:?}, and `subject` is {subject}", self.filters())
        } else {
            return None;
        })
    }

    /// Whether the consumer is given each message of a stream that listens on `subjects`.
    pub(super) fn take_all_of(&self, subjects: &[String]) -> bool {
        let filters = self.filters();
        self.deliver_policy != "last_per_subject"
            && (filters.is_empty() || filters == [">"] || filters == subjects)
    }

    /// The least time that the broker gives a message before it delivers it again.
    pub(super) fn ack_wait(&self) -> Duration {
        let least = self.backoff.iter().copied().fold(self.ack_wait, i64::min);
        duration(least).unwrap_or_default()
    }

    pub(super) fn inactive_threshold(&self) -> Option<Duration> {
        duration(self.inactive_threshold)
    }

    pub(super) fn max_ack_pending(&self) -> usize {
        limit(self.max_ack_pending)
    }

    pub(super) fn max_batch(&self) -> usize {
        limit(self.max_batch)
    }

    pub(super) fn max_bytes(&self) -> usize {
        limit(self.max_bytes)
    }

    pub(super) fn max_expires(&self) -> Duration {
        duration(self.max_expires).unwrap_or(Duration::MAX)
    }

    fn filters(&self) -> Vec<&str> {
        let all = self.filter_subjects.iter().chain([&self.filter_subject]);
        all.map(String::as_str).filter(|filter| !filter.is_empty()).collect()
    }
}

fn limit(setting: i64) -> usize {
    usize::try_from(setting).ok().filter(|limit| *limit > 0).unwrap_or(usize::MAX)
}

fn duration(nanoseconds: i64) -> Option<Duration> {
    u64::try_from(nanoseconds).ok().filter(|it| *it > 0).map(Duration::from_nanos)
}

/// Settings that are newer than the server which the integration tests run.
#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn terms(mut config: Value) -> Terms {
        config["ack_policy"] = "explicit".into();
        serde_json::from_value(config).unwrap()
    }

    #[test]
    fn priority_groups_are_refused_by_name() {
        let terms = terms(json!({ "priority_policy": "overflow", "priority_groups": ["a"] }));
        assert!(terms.objection(None).unwrap().contains("priority_groups"));
    }

    #[test]
    fn several_filters_are_taken_unless_the_config_names_another() {
        let several = terms(json!({ "filter_subjects": ["a", "b"] }));
        assert_eq!(several.objection(None), None);
        assert!(several.objection(Some("a")).unwrap().contains("filter_subject"));
        assert_eq!(terms(json!({ "filter_subjects": ["a"] })).objection(Some("a")), None);
    }

    #[test]
    fn the_shortest_backoff_is_the_deadline() {
        let terms = terms(json!({ "ack_wait": 9, "backoff": [9, 4, 20], "max_deliver": -1 }));
        assert_eq!((terms.objection(None), terms.ack_wait()), (None, Duration::from_nanos(4)));
    }
}
