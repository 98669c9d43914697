//! `builtin:standard`: records bad data, waits out an outage, and stops for anything else.

use std::time::Duration;

use remand_policy::export::no_more_settings;
use remand_policy::{Backoff, Class, Decision, Failure, Policy, export_with_reader};

#[derive(serde::Deserialize)]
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

/// The host writes JSON without spaces.
fn read_settings(json: &[u8]) -> Result<Standard, String> {
    let (mut keep_bytes, mut rest) = (None, json);
    if let Some(value) = json.strip_prefix(br#"{"keep_bytes":"#) {
        let number;
        (number, rest) = value.split_at(value.iter().take_while(|it| !b",}".contains(it)).count());
        keep_bytes = str::from_utf8(number).ok().and_then(|it| it.parse().ok());
        if keep_bytes.is_none() && number != b"null" {
            return Err("keep_bytes: expected a whole number, without quotes".to_owned());
        }
    }
    no_more_settings(
        rest,
        "its only setting is `keep_bytes`, and `rules` need policy = \"builtin:rules\"",
    )
    .map(|()| Standard { keep_bytes })
}

export_with_reader!(Standard, read_settings);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keep_bytes_is_the_only_setting() {
        let read = |json: &str| read_settings(json.as_bytes()).ok().map(|it| it.keep_bytes);
        assert_eq!([read("{}"), read(r#"{"keep_bytes":80}"#)], [Some(None), Some(Some(80))]);
        for wrong in [r#"{"keep_bytes":"80"}"#, r#"{"keep_bytes":-1}"#, r#"{"keep_bytes":8,"x":1}"#]
        {
            assert_eq!(read(wrong), None);
        }
    }

    #[test]
    fn keep_bytes_truncates() {
        let failure = Failure::builder(Class::Data, "cast.invalid").build();
        let decision = Standard { keep_bytes: Some(8) }.decide(&failure);
        assert_eq!(decision, Decision::record().truncate(8));
    }
}
