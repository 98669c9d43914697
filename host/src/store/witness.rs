//! A note beside the database of what it must hold.
//!
//! sled takes damage for the torn end of its log: it opens, and silently has less. The witness is
//! written after each sync and is not synced itself, so it may lag but never leads.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::entry::{decode, encode};
use crate::error::{Error, Result};

const NAME: &str = "witness";
/// Always written whole, and within one sector.
const SIZE: usize = 128;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Witness {
    pub(super) commits: u64,
    /// Present after a clean close.
    pub(super) seal: Option<Seal>,
}

/// The database's file as we left it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Seal {
    pub(super) len: u64,
    modified: (i64, i64),
}

impl Seal {
    pub(super) fn of(file: &fs::Metadata) -> Seal {
        Seal { len: file.len(), modified: (file.mtime(), file.mtime_nsec()) }
    }
}

impl Witness {
    pub(super) fn read(writer_dir: &Path) -> Witness {
        let bytes = fs::read(writer_dir.join(NAME)).unwrap_or_default();
        decode(&bytes).unwrap_or_default()
    }

    /// Passes on the number of commits that a database has, unless it has lost some.
    pub(super) fn check(self, writer_dir: &Path, found: u64) -> Result<u64> {
        if found < self.commits {
            let what = format_args!("it has {found} of {} commits", self.commits);
            return Err(Error::damaged(writer_dir, what));
        }
        Ok(found)
    }

    /// Failing only makes the witness lag.
    pub(super) fn write(self, writer_dir: &Path) {
        let mut bytes = encode(&self);
        bytes.resize(SIZE, 0);
        let file =
            File::options().write(true).create(true).truncate(false).open(writer_dir.join(NAME));
        let _ = file.and_then(|file| file.write_all_at(&bytes, 0));
    }
}
