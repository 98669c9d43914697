//! One writer's rows: packs, a digest of each pack, and a digest of each chapter of 256 packs.
//!
//! A pack and every count that depends on it change in one atomic batch, so the index is true after
//! any crash. This file opens, appends and commits; its neighbours read, remove, amend, forward,
//! keep waiting rows in line, and give room back.

mod amend;
mod due;
mod outbox;
mod read;
mod reindex;
mod remove;
mod room;
mod waiting;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(crate) use amend::Amended;
pub(crate) use outbox::Outbox;
pub(super) use remove::Removal;

use self::waiting::{Moves, has_waiting};
use super::clock::{Clock, Reading};
use super::directory::WriterDir;
use super::entry::{Undecodable, decode, encode};
use super::kv::{Compaction, Disposal, Generations, Key, Kv, WriteBatch};
use super::lines::{Lines, Slot};
use super::outline::Outline;
use super::presence::Presence;
use super::{Digest, Pack, now_millis};
use crate::WriterStatus;
use crate::error::{Error, Result};

// The spaces that change with each commit stand far from the packs, so that they share no leaf.
const PACKS: u8 = 1;
const CHAPTERS: u8 = 2;
const DIGESTS: u8 = 3;
const META: Key = (4, 0);
const OUTBOX: u8 = 5;
const RUNS: u8 = 6;
const IDENTITY: Key = (7, 0);
const CLOCK: Key = (8, 0);

const PACKS_PER_CHAPTER: u32 = 256;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Meta {
    commits: u64,
    pub(super) last_id: u128,
    rows: u64,
    pub(super) bytes: u64,
    evicted: u64,
    expired: u64,
    /// Where the chapter that is still growing starts. It has no digest of its own yet.
    open_chapter: u128,
    open_packs: u32,
    /// The last id that the forwarding target has, if forwarding is on.
    forwarded: Option<u128>,
}

pub(super) struct Database {
    dir: WriterDir,
    generations: Generations,
    kv: Kv,
    pub(super) meta: Meta,
    /// Where each chapter starts, the open one last.
    chapters: Vec<u128>,
    synced_commits: u64,
    has_appended: bool,
    /// Whether every digest is known to have its causes.
    has_all_causes: bool,
    /// The file's size after the last compaction, which another would not better.
    compacted_bytes: u64,
    /// The size of the rows that were removed or rewritten since the file last shrank.
    dead_bytes: u64,
    compaction: Option<Compaction>,
    disposals: Vec<Disposal>,
    pub(super) clock: Arc<Clock>,
    lines: OnceCell<Lines>,
    presence: Option<Arc<Presence>>,
}

/// A pack made ready for the disk. This is the costly part of a write, and needs no lock.
pub(super) struct Compressed {
    stored: Vec<u8>,
    digest: Digest,
    waiting: Vec<Slot>,
}

impl Compressed {
    pub(super) fn new(pack: &Pack, digest: Digest) -> std::result::Result<Self, Undecodable> {
        let waiting = if has_waiting(&digest) { Slot::all(pack)? } else { Vec::new() };
        Ok(Compressed { stored: pack.compress(), digest, waiting })
    }
}

/// Changes that commit together.
struct Transaction {
    batch: WriteBatch,
    meta: Meta,
    /// The new digests of the packs that were rewritten.
    rewritten: BTreeMap<u128, Digest>,
    /// What those packs took before.
    dead_bytes: u64,
    moves: Moves,
}

impl Transaction {
    fn insert_pack(&mut self, key: u128, Compressed { stored, digest, waiting }: &Compressed) {
        if !waiting.is_empty() {
            self.moves.after.insert(key, waiting.clone());
        }
        self.batch.insert((PACKS, key), stored);
        self.batch.insert((DIGESTS, key), &encode(digest));
        self.meta.rows += digest.rows();
        self.meta.bytes += digest.bytes;
    }
}

impl Database {
    pub(super) fn open(dir: &WriterDir) -> Result<Database> {
        let opened = Generations::open(dir, first_batch(), |kv| commits(kv, dir))?;
        Outline::remove(dir);
        Database::new(dir, opened)
    }

    /// A temporary copy, which is only to be read, and then dropped rather than closed.
    pub(super) fn open_copy(dir: &WriterDir) -> Result<Database> {
        Database::new(dir, Generations::open_copy(dir, first_batch(), |kv| commits(kv, dir))?)
    }

