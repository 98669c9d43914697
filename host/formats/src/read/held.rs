//! Records copied out of the reader's buffer, so that another thread can decode them.

use super::records::{Flaw, Record};
use super::split::Field;

/// Records that are yet to be decoded.
#[derive(Debug, Default)]
pub struct HeldRecords {
    bytes: Vec<u8>,
    fields: Vec<Field>,
    records: Vec<Held>,
}

#[derive(Debug)]
struct Held {
    bytes: usize,
    fields: usize,
    line: u64,
    flaw: Option<Box<Flaw>>,
}

impl HeldRecords {
    /// An empty one with room for as much as this one holds.
    pub fn successor(&self) -> HeldRecords {
        HeldRecords {
            bytes: Vec::with_capacity(self.bytes.len() + self.bytes.len() / 16),
            fields: Vec::with_capacity(self.fields.len()),
            records: Vec::with_capacity(self.records.len()),
        }
    }

    /// Adds a copy of a record.
    #[inline]
    pub fn push(&mut self, &Record { bytes, line, fields, flaw }: &Record<'_>) {
        self.bytes.extend_from_slice(bytes);
        self.fields.extend_from_slice(fields);
        let flaw = flaw.map(Box::new);
        self.records.push(Held { bytes: bytes.len(), fields: fields.len(), line, flaw });
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.records.len()
    }

    pub(crate) fn text_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// About how much memory they take, now or as a batch with this many columns.
    #[inline]
    pub fn bytes(&self, columns: usize) -> usize {
        let as_batch = 2 * self.bytes.len() + self.records.len() * columns * size_of::<u32>();
        as_batch.max(size_of_val(&self.fields[..]))
    }

    /// The records, end to end.
    pub(crate) fn into_text(self) -> Vec<u8> {
        self.bytes
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = Record<'_>> {
        let (mut bytes, mut fields) = (&self.bytes[..], &self.fields[..]);
        self.records.iter().map_while(move |held| {
            Some(Record {
                bytes: bytes.split_off(..held.bytes)?,
                fields: fields.split_off(..held.fields)?,
                line: held.line,
                flaw: held.flaw.as_deref().copied(),
            })
        })
    }
}
