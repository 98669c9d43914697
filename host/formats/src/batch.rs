//! Records as they came, each with its row or the reason why it has none.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::decode::{At, Body, Decoder, Edit};
use crate::drift::Drift;
use crate::read::{HeldRecords, Whole};
use crate::rejection::{Rejected, Rejections};
use crate::values::{Row, RowStart, Values};

/// Records of one layout, decoded. Each is known by its index.
#[derive(Debug)]
pub struct Batch {
    decoder: Arc<Decoder>,
    slots: Vec<Slot>,
    originals: Vec<u8>,
    values: Values,
    rejections: Rejections,
    edits: BTreeMap<usize, Vec<Edit>>,
    /// What its records have that the settings do not know.
    pub drift: Drift,
}

#[derive(Debug)]
struct Slot {
    original: Range<usize>,
    at: At,
    /// If so, `original` is its key.
    is_tombstone: bool,
    whole: Option<Box<Whole>>,
    /// Its place in `values`, or else in `rejections`.
    decoded: Result<RowStart, usize>,
}

impl Slot {
    #[inline]
    fn body<'a>(&self, originals: &'a [u8]) -> Body<'a> {
        let bytes = &originals[self.original.clone()];
        if self.is_tombstone { Body::KeyOfTombstone(bytes) } else { Body::Value(bytes) }
    }
}

/// The rows of some of a batch's records.
#[derive(Debug, Clone, Copy)]
pub struct Rows<'a> {
    batch: &'a Batch,
    indexes: &'a [usize],
}

impl<'a> Rows<'a> {
    /// How many there are.
    pub fn count(self) -> usize {
        self.indexes.len()
    }

    /// One of them, counted from 0.
    pub fn get(self, row: usize) -> Option<Row<'a>> {
        self.batch.row(*self.indexes.get(row)?)
    }

    /// Each of them, in order.
    #[inline]
    pub fn iter(self) -> impl DoubleEndedIterator<Item = Row<'a>> {
        self.indexes.iter().filter_map(|index| self.batch.row(*index))
    }
}

impl Batch {
    /// An empty batch.
    pub fn new(decoder: Arc<Decoder>) -> Batch {
        let (slots, originals, values, rejections, edits, drift) = Default::default();
        Batch { decoder: decoder.reloaded(), slots, originals, values, rejections, edits, drift }
    }

    /// The work of decoding `records`, for another thread to do. Its memory is allocated here, as
    /// that of a short-lived thread would be mapped afresh for each batch.
    pub fn decoding(decoder: Arc<Decoder>, records: HeldRecords) -> impl FnOnce() -> Batch + Send {
        let mut batch = Batch::new(decoder);
        batch.slots.reserve(records.count());
        batch.values.text.reserve(records.text_bytes());
        batch.values.lengths.reserve(records.count() * batch.decoder.width());
        move || {
            let (mut start, mut scratch) = (0, String::new());
            for record in records.iter() {
                let Batch { decoder, values, drift, .. } = &mut batch;
                let decoded = decoder.decode_split(&record, &mut scratch, values, drift);
                batch.slots.push(Slot {
                    original: start..start + record.bytes.len(),
                    at: At { position: record.line, partition: None },
                    is_tombstone: false,
                    whole: record.whole().map(Box::new),
                    decoded: decoded.map_err(|why| batch.rejections.push(&why)),
                });
                start += record.bytes.len();
            }
            if start > 0 {
                batch.decoder.note_unknown_fields(&records, &mut batch.drift);
            }
            Batch { originals: records.into_text(), ..batch }
        }
    }

    /// Adds a record that came by itself.
    pub fn push(&mut self, record: &[u8], at: At) {
        self.push_body(Body::Value(record), at);
    }

    /// Adds a message whose value is null, by its key. Its [`original`](Self::original) is empty.
    pub fn push_tombstone(&mut self, key: &[u8], at: At) {
        self.push_body(Body::KeyOfTombstone(key), at);
    }

    fn push_body(&mut self, body: Body<'_>, at: At) {
        let (Body::Value(bytes) | Body::KeyOfTombstone(bytes)) = body;
        let decoded = self.decoder.decode(body, at, &[], &mut self.values, &mut self.drift);
        self.originals.extend_from_slice(bytes);
        self.slots.push(Slot {
            original: self.originals.len() - bytes.len()..self.originals.len(),
            at,
            is_tombstone: matches!(body, Body::KeyOfTombstone(_)),
            whole: None,
            decoded: decoded.map_err(|why| self.rejections.push(&why)),
        });
    }

