//! Walking the index. Every walk is one bounded step that says where the next begins, so no
//! request holds the database for long.

use std::ops::Range;

use super::waiting::has_waiting;
use super::{CHAPTERS, DIGESTS, Database, read};
use crate::error::Result;
use crate::store::entry::decode;
use crate::store::outline::Outline;
use crate::store::witness::Witness;
use crate::store::{Digest, IdRange, Pack, Query};

/// How many bytes of rows one step may read.
pub(super) const STEP: u64 = 2 << 20;
/// What reading even the smallest pack counts for.
const MIN_COST: u64 = 2048;

/// Takes a chapter as a whole, or says that its packs are to be visited.
pub(super) const ENTER_CHAPTERS: fn(&Digest) -> bool = |_| false;

impl Database {
    /// Visits the packs that may hold matching rows, until those that `visit` says it read come to
    /// `allowance` bytes. Returns the ids that are left.
    pub(super) fn walk(
        &self,
        query: &Query,
        allowance: u64,
        mut take_chapter: impl FnMut(&Digest) -> bool,
        mut visit: impl FnMut(u128, &Digest) -> Result<bool>,
    ) -> Result<IdRange> {
        let mut spent = 0;
        for chapter in in_order(overlapping(&self.chapters, query.ids), query) {
            if chapter + 1 < self.chapters.len() {
                let Some(stored) = self.kv.get((CHAPTERS, self.chapters[chapter]))? else {
                    continue;
                };
                let digest: Digest = self.decoded(decode(&stored))?;
                if !query.may_match(&digest) || take_chapter(&digest) {
                    continue;
                }
            }
            let keys = self.packs_of(chapter)?;
            for key in in_order(overlapping(&keys, query.ids), query).map(|index| keys[index]) {
                let digest: Digest = read(&self.kv, &self.dir, (DIGESTS, key))?;
                if query.may_match(&digest) && visit(key, &digest)? {
                    spent += digest.bytes.max(MIN_COST);
                }
                if spent >= allowance {
                    let IdRange { first, last } = digest.ids();
                    let rest = if query.newest_first {
                        IdRange::before(first)
                    } else {
                        IdRange::after(last)
                    };
                    return Ok(query.ids.intersect(rest));
                }
            }
        }
        Ok(IdRange::EMPTY)
    }

    /// Matching rows, in the query's order.
    pub(in crate::store) fn page(&self, query: &Query, allowance: u64) -> Result<(Pack, IdRange)> {
        let mut page = Pack::default();
        let rest = self.walk(query, allowance.clamp(1, STEP), ENTER_CHAPTERS, |key, digest| {
            let (pack, has_waiting) = (self.pack(key)?, has_waiting(digest));
            let frames = self.decoded(pack.frames().collect::<std::result::Result<Vec<_>, _>>())?;
            let takes_all = query.matches_all(digest);
            for frame in in_order(0..frames.len(), query).map(|index| frames[index]) {
                match takes_all || self.decoded(query.matches(&frame))? {
                    true if has_waiting => self.hand_out(frame, &mut page)?,
                    true => page.push(frame.id, frame.bytes),
                    false => {}
                }
            }
            Ok(true)
        })?;
        Ok((page, rest))
    }

    /// It lacks the witness, which comes with the close.
    pub(super) fn outline(&self) -> Result<Outline> {
        let (mut of_chapters, mut of_packs) = (Digest::default(), Digest::default());
        let take_chapter = |digest: &Digest| {
            of_chapters.merge(digest.clone());
            true
        };
        self.walk(&Query::default(), STEP, take_chapter, |_, digest| {
            of_packs.merge(digest.clone());
            Ok(false)
        })?;
        of_chapters.merge(of_packs);
        let (digest, witness) = (of_chapters, Witness::default());
        let is_small = digest.bytes <= Outline::MAX_ROW_BYTES && !has_waiting(&digest);
        let page = is_small.then(|| self.page(&Query::default(), STEP)).transpose()?;
        let rows = page.and_then(|(rows, rest)| rest.is_empty().then_some(rows));
        Ok(Outline { witness, status: self.status()?, digest, rows })
    }

    /// Counts of the matching rows. Packs are read only where the index cannot tell.
    pub(in crate::store) fn count(&self, query: &Query) -> Result<(Digest, IdRange)> {
        let (mut of_chapters, mut of_packs) = (Digest::default(), Digest::default());
        let take_chapter =
            |digest: &Digest| query.count(digest).map(|it| of_chapters.merge(it)).is_some();
        let rest = self.walk(query, STEP, take_chapter, |key, digest| {
            if let Some(counts) = query.count(digest) {
                of_packs.merge(counts);
                return Ok(false);
            }
            let (matching, _) = self.decoded(query.split(&self.pack(key)?))?;
            of_packs.merge(self.decoded(Digest::of(&matching))?);
            Ok(true)
        })?;
        of_chapters.merge(of_packs);
        Ok((of_chapters, rest))
    }
}

/// Which of the runs that begin at `starts`, each ending where the next begins, touch `ids`.
fn overlapping(starts: &[u128], ids: IdRange) -> Range<usize> {
    let first = starts.partition_point(|start| *start <= ids.first).saturating_sub(1);
    first..starts.partition_point(|start| *start <= ids.last).max(first)
}

fn in_order(indexes: Range<usize>, query: &Query) -> impl Iterator<Item = usize> {
    let Range { start, end } = indexes;
    indexes.map(move |index| if query.newest_first { start + end - 1 - index } else { index })
}
