//! Shrinking sled's file in place, for a disk that has no room for a copy.
//!
//! sled leaves a segment alone until half of it is dead, keeps those that it has emptied, and fills
//! them with zeros as it opens, so holes would not last. So with sled closed we do as its cleaner
//! would: append the pages of sparse segments to the log, in the lowest free slots, and then cut the
//! file's end off. That needs room for one segment. The snapshot is replaced after each segment, and
//! always names bytes that are on disk, so a kill or a power cut loses nothing.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::files::{MAX_MESSAGE_HEADER, SEGMENT, Segment, Snapshot};
use super::{Kv, snapshot, written};
use crate::error::{AtPath, Error, Result};

/// A segment with this many live bytes is not worth rewriting.
const DENSE: u64 = SEGMENT / 8 * 7;

impl Kv {
    /// Gives the file's dead space back to the file system, as far as there is room to work in.
    pub(in crate::store) fn shrink(&mut self) -> Result<()> {
        self.sync()?;
        // Only as it opens does sled write a snapshot.
        self.reopen_after(|_| Ok(()))?;
        self.sync()?;
        let end = written(self.db()?);
        self.reopen_after(|dir| {
            let log = Log::open(dir)?;
            let is_current = log.snapshot.end == end;
            match if is_current { log.shrink(&mut || Ok(())) } else { Ok(()) } {
                Err(Error::DiskFull { .. }) => Log::open(dir)?.cut_off_free_slots(),
                shrunk => shrunk,
            }
        })
    }

    fn reopen_after(&mut self, work: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let worked = match self.stop() {
            true => work(&self.dir),
            false => Err(Error::io(&self.dir, io::Error::other("the database did not close"))),
        };
        match Kv::open(&self.dir) {
            Ok(reopened) => *self = reopened,
            Err(error) => self.failure = error.into(),
        }
        self.db().and(worked)
    }
}

/// A database that is closed.
struct Log {
    dir: PathBuf,
    file: File,
    snapshot: Snapshot,
    snapshot_name: String,
}

/// Where a test ends the process.
type BetweenSteps<'a> = &'a mut dyn FnMut() -> Result<()>;

impl Log {
    fn open(dir: &Path) -> Result<Log> {
        let missing = || Error::damaged(dir, "its snapshot is missing");
        let (snapshot_name, snapshot) = snapshot::newest(dir)?.ok_or_else(missing)?;
        let file = File::options().read(true).write(true).open(dir.join("db")).at(dir)?;
        Ok(Log { dir: dir.into(), file, snapshot, snapshot_name })
    }

    fn shrink(mut self, between_steps: BetweenSteps<'_>) -> Result<()> {
        let mut sparse: Vec<_> =
            self.snapshot.slots().into_iter().filter(|(_, live)| *live < DENSE).collect();
        // The emptiest first, so that each segment written frees a slot for the next.
        sparse.sort_by_key(|(_, live)| *live);
        if sparse.iter().map(|(_, live)| live).sum::<u64>().div_ceil(DENSE) < sparse.len() as u64 {
            self.evacuate(sparse.into_iter().map(|(slot, _)| slot), between_steps)?;
        }
        let mut slots = self.snapshot.slots();
        let past_a_gap = slots.split_off(&(slots.len() as u64));
        if !past_a_gap.is_empty() {
            // The active segment would otherwise stay part full.
            self.evacuate(
                self.snapshot.active.into_iter().chain(past_a_gap.into_keys()),
                between_steps,
            )?;
        }
        self.cut_off_free_slots()
    }

    /// Moves each page that has a message in one of `slots` to the log's end, in their order.
    fn evacuate(
        &mut self,
        slots: impl Iterator<Item = u64>,
        between_steps: BetweenSteps<'_>,
    ) -> Result<()> {
        let turns: HashMap<u64, usize> = slots.zip(0..).collect();
        let pages = self.snapshot.pages.iter().enumerate().filter_map(|(page, pointers)| {
            Some((*pointers.iter().filter_map(|it| turns.get(&it.slot())).min()?, page))
        });
        let mut pages: Vec<_> = pages.collect();
        pages.sort_unstable();

        self.cut_off_padding()?;
        let mut segment = self.begin_segment(between_steps)?;
        for (_, page) in pages {
            if !segment.has_room_for(&self.snapshot.pages[page]) {
                self.finish_segment(&segment, between_steps)?;
                segment = self.begin_segment(between_steps)?;
            }
            for pointer in &mut self.snapshot.pages[page] {
                segment.take(&self.file, pointer).map_err(|cause| match cause.kind() {
                    io::ErrorKind::InvalidData => Error::damaged(&self.dir, "a checksum is wrong"),
                    _ => Error::io(&self.dir, cause),
                })?;
            }
        }
        self.finish_segment(&segment, between_steps)?;
        self.save_snapshot()
    }

