//! The way in: any thread queues a row and goes on, and one committer writes for all of them.
//!
//! Queueing never touches the disk. It may hand back a [`Wait`], which the caller sits out by
//! blocking or by awaiting, so the same code serves executors with and without a runtime.

mod committer;
mod waiting;

use std::collections::{BTreeMap, HashMap};
use std::pin::pin;
use std::sync::{Arc, OnceLock, Weak};
use std::thread::JoinHandle;

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::Notify;

use super::clock::Clock;
use super::database::Database;
use super::directory::WriterDir;
use super::fork;
use super::id::{Ids, now_millis};
use super::lock::{self, Ownership, Turn};
use super::pack::OpenPack;
use super::presence::Presence;
use super::request::Access;
use super::socket::Server;
use super::{Change, Digest, Entry, Outbox, Owner, Pack, Query, Request, Response, StoreDir};
use crate::error::{AtPath, Error, Result};
use crate::shadow::Disagreements;
use crate::{StoreConfig, WhenFull};

/// With more than this queued, writers wait for the committer.
const MAX_QUEUED: u64 = 4 << 20;

/// The writers of this process, for its readers.
static OPEN: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());

/// What a caller must wait for before it goes on.
#[derive(Debug, Clone, Copy)]
#[must_use]
pub(crate) enum Wait {
    Nothing,
    Room,
    /// Until every row up to this id is on disk.
    Durable(u128),
}

/// Holds a writer's name and database. Dropping it commits what is queued.
pub(crate) struct Writer {
    shared: Arc<Shared>,
    committer: Option<JoinHandle<()>>,
    server: Mutex<Option<Server>>,
    identity: OnceLock<u128>,
    clock: Arc<Clock>,
    presence: Arc<Presence>,
    /// Set once the store's format allows waiting rows.
    can_park: OnceLock<()>,
    _turn: Turn,
    ownership: Ownership,
}

pub(super) struct Shared {
    dir: WriterDir,
    /// Locked before `queue`, where both are. `None` once closed.
    database: Mutex<Option<Database>>,
    queue: Mutex<Queue>,
    work_for_committer: Condvar,
    progress_for_threads: Condvar,
    progress_for_tasks: Notify,
    owner: OnceLock<Weak<dyn Owner>>,
    disagreements: Arc<Disagreements>,
}

struct Queue {
    ids: Ids,
    filling: OpenPack,
    full: Vec<(Pack, Digest)>,
    /// The last waiting row of each line that the database does not have yet.
    lines: HashMap<u64, u128>,
    /// Of rows that the database does not have yet, those in the committer's hands included.
    queued_bytes: u64,
    stored_bytes: u64,
    /// What the last eviction had to leave. Rows that have grown since go with the next.
    retained_bytes: u64,
    sync_wanted: u128,
    durable: u128,
    config: StoreConfig,
    closing: bool,
    /// Once a write has failed, every later one does.
    failure: Option<Error>,
}

impl Writer {
    pub(crate) fn open(store: &StoreDir, config: &StoreConfig) -> Result<Writer> {
        fork::claim().at(store.path())?;
        let dir = store.create_writer(&config.writer)?;
        let ownership = Ownership::take(&dir)?;
        let turn = Turn::for_owner(&dir)?;
        let mut database = Database::open(&dir)?;
        database.set_forwarding(config.forward.is_some())?;
        committer::retain(&mut database, config)?;
        let (clock, presence) = (Arc::clone(&database.clock), database.watch_presence()?);

        let queue = Queue {
            ids: Ids::after(database.meta.last_id),
            filling: OpenPack::default(),
            full: Vec::new(),
            lines: HashMap::new(),
            queued_bytes: 0,
            stored_bytes: database.meta.bytes,
            retained_bytes: database.meta.bytes,
            sync_wanted: 0,
            durable: database.meta.last_id,
            config: config.clone(),
            closing: false,
            failure: None,
        };
        let shared = Arc::new(Shared {
            disagreements: Arc::new(Disagreements::read(&dir.path)),
            dir,
            database: Mutex::new(Some(database)),
            queue: Mutex::new(queue),
            work_for_committer: Condvar::new(),
            progress_for_threads: Condvar::new(),
            progress_for_tasks: Notify::new(),
            owner: OnceLock::new(),
        });
        let for_committer = Arc::clone(&shared);
        let thread = std::thread::Builder::new().name("remand-commit".into());
        let committer = thread.spawn(move || committer::run(&for_committer)).at(store.path())?;
        let mut open = OPEN.lock();
        open.retain(|writer| writer.strong_count() > 0);
        open.push(Arc::downgrade(&shared));
        ownership.announce(true);
        Ok(Writer {
            shared,
            committer: Some(committer),
            server: Mutex::new(None),
            identity: OnceLock::new(),
            clock,
            presence,
            can_park: OnceLock::new(),
            _turn: turn,
            ownership,
        })
    }

