//! Giving dead space back to the file system: by a copy where there is room for one, and in place
//! where there is not.

use super::read::STEP;
use super::{CHAPTERS, DIGESTS, Database, META, PACKS};
use crate::error::{Error, Result};
use crate::store::kv::{Disposal, Key};

/// The file is compacted when it passes twice its rows' size by this much.
const DEAD_SPACE_ALLOWED: u64 = 32 << 20;
/// With less room than this beside the reserve, the disk counts as full.
const NEARLY_FULL: u64 = 12 << 20;
/// sled writes several times what a step rewrites, and on a full disk that must fit in the reserve.
const SMALL_STEP: u64 = 512 << 10;
/// To shrink is slow, so it waits until this many bytes of rows were removed or rewritten.
const WORTH_SHRINKING: u64 = 512 << 10;
const LAST_KEY: Key = (u8::MAX, u128::MAX);

impl Database {
    /// Starts to copy the rows to a new file, if there is much dead space or the disk is nearly full.
    pub(in crate::store) fn begin_compaction_if_worthwhile(&mut self) -> Result<()> {
        let (live, file) = (self.meta.bytes, self.kv.disk_bytes());
        let free = self.dir.store.free_bytes();
        let allowed = if free < DEAD_SPACE_ALLOWED { 0 } else { DEAD_SPACE_ALLOWED };
        let needed = (2 * live).max(self.compacted_bytes + self.compacted_bytes / 2);
        if self.compaction.is_none() && file > needed + allowed && free > 2 * live + (1 << 20) {
            // Later packs reach the copy as they are written, and to chase them might never end.
            let last = self.meta.last_id;
            let keys = [(0, 0)..=(PACKS, last), (CHAPTERS, 0)..=(DIGESTS, last), META..=LAST_KEY];
            match self.generations.begin_compaction(keys) {
                Ok(compaction) => self.compaction = Some(compaction),
                Err(error) => self.give_compaction_up(error)?,
            }
        }
        Ok(())
    }

    /// One step of the compaction, if there is one. Returns whether it needs more.
    pub(in crate::store) fn compact_some(&mut self) -> Result<bool> {
        let Some(mut compaction) = self.compaction.take() else { return Ok(false) };
        let compacted = match compaction.copy_some(&self.kv) {
            Ok(true) => {
                self.compaction = Some(compaction);
                return Ok(true);
            }
            Ok(false) => self.generations.finish_compaction(compaction, &mut self.kv),
            Err(error) => {
                drop(compaction);
                Err(error)
            }
        };
        match compacted {
            Ok(disposal) => {
                self.disposals.retain(|earlier| !earlier.is_done());
                self.disposals.push(disposal);
                (self.compacted_bytes, self.dead_bytes) = (self.kv.disk_bytes(), 0);
            }
            Err(error) => self.give_compaction_up(error)?,
        }
        Ok(false)
    }

    /// To drop these waits until the files that compactions have replaced are gone.
    pub(in crate::store) fn take_disposals(&mut self) -> Vec<Disposal> {
        std::mem::take(&mut self.disposals)
    }

    /// The copy goes, and the rows stay where they were.
    fn give_compaction_up(&mut self, why: Error) -> Result<()> {
        self.free_copies()?;
        let Error::DiskFull { .. } = why else { return Err(why) };
        self.shrink()?;
        self.compacted_bytes = self.kv.disk_bytes();
        Ok(())
    }

    fn free_copies(&mut self) -> Result<()> {
        (self.compaction, self.disposals) = (None, Vec::new());
        self.generations.remove_others()
    }

    /// Ends a purge. Where less than twice the file's size is free, it shrinks at once.
    pub(in crate::store) fn give_room_back(&mut self) -> Result<()> {
        let is_tight = self.lacks(2 * self.kv.disk_bytes()) && self.dead_bytes >= WORTH_SHRINKING;
        if is_tight || self.lacks(NEARLY_FULL) {
            self.shrink()?;
        }
        self.dir.store.refill_reserve();
        Ok(())
    }

    /// Before it refuses new rows, it takes back the room of those that have gone.
    pub(super) fn find_room_to_append(&mut self, bytes: u64) -> Result<()> {
        if !self.lacks(bytes) {
            return Ok(());
        }
        self.free_copies()?;
        if self.lacks(bytes) && self.dead_bytes >= WORTH_SHRINKING {
            self.shrink()?;
            self.dir.store.refill_reserve();
        }
        self.dir.store.check_room(bytes)
    }

    /// How many bytes of rows the next step may remove or rewrite. sled needs room even to remove.
    pub(super) fn find_room_for_a_step(&mut self) -> Result<u64> {
        if !self.lacks(NEARLY_FULL) {
            return Ok(STEP);
        } else if self.dead_bytes >= WORTH_SHRINKING {
            self.shrink()?;
        }
        self.dir.store.adjust_reserve();
        Ok(SMALL_STEP)
    }

    fn shrink(&mut self) -> Result<()> {
        self.free_copies()?;
        self.sync()?;
        self.dir.store.adjust_reserve();
        self.dead_bytes = 0;
        self.kv.shrink()
    }

    fn lacks(&self, bytes: u64) -> bool {
        self.dir.store.check_room(bytes).is_err()
    }
}
