//! Atomic, durable writes of values of any size. The only code that names sled.
//!
//! sled alone is not durable: its `flush` does not fsync, and it puts a leaf of more than a quarter
//! segment in a `blobs/` file that it never syncs. So we sync its file ourselves, use large
//! segments, and split values into chunks small enough that no leaf becomes a blob.
//!
//! sled also believes that whatever it has written is on disk. Each new segment's header says how
//! far that is, recovery starts from there, and older segments are reused on the strength of it. If
//! a power cut keeps such a header and loses the segment that it names, every row is gone. So once
//! the log has entered a segment, we sync before sled can name it. A batch may span any number of
//! segments, because their headers all name the batch's start.

mod compaction;
mod files;
mod generation;
mod shrink;
mod snapshot;

use std::cell::{Cell, OnceCell};
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub(super) use compaction::{Compaction, Disposal};
pub(super) use generation::Generations;

use self::files::{MAX_MESSAGE_HEADER, SEGMENT, Segment};
use super::directory::{list, sync_dir};
use super::fork;
use super::lock::POLL;
use crate::error::{AtPath, Error, Result};

const CACHE: u64 = 16 << 20;
/// A leaf holds about 16 values, and the cache keeps 256 leaves whatever its limit.
const CHUNK: usize = 16 << 10;
/// sled evicts only after a number of accesses, which work on large values is slow to reach.
const TOUCHES: usize = 8;
const LARGE: usize = 1024;
/// sled reads so much of its log in a moment as it opens, so less is not worth a new snapshot.
const QUICKLY_READ: u64 = 4 * SEGMENT;
const UNLOCK_PATIENCE: Duration = Duration::from_secs(5);

/// A space, which keeps like values together, and a number within it.
pub(super) type Key = (u8, u128);
type ChunkKey = [u8; 21];

pub(super) struct Kv {
    /// `None` once it could not be opened again, which is then the `failure`.
    db: Option<sled::Db>,
    file: File,
    dir: PathBuf,
    /// How much of sled's log is on disk.
    synced: Cell<u64>,
    /// How much of it the snapshot stands for.
    snapshotted: u64,
    /// After a failed write, nothing says what the disk holds.
    failure: OnceCell<Error>,
}

#[derive(Clone, Default)]
pub(super) struct WriteBatch {
    changes: sled::Batch,
    large_chunks: Vec<ChunkKey>,
}

impl WriteBatch {
    /// Adds a key that does not exist, or whose chunks [`Kv::remove`] has put in this batch.
    pub(super) fn insert(&mut self, key: Key, value: &[u8]) {
        // A value ends with its first chunk that is not full, which may be an empty one.
        let (full, last) = value.as_chunks::<CHUNK>();
        for (index, chunk) in (0..).zip(full.iter().map(|chunk| &chunk[..]).chain([last])) {
            self.changes.insert(&chunk_key(key, index), chunk);
            self.large_chunks.extend((chunk.len() > LARGE).then(|| chunk_key(key, index)));
        }
    }
}

impl Kv {
    fn open(dir: &Path) -> Result<Kv> {
        fork::claim().at(dir)?;
        let path = dir.join("db");
        if path.exists() {
            let file = File::open(&path).at(&path)?;
            wait_for_unlock(&file);
            // Recovery builds on all that a killed process wrote.
            file.sync_data().at(&path)?;
        }
        let db = match start_sled(dir) {
            Err(Error::StoreUnreadable { .. }) if snapshot::remove_unfinished(dir)? => {
                start_sled(dir)?
            }
            started => started?,
        };
        // sled has renamed a new snapshot into place, and will reuse what the old one needs.
        sync_dir(dir)?;
        let (snapshotted, file) = (written(&db), File::open(&path).at(&path)?);
        let (synced, failure) = (Cell::new(snapshotted), OnceCell::new());
        Ok(Kv { db: Some(db), file, dir: dir.to_owned(), synced, snapshotted, failure })
    }

    pub(super) fn get(&self, key: Key) -> Result<Option<Vec<u8>>> {
        let mut value = Vec::new();
        for index in 0.. {
            let key = chunk_key(key, index);
            let Some(chunk) = self.checked(self.db()?.get(key))? else {
                return if index == 0 {
                    Ok(None)
                } else {
                    Err(Error::damaged(&self.dir, "a value is cut"))
                };
            };
            self.hasten_eviction(&key, &chunk)?;
            value.extend_from_slice(&chunk);
            if chunk.len() < CHUNK {
                break;
            }
        }
        Ok(Some(value))
    }

