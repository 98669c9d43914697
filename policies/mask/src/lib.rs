//! An example of redaction: masks named JSON fields, and cuts a large document so that what is
//! stored is still valid JSON.

mod masker;

use std::time::Duration;

use remand_policy::{Backoff, Class, Decision, Failure, Policy, export_policy};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Mask {
    /// The keys whose values are masked, at any depth and in any case.
    fields: Vec<String>,
    #[serde(default = "default_keep_bytes")]
    keep_bytes: usize,
}

fn default_keep_bytes() -> usize {
    4096
}

impl Policy for Mask {
    const REDACTS: bool = true;

    fn decide(&self, failure: &Failure) -> Decision {
        let decision = match failure.class() {
            Class::Data => Decision::record(),
            Class::Transient => Decision::retry(Backoff::exponential(Duration::from_millis(100))),
            Class::Fatal => Decision::escalate("needs a person"),
        };
        // The failure's own message may quote a masked value.
        let columns: Vec<&str> = failure.columns().map(|column| column.name()).collect();
        let message = format!("{} {}", failure.code(), columns.join(", "));
        let decision = decision.redact_message(message.trim_end());
        match failure.payload().and_then(|json| masker::mask(json, &self.fields, self.keep_bytes)) {
            Some(masked) => decision.redact_payload(masked),
            None => decision,
        }
    }
}

export_policy!(Mask);
