//! Records copied out of the reader's buffer, so that another thread can decode them.

use super::{Field, Flaw, Record};

#[derive(Debug, Default)]
pub(crate) struct HeldRecords {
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
    pub(crate) fn successor(&self) -> HeldRecords {
        HeldRecords {
            bytes: Vec::with_capacity(self.bytes.len() + self.bytes.len() / 16),
            fields: Vec::with_capacity(self.fields.len()),
            records: Vec::with_capacity(self.records.len()),
        }
    }

    #[inline]
    pub(crate) fn push(&mut self, &Record { bytes, line, fields, flaw }: &Record<'_>) {
        self.bytes.extend_from_slice(bytes);
        self.fields.extend_from_slice(fields);
        let flaw = flaw.map(Box::new);
        self.records.push(Held { bytes: bytes.len(), fields: fields.len(), line, flaw });
    }

    pub(crate) fn len(&self) -> usize {
        self.records.len()
    }

    pub(crate) fn text_bytes(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn field_bytes(&self) -> usize {
        size_of_val(&self.fields[..])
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
