//! The store's directory: its format marker, its writers, and the space held back for a full disk.

use std::fmt::Write as _;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{ErrorKind, Write as _};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::Access;
use rustix::io::Errno;
use tempfile::{Builder, NamedTempFile};

use crate::error::{AtPath, Error, Result};

const MARKER: &str = "FORMAT";
const MARKER_PREFIX: &str = "remand error table, format ";
/// A store has this format until one of its rows is to wait, so that until then it can go back to
/// release 0.1.0.
const FIRST_FORMAT: u32 = 1;
pub(super) const FORMAT: u32 = 2;
const WRITERS: &str = "writers";
const RESERVE: &str = "reserve";
/// sled writes up to a segment of 8 MiB when it opens, and a purge writes too.
const RESERVE_BYTES: u64 = 16 << 20;
/// What one commit may add to the disk beyond its own rows, as sled rewrites their neighbours.
const COMMIT_SLACK: u64 = 4 << 20;
const MAX_FILE_NAME: usize = 255;

#[derive(Debug, Clone)]
pub(crate) struct StoreDir {
    path: PathBuf,
}

/// One writer's directory.
#[derive(Debug, Clone)]
pub(crate) struct WriterDir {
    pub(crate) name: String,
    pub(crate) path: PathBuf,
    pub(super) store: StoreDir,
}

/// The sizes and times of a writer's files, which differ once its database has changed.
#[derive(PartialEq)]
pub(super) struct Stamp(Vec<(PathBuf, u64, u64, Option<SystemTime>)>);

impl WriterDir {
    /// On a read-only mount, or for this user.
    pub(super) fn is_read_only(&self) -> bool {
        matches!(rustix::fs::access(&self.path, Access::WRITE_OK), Err(Errno::ROFS | Errno::ACCESS))
    }

    pub(super) fn stamp(&self) -> Stamp {
        let below = |dir: PathBuf| {
            list(&dir).unwrap_or_default().into_iter().map(move |name| dir.join(name))
        };
        let files = below(self.path.clone()).flat_map(|path| below(path.clone()).chain([path]));
        let stamp = |path: PathBuf| {
            let file = path.metadata().ok().filter(|file| file.is_file())?;
            Some((path, file.ino(), file.len(), file.modified().ok()))
        };
        Stamp(files.filter_map(stamp).collect())
    }
}

impl StoreDir {
    /// Checks that `path` is a store of this format, or nothing yet. Writes nothing.
    pub(crate) fn open(path: &Path) -> Result<StoreDir> {
        let store = StoreDir { path: std::path::absolute(path).at(path)? };
        store.format()?;
        Ok(store)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// `None` if there is no store yet.
    fn format(&self) -> Result<Option<u32>> {
        let refuse = |problem| Err(Error::StoreUnreadable { path: self.path.clone(), problem });
        // Listed first: a process that is creating the store writes the marker before all else.
        let names = list(&self.path)?;
        let marker = match fs::read(self.path.join(MARKER)) {
            Ok(marker) => String::from_utf8_lossy(&marker).into_owned(),
            Err(cause) if cause.kind() != ErrorKind::NotFound => return Err(cause).at(&self.path),
            Err(_) if names.iter().all(|name| is_harmless(name)) => return Ok(None),
            Err(_) => String::new(),
        };
        match marker.trim_end().strip_prefix(MARKER_PREFIX).and_then(|format| format.parse().ok()) {
            Some(known @ FIRST_FORMAT..=FORMAT) => Ok(Some(known)),
            Some(newer) => refuse(format!(
                "this error table has format {newer}, and this release reads up to format {FORMAT}; upgrade Remand"
            )),
            None => refuse(format!(
                "this is not a Remand error table: it holds files, and no valid {MARKER} marker; \
                 set store.path to a new or empty directory"
            )),
        }
    }

    /// Makes the store if it is missing. Any step may be cut short or raced by another process.
    pub(super) fn create(&self) -> Result<()> {
        if self.format()?.is_none() {
            fs::create_dir_all(&self.path).at(&self.path)?;
            fs::set_permissions(&self.path, Permissions::from_mode(0o700)).at(&self.path)?;
            // A faster process may have made the store, and raised its format, since.
            let draft = self.draft_marker(FIRST_FORMAT)?;
            match draft.persist_noclobber(self.path.join(MARKER)) {
                Err(refused) if refused.error.kind() != ErrorKind::AlreadyExists => {
                    return Err(refused.error).at(&self.path);
                }
                _ => sync_dir(&self.path)?,
            }
            self.path.parent().map_or(Ok(()), sync_dir)?;
        }
        Ok(())
    }

    /// Migrates the store, which takes only a new marker. `check` fails while an older writer runs.
    /// It is asked again afterwards, as one may have read the old marker and started since.
    pub(super) fn raise_format(&self, check: impl Fn() -> Result<()>) -> Result<()> {
        if self.format()? != Some(FORMAT) {
            check()?;
            let raised = self.draft_marker(FORMAT)?.persist(self.path.join(MARKER));
            raised.map_err(|refused| refused.error).at(&self.path)?;
        }
        sync_dir(&self.path).and_then(|()| check())
    }

    fn draft_marker(&self, format: u32) -> Result<NamedTempFile> {
        let (prefix, permissions) = (format!("{MARKER}."), Permissions::from_mode(0o666));
        let draft = Builder::new().prefix(&prefix).permissions(permissions).tempfile_in(&self.path);
        let mut draft = draft.at(&self.path)?;
        writeln!(draft, "{MARKER_PREFIX}{format}").at(&self.path)?;
        draft.as_file().sync_all().map(|()| draft).at(&self.path)
    }

    /// Makes the store and the writer's directory, as far as they are missing.
    pub(super) fn create_writer(&self, name: &str) -> Result<WriterDir> {
        self.create()?;
        let writer = self.writer(name);
        if !writer.path.exists() {
            DirBuilder::new().recursive(true).mode(0o700).create(&writer.path).at(&writer.path)?;
            sync_dir(&self.path.join(WRITERS))?;
            sync_dir(&self.path)?;
        }
        if writer.is_read_only() { Err(Error::read_only(&writer.path)) } else { Ok(writer) }
    }

    pub(crate) fn writers(&self) -> Result<Vec<WriterDir>> {
        let mut names: Vec<_> =
            list(&self.path.join(WRITERS))?.iter().filter_map(|it| unescape(it)).collect();
        names.sort();
        Ok(names.iter().map(|name| self.writer(name)).filter(|it| it.path.is_dir()).collect())
    }

    pub(crate) fn is_writer_name(name: &str) -> bool {
        (1..=MAX_FILE_NAME).contains(&escape(name).len())
    }

    fn writer(&self, name: &str) -> WriterDir {
        let path = self.path.join(WRITERS).join(escape(name));
        WriterDir { name: name.to_owned(), path, store: self.clone() }
    }

    /// sled cannot open on a full disk, so some space is held back and lent to it then. Failing to
    /// hold it is no error: [`check_room`](Self::check_room) then leaves that much free instead.
    pub(super) fn adjust_reserve(&self) {
        let (reserve, free) = (self.path.join(RESERVE), self.free_bytes());
        if free < RESERVE_BYTES {
            let _ = File::options().write(true).truncate(true).open(reserve);
        } else if free >= 2 * RESERVE_BYTES + COMMIT_SLACK && !reserve.exists() {
            let _ = File::create(reserve);
            self.refill_reserve();
        }
    }

    /// Takes back what was lent, before whatever filled the disk does.
    pub(super) fn refill_reserve(&self) {
        let held = self.reserved_bytes();
        if held < RESERVE_BYTES
            && let Ok(file) = File::options().write(true).open(self.path.join(RESERVE))
        {
            let bytes = RESERVE_BYTES.min(held.saturating_add(self.free_bytes()));
            let _ = rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, bytes);
        }
    }

