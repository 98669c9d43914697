//! How many of a writer's rows wait, and which lines may have some. Each record of a table that
//! parks asks this, so it takes no lock that a commit holds, and its size is fixed.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use parking_lot::RwLock;

/// The small one fits in a processor's cache, and the large one serves when that is crowded.
const SIEVE_BITS: [u32; 2] = [18, 23];

#[derive(Default)]
pub(super) struct Presence {
    rows: RwLock<HashMap<String, u64>>,
    /// Rows, counted by some bits of their line. A counter that has overflowed stays as it is.
    sieves: OnceLock<[Box<[AtomicU8]>; 2]>,
}

impl Presence {
    pub(super) fn rows(&self, table: &str) -> u64 {
        self.rows.read().get(table).copied().unwrap_or(0)
    }

    #[inline]
    pub(super) fn may_have(&self, line: u64) -> bool {
        self.sieves.get().is_some_and(|it| counters(it, line).all(|it| it.load(Relaxed) > 0))
    }

    /// Counts a row that joins a line, with a `change` of 1, or leaves it, with -1.
    pub(super) fn count(&self, table: &str, line: u64, change: i8) {
        let mut rows = self.rows.write();
        match rows.get_mut(table) {
            Some(rows) => *rows = rows.saturating_add_signed(change.into()),
            None => _ = rows.insert(table.to_owned(), change.try_into().unwrap_or(0)),
        }
        let empty = |bits: u32| (0..1 << bits).map(|_| AtomicU8::new(0)).collect();
        for counter in counters(self.sieves.get_or_init(|| SIEVE_BITS.map(empty)), line) {
            let changed = |it: u8| (it < u8::MAX).then(|| it.saturating_add_signed(change));
            let _ = counter.fetch_update(Relaxed, Relaxed, changed);
        }
    }
}

#[inline]
fn counters([small, large]: &[Box<[AtomicU8]>; 2], line: u64) -> impl Iterator<Item = &AtomicU8> {
    [&small[line as usize & (small.len() - 1)], &large[(line >> 32) as usize & (large.len() - 1)]]
        .into_iter()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_never_missed_however_long_it_was() {
        let presence = Presence::default();
        (0..1000).for_each(|_| presence.count("t", 7, 1));
        (0..999).for_each(|_| presence.count("t", 7, -1));
        presence.count("t", 8, 1);
        presence.count("t", 8, -1);
        assert_eq!(
            (presence.rows("t"), presence.may_have(7), presence.may_have(8)),
            (1, true, false)
        );
    }
}