    /// Saves a snapshot that reaches past the new segment, so that sled would ignore a part of it.
    fn begin_segment(&mut self, between_steps: BetweenSteps<'_>) -> Result<Segment> {
        let start = self.snapshot.end.next_multiple_of(SEGMENT);
        (self.snapshot.end, self.snapshot.active) = (start + SEGMENT, None);
        self.save_snapshot()?;
        between_steps()?;
        let used = self.snapshot.slots();
        let lowest_free = (0..).zip(used.keys()).take_while(|(slot, used)| slot == *used).count();
        Ok(Segment::new(start, lowest_free as u64))
    }

    fn finish_segment(&mut self, segment: &Segment, between_steps: BetweenSteps<'_>) -> Result<()> {
        self.file.write_all_at(&segment.bytes, segment.slot * SEGMENT).at(&self.dir)?;
        self.file.sync_data().at(&self.dir)?;
        self.snapshot.end = segment.start + segment.bytes.len() as u64;
        self.snapshot.active = Some(segment.slot);
        between_steps()
    }

    fn save_snapshot(&self) -> Result<()> {
        snapshot::save(&self.dir, &self.snapshot_name, &self.snapshot)
    }

    /// sled pads its active segment as it opens, with room that the next one may need.
    fn cut_off_padding(&self) -> Result<()> {
        let last = self.snapshot.slots().into_keys().next_back();
        match self.snapshot.active.filter(|active| Some(*active) == last) {
            Some(slot) => {
                self.cut_at(slot * SEGMENT + self.snapshot.end % SEGMENT + MAX_MESSAGE_HEADER)
            }
            None => Ok(()),
        }
    }

    fn cut_off_free_slots(&self) -> Result<()> {
        let last = self.snapshot.slots().into_keys().next_back();
        last.map_or(Ok(()), |slot| self.cut_at((slot + 1) * SEGMENT))
    }

    fn cut_at(&self, len: u64) -> Result<()> {
        let len = len.min(self.file.metadata().at(&self.dir)?.len());
        self.file.set_len(len).and_then(|()| self.file.sync_all()).at(&self.dir)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::ops::Range;

    use super::*;
    use crate::store::kv::{WriteBatch, copy_files};

    fn value(id: u128) -> Vec<u8> {
        vec![id as u8; 60_000]
    }

    fn insert(kv: &Kv, id: u128) {
        let mut batch = WriteBatch::default();
        batch.insert((1, id), &value(id));
        kv.apply(batch).unwrap();
    }

    fn assert_holds(dir: &Path, ids: Range<u128>) -> Kv {
        let kv = Kv::open(dir).unwrap();
        assert!(kv.keys(1, 0, u128::MAX).map(Result::unwrap).eq(ids.clone()));
        assert!(ids.into_iter().all(|id| kv.get((1, id)).unwrap() == Some(value(id))));
        kv
    }

    #[test]
    fn a_shrink_that_ends_after_any_step_loses_nothing_and_takes_more_writes() {
        let original = tempfile::tempdir().unwrap();
        let kv = Kv::open(original.path()).unwrap();
        (0..200).for_each(|id| insert(&kv, id));
        let mut batch = WriteBatch::default();
        (0..40).for_each(|id| kv.remove(&mut batch, (1, id)).unwrap());
        kv.apply(batch).unwrap();
        kv.close();
        assert!(Kv::open(original.path()).unwrap().close().unwrap().len() > 2 * SEGMENT);

        for steps in 0.. {
            let dir = tempfile::tempdir().unwrap();
            let (dir, mut left) = (dir.path(), 0..steps);
            copy_files(original.path(), dir).unwrap();
            let log = Log::open(dir).unwrap();
            let shrunk = log.shrink(&mut || left.next().map(drop).ok_or(Error::Shutdown));
            let len = dir.join("db").metadata().unwrap().len();

            insert(&assert_holds(dir, 40..200), 200);
            assert_holds(dir, 40..201).close();
            match shrunk {
                Err(error) => assert!(matches!(error, Error::Shutdown), "{error}"),
                Ok(()) => {
                    assert!(steps >= 4 && len <= 2 * SEGMENT, "{steps} steps left {len} bytes");
                    // The log alone says the same.
                    fs::remove_file(dir.join(Log::open(dir).unwrap().snapshot_name)).unwrap();
                    assert_holds(dir, 40..201);
                    break;
                }
            }
        }
    }
}
