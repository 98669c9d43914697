//! The bytes of sled 0.34.7's two files, as far as shrinking and snapshots need them.
//!
//! `db` holds a log, cut into segments that may lie in any slot of the file. A page is a few messages
//! in that log. The snapshot says where they all lie, and sled writes one as it opens.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

pub(super) const SEGMENT: u64 = 8 << 20;
pub(super) const SEGMENT_HEADER: u64 = 20;
pub(super) const MAX_MESSAGE_HEADER: u64 = 32;
const CHECKSUM: usize = 4;
/// The other kind of pointer is to a blob, and we make none.
const IN_THE_LOG: u8 = 0;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Snapshot {
    /// How long the log is. sled ignores the headers of segments that lie wholly before this.
    pub(super) end: u64,
    /// The slot in which the log goes on, unless it is to begin a new segment.
    pub(super) active: Option<u64>,
    pub(super) pages: Vec<Vec<Pointer>>,
}

#[derive(Debug, PartialEq)]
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

    /// Takes in the log's next message, as sled's recovery does.
    pub(super) fn apply(&mut self, header: &Header, place_in_log: u64, offset: u64) -> Option<()> {
        let (page, effect) = (usize::try_from(header.page).ok()?, header.effect()?);
        let len = (effect != Effect::Frees).then_some(header.message_len);
        let pointer = Pointer { place_in_log, offset, len };
        match effect {
            // No log makes more pages than it has bytes, so this bounds the memory.
            Effect::Replaces | Effect::Frees if header.page > place_in_log => return None,
            Effect::Replaces | Effect::Frees => {
                self.pages.resize_with(self.pages.len().max(page + 1), Vec::new);
                self.pages[page] = vec![pointer];
            }
            Effect::Extends => {
                // Otherwise its start lay in a segment that is gone, and it is replaced later.
                let has_start =
                    |it: &&mut Vec<Pointer>| it.first().is_some_and(|it| it.len.is_some());
                if let Some(pointers) = self.pages.get_mut(page).filter(has_start) {
                    pointers.push(pointer);
                }
            }
            Effect::Nothing | Effect::EndsSegment => {}
        }
        Some(())
    }

    /// Whether each page lies somewhere, in no more pieces than can be stored.
    pub(super) fn is_whole(&self) -> bool {
        self.pages.iter().all(|page| (1..=usize::from(u8::MAX)).contains(&page.len()))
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

/// What stands before a message's body, after its checksum.
pub(super) struct Header {
    kind: u8,
    body_len: u64,
    /// With this header and the checksum.
    pub(super) message_len: u64,
    pub(super) segment: u64,
    page: u64,
}

/// What a message does to its page.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effect {
    Replaces,
    Extends,
    Frees,
    Nothing,
    EndsSegment,
}

impl Header {
    /// From the start of a message.
    pub(super) fn decode(message: &[u8]) -> Option<Header> {
        let mut rest = Reader(message.get(CHECKSUM..)?);
        let kind = *rest.0.split_off_first()?;
        let (body_len, segment, page) = (rest.varint()?, rest.varint()?, rest.varint()?);
        let message_len = body_len.checked_add((message.len() - rest.0.len()) as u64)?;
        (message_len < SEGMENT).then_some(Header { kind, body_len, message_len, segment, page })
    }

    /// `None` for a blob, and for what is no message.
    pub(super) fn effect(&self) -> Option<Effect> {
        // The numbers are those of sled's `MessageKind`.
        Some(match self.kind {
            1 | 3 => Effect::Nothing,
            2 => Effect::EndsSegment,
            4 => Effect::Frees,
            5 | 6 | 8 => Effect::Replaces,
            10 => Effect::Extends,
            _ => return None,
        })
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

    /// The place in the log of the segment in this slot, if it has one.
    pub(super) fn start_of(file: &File, slot: u64) -> Option<u64> {
        let mut header = [0; SEGMENT_HEADER as usize];
        file.read_exact_at(&mut header, slot * SEGMENT).ok()?;
        let (checksum, places) = header.split_first_chunk::<CHECKSUM>()?;
        let start = Reader(places).fixed(8)? ^ i64::MAX as u64;
        (*checksum == (!crc32fast::hash(places)).to_le_bytes()).then_some(start)
    }

    pub(super) fn has_room_for(&self, page: &[Pointer]) -> bool {
        let needed: u64 = page.iter().map(Pointer::room).sum();
        self.bytes.len() as u64 + needed + MAX_MESSAGE_HEADER < SEGMENT
    }

    /// Copies a message here, and points to the copy. One that is damaged is `InvalidData`.
    pub(super) fn take(&mut self, file: &File, pointer: &mut Pointer) -> io::Result<()> {
        let mut stored = vec![0; pointer.len.unwrap_or(MAX_MESSAGE_HEADER) as usize];
        file.read_exact_at(&mut stored, pointer.offset)?;
        let (Header { kind, page, .. }, body) =
            checked(&stored).ok_or(io::ErrorKind::InvalidData)?;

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

/// A message's header and body, if its checksum is right.
fn checked(stored: &[u8]) -> Option<(Header, &[u8])> {
    let header = Header::decode(stored)?;
    let (checksum, rest) =
        stored.get(..header.message_len as usize)?.split_first_chunk::<CHECKSUM>()?;
    let (before_body, body) = rest.split_at(rest.len() - header.body_len as usize);
    (message_checksum(before_body, body).to_le_bytes() == *checksum).then_some((header, body))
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

impl Reader<'_> {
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
