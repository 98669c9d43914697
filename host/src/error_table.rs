//! Reading and tidying the one error table that all of a store's writers make up.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::store::{
    Change, Digest, IdRange, Link, Pack, Query, Request, Response, StoreDir, Writer, WriterDir,
};
use crate::text::cut_str;
use crate::{Filter, Row, RowId, Summary, WriterStatus};

/// The first page is small, for those who want a few rows; each next one is twice as large.
const FIRST_PAGE: u64 = 32 << 10;
const CHANGES_PER_REQUEST: usize = 4096;
const MAX_NOTE: usize = 1024;

/// The rows of every writer of a store, as one table. It works while they write, and never keeps
/// one from starting. Its calls block, so from async code use `spawn_blocking`.
#[derive(Clone)]
pub struct ErrorTable {
    store: StoreDir,
    links: Arc<Mutex<BTreeMap<String, Arc<Link>>>>,
}

/// Asks a link, and takes the expected kind of response apart.
macro_rules! ask {
    ($link:expr, $request:expr, $response:pat => $value:expr) => {
        match $link.ask($request)? {
            $response => $value,
            _ => return Err(Error::damaged(&$link.dir().path, "its owner gave a wrong answer")),
        }
    };
}

impl ErrorTable {
    /// Opens the store at `path`. One that does not exist yet reads as empty.
    pub fn open(path: impl AsRef<Path>) -> Result<ErrorTable> {
        Ok(ErrorTable { store: StoreDir::open(path.as_ref())?, links: Arc::default() })
    }

    pub(crate) fn with_writer(store: StoreDir, writer: &Writer) -> ErrorTable {
        let own = (writer.name().to_owned(), Arc::new(Link::local(writer)));
        ErrorTable { store, links: Arc::new(Mutex::new([own].into())) }
    }

    /// The matching rows in order of time, read as they are needed. Rows that arrive meanwhile may
    /// or may not be among them.
    pub fn rows(&self, filter: &Filter) -> Rows {
        let cursor = |link| Cursor {
            link,
            query: filter.0.clone(),
            allowance: FIRST_PAGE,
            rows: VecDeque::new(),
        };
        let cursors = self.links().map(|links| links.into_iter().map(cursor).collect());
        Rows { cursors, newest_first: filter.0.newest_first }
    }

    /// Returns a function to poll. Each call gives some of the matching rows that no earlier call
    /// gave, and none when there are no more for now.
    pub fn follow(&self, filter: &Filter) -> impl FnMut() -> Result<Vec<Row>> + use<> {
        let (table, filter) = (self.clone(), filter.clone());
        // Each writer has its own place: a row can arrive after a newer one of another writer.
        let mut places: BTreeMap<String, (Option<u64>, u128)> = BTreeMap::new();
        move || {
            let mut rows = Vec::new();
            for link in table.links()? {
                let (version, place) =
                    (link.version(), places.entry(link.dir().name.clone()).or_default());
                if place.0 == Some(version) {
                    continue;
                }
                let query = Query { newest_first: false, ..filter.0.clone() }
                    .within(IdRange::after(place.1));
                let mut cursor = Cursor { link, query, allowance: u64::MAX, rows: VecDeque::new() };
                cursor.fill()?;
                place.0 = cursor.query.ids.is_empty().then_some(version);
                place.1 = cursor.rows.back().map_or(place.1, |row| row.id.key());
                rows.extend(cursor.rows);
            }
            rows.sort_by_key(|row| row.id);
            Ok(rows)
        }
    }

    /// One row.
    pub fn get(&self, id: RowId) -> Result<Option<Row>> {
        self.rows(&Filter::new().ids(id, id)).next().transpose()
    }

    /// Counts the matching rows, from the index where it can.
    pub fn summary(&self, filter: &Filter) -> Result<Summary> {
        let mut all = Digest::default();
        self.step_through(filter, |link, query| {
            let (counts, rest) =
                ask!(link, &Request::Count(query), Response::Count(it, rest) => (it, rest));
            all.merge(counts);
            Ok(rest)
        })?;
        Ok(Summary::new(&all))
    }

    /// Removes the matching rows for good, and returns how many. Their room is free at once.
    pub fn purge(&self, filter: &Filter) -> Result<u64> {
        let mut total = 0;
        self.step_through(filter, |link, query| {
            let (removed, rest) =
                ask!(link, &Request::Purge(query), Response::Purged(it, rest) => (it, rest));
            total += removed;
            Ok(rest)
        })?;
        Ok(total)
    }

    /// Marks open rows as resolved, durably, and returns how many changed.
    pub fn resolve(&self, ids: impl IntoIterator<Item = RowId>) -> Result<u64> {
        self.amend(ids.into_iter().map(|id| (id, Change::Resolve { replayed: false })))
    }