    /// Moves the records of a later batch, which has no edits yet, to the end of this one.
    pub fn append(&mut self, later: Batch) {
        let (bytes, values) = (self.originals.len(), self.values.append(later.values));
        let rejections = self.rejections.append(later.rejections);
        self.originals.extend(later.originals);
        self.drift.merge(later.drift);
        self.slots.extend(later.slots.into_iter().map(|slot| Slot {
            original: slot.original.start + bytes..slot.original.end + bytes,
            decoded: slot.decoded.map(|row| row.after(values)).map_err(|index| index + rejections),
            ..slot
        }));
    }

    /// Decodes a record afresh, after its earlier edits and these: each a column and its new value.
    pub fn edit<'a>(&mut self, at: usize, more: impl Iterator<Item = (&'a str, Option<&'a str>)>) {
        let (slot, edits) = (&mut self.slots[at], self.edits.entry(at).or_default());
        for (column, value) in more {
            edits.retain(|earlier| earlier.column != column);
            edits.push(Edit { column: column.to_owned(), value: value.map(str::to_owned) });
        }
        if slot.whole.is_none() {
            let (body, seen_before) = (slot.body(&self.originals), &mut Drift::default());
            let decoded = self.decoder.decode(body, slot.at, edits, &mut self.values, seen_before);
            slot.decoded = decoded.map_err(|why| self.rejections.push(&why));
        }
    }

    /// Those of these records that have edits.
    pub fn edited(&self, among: Range<usize>) -> impl Iterator<Item = usize> {
        self.edits.range(among).filter(|(_, edits)| !edits.is_empty()).map(|(index, _)| *index)
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.originals.len() + self.values.text.len() + size_of_val(&self.values.lengths[..])
    }

    /// A record as it came, or its start if it was too large to keep.
    #[inline]
    pub fn original(&self, index: usize) -> &[u8] {
        match self.slots[index].body(&self.originals) {
            Body::Value(record) => record,
            Body::KeyOfTombstone(_) => &[],
        }
    }

    /// The named columns that are declared, each with its raw value in a record.
    pub fn raw_values(&self, index: usize, names: &[String]) -> Vec<(String, String)> {
        self.decoder.raw_values(self.slots[index].body(&self.originals), names)
    }

    /// The [`shape`](crate::shape) of a record's row, unless that is whole.
    pub fn shape(&self, index: usize) -> Option<&str> {
        self.row(index)?.nth(self.decoder.columns().len())?
    }

    /// What is known of all of a record that was too large to keep.
    pub fn whole(&self, index: usize) -> Option<&Whole> {
        self.slots[index].whole.as_deref()
    }

    /// Whether any record has no row.
    pub fn has_rejections(&self) -> bool {
        self.slots.iter().any(|slot| slot.decoded.is_err())
    }

    /// Whether a record has no row.
    #[inline]
    pub fn is_rejected(&self, index: usize) -> bool {
        self.slots[index].decoded.is_err()
    }

    /// The rows of these records, none of which may be rejected.
    pub fn rows<'a>(&'a self, indexes: &'a [usize]) -> Rows<'a> {
        Rows { batch: self, indexes }
    }

    #[inline]
    fn row(&self, index: usize) -> Option<Row<'_>> {
        Some(self.values.row(self.slots[index].decoded.ok()?, self.decoder.width()))
    }

    /// Why a record has no row.
    pub fn rejection(&self, index: usize) -> Option<Rejected<'_>> {
        Some(self.rejections.get(self.slots[index].decoded.err()?, self.decoder.columns()))
    }

    /// The same bytes for all records with the same [`key`](Self::key), made in `room`.
    #[inline]
    pub fn key_bytes<'r>(
        &self,
        index: usize,
        columns: &[usize],
        room: &'r mut Vec<u8>,
    ) -> Option<&'r [u8]> {
        room.clear();
        // No text has this byte.
        let mut add = |value: &str| room.extend(value.bytes().chain([0xFF]));
        match self.row(index) {
            Some(row) => columns.iter().try_for_each(|at| row.clone().nth(*at)?.map(&mut add))?,
            None => self.key(index, columns)?.iter().for_each(|value| add(value)),
        }
        Some(room)
    }

    /// As [`Decoder::key`], after the record's edits.
    pub fn key(&self, index: usize, columns: &[usize]) -> Option<Vec<String>> {
        if let Some(row) = self.row(index) {
            return columns.iter().map(|at| row.clone().nth(*at)?.map(str::to_owned)).collect();
        }
        let edits = self.edits.get(&index).map_or(&[][..], Vec::as_slice);
        let slot = &self.slots[index];
        let key =
            || self.decoder.edited_key(slot.body(&self.originals), Some(slot.at), edits, columns);
        self.whole(index).is_none().then(key)?
    }
}
