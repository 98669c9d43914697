//! The engine's own storage, which stands for an object store: one file for each committed epoch.

use std::fs;
use std::path::{Path, PathBuf};

use remand::Row;
use serde::{Deserialize, Serialize};

use crate::divide::Fates;
use crate::stream::Result;
use crate::sum::Sums;

#[derive(Serialize, Deserialize)]
pub(crate) struct Epoch {
    pub(crate) dividers: Vec<Snapshot>,
    pub(crate) sums: Sums,
}

/// A divider at a barrier.
#[derive(Serialize, Deserialize)]
pub(crate) struct Snapshot {
    pub(crate) checkpoint: Vec<u8>,
    pub(crate) fates: Fates,
    /// Those of this epoch alone.
    pub(crate) rows: Vec<Vec<u8>>,
}

pub(crate) struct Storage {
    dir: PathBuf,
    epochs: Vec<Epoch>,
}

impl Storage {
    pub(crate) fn open(dir: &Path) -> Result<Storage> {
        fs::create_dir_all(dir)?;
        let files = (0..).map(|epoch| dir.join(epoch.to_string())).take_while(|it| it.exists());
        let epochs = files.map(|file| Ok(serde_json::from_slice(&fs::read(file)?)?));
        Ok(Storage { dir: dir.to_owned(), epochs: epochs.collect::<Result<_>>()? })
    }

    pub(crate) fn last(&self) -> Option<&Epoch> {
        self.epochs.last()
    }

    pub(crate) fn next_epoch(&self) -> u64 {
        self.epochs.len() as u64
    }

    pub(crate) fn commit(&mut self, epoch: Epoch) -> Result<()> {
        let draft = self.dir.join("draft");
        fs::write(&draft, serde_json::to_vec(&epoch)?)?;
        fs::rename(draft, self.dir.join(self.next_epoch().to_string()))?;
        self.epochs.push(epoch);
        Ok(())
    }

    pub(crate) fn rows(&self) -> Result<Vec<Row>> {
        let rows = self.epochs.iter().flat_map(|epoch| &epoch.dividers).flat_map(|it| &it.rows);
        rows.map(|bytes| Ok(Row::from_bytes(bytes)?)).collect()
    }
}