    /// Marks open rows as dismissed, durably, and returns how many changed.
    pub fn dismiss(&self, ids: impl IntoIterator<Item = RowId>, reason: &str) -> Result<u64> {
        let dismiss = Change::Dismiss { note: cut_str(reason, MAX_NOTE).to_owned() };
        self.amend(ids.into_iter().map(|id| (id, dismiss.clone())))
    }

    /// Stores corrected payloads beside the originals of open rows, and returns how many changed. A
    /// redacted row takes none.
    pub fn correct(&self, payloads: impl IntoIterator<Item = (RowId, Vec<u8>)>) -> Result<u64> {
        self.amend(payloads.into_iter().map(|(id, payload)| (id, Change::Correct { payload })))
    }

    /// Every writer's use of the store, with its tables where it is running.
    pub fn status(&self) -> Result<Vec<WriterStatus>> {
        let status =
            |link: &Arc<Link>| Ok(ask!(link, &Request::Status, Response::Status(it) => it));
        self.links()?.iter().map(status).collect()
    }

    /// Has every running writer read its config file again, as [`Engine::reload`] does. Returns the
    /// name of each, with its answer.
    ///
    /// [`Engine::reload`]: crate::Engine::reload
    pub fn reload_writers(&self) -> Result<Vec<(String, Result<()>)>> {
        let answer = |link: Arc<Link>| match link.ask(&Request::Reload) {
            Ok(Response::Reloaded(false)) => None,
            answer => Some((link.dir().name.clone(), answer.map(drop))),
        };
        Ok(self.links()?.into_iter().filter_map(answer).collect())
    }

    pub(crate) fn amend(&self, changes: impl IntoIterator<Item = (RowId, Change)>) -> Result<u64> {
        let mut changes = changes.into_iter().map(|(id, change)| (id.key(), change)).peekable();
        let mut changed = 0;
        while changes.peek().is_some() {
            let request = Request::Amend(changes.by_ref().take(CHANGES_PER_REQUEST).collect());
            for link in self.links()? {
                changed += ask!(link, &request, Response::Amended(it) => it);
            }
        }
        Ok(changed)
    }

    fn step_through(
        &self,
        filter: &Filter,
        mut step: impl FnMut(&Link, Query) -> Result<IdRange>,
    ) -> Result<()> {
        for link in self.links()? {
            let mut ids = filter.0.ids;
            while !ids.is_empty() {
                ids = step(&link, Query { ids, ..filter.0.clone() })?;
            }
        }
        Ok(())
    }

    fn links(&self) -> Result<Vec<Arc<Link>>> {
        let writers = self.store.writers()?;
        let mut links = self.links.lock();
        let link = |dir: WriterDir| {
            Arc::clone(links.entry(dir.name.clone()).or_insert_with(|| Arc::new(Link::new(dir))))
        };
        Ok(writers.into_iter().map(link).collect())
    }
}

impl fmt::Debug for ErrorTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ErrorTable").field(&self.store.path()).finish()
    }
}

/// The iterator of [`ErrorTable::rows`]. It ends after its first error.
pub struct Rows {
    cursors: Result<Vec<Cursor>>,
    newest_first: bool,
}

/// One writer's share of the rows.
struct Cursor {
    link: Arc<Link>,
    query: Query,
    allowance: u64,
    rows: VecDeque<Row>,
}

impl Cursor {
    fn fill(&mut self) -> Result<()> {
        while self.rows.is_empty() && !self.query.ids.is_empty() {
            let request = Request::Page { query: self.query.clone(), allowance: self.allowance };
            let (page, rest) = ask!(self.link, &request, Response::Page(it, rest) => (it, rest));
            self.rows = decode_rows(&page, &self.link.dir().path)?.into();
            (self.query.ids, self.allowance) = (rest, self.allowance.saturating_mul(2));
        }
        Ok(())
    }
}

pub(crate) fn decode_rows(pack: &Pack, from: &Path) -> Result<Vec<Row>> {
    let rows =
        pack.frames().map(|frame| frame.and_then(|frame| Ok(Row::new(frame.id, &frame.entry()?))));
    rows.map(|row| row.map_err(|cause| Error::damaged(from, cause))).collect()
}

impl Rows {
    fn advance(&mut self) -> Result<Option<Row>> {
        let cursors = self.cursors.as_mut().map_err(|error| error.clone())?;
        cursors.iter_mut().try_for_each(Cursor::fill)?;
        cursors.retain(|cursor| !cursor.rows.is_empty());
        let next_id = |cursor: &&mut Cursor| cursor.rows.front().map(|row| row.id);
        let next = match self.newest_first {
            true => cursors.iter_mut().max_by_key(next_id),
            false => cursors.iter_mut().min_by_key(next_id),
        };
        Ok(next.and_then(|cursor| cursor.rows.pop_front()))
    }
}

impl Iterator for Rows {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Result<Row>> {
        self.advance().inspect_err(|_| self.cursors = Ok(Vec::new())).transpose()
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").finish_non_exhaustive()
    }
}
