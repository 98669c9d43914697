//! Giving dead space back to the file system: by a copy where there is room for one, and in place
//! where there is not.

use super::Database;
use super::read::STEP;
use crate::error::{Error, Result};

/// The file is compacted when it passes twice its rows' size by this much.
const DEAD_SPACE_ALLOWED: u64 = 32 << 20;
/// With less room than this beside the reserve, the disk counts as full.
const NEARLY_FULL: u64 = 12 << 20;
/// sled writes several times what a step rewrites, and on a full disk that must fit in the reserve.
const SMALL_STEP: u64 = 512 << 10;
/// To shrink is slow, so it waits until this many bytes of rows were removed or rewritten.
const WORTH_SHRINKING: u64 = 512 << 10;

impl Database {
    /// Copies the rows to a new file, if there is much dead space or the disk is nearly full.
    pub(in crate::store) fn compact_if_worthwhile(&mut self) -> Result<()> {
        let (live, file) = (self.meta.bytes, self.kv.disk_bytes());
        let free = self.dir.store.free_bytes();
        let allowed = if free < DEAD_SPACE_ALLOWED { 0 } else { DEAD_SPACE_ALLOWED };
        let needed = (2 * live).max(self.compacted_bytes + self.compacted_bytes / 2);
        if file > needed + allowed && free > 2 * live + (1 << 20) {
            self.sync()?;
            match self.generations.compact(&mut self.kv) {
                // The copy is gone again, and the rows are where they were.
                Err(Error::DiskFull { .. }) => self.shrink()?,
                copied => copied?,
            }
            (self.compacted_bytes, self.dead_bytes) = (self.kv.disk_bytes(), 0);
        }
        Ok(())
    }

    /// Ends a purge. Where less than twice the file's size is free, it shrinks at once.
    pub(in crate::store) fn give_room_back(&mut self) -> Result<()> {
        self.compact_if_worthwhile()?;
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
        } else if self.dead_bytes >= WORTH_SHRINKING {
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
        self.sync()?;
        self.dir.store.adjust_reserve();
        self.dead_bytes = 0;
        self.kv.shrink()
    }

    fn lacks(&self, bytes: u64) -> bool {
        self.dir.store.check_room(bytes).is_err()
    }
}
