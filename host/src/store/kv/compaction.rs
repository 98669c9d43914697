//! Copying a database in short steps while it takes writes, and disposing of the old one aside.

use std::collections::VecDeque;
use std::fs;
use std::ops::{Bound, RangeInclusive};
use std::thread::JoinHandle;

use super::{Key, Kv, WriteBatch, chunk_key};
use crate::error::Result;

/// How many bytes one step copies.
const STEP: usize = 512 << 10;

/// A copy in the making. It gets every write that the original gets, so whatever it holds is current.
pub(in crate::store) struct Compaction {
    pub(super) copy: Kv,
    left: VecDeque<(Bound<sled::IVec>, Bound<sled::IVec>)>,
}

impl Compaction {
    pub(super) fn new(copy: Kv, keys: impl IntoIterator<Item = RangeInclusive<Key>>) -> Compaction {
        let bound = |key: &Key, chunk| Bound::Included(chunk_key(*key, chunk)[..].into());
        let left =
            keys.into_iter().map(|keys| (bound(keys.start(), 0), bound(keys.end(), u32::MAX)));
        Compaction { copy, left: left.collect() }
    }

    pub(in crate::store) fn mirror(&self, batch: &WriteBatch) {
        let _fails_the_next_step = self.copy.apply(batch.clone());
    }

    /// Returns whether there is more to copy.
    pub(in crate::store) fn copy_some(&mut self, original: &Kv) -> Result<bool> {
        let Some(range) = self.left.front_mut() else { return Ok(false) };
        let (copy, mut copied) = (&self.copy, 0);
        for chunk in original.db()?.range(range.clone()) {
            let (key, chunk) = original.checked(chunk)?;
            original.hasten_eviction(&key, &chunk)?;
            copied += key.len() + chunk.len();
            copy.write(|| copy.checked(copy.db()?.insert(&key, chunk)).map(drop))?;
            if copied >= STEP {
                range.0 = Bound::Excluded(key);
                return Ok(true);
            }
        }
        self.left.pop_front();
        Ok(true)
    }
}

/// Closes a database that was replaced and removes its files, which is slow for a large one. To drop
/// this waits for that. Files that stay behind go when the writer next opens.
pub(in crate::store) struct Disposal(Option<JoinHandle<()>>);

impl Disposal {
    pub(super) fn start(old: Kv) -> Disposal {
        let dispose = move || {
            let dir = old.dir.clone();
            old.close();
            let _ = fs::remove_dir_all(dir);
        };
        Disposal(std::thread::Builder::new().name("remand-dispose".into()).spawn(dispose).ok())
    }

    pub(in crate::store) fn is_done(&self) -> bool {
        self.0.as_ref().is_none_or(JoinHandle::is_finished)
    }
}

impl Drop for Disposal {
    fn drop(&mut self) {
        let _ = self.0.take().map(JoinHandle::join);
    }
}
