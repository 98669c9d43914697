//! Finding the bad records of a batch that fails as a whole.
//!
//! Halving finds one bad record among n in about log n writes, but starting each search from the
//! whole rest of the batch would make many bad records cost n² bytes. So after each find, the next
//! write is as long as the last gap between bad records, and doubles while writes succeed.

use std::ops::Range;

/// Plans the writes that get a batch's good records through, in order, and single out its bad ones.
/// It does no I/O; [`Table::run_batch`](crate::Table::run_batch) drives it for tokio executors.
///
/// A write that fails must leave nothing behind.
///
/// ```
/// let batch = [1, 2, -3, 4, 5, -6, 7];
/// let (mut written, mut bad) = (Vec::new(), Vec::new());
///
/// let mut search = remand::BatchSearch::new(batch.len());
/// while let Some(range) = search.next_write() {
///     if batch[range.clone()].iter().all(|number| *number > 0) {
///         written.extend_from_slice(&batch[range]);
///         search.succeeded();
///     } else if let Some(index) = search.failed(None) {
///         bad.push(batch[index]);
///         search.skip(index);
///     }
/// }
/// assert_eq!((written, bad), (vec![1, 2, 4, 5, 7], vec![-3, -6]));
/// ```
#[derive(Debug, Clone)]
pub struct BatchSearch {
    len: usize,
    start: usize,
    window: usize,
    after_last_bad: usize,
    /// Records among which at least one is bad.
    suspects: Option<Range<usize>>,
}

impl BatchSearch {
    /// For a batch of `len` records. The first write is the whole batch.
    pub fn new(len: usize) -> BatchSearch {
        BatchSearch { len, start: 0, window: len, after_last_bad: 0, suspects: None }
    }

    /// The records to write next, or `None` when each is written or skipped. The answer stays the
    /// same until you report on it, so to retry a write, report nothing.
    pub fn next_write(&self) -> Option<Range<usize>> {
        let end = match &self.suspects {
            Some(suspects) if self.start < suspects.start => suspects.start,
            Some(suspects) => self.start + (suspects.end - self.start).div_ceil(2),
            None => self.len.min(self.start.saturating_add(self.window)),
        };
        (self.start < self.len).then_some(self.start..end)
    }

    /// Reports that the write succeeded.
    pub fn succeeded(&mut self) {
        let Some(written) = self.next_write() else { return };
        self.start = written.end;
        self.suspects.take_if(|suspects| suspects.end <= written.end);
        self.window = self.window.saturating_mul(2);
    }

    /// Reports that some record made the write fail; `named` is its index in the batch, if the sink
    /// said. Returns the index of a record that is now known to be bad: settle it, then
    /// [`skip`](Self::skip) it or write it again.
    pub fn failed(&mut self, named: Option<usize>) -> Option<usize> {
        let tried = self.next_write()?;
        let named = named.filter(|index| tried.contains(index));
        let suspects = named.map_or(tried.clone(), |index| index..index + 1);
        let found = suspects == (tried.start..tried.start + 1);
        self.suspects = Some(suspects);
        found.then_some(tried.start)
    }

    /// Leaves out the record that [`failed`](Self::failed) has just returned. Any later record stays
    /// in, as those before it are not written yet.
    pub fn skip(&mut self, index: usize) {
        if index != self.start {
            return;
        }
        self.start += 1;
        self.window = self.start - self.after_last_bad;
        self.after_last_bad = self.start;
        self.suspects = None;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The records written, those found bad, and how many were sent in all.
    fn search(
        bad: &[bool],
        name: impl Fn(usize) -> Option<usize>,
    ) -> (Vec<usize>, Vec<usize>, usize) {
        let (mut written, mut found, mut sent) = (Vec::new(), Vec::new(), 0);
        let mut search = BatchSearch::new(bad.len());
        while let Some(range) = search.next_write() {
            sent += range.len();
            match range.clone().find(|&index| bad[index]) {
                None => {
                    written.extend(range);
                    search.succeeded();
                }
                Some(first) => {
                    if let Some(index) = search.failed(name(first)) {
                        found.push(index);
                        search.skip(index);
                    }
                }
            }
        }
        (written, found, sent)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn exactly_the_bad_records_are_found(bad in prop::collection::vec(prop::bool::weighted(0.2), 0..200)) {
            let (right_bad, right_good) = (0..bad.len()).partition::<Vec<_>, _>(|&index| bad[index]);
            for name in [|_| None, Some, |first| Some(first + 1)] {
                let (written, found, _) = search(&bad, name);
                prop_assert_eq!((&written, &found), (&right_good, &right_bad));
            }
        }
    }

    #[test]
    fn the_records_sent_grow_with_the_batch_and_not_with_its_square() {
        for every in [1, 2, 10, 100, 1000] {
            let bad: Vec<bool> = (0..50_000).map(|index| index % every == 0).collect();
            let (_, _, sent) = search(&bad, |_| None);
            assert!(sent < 8 * bad.len(), "{sent} sent with one in {every} bad");
        }
    }
}
