//! What [`export_policy!`](crate::export_policy) expands to. Not part of the API.

use remand_abi::{Failure, Setup, encode_decision, failure_buffer};

use crate::{Policy, host};

/// A module that was cut off just before its data is still valid WebAssembly; in it, this reads 0.
static WHOLE: u8 = 1;

/// The state of one instance: the policy, and the two buffers that every call reuses.
pub struct Export<P> {
    policy: Option<P>,
    input: Failure,
    answer: Vec<u8>,
}

impl<P> Default for Export<P> {
    fn default() -> Self {
        Export { policy: None, input: Failure::default(), answer: Vec::new() }
    }
}

impl<P: Policy> Export<P> {
    pub fn buffer(&mut self, len: usize) -> *mut u8 {
        let buffer = failure_buffer(&mut self.input);
        *buffer = vec![0; len];
        buffer.as_mut_ptr()
    }

    pub fn configure(&mut self, len: usize, read: impl Fn(&[u8]) -> Result<P, String>) -> u64 {
        assert!(*std::hint::black_box(&WHOLE) == 1);
        host::report_panics();
        let setup = match read(&failure_buffer(&mut self.input)[..len]) {
            Ok(policy) => {
                self.policy = Some(policy);
                Setup::Ready { redacts: P::REDACTS }
            }
            Err(why) => Setup::Refused(why),
        };
        self.answer = setup.encode();
        self.answer_span()
    }

    #[inline]
    pub fn decide(&mut self) -> u64 {
        let policy = self.policy.as_ref().expect("the host configures an instance first");
        encode_decision(&policy.decide(&self.input), &mut self.answer);
        self.answer_span()
    }

    fn answer_span(&self) -> u64 {
        ((self.answer.as_ptr() as u64) << 32) | self.answer.len() as u64
    }
}

pub fn read_settings<P: Policy>(json: &[u8]) -> Result<P, String> {
    let mut policy = match parse::<P>(json) {
        // A unit struct has no settings, and serde reads it from null alone.
        Err(why) if json == b"{}" => parse(b"null").map_err(|_| why),
        parsed => parsed,
    }?;
    policy.check()?;
    policy.prepare()?;
    Ok(policy)
}

/// For a built-in policy that has read its settings by itself. Refuses any key in `rest`.
pub fn no_more_settings(rest: &[u8], advice: &str) -> Result<(), String> {
    match rest.split(|byte| *byte == b'"').nth(1).map(str::from_utf8) {
        Some(key) => Err(key.unwrap_or_default().to_owned() + ": unknown field; " + advice),
        None => Ok(()),
    }
}

#[inline(never)]
fn parse<P: Policy>(json: &[u8]) -> Result<P, String> {
    let mut json = serde_json::Deserializer::from_slice(json);
    serde_path_to_error::deserialize(&mut json).map_err(|error| {
        // The position is one in JSON that the user never saw.
        let text = error.to_string();
        text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause).to_owned()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Decision;

    #[derive(Debug, serde::Deserialize)]
    struct Plain;

    #[derive(Debug, serde::Deserialize)]
    struct Sized {
        bytes: u8,
    }

    impl Policy for Plain {
        fn decide(&self, _: &Failure) -> Decision {
            Decision::record()
        }
    }

    impl Policy for Sized {
        fn check(&self) -> Result<(), String> {
            if self.bytes == 0 { Err("bytes must not be 0".into()) } else { Ok(()) }
        }

        fn decide(&self, _: &Failure) -> Decision {
            Decision::record()
        }
    }

    #[test]
    fn a_unit_struct_takes_no_settings() {
        assert!(read_settings::<Plain>(b"{}").is_ok());
        assert!(read_settings::<Plain>(br#"{"a":1}"#).is_err());
    }

    #[test]
    fn a_refusal_names_the_setting() {
        let refusal = |json: &str| read_settings::<Sized>(json.as_bytes()).unwrap_err();
        assert_eq!(refusal("{}"), "missing field `bytes`");
        assert_eq!(refusal(r#"{"bytes":"a"}"#), r#"bytes: invalid type: string "a", expected u8"#);
        assert_eq!(refusal(r#"{"bytes":0}"#), "bytes must not be 0");
    }
}
