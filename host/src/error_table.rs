//! Reading and tidying the one error table that all of a store's writers make up.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::shadow::{Disagreement, Disagreements};
use crate::store::{
    Amended, Change, Digest, IdRange, Link, Pack, Query, Request, Response, Shelf, Skipped,
    StoreDir, Writer, WriterDir,
};
use crate::text::cut_str;
use crate::{CauseRows, Filter, Row, RowId, Summary, WriterStatus};

/// The first page is small, for those who want a few rows; each next one is twice as large.
const FIRST_PAGE: u64 = 32 << 10;
const CHANGES_PER_REQUEST: usize = 4096;
const MAX_NOTE: usize = 1024;

/// The rows of every writer of a store, as one table. It works while they write, and never keeps
/// one from starting. Its calls block, so from async code use `spawn_blocking`.
///
/// A call fails at a damaged writer, unless this comes from [`skipping_damage`](Self::skipping_damage)
/// or [`Engine::errors`](crate::Engine::errors).
///
/// ```
/// use remand::{ErrorTable, Filter, Status};
///
/// # let (scratch, mut config) = (tempfile::tempdir()?, remand::Config::default());
/// # config.store.path = scratch.path().join("errors");
/// # let engine = remand::Engine::open(config.clone())?;
/// # let failure = remand::Failure::new(remand::Class::Data, "cast.invalid", "not a number");
/// # let failure = failure.payload("7,n/a").column("amount", "n/a");
/// # let _ = engine.table("orders")?.handle(&failure, &mut remand::Attempts::new())?;
/// # drop(engine);
/// let errors = ErrorTable::open(&config.store.path)?;
/// let open = Filter::new().table("orders").status(Status::Open);
/// let rows: Vec<_> = errors.rows(&open).collect::<Result<_, _>>()?;
///
/// assert_eq!(errors.dismiss(rows.iter().map(|row| row.id), "the vendor resends them")?, 1);
/// assert_eq!(errors.summary(&open)?.rows, 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct ErrorTable {
    /// `None` for an engine without one.
    store: Option<StoreDir>,
    links: Arc<Mutex<BTreeMap<String, Arc<Link>>>>,
    /// The one writer to look at, if not all.
    only: Option<Arc<str>>,
    skips: Skips,
    skipped: Arc<Skipped>,
}

/// Which calls go on past a damaged writer.
#[derive(Clone, Copy, PartialEq)]
enum Skips {
    Never,
    /// Those that name a table or ids: one table's job must not depend on all the others.
    IfSpecific,
    Always,
}

/// What one call does about a writer that fails.
#[derive(Clone)]
struct OnFailure(Option<Arc<Skipped>>);

impl OnFailure {
    /// `None` if the call goes on without this writer.
    fn sift<T>(&self, link: &Link, result: Result<T>) -> Result<Option<T>> {
        match (result, &self.0) {
            (Err(error), Some(skipped)) => skipped.skip(link, error).map(|()| None),
            (result, _) => result.map(Some),
        }
    }
}

/// Asks a link, and takes the expected kind of response apart.
macro_rules! ask {
    ($link:expr, $request:expr, $response:pat => $value:expr) => {
        match $link.ask($request)? {
            $response => $value,
            _ => {
                return Err(Error::damaged(
                    &$link.dir().path,
                    "the process that holds it gave a wrong answer; restart that process",
                ))
            }
        }
    };
}

impl ErrorTable {
    /// Opens the store at `path`. One that does not exist yet reads as empty. One that is
    /// read-only is read through a copy of each writer's database in the temporary directory.
    pub fn open(path: impl AsRef<Path>) -> Result<ErrorTable> {
        Ok(ErrorTable::new(Some(StoreDir::open(path.as_ref())?), Skips::Never))
    }

    pub(crate) fn of_engine(writer: Option<&Writer>) -> ErrorTable {
        let table = ErrorTable::new(writer.map(|it| it.store().clone()), Skips::IfSpecific);
        let own = writer.map(|writer| (writer.name().to_owned(), Arc::new(Link::local(writer))));
        table.links.lock().extend(own);
        table
    }

    fn new(store: Option<StoreDir>, skips: Skips) -> ErrorTable {
        ErrorTable { store, links: Arc::default(), only: None, skips, skipped: Arc::default() }
    }

    /// The same table, but its calls go on past writers that are damaged or that this user may not
    /// read, and log a warning for each. Afterwards, [`skipped`](Self::skipped) says whether the
    /// answers were whole.
    #[must_use]
    pub fn skipping_damage(&self) -> ErrorTable {
        ErrorTable { skips: Skips::Always, skipped: Arc::default(), ..self.clone() }
    }

    /// One writer's share of the table. No other writer's database is opened for it.
    #[must_use]
    pub fn of_writer(&self, name: &str) -> ErrorTable {
        ErrorTable { only: Some(name.into()), ..self.clone() }
    }

    /// The name of each writer that a call on this handle or its clones has gone on without, and why.
    pub fn skipped(&self) -> Vec<(String, Error)> {
        self.skipped.list()
    }

