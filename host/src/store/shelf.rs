//! Small values that an executor keeps beside the rows, each in a file of its own.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, ErrorKind, Write as _};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::directory::{StoreDir, escape, sync_dir};
use crate::error::{AtPath, Error, Result};

const SHELVES: &str = "shelves";
/// These are at the top of the store, where release 0.1.0 looks for them.
const FIRST_SHELVES: [&str; 2] = ["layouts", "replays"];
/// In bytes. A name of this length fits in a file's name, even with every byte escaped.
const MAX_NAME: usize = 80;

/// Small named values that are written once, such as what a replay must know of a row's file.
///
/// All of a store's writers share its shelves, and no database is opened to reach one. Nothing is
/// ever taken off a shelf, and it does not count towards `store.max_size`. A name, the shelf's own
/// too, is any text of 1 to 80 bytes; a call with another fails with [`Error::Io`].
///
/// ```
/// # let scratch = tempfile::tempdir()?;
/// # let path = scratch.path().join("errors");
/// let schemas = remand::ErrorTable::open(path)?.shelf("schemas");
/// assert_eq!(schemas.get_or_insert("orders-7", b"id,amount")?, b"id,amount");
/// assert_eq!(schemas.get_or_insert("orders-7", b"too late")?, b"id,amount");
/// assert_eq!(schemas.get("orders-8")?, None);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct Shelf {
    store: Option<StoreDir>,
    name: String,
}

/// The lock of [`Shelf::try_lock`]. It is held until this is dropped or the process ends.
#[derive(Debug)]
#[must_use = "dropping it gives the lock up"]
pub struct ShelfLock {
    _held: File,
}

impl Shelf {
    pub(crate) fn new(store: Option<StoreDir>, name: &str) -> Shelf {
        Shelf { store, name: name.to_owned() }
    }

    /// The value of this name, if it has one. This writes nothing.
    pub fn get(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let path = self.file(name)?;
        match fs::read(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).at(&path),
        }
    }

    /// Gives the name this value unless it has one, and returns the one that it has for good. That
    /// value survives a power cut, and callers that race all get the same.
    pub fn get_or_insert(&self, name: &str, value: &[u8]) -> Result<Vec<u8>> {
        let path = self.file(name)?;
        if !path.try_exists().at(&path)? {
            write_unless_taken(&self.create()?, &path, value).at(&path)?;
        }
        // Whoever wrote the value may not have got this far.
        let store = self.store()?.path();
        let mut parents = path.ancestors().skip(1).take_while(|it| it.starts_with(store));
        parents.try_for_each(sync_dir)?;
        fs::read(&path).at(&path)
    }

    /// Takes the lock of this name, or returns `None` if any thread or process holds it. The lock has
    /// no effect on the value of the same name.
    pub fn try_lock(&self, name: &str) -> Result<Option<ShelfLock>> {
        let path = self.file(name)?.with_extension("lock");
        self.create()?;
        let file = File::create(&path).at(&path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(ShelfLock { _held: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(cause).at(&path),
        }
    }

    fn store(&self) -> Result<&StoreDir> {
        self.store.as_ref().ok_or(Error::NoStore)
    }

    fn create(&self) -> Result<PathBuf> {
        let directory = self.directory()?;
        self.store()?.create()?;
        fs::create_dir_all(&directory).at(&directory)?;
        Ok(directory)
    }

    fn directory(&self) -> Result<PathBuf> {
        match FIRST_SHELVES.contains(&self.name.as_str()) {
            true => below(self.store()?.path(), &self.name),
            false => below(&self.store()?.path().join(SHELVES), &self.name),
        }
    }

    fn file(&self, name: &str) -> Result<PathBuf> {
        below(&self.directory()?, name)
    }
}

/// An escaped name has no slash and no dot, so it stays in `directory`, and is no lock or draft.
fn below(directory: &Path, name: &str) -> Result<PathBuf> {
    if (1..=MAX_NAME).contains(&name.len()) {
        return Ok(directory.join(escape(name)));
    }
    let problem = format!("a name here takes 1 to {MAX_NAME} bytes, and not {}", name.len());
    Err(io::Error::new(ErrorKind::InvalidInput, problem)).at(directory)
}

fn write_unless_taken(directory: &Path, path: &Path, value: &[u8]) -> io::Result<()> {
    // The umask decides who may read it, as for the store's other files.
    let permissions = Permissions::from_mode(0o666);
    let mut draft = tempfile::Builder::new().permissions(permissions).tempfile_in(directory)?;
    draft.write_all(value)?;
    draft.as_file().sync_all()?;
    match draft.persist_noclobber(path) {
        Err(refused) if refused.error.kind() != ErrorKind::AlreadyExists => Err(refused.error),
        _ => Ok(()),
    }
}