    fn new(dir: &WriterDir, (generations, kv): (Generations, Kv)) -> Result<Database> {
        let meta: Meta = read(&kv, dir, META)?;
        let mut chapters = kv.keys(CHAPTERS, 0, u128::MAX).collect::<Result<Vec<_>>>()?;
        chapters.push(meta.open_chapter);
        let last_reading = kv.get(CLOCK)?.map(|_| read(&kv, dir, CLOCK)).transpose()?;
        let (dir, synced_commits) = (dir.clone(), meta.commits);
        Ok(Database {
            dir,
            generations,
            kv,
            meta,
            chapters,
            synced_commits,
            has_appended: false,
            has_all_causes: false,
            compacted_bytes: 0,
            dead_bytes: 0,
            compaction: None,
            disposals: Vec::new(),
            clock: Arc::new(Clock::resume(last_reading.unwrap_or_default(), now_millis())),
            lines: OnceCell::new(),
            presence: None,
        })
    }

    fn now(&self) -> Reading {
        self.clock.read(now_millis())
    }

    /// Adds packs whose ids follow all earlier ones. They are durable after [`sync`](Self::sync).
    pub(super) fn append(&mut self, packs: &[Compressed]) -> Result<()> {
        self.find_room_to_append(packs.iter().map(|pack| pack.digest.bytes).sum())?;
        let mut transaction = self.begin();
        for pack in packs {
            let ids = pack.digest.ids();
            if !std::mem::replace(&mut self.has_appended, true) {
                transaction.batch.insert((RUNS, ids.first), &encode(&self.meta.last_id));
            }
            transaction.insert_pack(ids.first, pack);
            transaction.meta.last_id = ids.last;
            transaction.meta.open_packs += 1;
        }
        self.commit(transaction)?;
        if self.meta.open_packs >= PACKS_PER_CHAPTER { self.close_chapter() } else { Ok(()) }
    }

    /// Whether this database may have given out `id`. It has given out none between one run's last
    /// id and the next run's first, which is where the ids lie that a restored backup has missed.
    pub(super) fn knows(&self, id: u128) -> Result<bool> {
        match self.kv.keys(RUNS, id, u128::MAX).next().transpose()? {
            Some(first) if first > id => Ok(id <= read(&self.kv, &self.dir, (RUNS, first))?),
            _ => Ok(id <= self.meta.last_id),
        }
    }

    /// A random number that only this database and its backups have.
    pub(super) fn identity(&mut self) -> Result<u128> {
        if self.kv.get(IDENTITY)?.is_none() {
            self.find_room_to_append(0)?;
            let mut transaction = self.begin();
            transaction.batch.insert(IDENTITY, &encode(&uuid::Uuid::now_v7().as_u128()));
            self.commit(transaction)?;
            self.sync()?;
        }
        read(&self.kv, &self.dir, IDENTITY)
    }

    fn close_chapter(&mut self) -> Result<()> {
        let mut transaction = self.begin();
        let next = self.meta.last_id + 1;
        self.index_chapter(&mut transaction, self.chapters.len() - 1)?;
        (transaction.meta.open_chapter, transaction.meta.open_packs) = (next, 0);
        self.commit(transaction)?;
        self.chapters.push(next);
        Ok(())
    }

    pub(super) fn sync(&mut self) -> Result<()> {
        if self.synced_commits < self.meta.commits {
            self.kv.sync()?;
            self.synced_commits = self.meta.commits;
            self.generations.synced(self.synced_commits);
        }
        Ok(())
    }

    pub(super) fn close(mut self) {
        // Short jobs would otherwise never compact. After a failure the rows are where they were.
        while self.compact_some().unwrap_or(false) {}
        self.disposals.clear();
        let commits =
            self.sync().ok().filter(|()| !self.kv.has_failed()).map(|()| self.meta.commits);
        let outline = commits.and_then(|_| self.outline().ok());
        let sealed = self.generations.close(self.kv, commits);
        if let Some((outline, witness)) = outline.zip(sealed) {
            let disk_bytes = witness.seal.map_or(0, |seal| seal.len);
            Outline { witness, status: WriterStatus { disk_bytes, ..outline.status }, ..outline }
                .write(&self.dir);
        }
    }

    /// For the writer to call now and then.
    pub(super) fn snapshot_if_due(&mut self) {
        self.kv.snapshot_if_due();
    }

    pub(super) fn status(&self) -> Result<WriterStatus> {
        let Meta { rows, bytes, evicted, expired, .. } = self.meta;
        Ok(WriterStatus {
            writer: self.dir.name.clone(),
            rows,
            bytes,
            disk_bytes: self.kv.disk_bytes(),
            evicted,
            expired,
            unforwarded: self.unforwarded()?,
            ..WriterStatus::default()
        })
    }

