//! What the executors keep in the store's directory, for replays.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::Path;

use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Error, Result};
use crate::read::Layout;

/// The attribute that says how a row's file was read, and in which load.
pub(crate) const READING: &str = "remand.reading";

/// Saves a file's layout, and returns the value of [`READING`] for this load.
pub(crate) fn reading(store: &Path, layout: &Layout, load: &str) -> Result<String> {
    let json = serde_json::to_vec(layout).map_err(|cause| Error::environment("a layout", cause))?;
    let name = format!("{:016x}", xxh3_64(&json));
    keep_first(store, "layouts", &name, &json)?;
    Ok(format!("{name}-{load}"))
}

/// The load that a value of [`READING`] names.
pub(crate) fn load_of(reading: &str) -> &str {
    reading.rsplit('-').next().unwrap_or(reading)
}

/// Later ones sort after earlier ones.
pub(crate) fn new_id() -> String {
    uuid::Uuid::now_v7().simple().to_string()
}

pub(crate) fn layout(store: &Path, reading: &str) -> Option<Layout> {
    let name =
        reading.split('-').next().filter(|it| it.bytes().all(|it| it.is_ascii_hexdigit()))?;
    serde_json::from_slice(&fs::read(store.join("layouts").join(name)).ok()?).ok()
}

/// The key of a table's replays in its sink. Other stores may replay into the same sink.
pub(crate) fn replay_key(store: &Path, table: &str) -> Result<String> {
    let name = format!("{:016x}", xxh3_64(table.as_bytes()));
    let id = keep_first(store, "replays", &name, uuid::Uuid::now_v7().to_string().as_bytes())?;
    Ok(format!("replay {table} {}", String::from_utf8_lossy(&id)))
}

/// Held through a replay. Beside a worker, it cannot have the table's writer to keep others out.
pub(crate) fn lock_replays(store: &Path, table: &str) -> Result<File> {
    let directory = store.join("replays");
    let path = directory.join(format!("{:016x}.lock", xxh3_64(table.as_bytes())));
    let file = fs::create_dir_all(directory).and_then(|()| File::create(&path));
    let file = file.map_err(|cause| Error::environment(path.display(), cause))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::Error(cause)) => Err(Error::environment(path.display(), cause)),
        Err(TryLockError::WouldBlock) => {
            Err(Error::environment(table, "another process is replaying it; wait for it to end"))
        }
    }
}

/// Writes the file durably unless it exists, and returns what it holds.
fn keep_first(store: &Path, directory: &str, name: &str, contents: &[u8]) -> Result<Vec<u8>> {
    let directory = store.join(directory);
    let path = directory.join(name);
    let write = || {
        fs::create_dir_all(&directory)?;
        let draft = path.with_added_extension(std::process::id().to_string());
        let mut file = File::create(&draft)?;
        file.write_all(contents)?;
        file.sync_all()?;
        fs::rename(draft, &path)?;
        File::open(&directory)?.sync_all()?;
        File::open(store)?.sync_all().map(|()| contents.to_vec())
    };
    match fs::read(&path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => write(),
        read => read,
    }
    .map_err(|cause| Error::environment(path.display(), cause))
}
