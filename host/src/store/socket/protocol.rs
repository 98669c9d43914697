//! How a request and its reply become the bodies of messages.
//!
//! Protocol 2 is the live types in MessagePack, with the name of every field and variant. It grows
//! without a new number, by these rules:
//!
//! - No name is ever changed, or given another meaning.
//! - A new field has `#[serde(default)]`. An older end passes over it, so the request must still be
//!   right without it.
//! - What an older owner must not pass over is a new variant, or a condition of a query. It refuses
//!   both.
//! - Rows cross in bulk, as the frames of pack version 1, so that to send one costs only a copy.
//!   A row may grow only at its end, which an older reader passes over.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::refusal::{Refusal, RefusalKind, Reply};
use super::v1;
use crate::store::request::Request;

/// Far deeper than any message, and shallow enough for the stack.
const MAX_DEPTH: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq)]
#[repr(u8)]
pub(super) enum Protocol {
    V1 = 1,
    V2 = 2,
}

impl Protocol {
    pub(super) const NEWEST: Protocol = Protocol::V2;

    pub(super) fn numbered(number: u8) -> Option<Protocol> {
        [Protocol::V1, Protocol::V2].into_iter().find(|protocol| *protocol as u8 == number)
    }

    /// Refuses what no owner of this protocol knows.
    pub(super) fn encode_request(self, request: &Request) -> Result<Vec<u8>, Refusal> {
        match self {
            Protocol::V1 => v1::encode_request(request).map_err(unknown_request),
            Protocol::V2 => Ok(encode(request)),
        }
    }

    pub(super) fn decode_request(self, body: &[u8]) -> Result<Request, Refusal> {
        match self {
            Protocol::V1 => v1::decode_request(body).map_err(unknown_request),
            Protocol::V2 => decode(body).map_err(unknown_request),
        }
    }

    pub(super) fn encode_reply(self, reply: Reply) -> Vec<u8> {
        match self {
            Protocol::V1 => v1::encode_reply(reply),
            Protocol::V2 => encode(&reply),
        }
    }

    pub(super) fn decode_reply(self, body: &[u8]) -> Result<Reply, String> {
        match self {
            Protocol::V1 => v1::decode_reply(body).map_err(|cause| cause.to_string()),
            Protocol::V2 => decode(body).map_err(|cause| cause.to_string()),
        }
    }
}

fn unknown_request(cause: impl ToString) -> Refusal {
    Refusal::new(RefusalKind::UnknownRequest, cause.to_string())
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(value)
        .expect("MessagePack has all our types, and a Vec takes any write")
}

fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, rmp_serde::decode::Error> {
    let mut deserializer = rmp_serde::Deserializer::from_read_ref(body);
    deserializer.set_max_depth(MAX_DEPTH);
    T::deserialize(&mut deserializer)
}