    /// Queues a row, and returns its id.
    pub(crate) fn append(&self, entry: &Entry<'_>) -> Result<(u128, Wait)> {
        let now = now_millis();
        self.enqueue(entry, |ids| Ok(ids.next(now)))
    }

    /// Queues a row under an id that another writer gave it.
    pub(crate) fn import(&self, id: u128, entry: &Entry<'_>) -> Result<Wait> {
        let queued = self.enqueue(entry, |ids| match std::mem::replace(&mut ids.last, id) < id {
            true => Ok(id),
            false => {
                Err(Error::mismatch("a row to import must be newer than all of this writer's"))
            }
        });
        queued.map(|(_, wait)| wait)
    }

    #[inline]
    fn enqueue(
        &self,
        entry: &Entry<'_>,
        next_id: impl FnOnce(&mut Ids) -> Result<u128>,
    ) -> Result<(u128, Wait)> {
        let queue = &mut *self.shared.queue.lock();
        if let Some(failure) = &queue.failure {
            return Err(failure.clone());
        }
        // A refused row must leave no trace: a mark may only name what the store has.
        let mut ids = queue.ids.clone();
        let id = next_id(&mut ids)?;
        let held = match queue.config.when_full {
            WhenFull::Stop => queue.stored_bytes + queue.queued_bytes,
            WhenFull::Evict => queue.stored_bytes.min(queue.retained_bytes),
        };
        let admit = |bytes| admit(&queue.config, held, bytes);
        queue.queued_bytes += queue.filling.push(id, entry, admit)?;
        queue.ids = ids;
        if let Some(parked) = &entry.parked {
            self.presence.count(entry.record.table, parked.line, 1);
            queue.lines.insert(parked.line, id);
        }
        if queue.filling.is_full() {
            queue.full.extend(queue.filling.close());
            self.shared.work_for_committer.notify_one();
        }
        Ok((id, if queue.queued_bytes > MAX_QUEUED { Wait::Room } else { Wait::Nothing }))
    }

    /// The id of the last row queued.
    pub(crate) fn last_id(&self) -> u128 {
        self.shared.queue.lock().ids.last
    }

    pub(crate) fn wait_blocking(&self, wait: Wait) -> Result<()> {
        self.shared.wait_blocking(wait)
    }

    pub(crate) async fn wait(&self, wait: Wait) -> Result<()> {
        loop {
            let progress = pin!(self.shared.progress_for_tasks.notified());
            if self.shared.is_over(&mut self.shared.queue.lock(), wait)? {
                return Ok(());
            }
            progress.await;
        }
    }

    pub(crate) fn rewind(&self, query: Query) -> Result<u64> {
        self.shared.wait_blocking(Wait::Durable(self.last_id()))?;
        (&*self.shared).rewind(query)
    }

    pub(crate) fn identity(&self) -> Result<u128> {
        if let Some(known) = self.identity.get() {
            return Ok(*known);
        }
        let identity = self.shared.with_database(Database::identity)?;
        Ok(*self.identity.get_or_init(|| identity))
    }

    pub(crate) fn knows(&self, id: u128) -> Result<bool> {
        self.shared.wait_blocking(Wait::Durable(self.last_id()))?;
        self.shared.with_database(|database| database.knows(id))
    }

    /// Changes rows of this writer alone, durably, and returns how many.
    pub(crate) fn amend(&self, changes: &BTreeMap<u128, Change>) -> Result<u64> {
        self.shared.wait_blocking(Wait::Durable(self.last_id()))?;
        Ok((&*self.shared).amend(changes, None)?.rows)
    }

    pub(crate) fn outbox(&self) -> Result<Outbox> {
        self.shared.with_database(Database::outbox)
    }

    pub(crate) fn delivered(&self, outbox: &Outbox) -> Result<()> {
        self.shared.with_database(|database| database.delivered(outbox))
    }

    pub(crate) fn unforwarded(&self) -> Result<u64> {
        self.shared.with_database(|database| Ok(database.status()?.unforwarded.unwrap_or(0)))
    }

    /// Takes over new limits.
    pub(crate) fn reconfigure(&self, config: &StoreConfig) {
        self.shared.queue.lock().config = config.clone();
    }

    pub(crate) fn set_owner(&self, owner: Weak<dyn Owner>) {
        self.shared.owner.get_or_init(|| owner);
    }

    pub(crate) fn serve(&self) -> Result<()> {
        let mut server = self.server.lock();
        if server.is_none() {
            let shared = Arc::clone(&self.shared);
            *server = Some(Server::start(&self.shared.dir, move |request| {
                shared.answer_if_open(request)
            })?);
        }
        Ok(())
    }

