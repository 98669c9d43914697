//! Keeps the settings that came from the environment out of all that a policy says to people.
//!
//! This is for the policy that quotes a setting by accident, as serde does when it refuses one. A
//! policy that means to leak one can always encode it.

use std::collections::{BTreeMap, HashSet};

use remand_abi::Decision;

use crate::text::cut_bytes;

/// A quotation may be cut or trimmed, so any run of this many of a secret's bytes counts as one.
const RUN: usize = 8;
const HIDDEN: &[u8] = b"(hidden)";

#[derive(Default)]
pub(crate) struct Secrets {
    /// By their length, which is less than [`RUN`] only for a secret that is.
    runs: BTreeMap<usize, HashSet<Box<[u8]>>>,
}

impl Secrets {
    pub(crate) fn add(&mut self, secret: &str) {
        let unquoted = |text: String| text[1..text.len() - 1].to_owned();
        let (as_rust, as_json) = (format!("{secret:?}"), serde_json::json!(secret).to_string());
        for spelling in [secret.trim().to_owned(), unquoted(as_rust), unquoted(as_json)] {
            if let len @ 1.. = spelling.len().min(RUN) {
                let runs = spelling.as_bytes().windows(len).map(Box::from);
                self.runs.entry(len).or_default().extend(runs);
            }
        }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// What the first `max` bytes of `text` say, without the secrets.
    pub(super) fn hide(&self, text: &[u8], max: usize) -> String {
        let kept = cut_bytes(text, max);
        let (mut shown, mut hidden_until) = (Vec::with_capacity(kept.len()), None);
        for (at, byte) in kept.iter().enumerate() {
            if let Some(len) = self.run_starting(&text[at..]) {
                if hidden_until.is_none_or(|end| end < at) {
                    shown.extend(HIDDEN);
                }
                hidden_until = hidden_until.max(Some(at + len));
            } else if hidden_until.is_none_or(|end| end <= at) {
                shown.push(*byte);
            }
        }
        String::from_utf8_lossy(&shown).into_owned()
    }

    /// Edits and a redacted payload are the record's data, and stay as the policy wrote them.
    #[cold]
    pub(super) fn hide_in(&self, decision: Decision) -> Decision {
        let hide = |text: &str| self.hide(text.as_bytes(), crate::failure::MAX_MESSAGE);
        let (reason, message) = (hide(decision.reason()), decision.redacted_message().map(hide));
        match message {
            Some(message) => decision.because(reason).redact_message(message),
            None => decision.because(reason),
        }
    }

    fn run_starting(&self, text: &[u8]) -> Option<usize> {
        let mut longest_first = self.runs.iter().rev();
        longest_first.find_map(|(len, runs)| runs.contains(text.get(..*len)?).then_some(*len))
    }
}
