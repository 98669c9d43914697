//! The contract of whatever stands between a message's bytes and its JSON, such as a schema registry.

use remand::Header;

use super::envelope::Fault;
use super::sink_error::SinkError;

pub(crate) trait Framing {
    /// An error is the registry's and no record's. It goes to the policy as a sink's does.
    fn open(&mut self, bytes: &[u8], side: Side, headers: &[Header]) -> Result<Opened, SinkError>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Key,
    Value,
}

pub(crate) enum Opened {
    /// The bytes have no frame.
    AsItIs,
    Json(Vec<u8>),
    Failed(Fault),
}
