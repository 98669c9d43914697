//! What a broker's message has beside its value.

use serde::{Deserialize, Serialize};

/// A message's key and headers. A row keeps them, so that a replay sends the same message. A
/// redacted row keeps only the timestamp, and whether it is a tombstone.
// Part of the store's format.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Envelope {
    /// The key, unless it is null.
    #[serde(with = "serde_bytes")]
    pub key: Option<Vec<u8>>,
    /// In order. Names may repeat.
    pub headers: Vec<Header>,
    /// In milliseconds since 1970.
    pub timestamp_ms: Option<i64>,
    /// Whether the value is null. Its failure then has an empty payload, and its row none.
    pub is_tombstone: bool,
    /// The value as it came, where the payload is a readable form of it, such as JSON for Avro.
    #[serde(with = "serde_bytes")]
    pub encoded: Option<Vec<u8>>,
}

/// One header of a message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    /// Its name.
    pub name: String,
    /// Its value, unless that is null.
    #[serde(with = "serde_bytes")]
    pub value: Option<Vec<u8>>,
}

impl Envelope {
    /// Without anything that may quote the record.
    pub(crate) fn redacted(&self) -> Envelope {
        let Envelope { timestamp_ms, is_tombstone, .. } = *self;
        Envelope { timestamp_ms, is_tombstone, ..Envelope::default() }
    }
}
