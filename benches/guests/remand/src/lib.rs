//! The benchmarks' rule as a Remand policy.

use std::time::Duration;

use remand_policy::{Backoff, Class, Decision, Failure, Policy, export_policy};

#[derive(serde::Deserialize)]
struct Rule {
    search_message: bool,
}

impl Policy for Rule {
    fn decide(&self, failure: &Failure) -> Decision {
        if failure.class() == Class::Fatal {
            Decision::escalate("")
        } else if failure.code() == "sink.unique" {
            Decision::drop("")
        } else if self.search_message && failure.message().contains("timeout") {
            Decision::retry(Backoff::exponential(Duration::from_millis(100)))
        } else {
            Decision::record()
        }
    }
}

export_policy!(Rule);
