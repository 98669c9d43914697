//! Making, checking, replacing and closing a writer's sled directory, each safe against a kill.
//!
//! The database is the highest `db-N` that has no `db-N.incomplete` beside it. A new one, empty or
//! compacted, is built under the next number and takes over when that file is removed.

use std::fmt::Display;
use std::fs::{self, File, Permissions};
use std::io;
use std::ops::RangeInclusive;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::compaction::{Compaction, Disposal};
use super::{Key, Kv, WriteBatch, copy_files};
use crate::error::{AtPath, Error, Result};
use crate::store::directory::{WriterDir, list, sync_dir};
use crate::store::witness::{Seal, Witness};

/// After a kill, a database up to this size is tried on a copy too. A larger one would make every
/// restart slow, so its damage is found only once sled has opened it.
const MAX_COPY_AFTER_KILL: u64 = 32 << 20;

pub(in crate::store) struct Generations {
    dir: WriterDir,
    /// 0 while there is none.
    current: u64,
}

impl Generations {
    /// Opens the database, or makes one that holds `first`. `commits` reads how many commits one has.
    pub(in crate::store) fn open(
        dir: &WriterDir,
        first: WriteBatch,
        commits: impl Fn(&Kv) -> Result<u64>,
    ) -> Result<(Generations, Kv)> {
        let (mut generations, witness) = Generations::find(dir)?;
        let check = |kv: &Kv| witness.check(&dir.path, commits(kv)?);
        let kv = if generations.current > 0 {
            generations.try_on_a_copy_if_touched(witness, check)?;
            dir.store.adjust_reserve();
            generations.remove_others()?;
            Kv::open(&generations.path(generations.current))?
        } else {
            dir.store.adjust_reserve();
            generations.create(first)?
        };
        generations.synced(check(&kv)?);
        Ok((generations, kv))
    }

    /// Like [`open`](Self::open), but writes nothing in the store. sled writes even to read, so it
    /// is given a temporary copy. That has no name once it is open, and so ends with its process.
    pub(in crate::store) fn open_copy(
        dir: &WriterDir,
        first: WriteBatch,
        commits: impl Fn(&Kv) -> Result<u64>,
    ) -> Result<(Generations, Kv)> {
        let (generations, witness) = Generations::find(dir)?;
        let no_copy = |cause: &dyn Display| {
            let problem = format!(
                "it is read-only here, so it is read through a copy in {}, and {cause}; set TMPDIR \
                 to a directory with room for it",
                std::env::temp_dir().display()
            );
            Error::io(&dir.path, io::Error::other(problem))
        };
        let copy = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir();
        let copy =
            copy.map_err(|cause| no_copy(&format_args!("that failed ({})", cause.kind())))?;
        let opened = match generations.current {
            0 => Kv::open(copy.path()).and_then(|kv| kv.apply(first).map(|()| kv)),
            current => copy_files(&generations.path(current), copy.path())
                .and_then(|()| Kv::open(copy.path())),
        };
        let mut kv = opened.map_err(|error| match error {
            Error::DiskFull { .. } => no_copy(&"that disk is full"),
            other => other.found_in_copy_of(&dir.path),
        })?;
        kv.dir.clone_from(&dir.path);
        witness.check(&dir.path, commits(&kv)?)?;
        Ok((generations, kv))
    }

    fn find(dir: &WriterDir) -> Result<(Generations, Witness)> {
        let (witness, names) = (Witness::read(&dir.path), list(&dir.path)?);
        let complete = names.iter().filter(|name| !names.contains(&format!("{name}.incomplete")));
        let current = complete.filter_map(|name| name.strip_prefix("db-")?.parse().ok()).max();
        if current.is_none() && witness.commits > 0 {
            return Err(Error::damaged(&dir.path, "its database is missing"));
        }
        Ok((Generations { dir: dir.clone(), current: current.unwrap_or(0) }, witness))
    }

    /// The witness of a database that was closed in good order, and has not been touched since.
    pub(in crate::store) fn sealed(dir: &WriterDir) -> Option<Witness> {
        let (generations, witness) = Generations::find(dir).ok()?;
        let file = fs::metadata(generations.path(generations.current).join("db")).ok()?;
        (witness.seal? == Seal::of(&file)).then_some(witness)
    }