    /// The keys of one space from `first` to `last`, in order.
    pub(super) fn keys(
        &self,
        space: u8,
        first: u128,
        last: u128,
    ) -> impl Iterator<Item = Result<u128>> {
        let range = chunk_key((space, first), 0)..=chunk_key((space, last), 0);
        let keys = self.db.as_ref().map(|db| db.range(range).keys()).into_iter().flatten();
        let ids =
            keys.filter_map(|key| self.checked(key).map(|key| first_chunk_id(&key)).transpose());
        ids.chain(self.db().err().map(Err))
    }

    /// The last of the [`keys`](Self::keys).
    pub(super) fn last_key(&self, space: u8, first: u128, last: u128) -> Result<Option<u128>> {
        let range = chunk_key((space, first), 0)..=chunk_key((space, last), 0);
        let keys = self.db()?.range(range).keys().rev();
        keys.filter_map(|key| self.checked(key).map(|key| first_chunk_id(&key)).transpose())
            .next()
            .transpose()
    }

    pub(super) fn remove(&self, batch: &mut WriteBatch, key: Key) -> Result<()> {
        for chunk in self.db()?.range(chunk_key(key, 0)..=chunk_key(key, u32::MAX)) {
            let (key, chunk) = self.checked(chunk)?;
            self.hasten_eviction(&key, &chunk)?;
            batch.changes.remove(key);
        }
        Ok(())
    }

    /// After a crash, all of a batch is there or none of it.
    pub(super) fn apply(&self, batch: WriteBatch) -> Result<()> {
        self.write(|| {
            self.checked(self.db()?.flush())?;
            self.checked(self.db()?.apply_batch(batch.changes))?;
            batch.large_chunks.iter().try_for_each(|key| self.touch(key))?;
            // Only a flush shows which segment the log has come to.
            self.checked(self.db()?.flush()).map(drop)
        })
    }

    pub(super) fn sync(&self) -> Result<()> {
        self.write(|| {
            self.db()?.flush().map_err(|error| convert(&self.dir, error))?;
            self.synced.set(written(self.db()?));
            self.file.sync_data().at(&self.dir)
        })
    }

    /// Bounds the time that opening takes after a kill. A larger database has a larger snapshot, so it
    /// gets one less often.
    pub(super) fn snapshot_if_due(&mut self) {
        self.snapshot_if_behind((4 * QUICKLY_READ).max(self.disk_bytes() / 16));
    }

    fn snapshot_if_behind(&mut self, by: u64) {
        if self.synced.get() - self.snapshotted > by && self.sync().is_ok() {
            self.snapshotted = self.synced.get();
            let _only_slows_the_next_open =
                snapshot::advance(&self.dir, &self.file, self.snapshotted);
        }
    }

