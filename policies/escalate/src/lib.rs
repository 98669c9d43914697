//! `builtin:escalate`: stops the job at the first failure of any kind.

use remand_policy::export::no_more_settings;
use remand_policy::{Decision, Failure, Policy, export_with_reader};

#[derive(serde::Deserialize)]
struct Escalate;

impl Policy for Escalate {
    fn decide(&self, _: &Failure) -> Decision {
        Decision::escalate("this table tolerates no failure")
    }
}

export_with_reader!(Escalate, |json| no_more_settings(json, "it takes none").map(|()| Escalate));