    /// Refuses a write before the disk does, because sled cannot go on after a failed one.
    pub(super) fn check_room(&self, bytes: u64) -> Result<()> {
        let needed = bytes + COMMIT_SLACK + RESERVE_BYTES.saturating_sub(self.reserved_bytes());
        if self.free_bytes() < needed {
            Err(Error::DiskFull { path: self.path.clone() })
        } else {
            Ok(())
        }
    }

    pub(super) fn free_bytes(&self) -> u64 {
        let disk = rustix::fs::statvfs(&self.path).ok().filter(|disk| disk.f_blocks > 0);
        disk.map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    fn reserved_bytes(&self) -> u64 {
        fs::metadata(self.path.join(RESERVE)).map_or(0, |file| file.len())
    }
}

/// What a file system, a file browser or our own interrupted start leaves in a new directory.
fn is_harmless(name: &str) -> bool {
    name.starts_with("FORMAT.")
        || ["lost+found", ".DS_Store", ".gitkeep", ".gitignore"].contains(&name)
}

/// The names in a directory; none if it is missing.
pub(super) fn list(dir: &Path) -> Result<Vec<String>> {
    match fs::read_dir(dir) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => {
            let names =
                entries.at(dir)?.map(|it| Ok(it?.file_name().to_string_lossy().into_owned()));
            names.collect::<std::io::Result<_>>().at(dir)
        }
    }
}

pub(super) fn sync_dir(dir: &Path) -> Result<()> {
    File::open(dir).and_then(|dir| dir.sync_all()).at(dir)
}

/// A name as one harmless path component. Capitals are escaped for file systems that ignore case.
pub(super) fn escape(name: &str) -> String {
    name.bytes().fold(String::new(), |mut escaped, byte| {
        let _ = match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-' => write!(escaped, "{}", char::from(byte)),
            _ => write!(escaped, "%{byte:02x}"),
        };
        escaped
    })
}

fn unescape(escaped: &str) -> Option<String> {
    let mut parts = escaped.split('%');
    let mut name = parts.next()?.as_bytes().to_vec();
    for part in parts {
        let (byte, rest) = part.split_at_checked(2)?;
        name.push(u8::from_str_radix(byte, 16).ok()?);
        name.extend_from_slice(rest.as_bytes());
    }
    String::from_utf8(name).ok().filter(|name| escape(name) == escaped)
}