    pub(super) fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }

    pub(super) fn disk_bytes(&self) -> u64 {
        self.file.metadata().map_or(0, |file| file.len())
    }

    /// Reads every chunk, which checks its checksum.
    fn for_each(&self, mut visit: impl FnMut(sled::IVec, sled::IVec) -> Result<()>) -> Result<()> {
        self.db()?.iter().try_for_each(|chunk| {
            let (key, chunk) = self.checked(chunk)?;
            self.hasten_eviction(&key, &chunk)?;
            visit(key, chunk)
        })
    }

    /// Returns the file as it stands once sled has let go of it.
    fn close(mut self) -> Option<fs::Metadata> {
        self.snapshot_if_behind(QUICKLY_READ);
        let end = self.db().ok().filter(|_| !self.has_failed()).map(written);
        self.stop().then_some(())?;
        let _only_takes_room = end.and_then(|end| self.cut_off_padding(end));
        self.file.metadata().ok()
    }

    /// As it opens, sled fills the rest of its segment with zeros. Where that is the file's last, the
    /// file is given the length that it would have without them.
    fn cut_off_padding(&self, end: u64) -> Option<()> {
        let slot = self.disk_bytes().checked_sub(1)? / SEGMENT;
        let used =
            end.checked_sub(Segment::start_of(&self.file, slot)?).filter(|it| *it < SEGMENT)?;
        let (len, mut next) = (slot * SEGMENT + used, [1; MAX_MESSAGE_HEADER as usize]);
        self.file.read_exact_at(&mut next, len).ok().filter(|()| next.iter().all(|it| *it == 0))?;
        File::options().write(true).open(self.dir.join("db")).ok()?.set_len(len).ok()
    }

    /// Returns whether sled ended in good order.
    fn stop(&mut self) -> bool {
        let db = self.db.take();
        // sled unwraps its last fsync.
        catch_unwind(AssertUnwindSafe(|| drop(db))).is_ok() && wait_for_unlock(&self.file)
    }

    fn db(&self) -> Result<&sled::Db> {
        let closed = || Error::io(&self.dir, std::io::Error::other("the database is closed"));
        self.db.as_ref().ok_or_else(|| self.failure.get().cloned().unwrap_or_else(closed))
    }

    fn hasten_eviction(&self, key: &[u8], chunk: &[u8]) -> Result<()> {
        if chunk.len() > LARGE { self.touch(key) } else { Ok(()) }
    }

    fn touch(&self, key: &[u8]) -> Result<()> {
        (0..TOUCHES).try_for_each(|_| self.checked(self.db()?.contains_key(key)).map(drop))
    }

    fn write(&self, write: impl FnOnce() -> Result<()>) -> Result<()> {
        if !self.has_failed()
            && let Err(error) = write()
        {
            self.failure.get_or_init(|| error);
        }
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Follows every call of sled, since even a read may split or merge leaves.
    fn checked<T>(&self, result: sled::Result<T>) -> Result<T> {
        let (written, synced) = (written(self.db()?), self.synced.get());
        if written > synced && written / SEGMENT > synced.saturating_sub(1) / SEGMENT {
            let _fails_the_next_write = self.sync();
        }
        result.map_err(|error| convert(&self.dir, error))
    }
}

fn start_sled(dir: &Path) -> Result<sled::Db> {
    let config = sled::Config::new().path(dir).segment_size(SEGMENT as usize).cache_capacity(CACHE);
    let opened = catch_unwind(AssertUnwindSafe(|| config.flush_every_ms(None).open()));
    let db = opened.map_err(|_| Error::damaged(dir, "its database cannot be opened"))?;
    db.map_err(|error| convert(dir, error))
}

/// Copies a database that is not open.
fn copy_files(from: &Path, to: &Path) -> Result<()> {
    let mut names = list(from)?.into_iter().filter(|name| name != "blobs");
    names.try_for_each(|name| {
        // Not `fs::copy`, which would keep a file read-only.
        let (from, to) = (from.join(&name), to.join(&name));
        let mut original = File::open(&from).at(&from)?;
        std::io::copy(&mut original, &mut File::create(&to).at(&to)?).map(drop).at(&from)
    })
}

/// How much of its log sled has handed to the system.
fn written(db: &sled::Db) -> u64 {
    u64::try_from(db.context.pagecache.log.stable_offset() + 1).unwrap_or(0)
}

/// sled's own threads hold its lock for a moment after it is dropped. Returns whether they let go.
fn wait_for_unlock(file: &File) -> bool {
    let start = Instant::now();
    while file.try_lock().is_err() {
        if start.elapsed() > UNLOCK_PATIENCE {
            return false;
        }
        std::thread::sleep(POLL);
    }
    file.unlock().is_ok()
}

fn convert(dir: &Path, error: sled::Error) -> Error {
    match error {
        sled::Error::Io(cause) if cause.kind() != std::io::ErrorKind::UnexpectedEof => {
            Error::io(dir, cause)
        }
        sled::Error::Corruption { .. } => Error::damaged(dir, "a checksum is wrong"),
        other => Error::damaged(dir, other),
    }
}

fn chunk_key((space, id): Key, index: u32) -> ChunkKey {
    let mut key = [space; 21];
    key[1..17].copy_from_slice(&id.to_be_bytes());
    key[17..].copy_from_slice(&index.to_be_bytes());
    key
}

fn first_chunk_id(key: &[u8]) -> Option<u128> {
    let (id, index) = key.get(1..)?.split_first_chunk()?;
    (index == [0; 4]).then(|| u128::from_be_bytes(*id))
}

#[cfg(test)]
mod tests;
