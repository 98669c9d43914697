//! A topic cannot keep checkpoints, so they are files in the store, written once the broker has the
//! messages. A kill between the two sends those again.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::delivery::Saved;
use crate::section::Section;

pub(super) struct Checkpoints {
    pub(super) dir: PathBuf,
}

impl Checkpoints {
    pub(super) fn new(Section { config, .. }: &Section, topic: &str) -> Checkpoints {
        let name = format!("{:016x}", xxh3_64(topic.as_bytes()));
        Checkpoints { dir: config.resolve(&config.store.path).join("topics").join(name) }
    }

    pub(super) fn get(&self, key: &str) -> io::Result<Option<Saved>> {
        match read(&self.path(key)) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            found => found.map(|(_, saved)| Some(saved)),
        }
    }

    pub(super) fn under(&self, prefix: &str) -> io::Result<Vec<(String, Saved)>> {
        let mut found = Vec::new();
        for file in
            self.dir.exists().then(|| self.dir.read_dir()).transpose()?.into_iter().flatten()
        {
            let path = file?.path();
            if path.extension().is_some_and(|it| it == "json") {
                found.extend(Some(read(&path)?).filter(|(key, _)| key.starts_with(prefix)));
            }
        }
        Ok(found)
    }

    pub(super) fn set(&self, key: &str, checkpoint: &str) -> io::Result<()> {
        if !self.dir.exists() {
            fs::create_dir_all(&self.dir)?;
            self.dir.ancestors().skip(1).take(2).try_for_each(|dir| File::open(dir)?.sync_all())?;
        }
        let mut draft = NamedTempFile::new_in(&self.dir)?;
        draft.write_all(&serde_json::to_vec(&[key, checkpoint])?)?;
        draft.as_file().sync_all()?;
        draft.persist(self.path(key))?;
        File::open(&self.dir)?.sync_all()
    }

    fn path(&self, key: &str) -> PathBuf {
        self.dir.join(format!("{:032x}.json", xxh3_128(key.as_bytes())))
    }
}

fn read(path: &Path) -> io::Result<(String, Saved)> {
    let (key, checkpoint) = serde_json::from_slice(&fs::read(path)?)?;
    Ok((key, Saved { checkpoint, is_detached: false }))
}