    /// The matching rows in order of time, read as they are needed. Rows that arrive meanwhile may
    /// or may not be among them.
    pub fn rows(&self, filter: &Filter) -> Rows {
        let cursor = |link| Cursor {
            link,
            query: filter.query.clone(),
            allowance: FIRST_PAGE,
            rows: VecDeque::new(),
        };
        let cursors = self.links().map(|links| links.into_iter().map(cursor).collect());
        Rows {
            cursors,
            on_failure: self.on_failure(filter.is_specific),
            newest_first: filter.query.newest_first,
        }
    }

    /// Returns a function to poll. Each call gives some of the matching rows that no earlier call
    /// gave, and none when there are no more for now.
    pub fn follow(&self, filter: &Filter) -> impl FnMut() -> Result<Vec<Row>> + use<> {
        let (table, filter) = (self.clone(), filter.clone());
        let on_failure = self.on_failure(filter.is_specific);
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
                let query = Query { newest_first: false, ..filter.query.clone() }
                    .within(IdRange::after(place.1));
                let mut cursor = Cursor { link, query, allowance: u64::MAX, rows: VecDeque::new() };
                if !cursor.fill(&on_failure)? {
                    continue;
                }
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
        self.count(filter).map(|digest| Summary::new(&digest))
    }

    /// Counts the matching rows by [`Fingerprint`](crate::Fingerprint), the largest cause first. That is
    /// answered from an index, which the first call makes for the rows of release 0.1.0.
    pub fn causes(&self, filter: &Filter) -> Result<Vec<CauseRows>> {
        let query = Query { by_cause: true, ..filter.query.clone() };
        Ok(CauseRows::all(&self.count(&Filter { query, ..filter.clone() })?))
    }

    fn count(&self, filter: &Filter) -> Result<Digest> {
        let mut all = Digest::default();
        self.step_through(filter, &self.on_failure(filter.is_specific), |link, query| {
            let request = Request::Count { query };
            let (digest, rest) =
                ask!(link, &request, Response::Count { digest, rest } => (digest, rest));
            all.merge(digest);
            Ok(rest)
        })?;
        Ok(all)
    }

    /// Removes the matching rows for good, and returns how many. Their room is free at once.
    /// Waiting rows stay, unless the filter asks for that status.
    pub fn purge(&self, filter: &Filter) -> Result<u64> {
        let mut total = 0;
        self.step_through(filter, &self.on_failure(false), |link, query| {
            let request = Request::Purge { query };
            let (removed, rest) =
                ask!(link, &request, Response::Purged { rows, rest } => (rows, rest));
            total += removed;
            Ok(rest)
        })?;
        Ok(total)
    }

    /// Marks open or waiting rows as resolved, durably, and returns how many changed.
    pub fn resolve(&self, ids: impl IntoIterator<Item = RowId>) -> Result<u64> {
        self.amend(
            None,
            ids.into_iter().map(|id| (id, Change::Resolve { replayed: false, repair: None })),
        )
    }

    /// Marks open or waiting rows as dismissed, durably, and returns how many changed. The next row
    /// of a waiting one's key then has its turn.
    pub fn dismiss(&self, ids: impl IntoIterator<Item = RowId>, reason: &str) -> Result<u64> {
        let dismiss = Change::Dismiss { note: cut_str(reason, MAX_NOTE).to_owned() };
        self.amend(None, ids.into_iter().map(|id| (id, dismiss.clone())))
    }

    /// Makes waiting rows due now, durably, and returns how many there were. One that is
    /// [behind](Row::behind) another stays there.
    pub fn retry(&self, ids: impl IntoIterator<Item = RowId>) -> Result<u64> {
        self.amend(None, ids.into_iter().map(|id| (id, Change::Hasten {})))
    }

    /// Makes those of these rows that are dismissed open again, and returns how many.
    pub fn reopen(&self, ids: impl IntoIterator<Item = RowId>) -> Result<u64> {
        self.amend(None, ids.into_iter().map(|id| (id, Change::Reopen {})))
    }

    /// Makes those of these rows that are waiting open, which frees their keys. Returns how many.
    #[doc(hidden)]
    pub fn unpark(&self, ids: impl IntoIterator<Item = RowId>) -> Result<u64> {
        self.amend(None, ids.into_iter().map(|id| (id, Change::GiveUp {})))
    }

    /// Stores corrected payloads beside the originals of open rows, and returns how many changed. A
    /// redacted row takes none.
    pub fn correct(&self, payloads: impl IntoIterator<Item = (RowId, Vec<u8>)>) -> Result<u64> {
        let correct = |(id, payload)| (id, Change::Correct { payload });
        self.amend(None, payloads.into_iter().map(correct))
    }

    /// Every writer's use of the store, with its tables where it is running.
    pub fn status(&self) -> Result<Vec<WriterStatus>> {
        let status = |link: &Link| Ok(ask!(link, &Request::Status {}, Response::Status(it) => it));
        let on_failure = self.on_failure(false);
        self.links()?
            .iter()
            .filter_map(|link| on_failure.sift(link, status(link)).transpose())
            .collect()
    }

