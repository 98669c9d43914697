//! A few of a file's written records, evenly spread, by which it is known after someone has edited it.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

const MAX_RECORDS: usize = 32;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Sample {
    offered: u64,
    /// One record in two to the power of this is kept.
    thinned: u8,
    pub(super) hashes: Vec<u64>,
}

impl Sample {
    #[inline]
    pub(super) fn offer(&mut self, record: &[u8]) {
        if self.offered.trailing_zeros() >= self.thinned.into() {
            if self.hashes.len() >= MAX_RECORDS {
                self.hashes = self.hashes.iter().copied().step_by(2).collect();
                self.thinned = self.thinned.saturating_add(1);
            }
            self.hashes.push(loose_hash(record));
        }
        self.offered += 1;
    }
}

/// A hash of a record's words and numbers alone. It outlasts what a spreadsheet does to most records
/// that it saves: quotes, delimiters and spaces change, `007` becomes `7`, and `1.50` becomes `1.5`.
pub(super) fn loose_hash(record: &[u8]) -> u64 {
    let is_mark = |byte: &u8| byte.is_ascii() && !byte.is_ascii_alphanumeric();
    let (mut hash, mut is_fraction, mut is_negative) = (0, false, false);
    for piece in record.split_inclusive(is_mark) {
        let mark = piece.last().filter(|byte| is_mark(byte));
        let mut word = &piece[..piece.len() - usize::from(mark.is_some())];
        while let (true, [rest @ .., b'0']) | (false, [b'0', rest @ ..]) = (is_fraction, word) {
            word = rest;
        }
        // An empty field, a zero and a quote would look alike, so a zero counts unless it is a fraction.
        if !word.is_empty() || (!is_fraction && piece.starts_with(b"0")) {
            hash = xxh3_64_with_seed(
                word,
                hash ^ u64::from(is_fraction) ^ u64::from(is_negative) << 1,
            );
        }
        (is_fraction, is_negative) = (mark == Some(&b'.'), piece == b"-");
    }
    hash
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_is_the_same_after_a_spreadsheet_and_not_after_an_edit() {
        let hash = |record: &str| loose_hash(record.as_bytes());
        assert_eq!(hash("007,\"a b\",1.50,2.00,0"), hash("7;a b;1.5;2;0"));
        for other in
            ["-7,a b,1.5,2,0", "70,a b,1.5,2,0", "7,b a,1.5,2,0", "7,a b,1.05,2,0", "7,a b,1.5,2,"]
        {
            assert_ne!(hash("7,a b,1.5,2,0"), hash(other), "{other}");
        }
    }

    #[test]
    fn the_sample_stays_small_and_reaches_from_the_start_to_the_end() {
        let mut sample = Sample::default();
        (0..1000).for_each(|number| sample.offer(number.to_string().as_bytes()));
        let right = (0..1000).step_by(32).map(|number| loose_hash(number.to_string().as_bytes()));
        assert_eq!(sample.hashes, right.collect::<Vec<_>>());
    }
}
