//! The bytes that a policy returns: a kind, then tagged fields.

use std::fmt;

use crate::{Backoff, Decision, DecisionKind, Edit, Severity};

const REASON: u8 = 1;
const BACKOFF: u8 = 2;
const KEEP_BYTES: u8 = 3;
const SEVERITY: u8 = 4;
const PAYLOAD: u8 = 5;
const MESSAGE: u8 = 6;
const SET: u8 = 7;
const SET_NULL: u8 = 8;
/// A host passes over unknown tags from here up. Below it they are a fault: to ignore a field
/// such as a redaction would do harm.
const FIRST_OPTIONAL: u8 = 128;

/// An answer that does not follow the ABI.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BadAnswer {
    /// It ends before or inside a field.
    Cut,
    /// Its first byte is none of the known ones.
    UnknownKind(u8),
    /// It has a field that must be understood, and is not.
    UnknownField(u8),
    /// A field has the wrong size or value, or is not UTF-8.
    BadField(u8),
    /// It is a retry that has no backoff.
    NoBackoff,
}

impl fmt::Display for BadAnswer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            BadAnswer::Cut => write!(f, "it is cut short"),
            BadAnswer::UnknownKind(kind) => write!(f, "unknown decision {kind}"),
            BadAnswer::UnknownField(tag) => write!(f, "unknown field {tag}"),
            BadAnswer::BadField(tag) => write!(f, "field {tag} is malformed"),
            BadAnswer::NoBackoff => write!(f, "a retry without a backoff"),
        }
    }
}

impl std::error::Error for BadAnswer {}

/// Replaces the contents of `out` with the encoding of `decision`.
#[inline]
pub fn encode_decision(decision: &Decision, out: &mut Vec<u8>) {
    out.clear();
    out.push(decision.kind as u8);
    if !decision.reason.is_empty() {
        put(out, REASON, &[decision.reason.as_bytes()]);
    }
    if let Some(backoff) = decision.backoff {
        put(out, BACKOFF, &[&backoff.first_ms.to_le_bytes(), &backoff.max_ms.to_le_bytes()]);
    }
    if let Some(bytes) = decision.keep_bytes {
        put(out, KEEP_BYTES, &[&bytes.to_le_bytes()]);
    }
    if let Some(severity) = decision.severity {
        put(out, SEVERITY, &[&[severity as u8]]);
    }
    let Some(changes) = &decision.changes else { return };
    if let Some(payload) = &changes.payload {
        put(out, PAYLOAD, &[payload]);
    }
    if let Some(message) = &changes.message {
        put(out, MESSAGE, &[message.as_bytes()]);
    }
    for Edit { field, value } in &changes.edits {
        let field_len = (field.len() as u32).to_le_bytes();
        match value {
            Some(value) => put(out, SET, &[&field_len, field.as_bytes(), value.as_bytes()]),
            None => put(out, SET_NULL, &[field.as_bytes()]),
        }
    }
}

#[inline(always)] // Sizes that are known at the call turn the copies into plain stores.
fn put(out: &mut Vec<u8>, tag: u8, parts: &[&[u8]]) {
    let len: usize = parts.iter().map(|part| part.len()).sum();
    let [a, b, c, d] = (len as u32).to_le_bytes();
    out.extend_from_slice(&[tag, a, b, c, d]);
    for part in parts {
        out.extend_from_slice(part);
    }
}

/// Reads a decision from bytes that cannot be trusted.
#[inline(always)]
pub fn decode_decision(bytes: &[u8]) -> Result<Decision, BadAnswer> {
    let (&kind, fields) = bytes.split_first().ok_or(BadAnswer::Cut)?;
    match DecisionKind::from_byte(kind).ok_or(BadAnswer::UnknownKind(kind))? {
        // The commonest answer, which the caller can then build in place.
        DecisionKind::Record if fields.is_empty() => Ok(Decision::new(DecisionKind::Record)),
        kind => read_fields(Decision::new(kind), fields),
    }
}

fn read_fields(mut decision: Decision, mut rest: &[u8]) -> Result<Decision, BadAnswer> {
    while let Some((&tag, after_tag)) = rest.split_first() {
        let (body, after_body) = split_sized(after_tag).ok_or(BadAnswer::Cut)?;
        match tag {
            REASON..=SET_NULL => {
                read_field(&mut decision, tag, body).ok_or(BadAnswer::BadField(tag))?;
            }
            FIRST_OPTIONAL.. => {}
            _ => return Err(BadAnswer::UnknownField(tag)),
        }
        rest = after_body;
    }
    if decision.kind == DecisionKind::Retry && decision.backoff.is_none() {
        return Err(BadAnswer::NoBackoff);
    }
    Ok(decision)
}

#[inline]
fn read_field(decision: &mut Decision, tag: u8, body: &[u8]) -> Option<()> {
    let text = |bytes| str::from_utf8(bytes).ok().map(str::to_owned);
    match tag {
        REASON => decision.reason = text(body)?.into(),
        BACKOFF => {
            let (first, max) = body.split_first_chunk()?;
            let (first_ms, max_ms) =
                (u64::from_le_bytes(*first), u64::from_le_bytes(max.try_into().ok()?));
            decision.backoff = Some(Backoff { first_ms, max_ms });
        }
        KEEP_BYTES => decision.keep_bytes = Some(u32::from_le_bytes(body.try_into().ok()?)),
        SEVERITY => {
            let [byte] = body.try_into().ok()?;
            decision.severity = Some(Severity::from_byte(byte)?);
        }
        PAYLOAD => decision.changes().payload = Some(body.to_vec()),
        MESSAGE => decision.changes().message = Some(text(body)?),
        SET => {
            let (field, value) = split_sized(body)?;
            decision.changes().edits.push(Edit { field: text(field)?, value: Some(text(value)?) });
        }
        SET_NULL => decision.changes().edits.push(Edit { field: text(body)?, value: None }),
        _ => return None,
    }
    Some(())
}

/// Splits off a `u32` length and that many bytes.
#[inline]
pub(crate) fn split_sized(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (len, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u32::from_le_bytes(*len) as usize)
}

/// A policy's answer to its settings.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Setup {
    /// The policy is ready to decide.
    Ready {
        /// The host may store no part of a record but what a decision hands it.
        redacts: bool,
    },
    /// The settings are wrong, for this reason.
    Refused(String),
}

impl Setup {
    /// The bytes of this answer.
    pub fn encode(&self) -> Vec<u8> {
        match self {
            Setup::Ready { redacts: false } => vec![1],
            Setup::Ready { redacts: true } => vec![2],
            Setup::Refused(why) => [&[3], why.as_bytes()].concat(),
        }
    }

    /// Reads an answer from bytes that cannot be trusted.
    pub fn decode(bytes: &[u8]) -> Result<Setup, BadAnswer> {
        match bytes {
            [] => Err(BadAnswer::Cut),
            [1, ..] => Ok(Setup::Ready { redacts: false }),
            [2, ..] => Ok(Setup::Ready { redacts: true }),
            [3, why @ ..] => Ok(Setup::Refused(String::from_utf8_lossy(why).into_owned())),
            [kind, ..] => Err(BadAnswer::UnknownKind(*kind)),
        }
    }
}
