//! The records that go through the loop together. Each has an envelope, and ends with one disposition.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use remand::{Attempts, Class, Edit, Failure, Origin, RowId};
use remand_formats::{At, Decoder};

use super::envelope::{Envelope, Fault, Place};
use super::reading;
use super::sink_error::SinkFailure;
use crate::section::Section;

/// A batch ends here even if it is short of its number of records.
pub(crate) const MAX_BYTES: usize = 8 << 20;

/// What all records of a batch share.
#[derive(Debug, Clone)]
pub(crate) struct Provenance {
    pub(crate) decoder: Arc<Decoder>,
    /// The file or stream.
    pub(crate) source: String,
    pub(crate) is_stream: bool,
    pub(crate) reading: Option<String>,
    /// The consumer group, if its waiting records are kept in the sink and follow their partition.
    pub(crate) group: Option<String>,
    /// With a group: which of its partition's owners reads it, counted from 1.
    pub(crate) tenure: Option<String>,
}

/// The attribute that names [`Provenance::group`] in a row.
pub(crate) const GROUP: &str = "remand.group";
/// The attribute that has [`Provenance::tenure`].
pub(crate) const TENURE: &str = "remand.tenure";

/// Where a batch's records come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A source. Each that fails gets a new error row.
    New,
    /// Open rows, which change if their records fail again.
    Replayed,
    /// Waiting rows whose time has come, which change likewise.
    Due,
}

/// What became of a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Disposition {
    /// Nothing yet. If the batch ends so, the record counts as never read.
    NotReached,
    Written,
    Dropped,
    Recorded(RowId),
    /// It waits in the error table, for its own retry or behind an earlier record of its key.
    Waiting,
    /// It stopped the job. It has a row, and its source must give it again.
    Escalated,
    /// Left out before the loop, and not counted.
    Passed,
}

#[derive(Debug)]
pub(crate) struct Batch {
    pub(crate) from: Arc<Provenance>,
    pub(crate) kind: Kind,
    /// Whether its source may have given later records before these.
    pub(crate) is_late: bool,
    /// Whether its source cannot give a record again.
    pub(crate) is_only_copy: bool,
    pub(crate) records: remand_formats::Batch,
    pub(crate) envelopes: Vec<Envelope>,
    pub(crate) dispositions: Vec<Disposition>,
    /// Of the records that have failed, here or before they were read back.
    pub(crate) attempts: BTreeMap<usize, Attempts>,
    pub(crate) faults: BTreeMap<usize, Fault>,
    /// What the sink said of the records that it refused, with their values in its columns.
    refusals: BTreeMap<usize, (SinkFailure, Vec<(String, String)>)>,
}

impl Batch {
    pub(crate) fn new(from: &Arc<Provenance>) -> Batch {
        Batch::of(from, remand_formats::Batch::new(Arc::clone(&from.decoder)), [])
    }

    /// Records that are decoded already, and the position of each.
    pub(crate) fn of(
        from: &Arc<Provenance>,
        records: remand_formats::Batch,
        positions: impl IntoIterator<Item = u64>,
    ) -> Batch {
        let envelopes: Vec<_> = positions.into_iter().map(Envelope::at).collect();
        Batch {
            from: Arc::clone(from),
            kind: Kind::New,
            is_late: false,
            is_only_copy: from.is_stream,
            dispositions: vec![Disposition::NotReached; envelopes.len()],
            attempts: BTreeMap::new(),
            faults: BTreeMap::new(),
            refusals: BTreeMap::new(),
            records,
            envelopes,
        }
    }

    /// Of a tombstone, `record` is the key.
    pub(crate) fn push(&mut self, record: &[u8], envelope: Envelope) {
        let at = At { position: envelope.position, partition: envelope.partition() };
        match envelope.parts().is_some_and(|parts| parts.is_tombstone) {
            true => self.records.push_tombstone(record, at),
            false => self.records.push(record, at),
        }
        self.envelopes.push(envelope);
        self.dispositions.push(Disposition::NotReached);
    }

    pub(crate) fn len(&self) -> usize {
        self.envelopes.len()
    }

    /// The rows from which those of these records were read back whose disposition is `chosen`.
    pub(super) fn rows(
        &self,
        among: Range<usize>,
        chosen: fn(Disposition) -> bool,
    ) -> impl Iterator<Item = RowId> {
        among
            .filter(move |at| chosen(self.dispositions[*at]))
            .filter_map(|at| self.envelopes[at].row)
    }

    /// How many records had their turn, and were not left waiting behind another.
    pub(crate) fn tried(&self) -> u64 {
        let is_held = |at: &usize| {
            self.dispositions[*at] == Disposition::Waiting && self.kind_of_failure(*at).is_none()
        };
        (self.len() - (0..self.len()).filter(is_held).count()) as u64
    }

    /// Whether a record has a row that waits for the sink.
    pub(super) fn is_ready(&self, index: usize) -> bool {
        self.dispositions[index] == Disposition::NotReached && !self.has_failed(index)
    }

    /// Whether a record did not decode or came as failed, and waits for its policy.
    pub(super) fn is_rejected(&self, index: usize) -> bool {
        self.has_failed(index) && self.dispositions[index] == Disposition::NotReached
    }

