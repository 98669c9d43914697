//! `builtin:standard`: records bad data, waits out an outage, and stops for anything else.

use std::time::Duration;

use remand_policy::{Backoff, Class, Decision, Failure, Policy, export_policy};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Standard {
    /// How much of a payload to keep. By default, all that the table's limit allows.
    keep_bytes: Option<usize>,
}

impl Policy for Standard {
    fn decide(&self, failure: &Failure) -> Decision {
        let decision = match failure.class() {
            Class::Data => Decision::record(),
            Class::Transient => Decision::retry(Backoff::exponential(Duration::from_millis(100))),
            Class::Fatal => Decision::escalate(""),
        };
        match self.keep_bytes {
            Some(bytes) => decision.truncate(bytes),
            None => decision,
        }
    }
}

export_policy!(Standard);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keep_bytes_truncates() {
        let failure = Failure::builder(Class::Data, "cast.invalid").build();
        let decision = Standard { keep_bytes: Some(8) }.decide(&failure);
        assert_eq!(decision, Decision::record().truncate(8));
    }
}
