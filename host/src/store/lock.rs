//! Who may have a writer's database open.
//!
//! sled admits one process, even to read. Three lock files in the writer's directory share it out:
//! a writer holds `owner` for life; whoever has the database open holds `turn`; and whoever is next
//! holds `queue`. A reader gives its turn up as soon as it sees an owner, or after a short while if
//! someone queues. The kernel releases all three when a process dies.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::directory::{FORMAT, StoreDir, WriterDir};
use crate::error::{AtPath, Error, Result};

pub(super) const POLL: Duration = Duration::from_millis(2);
/// How long to wait for a turn. Opening a large database after a crash takes a while.
pub(super) const PATIENCE: Duration = Duration::from_secs(120);
/// Long enough for a reader's glance at `owner`, or for a killed process to be gone.
const OWNER_PATIENCE: Duration = Duration::from_secs(1);

/// The right to write under one name.
#[derive(Debug)]
pub(super) struct Ownership(File);

/// A running writer, as its `owner` file describes it.
#[derive(Debug)]
pub(super) struct Holder {
    pub(super) pid: String,
    /// False while it opens or closes its database.
    pub(super) running: bool,
    /// The newest format that it reads. Release 0.1.0 does not say.
    format: Option<u32>,
}

impl Ownership {
    pub(super) fn take(dir: &WriterDir) -> Result<Ownership> {
        let (file, start) = (open(dir, "owner")?, Instant::now());
        while !acquired(file.try_lock(), dir)? {
            if start.elapsed() > OWNER_PATIENCE {
                return Err(in_use(dir));
            }
            sleep(POLL);
        }
        let ownership = Ownership(file);
        ownership.announce(false);
        Ok(ownership)
    }

    /// Without the text, others only give worse messages and migrate nothing. So a full disk is no
    /// reason to fail here.
    pub(super) fn announce(&self, running: bool) {
        let text = format!("{:<10} {} {FORMAT}\n", std::process::id(), u8::from(running));
        let _ = self.0.write_all_at(text.as_bytes(), 0);
    }
}

pub(super) fn holder(dir: &WriterDir) -> Result<Option<Holder>> {
    let Some(owner) = open_even_if_read_only(dir, "owner")? else { return Ok(None) };
    let free = acquired(owner.try_lock_shared(), dir)?;
    Ok((!free).then(|| read_holder(dir)))
}

fn read_holder(dir: &WriterDir) -> Holder {
    let text = fs::read_to_string(dir.path.join("owner")).unwrap_or_default();
    // A shorter line leaves the end of the last owner's behind it.
    let mut words = text.lines().next().unwrap_or_default().split_whitespace();
    Holder {
        pid: words.next().unwrap_or("?").to_owned(),
        running: words.next() == Some("1"),
        format: words.next().and_then(|format| format.parse().ok()),
    }
}

/// Fails if a writer of an older release is running, which would take a waiting row for damage.
pub(super) fn refuse_older_writers(store: &StoreDir) -> Result<()> {
    for dir in store.writers()? {
        let start = Instant::now();
        // A writer that has only now taken its name has not yet said what it is.
        while let Some(Holder { pid, .. }) = holder(&dir)?.filter(|it| it.format < Some(FORMAT)) {
            if start.elapsed() > OWNER_PATIENCE {
                let problem = format!(
                    "is in use by process {pid} of an older release, which cannot read waiting \
                     rows; upgrade or stop it, or leave retry.park off until then"
                );
                return Err(busy(&dir, problem));
            }
            sleep(POLL);
        }
    }
    Ok(())
}

/// The right to have the database open.
#[derive(Debug)]
pub(super) struct Turn {
    _held: Option<File>,
}

impl Turn {
    pub(super) fn for_owner(dir: &WriterDir) -> Result<Turn> {
        Turn::wait(dir, || Ok(false))?.ok_or_else(|| stuck(dir))
    }

    /// `None` if a writer has started meanwhile: ask that one instead.
    pub(super) fn for_reader(dir: &WriterDir) -> Result<Option<Turn>> {
        Turn::wait(dir, || Ok(holder(dir)?.is_some()))
    }

    fn wait(dir: &WriterDir, give_way: impl Fn() -> Result<bool>) -> Result<Option<Turn>> {
        let (queue, start) = (open_even_if_read_only(dir, "queue")?, Instant::now());
        let turn = open_even_if_read_only(dir, "turn")?;
        for file in queue.iter().chain(&turn) {
            while !acquired(file.try_lock(), dir)? {
                if give_way()? {
                    return Ok(None);
                } else if start.elapsed() > PATIENCE {
                    return Err(stuck(dir));
                }
                sleep(POLL);
            }
        }
        Ok(Some(Turn { _held: turn }))
    }

    pub(super) fn is_wanted(dir: &WriterDir) -> Result<bool> {
        Ok(!acquired(open(dir, "queue")?.try_lock_shared(), dir)?)
    }
}

pub(super) fn busy(dir: &WriterDir, problem: String) -> Error {
    Error::StoreBusy { writer: dir.name.clone(), problem }
}

fn in_use(dir: &WriterDir) -> Error {
    let problem = match read_holder(dir).pid {
        // Containers that share a store can have the same process id.
        pid if pid == std::process::id().to_string() => format!(
            "is open in this process, or in another container's process {pid}; drop its Engine \
             with every Table and Forwarder, or set another store.writer"
        ),
        pid => format!(
            "is in use by process {pid}; wait for it to end. A worker can take another name with \
             --worker, and an embedder with store.writer"
        ),
    };
    busy(dir, problem)
}

pub(super) fn stuck(dir: &WriterDir) -> Error {
    busy(
        dir,
        "is held by a process that has not answered for two minutes; is one suspended?".into(),
    )
}

fn open(dir: &WriterDir, name: &str) -> Result<File> {
    let path = dir.path.join(name);
    File::options().write(true).create(true).truncate(false).open(&path).at(&path)
}

/// Where nothing can be written, a file that is open for reading is locked just as well. `None` if
/// it is missing there, so that nobody holds it.
fn open_even_if_read_only(dir: &WriterDir, name: &str) -> Result<Option<File>> {
    match open(dir, name) {
        Err(_) if dir.is_read_only() => match File::open(dir.path.join(name)) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            opened => opened.map(Some).at(&dir.path),
        },
        opened => opened.map(Some),
    }
}

fn acquired(attempt: std::result::Result<(), TryLockError>, dir: &WriterDir) -> Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(cause)) => Err(cause).at(&dir.path),
    }
}
