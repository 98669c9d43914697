//! Rows side by side in one value. A key for each row would cost sled three times as much.

use serde::{Deserialize, Serialize};

use super::digest::{Digest, Tallies};
use super::entry::{self, Entry, Undecodable};

const VERSION: u8 = 1;
const MAX_ROWS: usize = 256;
const MAX_BYTES: usize = 64 << 10;
/// No LZ4 block grows by more than this.
const MAX_EXPANSION: usize = 255;

/// Frames of an id, a length and an encoded [`Entry`].
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pack {
    #[serde(with = "serde_bytes")]
    frames: Vec<u8>,
}

/// The pack that takes new rows. They are counted as they come, so that none is read back for that.
#[derive(Debug, Default)]
pub(super) struct OpenPack {
    pack: Pack,
    tallies: Tallies,
    rows: usize,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Frame<'a> {
    pub(crate) id: u128,
    pub(super) bytes: &'a [u8],
}

impl<'a> Frame<'a> {
    pub(super) const OVERHEAD: usize = 20;

    pub(crate) fn entry(&self) -> Result<Entry<'a>, Undecodable> {
        Entry::decode(self.bytes)
    }
}

impl OpenPack {
    /// Adds a row if `admit` takes its size, and returns that.
    pub(super) fn push<E>(
        &mut self,
        id: u128,
        entry: &Entry<'_>,
        admit: impl FnOnce(u64) -> Result<(), E>,
    ) -> Result<u64, E> {
        let frames = &mut self.pack.frames;
        let (start, body) = (frames.len(), frames.len() + Frame::OVERHEAD);
        frames.extend_from_slice(&id.to_be_bytes());
        frames.extend_from_slice(&[0; 4]);
        entry::encode_into(entry, frames);
        let (len, bytes) = ((frames.len() - body) as u32, (frames.len() - start) as u64);
        frames[body - 4..body].copy_from_slice(&len.to_le_bytes());
        admit(bytes).inspect_err(|_| frames.truncate(start))?;
        self.tallies.count(id, entry);
        self.rows += 1;
        Ok(bytes)
    }

    pub(super) fn is_full(&self) -> bool {
        self.rows >= MAX_ROWS || self.pack.frames.len() >= MAX_BYTES
    }

    /// Takes out its rows, if it has any, and keeps room for as many.
    pub(super) fn close(&mut self) -> Option<(Pack, Digest)> {
        if self.rows == 0 {
            return None;
        }
        let room = Vec::with_capacity(self.pack.frames.len().min(MAX_BYTES) + 4096);
        let next = OpenPack { pack: Pack::from_frames(room), ..OpenPack::default() };
        let OpenPack { pack, tallies, .. } = std::mem::replace(self, next);
        let digest = tallies.into_digest(&pack);
        Some((pack, digest))
    }
}

impl Pack {
    pub(super) fn from_frames(frames: Vec<u8>) -> Pack {
        Pack { frames }
    }

    pub(super) fn into_frames(self) -> Vec<u8> {
        self.frames
    }

    pub(super) fn push(&mut self, id: u128, entry: &[u8]) {
        self.frames.extend_from_slice(&id.to_be_bytes());
        self.frames.extend_from_slice(&(entry.len() as u32).to_le_bytes());
        self.frames.extend_from_slice(entry);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    pub(super) fn bytes(&self) -> u64 {
        self.frames.len() as u64
    }

    pub(crate) fn frames(&self) -> impl Iterator<Item = Result<Frame<'_>, Undecodable>> {
        let mut rest = self.frames.as_slice();
        std::iter::from_fn(move || {
            let whole = std::mem::take(&mut rest);
            let mut next = || {
                let (id, after_id) = whole.split_first_chunk()?;
                let (len, after_len) = after_id.split_first_chunk()?;
                let (bytes, after) =
                    after_len.split_at_checked(u32::from_le_bytes(*len) as usize)?;
                rest = after;
                Some(Frame { id: u128::from_be_bytes(*id), bytes })
            };
            (!whole.is_empty()).then(|| next().ok_or(Undecodable))
        })
    }

    pub(super) fn compress(&self) -> Vec<u8> {
        let len = (self.frames.len() as u32).to_le_bytes();
        [&[VERSION][..], &len, &lz4_flex::block::compress(&self.frames)].concat()
    }

    pub(super) fn decompress(stored: &[u8]) -> Result<Pack, Undecodable> {
        let [VERSION, a, b, c, d, block @ ..] = stored else { return Err(Undecodable) };
        let len = u32::from_le_bytes([*a, *b, *c, *d]) as usize;
        if len > block.len().saturating_mul(MAX_EXPANSION) {
            return Err(Undecodable);
        }
        lz4_flex::block::decompress(block, len).map(Pack::from_frames).map_err(|_| Undecodable)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use remand_abi::{Class, Pair, Severity};

    use super::*;
    use crate::Status;
    use crate::store::{Bytes, LastFailure, Record, State};

    fn entry<'a>(text: &'a str, bytes: Option<&'a [u8]>, number: u64) -> Entry<'a> {
        let pairs =
            vec![Pair { name: text.into(), value: text.into(), cut: true }; number as usize % 3];
        Entry {
            record: Record {
                table: text,
                job: "",
                operator: text,
                source: text,
                is_stream: false,
                position: Some(number),
                payload: bytes.map(Bytes),
                payload_len: number,
                sha256: bytes.map(Bytes),
                truncated: true,
                redacted: false,
            },
            failure: LastFailure {
                columns: pairs.clone().into(),
                values_withheld: false,
                message: text,
                elapsed_ms: number,
                recent_failures: number,
                recent_records: number,
                attempt: number as u32,
                replay: false,
                accepts_edits: true,
                stage: text,
                class: Class::Transient,
                code: text,
                severity: Severity::Warn,
                attributes: pairs.into(),
                policy: text,
                policy_sha256: Bytes(&[7; 32]),
                decision: None,
                reason: text,
                fault: Some(text),
            },
            state: State::new(Status::Repaired),
            parked: None,
            message: None,
            repair: None,
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn rows_come_back_as_they_went_in(
            rows in prop::collection::vec(any::<(u128, String, Option<Vec<u8>>, u64)>(), 0..8),
        ) {
            let rows: Vec<_> = rows.iter().map(|(id, a, b, c)| (*id, entry(a, b.as_deref(), *c))).collect();
            let mut open = OpenPack::default();
            for (id, entry) in &rows {
                prop_assert!(open.push(*id, entry, Err).is_err());
                prop_assert!(open.push(*id, entry, |_| Ok::<(), ()>(())).is_ok());
            }
            let (pack, digest) = open.close().unwrap_or_default();
            prop_assert_eq!(Digest::of(&pack), Ok(digest));

            let read = Pack::decompress(&pack.compress()).unwrap();
            let read: Vec<_> = read.frames().flatten().map(|it| (it.id, it.entry().unwrap())).collect();
            prop_assert_eq!(read, rows);
        }

        #[test]
        fn a_cut_row_is_an_error(text: String, cut in 1..60usize) {
            let mut pack = Pack::default();
            let encoded = entry(&text, None, 1).encode();
            prop_assert!(Entry::decode(&encoded[..encoded.len() - cut]).is_err());
            pack.push(1, &encoded);
            pack.frames.truncate(pack.frames.len() - cut);
            prop_assert!(pack.frames().any(|frame| frame.is_err()));
        }
    }
}
