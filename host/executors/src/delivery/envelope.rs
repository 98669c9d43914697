//! What is known of a record beside its bytes.

use std::borrow::Cow;
use std::time::SystemTime;

use remand::{Class, Failure, Origin, RowId};

#[derive(Debug, Default)]
pub(crate) struct Envelope {
    /// The line, sequence number or offset.
    pub(crate) position: u64,
    /// The error row from which it was read back, or to which it has come back.
    pub(crate) row: Option<RowId>,
    pub(crate) message: Option<Box<Message>>,
}

/// What a record from a partition has.
#[derive(Debug, Default)]
pub(crate) struct Message {
    pub(crate) partition: u32,
    pub(crate) parts: remand::Envelope,
    /// Where it was first read, if it has been moved since.
    pub(crate) first_place: Option<Place<'static>>,
    /// How often it had failed before it was read, and when it first did.
    pub(crate) failures: u32,
    pub(crate) first_failed: Option<SystemTime>,
}

#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Place<'a> {
    pub(crate) topic: Cow<'a, str>,
    pub(crate) partition: u32,
    pub(crate) offset: u64,
}

/// A failure that a record brings with it.
#[derive(Debug, Clone)]
pub(crate) struct Fault {
    pub(crate) class: Class,
    pub(crate) code: Cow<'static, str>,
    pub(crate) message: String,
    pub(crate) stage: Cow<'static, str>,
    pub(crate) attributes: Vec<(&'static str, String)>,
    /// Otherwise a retry sends the record on.
    pub(crate) outlasts_retry: bool,
}

impl Envelope {
    pub(crate) fn at(position: u64) -> Envelope {
        Envelope { position, ..Envelope::default() }
    }

    pub(crate) fn partition(&self) -> Option<u32> {
        self.message.as_ref().map(|message| message.partition)
    }

    pub(crate) fn parts(&self) -> Option<&remand::Envelope> {
        self.message.as_ref().map(|message| &message.parts)
    }

    /// Where it lies in `source`.
    pub(super) fn origin<'a>(&self, source: &'a str, is_stream: bool) -> Origin<'a> {
        match self.partition() {
            Some(partition) => Origin::offset(source, partition, self.position),
            None if is_stream => Origin::sequence(source, self.position),
            None => Origin::line(source, self.position),
        }
    }
}

impl Fault {
    pub(super) fn failure(&self) -> Failure<'_> {
        let failure = Failure::new(self.class, &*self.code, &self.message).stage(&self.stage);
        self.attributes.iter().fold(failure, |failure, (key, value)| failure.attribute(*key, value))
    }
}
