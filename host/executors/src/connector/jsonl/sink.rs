//! A JSON Lines file that is only ever added to. Rows are synced before the journal says that they
//! are committed, and after a crash the file is cut back to what the journal says.
//!
//! Processes take turns at it, each holding its lock for one transaction, so that a replay can run
//! beside a worker.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use remand::Engine;
use remand_formats::{Column, JsonEncoder};

use super::journal::{Extent, Journal};
use crate::delivery::{Batch, Begun, Mode, Saved, Sink, SinkError};
use crate::error::{Error, Result};

/// Lines are written in pieces that stay in the processor's cache.
const PIECE: usize = 256 << 10;
/// How much of the committed end of the file identifies it.
const FINGERPRINTED: u64 = 4096;

/// A turn lasts for one write and its fsync.
const TURN_PATIENCE: Duration = Duration::from_secs(30);
const STOPPING_PATIENCE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(1);

pub(super) struct JsonLinesSink {
    path: PathBuf,
    encoder: JsonEncoder,
    piece: Vec<u8>,
    mode: Mode,
    /// Its shutdown ends the wait for a turn.
    engine: Option<Engine>,
    /// The file, locked, during a transaction.
    turn: Option<File>,
    journal: Journal,
    /// The checkpoint last seen under each key that was read.
    seen: HashMap<String, Option<Saved>>,
    /// The file's length, uncommitted rows included.
    length: u64,
}

impl JsonLinesSink {
    pub(super) fn open(
        path: &Path,
        columns: &[Column],
        mode: Mode,
        engine: Option<Engine>,
    ) -> Result<JsonLinesSink> {
        let failed = |cause| Error::environment(path.display(), cause);
        if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
            return Err(failed(io::Error::other(
                "a sink must be a regular file; change the sink's path",
            )));
        }
        let mut sink = JsonLinesSink {
            path: path.to_owned(),
            encoder: JsonEncoder::new(columns),
            piece: Vec::new(),
            mode: Mode::DryRun,
            turn: None,
            journal: Journal::read(path).map_err(failed)?,
            seen: HashMap::new(),
            length: 0,
            engine,
        };
        if mode == Mode::Write {
            // Only a sink that has had a turn tidies up when it is dropped.
            sink.mode = sink.take_turn().map(|_| mode).map_err(failed)?;
        }
        Ok(sink)
    }

    /// Locks the file, and leaves it with committed rows alone.
    fn take_turn(&mut self) -> io::Result<File> {
        fs::create_dir_all(self.path.parent().unwrap_or(Path::new(".")))?;
        let file = self.lock()?;
        self.journal.refresh()?;
        self.length = file.metadata()?.len();
        if self.journal.extent != Some(extent(&file, self.length, true)?) {
            self.recover(&file)?;
        }
        Ok(file)
    }

    fn lock(&self) -> io::Result<File> {
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(&self.path)?;
        let start = Instant::now();
        loop {
            let is_stopping = self.engine.as_ref().is_some_and(Engine::is_shutting_down);
            let patience = if is_stopping { STOPPING_PATIENCE } else { TURN_PATIENCE };
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::Error(cause)) => return Err(cause),
                Err(_) if start.elapsed() > patience => {
                    return Err(io::Error::other(
                        "another process keeps it locked: one that is suspended, or of an earlier \
                         release; stop that one, or give each worker its own file with {worker}",
                    ));
                }
                Err(_) => std::thread::sleep(POLL),
            }
        }
    }

    fn recover(&mut self, file: &File) -> io::Result<()> {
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
    fn saved(&mut self, key: &str) -> Result<Option<Saved>, SinkError> {
        let saved = self.journal.saved.get(key).cloned();
        self.seen.insert(key.to_owned(), saved.clone());
        Ok(saved)
    }

    fn saved_under(&mut self, prefix: &str) -> Result<Vec<(String, Saved)>, SinkError> {
        let under = self.journal.saved.iter().filter(|(key, _)| key.starts_with(prefix));
        Ok(under.map(|(key, saved)| (key.clone(), saved.clone())).collect())
    }

    fn take_over(&mut self, _: &str) -> Result<(), SinkError> {
        self.take_turn().map(drop).map_err(|cause| self.broken(cause))
    }

    fn begin(&mut self, key: &str) -> Result<Begun, SinkError> {
        if self.mode == Mode::Write {
            self.turn = Some(self.take_turn().map_err(|cause| self.broken(cause))?);
            let found = self.journal.saved.get(key);
            if self.seen.get(key).is_some_and(|seen| seen.as_ref() != found) {
                let problem = "it was emptied or replaced under this job, or another one has the \
                               same source; run this one again";
                return Err(SinkError::Overtaken(self.broken(io::Error::other(problem)).into()));
            }
        }
        Ok(Begun::Open)
    }

    fn write(&mut self, batch: &Batch, records: &[usize]) -> Result<(), SinkError> {
        let Some(file) = &self.turn else { return Ok(()) };
        let mut rows = batch.records.rows(records).iter().peekable();
        while rows.peek().is_some() {
            self.piece.clear();
            while let Some(row) = rows.next_if(|_| self.piece.len() < PIECE) {
                self.encoder.line(row, &mut self.piece);
            }
            file.write_all_at(&self.piece, self.length).map_err(|cause| self.broken(cause))?;
            self.length += self.piece.len() as u64;
        }
        file.sync_data().map_err(|cause| self.broken(cause))
    }

    fn never_asks_the_policy(&self) -> bool {
        true
    }

    fn commit(&mut self, key: &str, checkpoint: &str) -> Result<(), SinkError> {
        let Some(file) = self.turn.take() else { return Ok(()) };
        let synced = extent(&file, self.length, true);
        // If this fails, nothing says what the journal holds, and the next turn must sort it out.
        let committed =
            synced.and_then(|extent| self.journal.commit(extent, Some((key, checkpoint))));
        committed.map_err(|cause| self.broken(cause))?;
        if let Some(seen) = self.seen.get_mut(key) {
            *seen = self.journal.saved.get(key).cloned();
        }
        Ok(())
    }

    fn abort(&mut self) {
        self.turn = None;
    }
}

impl Drop for JsonLinesSink {
    /// Leaves only committed rows, and lets people add their own. If that fails, the next turn does it.
    fn drop(&mut self) {
        self.turn = None;
        if self.mode == Mode::Write && self.path.exists() {
            let _ = self
                .take_turn()
                .and_then(|file| self.journal.commit(extent(&file, self.length, false)?, None));
        }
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