    /// sled repairs what it opens, and so would destroy what is left of a damaged database.
    fn try_on_a_copy_if_touched(
        &self,
        witness: Witness,
        check: impl Fn(&Kv) -> Result<u64>,
    ) -> Result<()> {
        let original = self.path(self.current);
        let missing = |_| Error::damaged(&self.dir.path, "its database is missing");
        let file = fs::metadata(original.join("db")).map_err(missing)?;
        let in_doubt = match witness.seal {
            Some(seal) => seal != Seal::of(&file),
            None => file.len() <= MAX_COPY_AFTER_KILL,
        };
        if !in_doubt || self.dir.store.check_room(2 * file.len()).is_err() {
            return Ok(());
        }
        let copy = self.dir.path.join("db-copy");
        remove(&copy)?;
        fs::create_dir(&copy).at(&copy)?;
        copy_files(&original, &copy)?;
        let verdict = Kv::open(&copy).and_then(|kv| {
            let verdict = check(&kv).and_then(|_| kv.for_each(|_, _| Ok(())));
            kv.close();
            verdict
        });
        remove(&copy)?;
        verdict.map_err(|error| error.found_in_copy_of(&self.dir.path))
    }

    /// Starts a copy of these keys, which has no dead space; sled's own files hardly shrink.
    pub(in crate::store) fn begin_compaction(
        &self,
        keys: impl IntoIterator<Item = RangeInclusive<Key>>,
    ) -> Result<Compaction> {
        Ok(Compaction::new(self.begin_next()?, keys))
    }

    /// Replaces `kv` by its finished copy.
    pub(in crate::store) fn finish_compaction(
        &mut self,
        Compaction { copy, .. }: Compaction,
        kv: &mut Kv,
    ) -> Result<Disposal> {
        self.adopt(&copy)?;
        let old = std::mem::replace(kv, copy);
        sync_dir(&self.dir.path)?;
        Ok(Disposal::start(old))
    }

    fn create(&mut self, first: WriteBatch) -> Result<Kv> {
        let kv = self.begin_next()?;
        kv.apply(first)?;
        self.adopt(&kv)?;
        sync_dir(&self.dir.path).map(|()| kv)
    }

    fn begin_next(&self) -> Result<Kv> {
        let path = self.path(self.current + 1);
        let incomplete = path.with_extension("incomplete");
        File::create(&incomplete).at(&incomplete)?;
        sync_dir(&self.dir.path)?;
        remove(&path)?;
        Kv::open(&path)
    }

    /// Makes the next generation the current one. The writer's directory is then to be synced.
    fn adopt(&mut self, next: &Kv) -> Result<()> {
        let path = self.path(self.current + 1);
        next.sync()?;
        // sled's small files are needed to open it again, and it does not sync them.
        list(&path)?.iter().try_for_each(|name| sync_dir(&path.join(name)))?;
        sync_dir(&path)?;

        let incomplete = path.with_extension("incomplete");
        fs::remove_file(&incomplete).at(&incomplete)?;
        self.current += 1;
        Ok(())
    }

    pub(in crate::store) fn remove_others(&self) -> Result<()> {
        let current = format!("db-{}", self.current);
        let mut others = list(&self.dir.path)?;
        others.retain(|name| name.starts_with("db-") && *name != current);
        // A directory goes before the file that marks it incomplete.
        others.sort();
        others
            .iter()
            .try_for_each(|name| remove(&self.dir.path.join(name)).and(sync_dir(&self.dir.path)))
    }

    pub(in crate::store) fn synced(&self, commits: u64) {
        Witness { commits, seal: None }.write(&self.dir.path);
    }

    /// `commits` is `None` if the database has failed, and is not to be sealed.
    pub(in crate::store) fn close(&self, kv: Kv, commits: Option<u64>) -> Option<Witness> {
        let seal = |(file, commits)| Witness { commits, seal: Some(Seal::of(&file)) };
        let sealed = kv.close().zip(commits).map(seal).inspect(|it| it.write(&self.dir.path));
        self.dir.store.refill_reserve();
        sealed
    }

    fn path(&self, generation: u64) -> PathBuf {
        self.dir.path.join(format!("db-{generation}"))
    }
}

fn remove(path: &Path) -> Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path).at(path),
        Ok(_) => fs::remove_file(path).at(path),
        Err(_) => Ok(()),
    }
}
