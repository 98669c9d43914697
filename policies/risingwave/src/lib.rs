//! An example for a streaming database's failures, after those of RisingWave.
//!
//! The executor gives each of its errors a code, and the policy goes by the code's family:
//!
//! | Codes | For example | Decision |
//! |---|---|---|
//! | `expr.*`, `cast.*`, `parse.*` | division by zero, a bad cast, bad JSON | truncate and record |
//! | `dml.*`, `rpc.*`, `connector.timeout` | schema changed, no reader, reader closed | retry, then escalate |
//! | `invariant.*` | "expected exactly one mview fragment" | escalate |
//! | `setup.*` | "a different max parallelism" | escalate |

use std::time::Duration;

use remand_policy::{Backoff, Class, Decision, Failure, Policy, export_policy};

#[derive(serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Streaming {
    keep_bytes: usize,
    max_attempts: u32,
    first_delay_ms: u64,
}

impl Default for Streaming {
    fn default() -> Self {
        Streaming { keep_bytes: 1024, max_attempts: 5, first_delay_ms: 100 }
    }
}

impl Policy for Streaming {
    fn check(&self) -> Result<(), String> {
        match self.max_attempts {
            0 => Err("max_attempts must be at least 1".into()),
            _ => Ok(()),
        }
    }

    fn decide(&self, failure: &Failure) -> Decision {
        let code = failure.code();
        let decision = match (code.split_once('.').unwrap_or((code, "")), failure.class()) {
            (("invariant", _), _) => Decision::escalate("a broken invariant: report a bug"),
            (("setup", _), _) => {
                Decision::escalate("the job's set-up conflicts with the cluster's")
            }
            (_, Class::Fatal) => Decision::escalate("needs a person"),
            (("expr" | "cast" | "parse", _), _) => Decision::record(),
            (("dml" | "rpc", _) | ("connector", "timeout"), _) | (_, Class::Transient) => {
                self.retry(failure)
            }
            (_, Class::Data) => Decision::record(),
        };
        decision.truncate(self.keep_bytes)
    }
}

impl Streaming {
    fn retry(&self, failure: &Failure) -> Decision {
        if failure.attempt() >= self.max_attempts {
            return Decision::escalate(format!(
                "still failing after {} attempts",
                failure.attempt()
            ));
        }
        let first = Duration::from_millis(self.first_delay_ms);
        Decision::retry(Backoff::exponential(first).up_to(Duration::from_secs(10)))
    }
}

export_policy!(Streaming);

#[cfg(test)]
mod tests {
    use remand_policy::DecisionKind;

    use super::*;

    #[test]
    fn a_channel_error_is_retried_and_then_escalated() {
        let kind = |attempt| {
            let failure = Failure::builder(Class::Transient, "dml.no_reader").attempt(attempt);
            Streaming::default().decide(&failure.build()).kind()
        };
        assert_eq!([kind(4), kind(5)], [DecisionKind::Retry, DecisionKind::Escalate]);
    }
}
