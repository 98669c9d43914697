//! A row as it is stored. These types, in postcard, are the format: change none of them without a
//! new pack version.

use std::borrow::Cow;

use remand_abi::{Class, DecisionKind, Pair, Severity};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::fingerprint::Traits;
use crate::{Envelope, Repair, Status};

/// It ends with the last of its optional parts that is there, so most rows are as in format 1.
#[derive(Debug, Clone, PartialEq, Deserialize)]
pub(crate) struct Entry<'a> {
    #[serde(borrow)]
    pub(crate) record: Record<'a>,
    pub(crate) failure: LastFailure<'a>,
    pub(crate) state: State<'a>,
    /// There exactly while the status is `waiting`.
    #[serde(deserialize_with = "unless_at_end")]
    pub(crate) parked: Option<Parked>,
    #[serde(deserialize_with = "unless_at_end")]
    pub(crate) message: Option<Message<'a>>,
    #[serde(deserialize_with = "unless_at_end")]
    pub(crate) repair: Option<Box<Repair>>,
}

/// What a record from a broker has beside its payload.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Message<'a> {
    pub(crate) partition: Option<u32>,
    pub(crate) envelope: Option<Cow<'a, Envelope>>,
}

impl<'a> Message<'a> {
    #[inline]
    pub(crate) fn new(partition: Option<u32>, envelope: Option<Cow<'a, Envelope>>) -> Option<Self> {
        (partition.is_some() || envelope.is_some()).then_some(Message { partition, envelope })
    }
}

impl Serialize for Entry<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Entry { record, failure, state, parked, message, repair } = self;
        match (parked, message, repair) {
            (None, None, None) => (record, failure, state).serialize(to),
            (_, None, None) => (record, failure, state, parked).serialize(to),
            (_, _, None) => (record, failure, state, parked, message).serialize(to),
            _ => (record, failure, state, parked, message, repair).serialize(to),
        }
    }
}

/// What never changes. An absent name is empty.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record<'a> {
    pub(crate) table: &'a str,
    pub(crate) job: &'a str,
    pub(crate) operator: &'a str,
    pub(crate) source: &'a str,
    pub(crate) is_stream: bool,
    pub(crate) position: Option<u64>,
    pub(crate) payload: Option<Bytes<'a>>,
    pub(crate) payload_len: u64,
    /// Of the whole original; stored only when `payload` is not that.
    pub(crate) sha256: Option<Bytes<'a>>,
    pub(crate) truncated: bool,
    pub(crate) redacted: bool,
}

/// The record's newest failure, and what the policy made of it. A failed replay replaces this.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct LastFailure<'a> {
    #[serde(borrow)]
    pub(crate) columns: Cow<'a, [Pair<'a>]>,
    pub(crate) values_withheld: bool,
    pub(crate) message: &'a str,
    pub(crate) elapsed_ms: u64,
    pub(crate) recent_failures: u64,
    pub(crate) recent_records: u64,
    // From here on, neighbouring rows mostly agree, which gives the compressor one long match.
    pub(crate) attempt: u32,
    pub(crate) replay: bool,
    pub(crate) accepts_edits: bool,
    pub(crate) stage: &'a str,
    pub(crate) class: Class,
    pub(crate) code: &'a str,
    pub(crate) severity: Severity,
    pub(crate) attributes: Cow<'a, [Pair<'a>]>,
    pub(crate) policy: &'a str,
    pub(crate) policy_sha256: Bytes<'a>,
    pub(crate) decision: Option<DecisionKind>,
    pub(crate) reason: &'a str,
    pub(crate) fault: Option<&'a str>,
}

/// What people and replays change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct State<'a> {
    pub(crate) status: Status,
    pub(crate) replays: u32,
    pub(crate) updated_ms: Option<u64>,
    pub(crate) note: &'a str,
    pub(crate) edited_payload: Option<Bytes<'a>>,
}

/// What a waiting row needs for its next attempt. Its times are in milliseconds: on the database's
/// own clock while it is stored, and on the wall clock everywhere else.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Parked {
    /// The hash of its table and key. Rows that share it leave in turn.
    pub(crate) line: u64,
    /// Rows that a replay has parked have one, and go before those that have none.
    pub(crate) turn: Option<u64>,
    pub(crate) due_ms: u64,
    /// When its first attempt failed. `None` if it has had none.
    pub(crate) since_ms: Option<u64>,
    pub(crate) is_only_copy: bool,
    /// Each field that the policy has set so far, with its value.
    pub(crate) edits: Vec<(String, Option<String>)>,
    /// The row before it in its line. It is filled in as the row is read.
    pub(crate) behind: Option<u128>,
}

impl Parked {
    pub(super) fn shift(&mut self, millis: i64) {
        self.due_ms = self.due_ms.saturating_add_signed(millis);
        self.since_ms = self.since_ms.map(|since| since.saturating_add_signed(millis));
    }
}

/// postcard cannot say whether more follows. [`Entry::decode`] finds what this lets through.
pub(super) fn unless_at_end<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    Ok(Option::deserialize(from).unwrap_or(None))
}

/// Serializes in one copy, where a slice would go byte by byte.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(transparent)]
pub(crate) struct Bytes<'a>(pub(crate) &'a [u8]);

impl Serialize for Bytes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

impl State<'_> {
    pub(crate) fn new(status: Status) -> Self {
        State { status, replays: 0, updated_ms: None, note: "", edited_payload: None }
    }
}

impl Entry<'_> {
    pub(crate) fn traits(&self) -> Traits<'_> {
        let LastFailure { code, columns, attributes, message, values_withheld, .. } = &self.failure;
        // Without columns, a `Row` does not carry `values_withheld` through its bytes.
        let is_redacted = self.record.redacted || (*values_withheld && !columns.is_empty());
        Traits {
            table: self.record.table,
            code,
            columns,
            attributes,
            message: (!is_redacted).then_some(message),
        }
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        encode(self)
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Entry<'_>, Undecodable> {
        let entry: Entry<'_> = decode(bytes)?;
        let is_whole = entry.parked.is_some() == (entry.state.status == Status::Waiting);
        if is_whole { Ok(entry) } else { Err(Undecodable) }
    }
}

/// Bytes from the disk or a socket that are not what we wrote.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a stored value cannot be decoded")]
pub(crate) struct Undecodable;

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut out = Vec::new();
    encode_into(value, &mut out);
    out
}

pub(super) fn encode_into(value: &impl Serialize, out: &mut Vec<u8>) {
    postcard::serialize_with_flavor(value, Appending(out)).expect("our types have known lengths");
}

/// postcard's own flavours take a `Vec` by value, or write to it a byte at a time.
struct Appending<'a>(&'a mut Vec<u8>);

impl postcard::ser_flavors::Flavor for Appending<'_> {
    type Output = ();

    #[inline(always)]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        match bytes {
            [] => {}
            // Most numbers and lengths, for which a call to copy them costs more than the rest.
            [byte] => self.0.push(*byte),
            _ => self.0.extend_from_slice(bytes),
        }
        Ok(())
    }

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.try_extend(&[byte])
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

pub(super) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Undecodable> {
    postcard::from_bytes(bytes).map_err(|_| Undecodable)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A later release's worker can then send its rows to this one's reader.
    #[test]
    fn fields_after_the_last_known_one_are_passed_over() {
        let state = State::new(Status::Open);
        assert_eq!(decode(&encode(&(&state, "a later field"))), Ok(state));
    }
}
