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
    #[inline(always)]
    pub fn encoded_len(&self) -> usize {
        let texts =
            [self.table, self.job, self.operator, self.stage, self.code, self.message, self.source];
        let pairs = self.columns.iter().chain(self.attributes);
        at::END
            + texts.iter().map(|text| text.len()).sum::<usize>()
            + self.payload.map_or(0, <[u8]>::len)
            + pairs.map(|pair| 9 + pair.name.len() + pair.value.len()).sum::<usize>()
    }

    /// Writes the input at the start of `out`, which is usually the policy's own memory.
    ///
    /// # Panics
    ///
    /// If `out` is shorter than [`encoded_len`](Self::encoded_len).
    #[inline(always)]
    pub fn encode(&self, out: &mut [u8]) {
        let flags = (u8::from(self.payload.is_some()) * flag::HAS_PAYLOAD)
            | (u8::from(self.replay) * flag::REPLAY)
            | (u8::from(self.accepts_edits) * flag::ACCEPTS_EDITS)
            | (u8::from(self.position.is_some()) * flag::HAS_POSITION);
        let (header, body) = out.split_first_chunk_mut().expect("there is room for the header");
        let mut out = Output { header, body, end: at::END };
        out.set(0, [0; at::ELAPSED_MS]);
        out.set(at::HEADER_LEN, (at::END as u32).to_le_bytes());
        out.set(at::CLASS, [self.class as u8]);
        out.set(at::FLAGS, [flags]);
        out.set(at::ATTEMPT, self.attempt.to_le_bytes());
        out.set(at::ELAPSED_MS, self.elapsed_ms.to_le_bytes());
        out.set(at::PAYLOAD_LEN, self.payload_len.to_le_bytes());
        out.set(at::POSITION, self.position.unwrap_or(0).to_le_bytes());
        out.set(at::RECENT_FAILURES, self.recent_failures.to_le_bytes());
        out.set(at::RECENT_RECORDS, self.recent_records.to_le_bytes());
        out.bytes(at::TABLE, self.table.as_bytes());
        out.bytes(at::JOB, self.job.as_bytes());
        out.bytes(at::OPERATOR, self.operator.as_bytes());
        out.bytes(at::STAGE, self.stage.as_bytes());
        out.bytes(at::CODE, self.code.as_bytes());
        out.bytes(at::MESSAGE, self.message.as_bytes());
        out.bytes(at::SOURCE, self.source.as_bytes());
        out.bytes(at::PAYLOAD, self.payload.unwrap_or_default());
        out.pairs(at::COLUMNS, self.columns);
        out.pairs(at::ATTRIBUTES, self.attributes);
    }
}

/// Its methods are always inlined: offsets are then constants, and the header needs no checks.
struct Output<'a> {
    header: &'a mut [u8; at::END],
    /// What is not written yet, from the offset `end` on.
    body: &'a mut [u8],
    end: usize,
}

impl Output<'_> {
    #[inline(always)]
    fn set<const N: usize>(&mut self, at: usize, bytes: [u8; N]) {
        self.header[at..at + N].copy_from_slice(&bytes);
    }

    #[inline(always)]
    fn push(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() {
            let (place, rest) = std::mem::take(&mut self.body).split_at_mut(bytes.len());
            place.copy_from_slice(bytes);
            (self.body, self.end) = (rest, self.end + bytes.len());
        }
    }

    #[inline(always)]
    fn bytes(&mut self, slot: usize, bytes: &[u8]) {
        let start = self.end;
        self.push(bytes);
        self.span(slot, start);
    }

    #[inline(always)]
    fn pairs(&mut self, slot: usize, pairs: &[Pair<'_>]) {
        let start = self.end;
        for pair in pairs {
            self.push(&[u8::from(pair.cut)]);
            for text in [&pair.name, &pair.value] {
                self.push(&(text.len() as u32).to_le_bytes());
                self.push(text.as_bytes());
            }
        }
        self.span(slot, start);
    }

    #[inline(always)]
    fn span(&mut self, slot: usize, start: usize) {
        self.set(slot, (start as u32).to_le_bytes());
        self.set(slot + 4, ((self.end - start) as u32).to_le_bytes());
    }
}