    #[inline]
    fn has_failed(&self, index: usize) -> bool {
        self.records.is_rejected(index) || self.faults.contains_key(&index)
    }

    /// Those of these records that are ready after edits.
    pub(crate) fn repaired(&self, among: Range<usize>) -> impl Iterator<Item = usize> {
        self.records.edited(among).filter(|index| self.is_ready(*index))
    }

    pub(super) fn refuse(&mut self, index: usize, why: SinkFailure) {
        let values = self.records.raw_values(index, &why.columns);
        self.refusals.insert(index, (why, values));
    }

    /// Decodes a record afresh for its next attempt.
    pub(super) fn retry(&mut self, index: usize, edits: &[Edit]) {
        self.refusals.remove(&index);
        if self.faults.get(&index).is_some_and(|fault| !fault.outlasts_retry) {
            self.faults.remove(&index);
        }
        self.records.edit(index, edits.iter().map(|edit| (edit.field(), edit.value())));
    }

    /// What a record shares with those that must reach the sink in their order, made in `room`.
    #[inline]
    pub(crate) fn order_key<'r>(
        &self,
        index: usize,
        of: &Section,
        room: &'r mut Vec<u8>,
    ) -> Option<&'r [u8]> {
        match self.envelopes[index].parts() {
            _ if !of.order_key.is_empty() => self.records.key_bytes(index, &of.order_key, room),
            Some(parts) if of.orders_by_message_key() => {
                room.clone_from(parts.key.as_ref()?);
                Some(room)
            }
            _ => None,
        }
    }

    /// Where a record was read.
    pub(super) fn origin(&self, index: usize) -> Option<Origin<'_>> {
        Some(self.envelopes.get(index)?.origin(&self.from.source, self.from.is_stream))
    }

    /// Where a message was first read.
    pub(crate) fn first_place(&self, index: usize) -> Option<Place<'_>> {
        let Envelope { position, message, .. } = &self.envelopes[index];
        let (message, topic) = (message.as_ref()?, self.from.source.as_str().into());
        let here = Place { topic, partition: message.partition, offset: *position };
        Some(message.first_place.clone().unwrap_or(here))
    }

    /// Why a record did not decode, or why the sink refused it.
    pub(crate) fn failure(&self, index: usize) -> Option<Failure<'_>> {
        let with_column = |failure, (name, value)| Failure::column(failure, name, value);
        if let Some(fault) = self.faults.get(&index) {
            return Some(self.describe(index, fault.failure()));
        }
        let failure = match self.records.rejection(index) {
            Some(why) => {
                let failure = Failure::new(Class::Data, why.code, why.message).stage("parse");
                why.columns().fold(failure, with_column)
            }
            None => {
                let (why, values) = self.refusals.get(&index)?;
                values.iter().map(|it| (&*it.0, &*it.1)).fold(why.failure(), with_column)
            }
        };
        Some(self.describe(index, failure))
    }

    /// The code of a record's [`failure`](Self::failure), and its first bad column.
    pub(crate) fn kind_of_failure(&self, index: usize) -> Option<(&str, Option<&str>)> {
        if let Some(fault) = self.faults.get(&index) {
            return Some((&fault.code, None));
        }
        match self.records.rejection(index) {
            Some(why) => Some((why.code, why.columns().next().map(|(name, _)| name))),
            None => {
                self.refusals.get(&index).map(|(why, at)| (why.code, at.first().map(|it| &*it.0)))
            }
        }
    }

    /// The message of a record's [`failure`](Self::failure).
    pub(crate) fn message(&self, index: usize) -> Option<&str> {
        let rejection = || self.records.rejection(index).map(|why| why.message);
        let refusal = || self.refusals.get(&index).map(|(why, _)| &*why.message);
        self.faults.get(&index).map(|fault| &*fault.message).or_else(rejection).or_else(refusal)
    }

    /// Adds a record's bytes and origin to a failure.
    pub(crate) fn describe<'a>(&'a self, index: usize, failure: Failure<'a>) -> Failure<'a> {
        let original = self.records.original(index);
        let mut failure = match self.records.whole(index) {
            Some(whole) => failure.payload_prefix(original, whole.len, Some(whole.sha256)),
            None => failure.payload(original),
        };
        if self.is_only_copy {
            failure = failure.only_copy();
        }
        if let Some(reading) = &self.from.reading {
            failure = failure.attribute(reading::ATTRIBUTE, reading);
        }
        if let Some(group) = &self.from.group {
            failure = failure.attribute(GROUP, group);
        }
        if let Some(tenure) = &self.from.tenure {
            failure = failure.attribute(TENURE, tenure);
        }
        let message = self.envelopes[index].message.as_deref();
        let moved = message.and_then(|it| it.first_place.as_ref());
        let moved = moved.map(|it| Origin::offset(&it.topic, it.partition, it.offset));
        let failure = message.map(|it| &it.parts).into_iter().fold(failure, Failure::envelope);
        moved.or_else(|| self.origin(index)).into_iter().fold(failure, Failure::origin)
    }
}
