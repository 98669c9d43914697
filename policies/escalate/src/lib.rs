//! `builtin:escalate`: stops the job at the first failure of any kind.

use remand_policy::{Decision, Failure, Policy, export_policy};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Escalate {}

impl Policy for Escalate {
    fn decide(&self, _: &Failure) -> Decision {
        Decision::escalate("this table tolerates no failure")
    }
}

export_policy!(Escalate);
