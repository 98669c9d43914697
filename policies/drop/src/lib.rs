//! `builtin:drop`: forgets bad data. An outage is still waited out, because its records are healthy.

use std::time::Duration;

use remand_policy::{Backoff, Class, Decision, Failure, Policy, export_policy};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct DropBadData {}

impl Policy for DropBadData {
    fn decide(&self, failure: &Failure) -> Decision {
        match failure.class() {
            Class::Data => Decision::drop("this table drops bad records"),
            Class::Transient => Decision::retry(Backoff::exponential(Duration::from_millis(100))),
            Class::Fatal => Decision::escalate(""),
        }
    }
}

export_policy!(DropBadData);
