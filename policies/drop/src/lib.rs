//! `builtin:drop`: forgets bad data. An outage is still waited out, because its records are healthy.

use std::time::Duration;

use remand_policy::export::no_more_settings;
use remand_policy::{Backoff, Class, Decision, Failure, Policy, export_with_reader};

#[derive(serde::Deserialize)]
struct DropBadData;

impl Policy for DropBadData {
    fn decide(&self, failure: &Failure) -> Decision {
        match failure.class() {
            Class::Data => Decision::drop("this table drops bad records"),
            Class::Transient => Decision::retry(Backoff::exponential(Duration::from_millis(100))),
            Class::Fatal => Decision::escalate(""),
        }
    }
}

export_with_reader!(DropBadData, |json| no_more_settings(json, "it takes none")
    .map(|()| DropBadData));
