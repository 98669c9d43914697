//! The checkpoints of a JSON Lines sink: a hidden file beside it, with a line for each commit.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::delivery::Saved;

/// The journal is rewritten when it has this many more lines than it needs.
const SPARE_LINES: usize = 200;

/// The sink's file at a commit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Extent {
    pub(super) length: u64,
    /// Tells this file from another under its name.
    pub(super) fingerprint: u64,
    /// Whether a writer had it open, so that what lies past `length` is uncommitted.
    pub(super) open: bool,
}

#[derive(Debug, Serialize, Deserialize)]
struct Line {
    #[serde(flatten)]
    extent: Extent,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    checkpoint: Option<(String, String)>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    detached: bool,
}

#[derive(Debug)]
pub(super) struct Journal {
    pub(super) path: PathBuf,
    pub(super) extent: Option<Extent>,
    pub(super) saved: BTreeMap<String, Saved>,
    /// The file and how much of it is read. `None` if it must be written anew: it is missing, or has
    /// a torn last line.
    file: Option<(File, u64)>,
    lines: usize,
}

impl Journal {
    pub(super) fn read(sink: &Path) -> io::Result<Journal> {
        let name = sink.file_name().unwrap_or_default().to_string_lossy();
        let mut journal = Journal::empty(sink.with_file_name(format!(".{name}.checkpoints")));
        journal.refresh().map(|()| journal)
    }

    fn empty(path: PathBuf) -> Journal {
        Journal { path, extent: None, saved: BTreeMap::new(), file: None, lines: 0 }
    }

    /// Reads what other processes have committed since.
    pub(super) fn refresh(&mut self) -> io::Result<()> {
        let mut file = match File::open(&self.path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                self.file = None;
                return Ok(());
            }
            file => file?,
        };
        let read = match self.file.take() {
            Some((known, read)) if known.metadata()?.ino() == file.metadata()?.ino() => read,
            _ => {
                *self = Journal::empty(std::mem::take(&mut self.path));
                0
            }
        };
        let mut text = Vec::new();
        file.seek(SeekFrom::Start(read))?;
        file.read_to_end(&mut text)?;
        let mut lines = text.split_inclusive(|byte| *byte == b'\n').peekable();
        while let Some(line) = lines.next() {
            match serde_json::from_slice::<Line>(line) {
                Ok(line) => self.apply(line),
                Err(_) if lines.peek().is_none() && self.extent.is_some() => return Ok(()),
                Err(_) => {
                    let path = self.path.display();
                    return Err(io::Error::other(format!(
                        "{path} is damaged; remove it to forget which files were loaded"
                    )));
                }
            }
        }
        let is_whole = text.last().map_or(read > 0, |last| *last == b'\n');
        self.file = is_whole.then_some((file, read + text.len() as u64));
        Ok(())
    }

    pub(super) fn detach_all(&mut self) {
        self.saved.values_mut().for_each(|saved| saved.is_detached = true);
        self.file = None;
    }

    /// Durable when it returns.
    pub(super) fn commit(
        &mut self,
        extent: Extent,
        checkpoint: Option<(&str, &str)>,
    ) -> io::Result<()> {
        let checkpoint = checkpoint.map(|(key, value)| (key.to_owned(), value.to_owned()));
        let line = Line { extent, checkpoint, detached: false };
        let bytes = encode(&line)?;
        self.apply(line);
        match self.file.take().filter(|_| self.lines < 2 * self.saved.len() + SPARE_LINES) {
            Some((file, length)) => {
                let mut end = File::options().append(true).open(&self.path)?;
                end.write_all(&bytes)?;
                end.sync_data()?;
                self.file = Some((file, length + bytes.len() as u64));
                Ok(())
            }
            None => self.rewrite(extent),
        }
    }

    fn rewrite(&mut self, extent: Extent) -> io::Result<()> {
        let mut bytes = encode(&Line { extent, checkpoint: None, detached: false })?;
        for (key, saved) in &self.saved {
            let checkpoint = Some((key.clone(), saved.checkpoint.clone()));
            bytes.extend(encode(&Line { extent, checkpoint, detached: saved.is_detached })?);
        }
        let draft = self.path.with_added_extension("new");
        let mut file = File::create(&draft)?;
        file.write_all(&bytes)?;
        file.sync_all()?;
        fs::rename(&draft, &self.path)?;
        File::open(self.path.parent().unwrap_or(Path::new(".")))?.sync_all()?;
        (self.file, self.lines) = (Some((file, bytes.len() as u64)), self.saved.len() + 1);
        Ok(())
    }

    fn apply(&mut self, line: Line) {
        (self.extent, self.lines) = (Some(line.extent), self.lines + 1);
        if let Some((key, checkpoint)) = line.checkpoint {
            self.saved.insert(key, Saved { checkpoint, is_detached: line.detached });
        }
    }
}

fn encode(line: &Line) -> io::Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec(line)?;
    bytes.push(b'\n');
    Ok(bytes)
}