    /// The failures on which shadow policies have disagreed since they or their tables' policies
    /// last changed, for each writer. A running writer's are up to a second old.
    pub fn disagreements(&self) -> Result<Vec<Disagreement>> {
        let of_writer = |link: Arc<Link>| Disagreements::read(&link.dir().path).into_list();
        Ok(self.links()?.into_iter().flat_map(of_writer).collect())
    }

    /// Has every running writer read its config file again, as [`Engine::reload`] does. Returns the
    /// name of each, with its answer.
    ///
    /// [`Engine::reload`]: crate::Engine::reload
    pub fn reload_writers(&self) -> Result<Vec<(String, Result<()>)>> {
        let answer = |link: Arc<Link>| match link.ask(&Request::Reload {}) {
            Ok(Response::Reloaded { is_running: false }) => None,
            answer => Some((link.dir().name.clone(), answer.map(drop))),
        };
        Ok(self.links()?.into_iter().filter_map(answer).collect())
    }

    /// The store's shelf of this name, which is empty until something is put on it. The `remand`
    /// command uses `layouts` and `replays`.
    pub fn shelf(&self, name: &str) -> Shelf {
        Shelf::new(self.store.clone(), name)
    }

    /// With a `table`, a row of another one is an error, once all the rest have changed.
    pub(crate) fn amend(
        &self,
        table: Option<&str>,
        changes: impl IntoIterator<Item = (RowId, Change)>,
    ) -> Result<u64> {
        let mut changes = changes.into_iter().map(|(id, change)| (id.key(), change)).peekable();
        let mut total = Amended::default();
        while changes.peek().is_some() {
            let some = changes.by_ref().take(CHANGES_PER_REQUEST).collect();
            total.add(self.amend_at_once(table, some)?);
        }
        match total.stranger.zip(table) {
            Some(((row, its), table)) => Err(Error::other_table(RowId::from_key(row), &its, table)),
            None => Ok(total.rows),
        }
    }

    fn amend_at_once(
        &self,
        table: Option<&str>,
        changes: BTreeMap<u128, Change>,
    ) -> Result<Amended> {
        let wanted = changes.len() as u64;
        let request = Request::Amend { changes, table: table.map(str::to_owned) };
        let amend = |link: &Link| Ok(ask!(link, &request, Response::Amended(it) => it));
        let (mut changed, mut failed) = (Amended::default(), Vec::new());
        for link in self.links()? {
            match amend(&link) {
                Ok(amended) => changed.add(amended),
                Err(error) if self.skips == Skips::Never || link.is_local() => return Err(error),
                Err(error) => failed.push((link, error)),
            }
        }
        // Where every row has changed, the writers that failed had none of them.
        for (link, error) in failed.into_iter().filter(|_| changed.rows < wanted) {
            // A row that was read from there and stays open would be replayed twice.
            if link.has_given_rows() {
                return Err(error);
            }
            self.skipped.skip(&link, error)?;
        }
        Ok(changed)
    }

    fn on_failure(&self, is_specific: bool) -> OnFailure {
        let skips = self.skips == Skips::Always || self.skips == Skips::IfSpecific && is_specific;
        OnFailure(skips.then(|| Arc::clone(&self.skipped)))
    }

    fn step_through(
        &self,
        filter: &Filter,
        on_failure: &OnFailure,
        mut step: impl FnMut(&Link, Query) -> Result<IdRange>,
    ) -> Result<()> {
        for link in self.links()? {
            let mut ids = filter.query.ids;
            while !ids.is_empty() {
                let rest = step(&link, Query { ids, ..filter.query.clone() });
                ids = on_failure.sift(&link, rest)?.unwrap_or(IdRange::EMPTY);
            }
        }
        Ok(())
    }

    fn links(&self) -> Result<Vec<Arc<Link>>> {
        let mut writers = self.store.as_ref().ok_or(Error::NoStore)?.writers()?;
        writers.retain(|dir| self.only.as_deref().is_none_or(|only| dir.name == only));
        let mut links = self.links.lock();
        let link = |dir: WriterDir| {
            Arc::clone(links.entry(dir.name.clone()).or_insert_with(|| Arc::new(Link::new(dir))))
        };
        Ok(writers.into_iter().map(link).collect())
    }
}

impl fmt::Debug for ErrorTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ErrorTable").field(&self.store.as_ref().map(StoreDir::path)).finish()
    }
}

/// The iterator of [`ErrorTable::rows`]. It ends after its first error.
pub struct Rows {
    cursors: Result<Vec<Cursor>>,
    on_failure: OnFailure,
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
    /// Returns false if the writer was skipped.
    fn fill(&mut self, on_failure: &OnFailure) -> Result<bool> {
        let read = self.read_page();
        Ok(on_failure.sift(&self.link, read)?.is_some())
    }

    fn read_page(&mut self) -> Result<()> {
        while self.rows.is_empty() && !self.query.ids.is_empty() {
            let request = Request::Page { query: self.query.clone(), allowance: self.allowance };
            let (page, rest) =
                ask!(self.link, &request, Response::Page { rows, rest } => (rows, rest));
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
        cursors.iter_mut().try_for_each(|cursor| cursor.fill(&self.on_failure).map(drop))?;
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
