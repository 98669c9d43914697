//! A store's history: for each action, a file that describes it and one that lists its rows.
//!
//! Rows are listed before they change, so an action that is killed leaves all that it may have done.

use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use remand::RowId;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::deed::Deed;
use super::outcome::Outcome;
use crate::error::{Error, Result};

const DIRECTORY: &str = "actions";
const ID_BYTES: usize = 16;

#[derive(Serialize, Deserialize)]
struct Described {
    #[serde(flatten)]
    deed: Deed,
    /// The lowest and the highest of its rows, once it has ended.
    ends: Option<(RowId, RowId)>,
}

/// An action under way. One that comes to no row leaves no trace.
pub(crate) struct Entry {
    path: PathBuf,
    deed: Deed,
    ends: Option<(RowId, RowId)>,
    rows: Option<File>,
}

impl Entry {
    pub(crate) fn new(store: &Path, deed: Deed, is_private: bool) -> Entry {
        let path = store.join(DIRECTORY).join(format!("{}.json", deed.id));
        let deed = Deed { action: deed.action.for_history(is_private), ..deed };
        Entry { path, deed, ends: None, rows: None }
    }

    /// Lists rows that are about to change.
    pub(crate) fn add(&mut self, rows: &[RowId]) -> Result<()> {
        let Some((first, last)) = rows.iter().min().zip(rows.iter().max()) else { return Ok(()) };
        let (low, high) = self.ends.unwrap_or((*first, *last));
        self.ends = Some((low.min(*first), high.max(*last)));
        self.deed.rows += rows.len() as u64;
        self.append(rows).map_err(|cause| self.unwritten(cause))
    }

    fn append(&mut self, rows: &[RowId]) -> io::Result<()> {
        let file = match &mut self.rows {
            Some(file) => file,
            None => {
                self.describe(None)?;
                self.rows.insert(File::create(self.path.with_extension("rows"))?)
            }
        };
        file.write_all(&rows.iter().flat_map(|id| Uuid::from(*id).into_bytes()).collect::<Vec<_>>())
    }

    pub(crate) fn finish(mut self, outcome: &Outcome) -> Result<()> {
        self.deed.rows = self.deed.rows.max(outcome.changed);
        if self.deed.rows == 0 {
            return Ok(());
        }
        self.deed.outcome = Some(outcome.for_history());
        let synced = self.rows.as_ref().map_or(Ok(()), File::sync_data);
        synced.and_then(|()| self.describe(self.ends)).map_err(|cause| self.unwritten(cause))
    }

    fn unwritten(&self, cause: io::Error) -> Error {
        match cause.kind() {
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
                Error::Environment(format!(
                    "{}: the history is read-only here, so no row can be changed; get write access, or \
                 copy the store and set store.path to the copy",
                    self.path.with_file_name("").display()
                ))
            }
            _ => Error::file(&self.path, cause),
        }
    }

    fn describe(&self, ends: Option<(RowId, RowId)>) -> io::Result<()> {
        let (directory, draft) = (self.path.with_file_name(""), self.path.with_extension("new"));
        fs::create_dir_all(&directory)?;
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec(&Described { deed: self.deed.clone(), ends })?)?;
        file.sync_data()?;
        fs::rename(draft, &self.path)?;
        File::open(directory)?.sync_all()
    }
}

/// The newest `limit` actions, on any row or on this one.
pub(super) fn read(store: &Path, row: Option<RowId>, limit: usize) -> Result<Vec<Deed>> {
    let directory = store.join(DIRECTORY);
    let mut paths = match fs::read_dir(&directory) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        listed => listed
            .and_then(|entries| entries.map(|it| Ok(it?.path())).collect::<io::Result<Vec<_>>>())
            .map_err(|cause| Error::file(&directory, cause))?,
    };
    paths.retain(|path| path.extension().is_some_and(|it| it == "json"));
    paths.sort();
    let deed = |path: &PathBuf| {
        let read = read_one(path, row);
        // The rest of the history is still worth having.
        read.inspect_err(|cause| tracing::warn!(?path, %cause, "an action cannot be read")).ok()?
    };
    Ok(paths.iter().rev().filter_map(deed).take(limit).collect())
}

fn read_one(path: &Path, row: Option<RowId>) -> io::Result<Option<Deed>> {
    let Described { mut deed, ends } = serde_json::from_slice(&fs::read(path)?)?;
    let is_outside = |row| ends.is_some_and(|(first, last)| !(first..=last).contains(&row));
    if row.is_some_and(is_outside) {
        return Ok(None);
    }
    let list = match File::open(path.with_extension("rows")) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            return Ok(row.is_none().then_some(deed));
        }
        opened => opened?,
    };
    deed.rows = deed.rows.max(list.metadata()?.len() / ID_BYTES as u64);
    Ok(row.map_or(Ok(true), |row| lists(list, row))?.then_some(deed))
}

fn lists(list: File, row: RowId) -> io::Result<bool> {
    let (mut list, mut id) = (BufReader::with_capacity(1 << 20, list), [0; ID_BYTES]);
    loop {
        match list.read_exact(&mut id) {
            Ok(()) if id == Uuid::from(row).into_bytes() => return Ok(true),
            Err(cause) if cause.kind() == ErrorKind::UnexpectedEof => return Ok(false),
            read => read?,
        }
    }
}
