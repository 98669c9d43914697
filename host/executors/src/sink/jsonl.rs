//! A JSON Lines file that is only ever added to. Rows are synced before the journal says that they
//! are committed, and after a crash the file is cut back to what the journal says.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::journal::{Extent, Journal};
use super::{Begun, Mode, Saved, Sink, SinkError};
use crate::error::{Error, Result};

/// How much of the committed end of the file identifies it.
const FINGERPRINTED: u64 = 4096;

pub(crate) struct JsonLinesSink {
    path: PathBuf,
    /// `None` in a dry run.
    file: Option<File>,
    journal: Journal,
    /// The file's length, uncommitted rows included.
    length: u64,
}

impl JsonLinesSink {
    pub(crate) fn open(path: &Path, mode: Mode) -> Result<JsonLinesSink> {
        let failed = |cause| Error::environment(path.display(), cause);
        if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
            return Err(failed(io::Error::other("a sink must be a regular file")));
        }
        let file = (mode == Mode::Write).then(|| open_locked(path)).transpose().map_err(failed)?;
        let journal = Journal::read(path).map_err(failed)?;
        let mut sink = JsonLinesSink { path: path.to_owned(), file: None, journal, length: 0 };
        if let Some(file) = file {
            sink.recover(&file).map_err(failed)?;
            sink.file = Some(file);
        }
        Ok(sink)
    }

    fn recover(&mut self, file: &File) -> io::Result<()> {
        self.length = file.metadata()?.len();
        if let Some(last) = self.journal.extent {
            if self.length < last.length || fingerprint(file, last.length)? != last.fingerprint {
                self.journal.detach_all();
            } else if last.open {
                file.set_len(last.length)?;
                self.length = last.length;
            }
        }
        let mut last_byte = *b"\n";
        if let Some(at) = self.length.checked_sub(1) {
            file.read_exact_at(&mut last_byte, at)?;
        }
        if last_byte != *b"\n" {
            file.write_all_at(b"\n", self.length)?;
            self.length += 1;
        }
        file.sync_all()?;
        self.journal.commit(extent(file, self.length, true)?, None)
    }

    fn broken(&self, cause: io::Error) -> SinkError {
        Error::environment(self.path.display(), cause).into()
    }
}

impl Sink for JsonLinesSink {
    fn saved(&mut self, key: &str) -> std::result::Result<Option<Saved>, SinkError> {
        Ok(self.journal.saved.get(key).cloned())
    }

    fn saved_under(
        &mut self,
        prefix: &str,
    ) -> std::result::Result<Vec<(String, Saved)>, SinkError> {
        let under = self.journal.saved.iter().filter(|(key, _)| key.starts_with(prefix));
        Ok(under.map(|(key, saved)| (key.clone(), saved.clone())).collect())
    }

    fn begin(&mut self, _: &str) -> std::result::Result<Begun, SinkError> {
        Ok(Begun::Open)
    }

    fn write(&mut self, rows: &[u8], _: usize) -> std::result::Result<(), SinkError> {
        let Some(file) = &self.file else { return Ok(()) };
        let written = file.write_all_at(rows, self.length).and_then(|()| file.sync_data());
        written.map_err(|cause| self.broken(cause))?;
        self.length += rows.len() as u64;
        Ok(())
    }

    fn commit(&mut self, key: &str, checkpoint: &str) -> std::result::Result<(), SinkError> {
        let Some(file) = self.file.take() else { return Ok(()) };
        let synced = extent(&file, self.length, true);
        // If this fails, nothing says what the journal holds, and the next open must sort it out.
        let committed =
            synced.and_then(|extent| self.journal.commit(extent, Some((key, checkpoint))));
        committed.map_err(|cause| self.broken(cause))?;
        self.file = Some(file);
        Ok(())
    }
}

impl Drop for JsonLinesSink {
    /// Leaves only committed rows. If that fails, the next open does it.
    fn drop(&mut self) {
        let (Some(file), Some(last)) = (&self.file, self.journal.extent) else { return };
        if file.set_len(last.length).and_then(|()| file.sync_data()).is_ok() {
            let _ = self.journal.commit(Extent { open: false, ..last }, None);
        }
    }
}

fn open_locked(path: &Path) -> io::Result<File> {
    fs::create_dir_all(path.parent().unwrap_or(Path::new(".")))?;
    let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(io::Error::other(
            "another process is writing it; give each table its own file, and each worker one with {worker}",
        )),
        Err(TryLockError::Error(cause)) => Err(cause),
    }
}

fn extent(file: &File, length: u64, open: bool) -> io::Result<Extent> {
    Ok(Extent { length, fingerprint: fingerprint(file, length)?, open })
}

/// A hash of the bytes before `length`; an empty file has only its inode to go by.
fn fingerprint(file: &File, length: u64) -> io::Result<u64> {
    if length == 0 {
        return Ok(file.metadata()?.ino());
    }
    let mut end = vec![0; length.min(FINGERPRINTED) as usize];
    file.read_exact_at(&mut end, length - length.min(FINGERPRINTED))?;
    Ok(xxhash_rust::xxh3::xxh3_64(&end))
}