    fn begin(&self) -> Transaction {
        let meta = Meta { commits: self.meta.commits + 1, ..self.meta.clone() };
        Transaction {
            batch: WriteBatch::default(),
            meta,
            rewritten: BTreeMap::new(),
            dead_bytes: 0,
            moves: Moves::default(),
        }
    }

    /// Replaces the pack at `key`, whose digest is `old`; an empty one removes it.
    fn rewrite(
        &self,
        transaction: &mut Transaction,
        key: u128,
        old: &Digest,
        new: &Pack,
    ) -> Result<()> {
        if has_waiting(old) {
            transaction.moves.before.extend(self.slots(key)?);
            transaction.moves.after.insert(key, Vec::new());
        }
        self.kv.remove(&mut transaction.batch, (PACKS, key))?;
        self.kv.remove(&mut transaction.batch, (DIGESTS, key))?;
        transaction.meta.rows -= old.rows();
        transaction.meta.bytes -= old.bytes;
        transaction.dead_bytes += old.bytes;
        let compressed = self.decoded(Digest::of(new).and_then(|it| Compressed::new(new, it)))?;
        if !new.is_empty() {
            transaction.insert_pack(key, &compressed);
        }
        transaction.rewritten.insert(key, compressed.digest);
        Ok(())
    }

    fn commit(&mut self, mut transaction: Transaction) -> Result<()> {
        let mut chapters: Vec<_> =
            transaction.rewritten.keys().map(|key| self.chapter_of(*key)).collect();
        chapters.dedup();
        for chapter in chapters.into_iter().filter(|chapter| *chapter + 1 < self.chapters.len()) {
            self.index_chapter(&mut transaction, chapter)?;
        }
        let Transaction { mut batch, meta, dead_bytes, moves, .. } = transaction;
        if !moves.after.is_empty() {
            batch.insert(CLOCK, &encode(&self.now()));
        }
        batch.insert(META, &encode(&meta));
        if let Some(compaction) = &self.compaction {
            compaction.mirror(&batch);
        }
        self.kv.apply(batch).inspect_err(|_| self.compaction = None)?;
        let last_id = std::mem::replace(&mut self.meta, meta).last_id;
        self.dead_bytes += dead_bytes;
        self.follow(&moves, last_id)
    }

    fn index_chapter(&self, transaction: &mut Transaction, chapter: usize) -> Result<()> {
        let mut digest = Digest::default();
        for key in self.packs_of(chapter)? {
            digest.merge(match transaction.rewritten.get(&key) {
                Some(rewritten) => rewritten.clone(),
                None => read(&self.kv, &self.dir, (DIGESTS, key))?,
            });
        }
        let key = (CHAPTERS, self.chapters[chapter]);
        self.kv.remove(&mut transaction.batch, key)?;
        if digest.rows() > 0 {
            transaction.batch.insert(key, &encode(&digest));
        }
        Ok(())
    }

    fn chapter_of(&self, id: u128) -> usize {
        self.chapters.partition_point(|start| *start <= id).saturating_sub(1)
    }

    fn packs_of(&self, chapter: usize) -> Result<Vec<u128>> {
        let last = self.chapters.get(chapter + 1).map_or(u128::MAX, |next| next - 1);
        self.kv.keys(DIGESTS, self.chapters[chapter], last).collect()
    }

    fn pack(&self, key: u128) -> Result<Pack> {
        let stored = self.kv.get((PACKS, key))?;
        self.decoded(stored.ok_or(Undecodable).and_then(|stored| Pack::decompress(&stored)))
    }

    fn decoded<T>(&self, result: std::result::Result<T, Undecodable>) -> Result<T> {
        result.map_err(|cause| Error::damaged(&self.dir.path, cause))
    }
}

fn first_batch() -> WriteBatch {
    let mut batch = WriteBatch::default();
    batch.insert(META, &encode(&Meta::default()));
    batch
}

fn commits(kv: &Kv, dir: &WriterDir) -> Result<u64> {
    Ok(read::<Meta>(kv, dir, META)?.commits)
}

fn read<T: DeserializeOwned>(kv: &Kv, dir: &WriterDir, key: Key) -> Result<T> {
    let bytes = kv.get(key)?.ok_or_else(|| Error::damaged(&dir.path, "its index is missing"))?;
    decode(&bytes).map_err(|cause| Error::damaged(&dir.path, cause))
}
