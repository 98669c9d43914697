//! The bytes that a policy is given: a fixed header of numbers and spans, then what the spans
//! point at. A policy reads only the fields that it asks for; nothing is decoded up front.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::Class;

/// Where each field stands in the header. New fields go at the end.
pub(crate) mod at {
    pub(crate) const HEADER_LEN: usize = 0;
    pub(crate) const CLASS: usize = 4;
    pub(crate) const FLAGS: usize = 5;
    pub(crate) const ATTEMPT: usize = 8;
    pub(crate) const ELAPSED_MS: usize = 16;
    pub(crate) const PAYLOAD_LEN: usize = 24;
    pub(crate) const POSITION: usize = 32;
    pub(crate) const RECENT_FAILURES: usize = 40;
    pub(crate) const RECENT_RECORDS: usize = 48;
    pub(crate) const TABLE: usize = 56;
    pub(crate) const JOB: usize = 64;
    pub(crate) const OPERATOR: usize = 72;
    pub(crate) const STAGE: usize = 80;
    pub(crate) const CODE: usize = 88;
    pub(crate) const MESSAGE: usize = 96;
    pub(crate) const SOURCE: usize = 104;
    pub(crate) const PAYLOAD: usize = 112;
    pub(crate) const COLUMNS: usize = 120;
    pub(crate) const ATTRIBUTES: usize = 128;
    pub(crate) const END: usize = 136;
}

pub(crate) mod flag {
    pub(crate) const HAS_PAYLOAD: u8 = 1;
    pub(crate) const REPLAY: u8 = 2;
    pub(crate) const ACCEPTS_EDITS: u8 = 4;
    pub(crate) const HAS_POSITION: u8 = 8;
}

/// A column with its raw value, or an attribute.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pair<'a> {
    /// The column's name or the attribute's key.
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    /// The value, or its start.
    #[serde(borrow)]
    pub value: Cow<'a, str>,
    /// Whether `value` is less than the whole.
    pub cut: bool,
}

/// A failure on its way into a policy. The fields are those of [`Failure`](crate::Failure); an
/// absent name is empty.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub struct Input<'a> {
    pub class: Class,
    pub replay: bool,
    pub accepts_edits: bool,
    pub attempt: u32,
    pub elapsed_ms: u64,
    pub recent_failures: u64,
    pub recent_records: u64,
    pub table: &'a str,
    pub job: &'a str,
    pub operator: &'a str,
    pub stage: &'a str,
    pub code: &'a str,
    pub message: &'a str,
    pub source: &'a str,
    pub position: Option<u64>,
    pub payload: Option<&'a [u8]>,
    pub payload_len: u64,
    pub columns: &'a [Pair<'a>],
    pub attributes: &'a [Pair<'a>],
}

impl Input<'_> {
    /// How many bytes [`encode`](Self::encode) writes.
    #[inline]
    pub fn encoded_len(&self) -> usize {
        let pairs = self.columns.iter().chain(self.attributes);
        at::END
            + self.spans().iter().map(|(_, bytes)| bytes.len()).sum::<usize>()
            + pairs.map(|pair| 9 + pair.name.len() + pair.value.len()).sum::<usize>()
    }

    /// Writes the input at the start of `out`, which is usually the policy's own memory.
    ///
    /// # Panics
    ///
    /// If `out` is shorter than [`encoded_len`](Self::encoded_len).
    #[inline]
    pub fn encode(&self, out: &mut [u8]) {
        let flags = (u8::from(self.payload.is_some()) * flag::HAS_PAYLOAD)
            | (u8::from(self.replay) * flag::REPLAY)
            | (u8::from(self.accepts_edits) * flag::ACCEPTS_EDITS)
            | (u8::from(self.position.is_some()) * flag::HAS_POSITION);
        let mut out = Output { bytes: out, end: at::END };
        out.bytes[..at::ELAPSED_MS].fill(0);
        out.set(at::HEADER_LEN, &(at::END as u32).to_le_bytes());
        out.set(at::CLASS, &[self.class as u8]);
        out.set(at::FLAGS, &[flags]);
        out.set(at::ATTEMPT, &self.attempt.to_le_bytes());
        out.set(at::ELAPSED_MS, &self.elapsed_ms.to_le_bytes());
        out.set(at::PAYLOAD_LEN, &self.payload_len.to_le_bytes());
        out.set(at::POSITION, &self.position.unwrap_or(0).to_le_bytes());
        out.set(at::RECENT_FAILURES, &self.recent_failures.to_le_bytes());
        out.set(at::RECENT_RECORDS, &self.recent_records.to_le_bytes());
        for (slot, bytes) in self.spans() {
            out.span(slot, |out| out.push(bytes));
        }
        for (slot, pairs) in [(at::COLUMNS, self.columns), (at::ATTRIBUTES, self.attributes)] {
            out.span(slot, |out| pairs.iter().for_each(|pair| out.push_pair(pair)));
        }
    }

    #[inline]
    fn spans(&self) -> [(usize, &[u8]); 8] {
        [
            (at::TABLE, self.table.as_bytes()),
            (at::JOB, self.job.as_bytes()),
            (at::OPERATOR, self.operator.as_bytes()),
            (at::STAGE, self.stage.as_bytes()),
            (at::CODE, self.code.as_bytes()),
            (at::MESSAGE, self.message.as_bytes()),
            (at::SOURCE, self.source.as_bytes()),
            (at::PAYLOAD, self.payload.unwrap_or_default()),
        ]
    }
}

struct Output<'a> {
    bytes: &'a mut [u8],
    end: usize,
}

impl Output<'_> {
    #[inline]
    fn set(&mut self, at: usize, bytes: &[u8]) {
        self.bytes[at..at + bytes.len()].copy_from_slice(bytes);
    }

    #[inline]
    fn push(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.set(self.end, bytes);
            self.end += bytes.len();
        }
    }

    #[inline]
    fn push_pair(&mut self, pair: &Pair<'_>) {
        self.push(&[u8::from(pair.cut)]);
        for text in [&pair.name, &pair.value] {
            self.push(&(text.len() as u32).to_le_bytes());
            self.push(text.as_bytes());
        }
    }

    #[inline]
    fn span(&mut self, slot: usize, write: impl FnOnce(&mut Self)) {
        let start = self.end;
        write(self);
        self.set(slot, &(start as u32).to_le_bytes());
        self.set(slot + 4, &((self.end - start) as u32).to_le_bytes());
    }
}
