//! The bytes of sled 0.34.7's two files, as far as shrinking needs them.
//!
//! `db` holds a log, cut into segments that may lie in any slot of the file. A page is a few messages
//! in that log. The snapshot says where they all lie, and sled writes one as it opens.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::SEGMENT;

pub(super) const MAX_MESSAGE_HEADER: u64 = 32;
/// The other kind of pointer is to a blob, and we make none.
const IN_THE_LOG: u8 = 0;

pub(super) struct Snapshot {
    /// How long the log is. sled ignores the headers of segments that lie wholly before this.
    pub(super) end: u64,
    /// The slot in which the log goes on, unless it is to begin a new segment.
    pub(super) active: Option<u64>,
    pub(super) pages: Vec<Vec<Pointer>>,
}

pub(super) struct Pointer {
    place_in_log: u64,
    offset: u64,
    /// `None` for the message that frees a page, which is then its only one.
    len: Option<u64>,
}

impl Pointer {
    pub(super) fn slot(&self) -> u64 {
        self.offset / SEGMENT
    }

    /// No less than a copy of its message takes.
    pub(super) fn room(&self) -> u64 {
        self.len.unwrap_or(0) + MAX_MESSAGE_HEADER
    }
}

impl Snapshot {
    /// The live bytes of each slot that is in use.
    pub(super) fn slots(&self) -> BTreeMap<u64, u64> {
        let mut slots: BTreeMap<_, _> = self.active.iter().map(|slot| (*slot, 0)).collect();
        for pointer in self.pages.iter().flatten() {
            *slots.entry(pointer.slot()).or_default() += pointer.room();
        }
        slots
    }

    pub(super) fn decode(file: &[u8]) -> Option<Snapshot> {
        let (rest, checksum) = file.split_last_chunk::<4>()?;
        let (body, _len) = rest.split_last_chunk::<8>()?;
        if crc32fast::hash(body).to_le_bytes() != *checksum {
            return None;
        }
        // Both are optional, and stored as one more than their value.
        let mut body = Reader(body);
        let (end, active) = (body.fixed(8)?.checked_sub(1)?, body.varint()?.checked_sub(1));
        let mut pages = Vec::new();
        while let Some(pointers) = body.fixed(1) {
            let page = (0..pointers.max(1)).map(|_| body.pointer(pointers > 0));
            pages.push(page.collect::<Option<_>>()?);
        }
        Some(Snapshot { end, active: active.map(|offset| offset / SEGMENT), pages })
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut body = (self.end + 1).to_le_bytes().to_vec();
        body.extend(varint(self.active.map_or(0, |slot| slot * SEGMENT + 1)));
        for page in &self.pages {
            body.push(page.iter().filter(|pointer| pointer.len.is_some()).count() as u8);
            for pointer in page {
                body.extend(pointer.place_in_log.to_le_bytes());
                body.push(IN_THE_LOG);
                body.extend(varint(pointer.offset));
                body.extend(pointer.len.into_iter().flat_map(varint));
            }
        }
        let (len, checksum) = (body.len() as u64, crc32fast::hash(&body));
        body.extend(len.to_le_bytes());
        body.extend(checksum.to_le_bytes());
        body
    }
}

/// A new segment of the log, in memory.
pub(super) struct Segment {
    /// Its place in the log.
    pub(super) start: u64,
    pub(super) slot: u64,
    pub(super) bytes: Vec<u8>,
}

impl Segment {
    pub(super) fn new(start: u64, slot: u64) -> Segment {
        // Where it starts, and how much of the log is on disk: all before it.
        let places = [(start ^ i64::MAX as u64).to_le_bytes(); 2].concat();
        let checksum = !crc32fast::hash(&places);
        Segment { start, slot, bytes: [&checksum.to_le_bytes(), &places[..]].concat() }
    }

    pub(super) fn has_room_for(&self, page: &[Pointer]) -> bool {
        let needed: u64 = page.iter().map(Pointer::room).sum();
        self.bytes.len() as u64 + needed + MAX_MESSAGE_HEADER < SEGMENT
    }

    /// Copies a message here, and points to the copy. One that is damaged is `InvalidData`.
    pub(super) fn take(&mut self, file: &File, pointer: &mut Pointer) -> io::Result<()> {
        let mut stored = vec![0; pointer.len.unwrap_or(MAX_MESSAGE_HEADER) as usize];
        file.read_exact_at(&mut stored, pointer.offset)?;
        let (kind, page, body) = Reader(&stored).message().ok_or(io::ErrorKind::InvalidData)?;

        let mut header = vec![kind];
        header.extend([body.len() as u64, self.start / SEGMENT, page].into_iter().flat_map(varint));
        let at = self.bytes.len() as u64;
        self.bytes.extend(message_checksum(&header, body).to_le_bytes());
        self.bytes.extend_from_slice(&header);
        self.bytes.extend_from_slice(body);
        *pointer = Pointer {
            place_in_log: self.start + at,
            offset: self.slot * SEGMENT + at,
            len: pointer.len.map(|_| self.bytes.len() as u64 - at),
        };
        Ok(())
    }
}

fn message_checksum(header: &[u8], body: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(body);
    hasher.update(header);
    !hasher.finalize()
}

/// The longest form, which holds any number.
fn varint(number: u64) -> impl Iterator<Item = u8> {
    std::iter::once(u8::MAX).chain(number.to_le_bytes())
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    /// Its kind, its page and its body.
    fn message(&mut self) -> Option<(u8, u64, &'a [u8])> {
        let (checksum, rest) = (self.fixed(4)?, self.0);
        let kind = *self.0.split_off_first()?;
        let (len, _segment, page) = (self.varint()?, self.varint()?, self.varint()?);
        let header = &rest[..rest.len() - self.0.len()];
        let body = self.0.get(..usize::try_from(len).ok()?)?;
        (u64::from(message_checksum(header, body)) == checksum).then_some((kind, page, body))
    }

    fn pointer(&mut self, has_len: bool) -> Option<Pointer> {
        let place_in_log = self.fixed(8)?;
        self.0.split_off_first().filter(|kind| **kind == IN_THE_LOG)?;
        let offset = self.varint()?;
        let len = if has_len { Some(self.varint()?) } else { None };
        Some(Pointer { place_in_log, offset, len })
    }

    fn varint(&mut self) -> Option<u64> {
        Some(match self.fixed(1)? {
            first @ ..=240 => first,
            first @ 241..=248 => 240 + 256 * (first - 241) + self.fixed(1)?,
            249 => 2288 + 256 * self.fixed(1)? + self.fixed(1)?,
            first => self.fixed(first as usize - 247)?,
        })
    }

    /// A little-endian number of up to 8 bytes.
    fn fixed(&mut self, len: usize) -> Option<u64> {
        let bytes = self.0.split_off(..len)?;
        Some(bytes.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }
}
