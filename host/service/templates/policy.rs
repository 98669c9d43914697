use std::time::Duration;

use remand_policy::{Backoff, Class, Decision, Failure, Policy, export_policy};

/// Filled from the table's `settings` when the policy loads.
#[derive(serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct MyPolicy {
    keep_bytes: usize,
}

impl Default for MyPolicy {
    fn default() -> Self {
        MyPolicy { keep_bytes: 4096 }
    }
}

impl Policy for MyPolicy {
    fn decide(&self, failure: &Failure) -> Decision {
        match failure.class() {
            Class::Data if failure.code() == "sink.unique" => Decision::drop("sent twice"),
            Class::Data => Decision::record().truncate(self.keep_bytes),
            Class::Transient => Decision::retry(Backoff::exponential(Duration::from_millis(100))),
            Class::Fatal => Decision::escalate("needs a person"),
        }
    }
}

export_policy!(MyPolicy);

#[cfg(test)]
mod tests {
    use remand_policy::DecisionKind;

    use super::*;

    #[test]
    fn a_duplicate_is_dropped() {
        let failure = Failure::builder(Class::Data, "sink.unique").payload("7,anvil").build();
        assert_eq!(MyPolicy::default().decide(&failure).kind(), DecisionKind::Drop);
    }
}