    pub(crate) fn disagreements(&self) -> Arc<Disagreements> {
        Arc::clone(&self.shared.disagreements)
    }

    pub(crate) fn name(&self) -> &str {
        &self.shared.dir.name
    }

    pub(crate) fn dir(&self) -> &WriterDir {
        &self.shared.dir
    }

    pub(crate) fn store(&self) -> &StoreDir {
        &self.shared.dir.store
    }

    pub(super) fn shared(&self) -> Weak<Shared> {
        Arc::downgrade(&self.shared)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if fork::is_child() {
            // The threads and the files are the parent's.
            let parents = (self.server.get_mut().take(), self.committer.take());
            return std::mem::forget((parents, Arc::clone(&self.shared)));
        }
        self.ownership.announce(false);
        self.server.get_mut().take();
        self.shared.queue.lock().closing = true;
        self.shared.work_for_committer.notify_one();
        if let Some(committer) = self.committer.take() {
            let _ = committer.join();
        }
        if let Some(database) = self.shared.database.lock().take() {
            database.close();
        }
    }
}

fn admit(config: &StoreConfig, held: u64, bytes: u64) -> Result<()> {
    let StoreConfig { writer, max_size, when_full, .. } = config;
    let held = match when_full {
        WhenFull::Stop => held + bytes,
        // The committer makes room as it writes, so this is over only when it could not.
        WhenFull::Evict => held.max(bytes),
    };
    match held <= max_size.bytes() {
        true => Ok(()),
        false => Err(Error::StoreFull { writer: writer.clone(), max_size: *max_size }),
    }
}

impl Access for &Shared {
    fn step<T>(&mut self, work: impl FnOnce(&mut Database) -> Result<T>) -> Result<T> {
        self.with_database(work)
    }
}

impl Shared {
    /// The writer that has this directory open in this process.
    pub(super) fn find(dir: &WriterDir) -> Option<Arc<Shared>> {
        let wanted = dir.path.canonicalize().ok().filter(|_| !fork::is_child())?;
        let open: Vec<_> = OPEN.lock().iter().filter_map(Weak::upgrade).collect();
        let mut running = open.into_iter().filter(|writer| !writer.queue.lock().closing);
        running.find(|writer| writer.dir.path.canonicalize().is_ok_and(|path| path == wanted))
    }

    /// `None` if the writer has closed, and the reader should look elsewhere.
    pub(super) fn answer_if_open(&self, request: &Request) -> Option<Result<Response>> {
        let owner = || self.owner.get().and_then(Weak::upgrade);
        if let Request::Reload {} = request {
            return Some(owner()?.reload().map(|()| Response::Reloaded { is_running: true }));
        }
        // A reader sees every row that was queued before it asked. If that has failed, the rows
        // that are stored can still be read and purged.
        let last = self.queue.lock().ids.last;
        let _ = self.wait_blocking(Wait::Durable(last));
        let mut response = Access::answer(&mut &*self, request);
        if response.is_err() && !fork::is_child() && self.database.lock().is_none() {
            return None;
        }
        if let Ok(Response::Status(status)) = &mut response {
            status.pid = Some(std::process::id());
            status.tables = owner().map(|owner| owner.tables()).unwrap_or_default();
        }
        Some(response)
    }

    fn with_database<T>(&self, work: impl FnOnce(&mut Database) -> Result<T>) -> Result<T> {
        fork::claim().at(&self.dir.path)?;
        let mut held = self.database.lock();
        let database = held.as_mut().ok_or_else(|| lock::busy(&self.dir, "is closed".into()))?;
        let result = work(database);
        self.queue.lock().stored_bytes = database.meta.bytes;
        // Whoever works in steps is back at once, and must not shut the committer out.
        MutexGuard::unlock_fair(held);
        result
    }

    fn wait_blocking(&self, wait: Wait) -> Result<()> {
        if let Wait::Nothing = wait {
            return Ok(());
        }
        let mut queue = self.queue.lock();
        while !self.is_over(&mut queue, wait)? {
            self.progress_for_threads.wait(&mut queue);
        }
        Ok(())
    }

    fn is_over(&self, queue: &mut Queue, wait: Wait) -> Result<bool> {
        match (wait, &queue.failure) {
            (Wait::Nothing, _) => Ok(true),
            (Wait::Durable(id), _) if id <= queue.durable => Ok(true),
            (_, Some(failure)) => Err(failure.clone()),
            (Wait::Room, None) if queue.queued_bytes <= MAX_QUEUED => Ok(true),
            (wait, None) => {
                fork::claim().at(&self.dir.path)?;
                if let Wait::Durable(id) = wait {
                    queue.sync_wanted = queue.sync_wanted.max(id);
                    self.work_for_committer.notify_one();
                }
                Ok(false)
            }
        }
    }
}
