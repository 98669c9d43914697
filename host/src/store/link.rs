//! A reader's way to one writer's rows, which may change between any two requests: through the
//! writer in this process, through its owner's socket, or, while it has no owner, directly.
//! A closed database is opened only for what its outline cannot tell. Where nothing can be written,
//! the direct way leads to a copy.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::database::Database;
use super::directory::{Stamp, WriterDir};
use super::kv::Generations;
use super::lock::{self, PATIENCE, POLL, Turn};
use super::outline::Outline;
use super::request::Access;
use super::socket::Client;
use super::witness::Witness;
use super::writer::Shared;
use super::{Request, Response, Writer};
use crate::error::{AtPath, Error, Result};

/// How long a running writer may take to open its socket.
const SOCKET_PATIENCE: Duration = Duration::from_secs(3);
const WATCH_EVERY: Duration = Duration::from_millis(10);
/// Opening a database is slow, so readers do not take it from each other sooner than this.
const MIN_TURN: Duration = Duration::from_millis(200);
const MAX_IDLE: Duration = Duration::from_secs(1);

pub(crate) struct Link {
    dir: WriterDir,
    local: Weak<Shared>,
    outline: Mutex<Option<Outline>>,
    client: Mutex<Option<Client>>,
    lease: Arc<Mutex<Option<Lease>>>,
    copy: Mutex<Option<(Stamp, Database)>>,
    /// To find damage is slow, so it is taken as found until the files change.
    damage: Mutex<Option<(Stamp, Error)>>,
    has_given_rows: AtomicBool,
}

/// A database that a reader has open.
struct Lease {
    database: Database,
    _turn: Turn,
    since: Instant,
    used: Instant,
}

impl Link {
    pub(crate) fn new(dir: WriterDir) -> Link {
        Link {
            dir,
            local: Weak::new(),
            outline: Mutex::default(),
            client: Mutex::default(),
            lease: Arc::default(),
            copy: Mutex::default(),
            damage: Mutex::default(),
            has_given_rows: AtomicBool::new(false),
        }
    }

    pub(crate) fn local(writer: &Writer) -> Link {
        let mut link = Link::new(writer.dir().clone());
        link.local = writer.shared();
        link
    }

    pub(crate) fn dir(&self) -> &WriterDir {
        &self.dir
    }

    /// Whether this is the writer of the engine that reads.
    pub(crate) fn is_local(&self) -> bool {
        self.local.strong_count() > 0
    }

    pub(crate) fn has_given_rows(&self) -> bool {
        self.has_given_rows.load(Ordering::Relaxed)
    }

    /// A number that grows with each durable commit, read without opening anything.
    pub(crate) fn version(&self) -> u64 {
        Witness::read(&self.dir.path).commits
    }

    pub(crate) fn ask(&self, request: &Request) -> Result<Response> {
        let response = self.ask_outline(request).map_or_else(|| self.find_and_ask(request), Ok)?;
        if matches!(&response, Response::Page { rows, .. } if !rows.is_empty()) {
            self.has_given_rows.store(true, Ordering::Relaxed);
        }
        Ok(response)
    }

    fn ask_outline(&self, request: &Request) -> Option<Response> {
        let mut outline = self.outline.lock();
        // Whoever opens the database breaks the witness's seal before changing a row.
        outline.take_if(|outline| outline.witness != Witness::read(&self.dir.path));
        if outline.is_none() && !self.is_local() {
            *outline = Outline::read(&self.dir, Generations::sealed(&self.dir)?);
        }
        request.answer_from(outline.as_ref()?)
    }

    fn find_and_ask(&self, request: &Request) -> Result<Response> {
        let start = Instant::now();
        let mut running_since = None;
        loop {
            let local = || self.local.upgrade()?.answer_if_open(request);
            let in_this_process = || Shared::find(&self.dir)?.answer_if_open(request);
            if let Some(response) =
                local().or_else(|| self.ask_owner(request)).or_else(in_this_process)
            {
                return response;
            }
            match lock::holder(&self.dir)? {
                None if matches!(request, Request::Reload {}) => {
                    return Ok(Response::Reloaded { is_running: false });
                }
                None => {
                    if let Some(response) = self.ask_directly(request)? {
                        return Ok(response);
                    }
                }
                Some(holder) if !holder.running => running_since = None,
                Some(holder) => {
                    if running_since.get_or_insert_with(Instant::now).elapsed() > SOCKET_PATIENCE {
                        return Err(lock::busy(
                            &self.dir,
                            format!(
                                "is in use by process {}, which does not serve readers; have it call \
                             `Engine::serve`, or wait for it to end",
                                holder.pid
                            ),
                        ));
                    }
                }
            }
            if start.elapsed() > PATIENCE {
                return Err(lock::stuck(&self.dir));
            }
            thread::sleep(POLL);
        }
    }

    fn ask_owner(&self, request: &Request) -> Option<Result<Response>> {
        let mut slot = self.client.lock();
        let mut client = match slot.take().map(Ok).or_else(|| Client::connect(&self.dir))? {
            Ok(client) => client,
            Err(error) => return Some(Err(error)),
        };
        let response = client.ask(&self.dir, request)?;
        *slot = response.is_ok().then_some(client);
        Some(response)
    }

    fn ask_directly(&self, request: &Request) -> Result<Option<Response>> {
        let mut slot = self.lease.lock();
        let lease = match &mut *slot {
            Some(lease) => lease,
            None if self.dir.is_read_only() => return self.ask_a_copy(request),
            None => {
                let Some(turn) = Turn::for_reader(&self.dir)? else { return Ok(None) };
                let (dir, watched) = (self.dir.clone(), Arc::downgrade(&self.lease));
                let thread = thread::Builder::new().name("remand-lease".into());
                thread.spawn(move || watch(&dir, &watched)).at(&self.dir.path)?;
                let (database, now) = (self.open(Database::open)?, Instant::now());
                slot.insert(Lease { database, _turn: turn, since: now, used: now })
            }
        };
        let response = lease.database.answer(request);
        lease.used = Instant::now();
        response.map(Some)
    }

    fn ask_a_copy(&self, request: &Request) -> Result<Option<Response>> {
        if matches!(request, Request::Purge { .. } | Request::Amend { .. }) {
            return Err(Error::read_only(&self.dir.path));
        }
        let mut slot = self.copy.lock();
        slot.take_if(|(stamp, _)| *stamp != self.dir.stamp());
        let (_, copy) = match &mut *slot {
            Some(copy) => copy,
            None => {
                let Some(_turn) = Turn::for_reader(&self.dir)? else { return Ok(None) };
                slot.insert((self.dir.stamp(), self.open(Database::open_copy)?))
            }
        };
        copy.answer(request).map(Some)
    }

    fn open(&self, open: fn(&WriterDir) -> Result<Database>) -> Result<Database> {
        let mut damage = self.damage.lock();
        damage.take_if(|(stamp, _)| *stamp != self.dir.stamp());
        if let Some((_, error)) = &*damage {
            return Err(error.clone());
        }
        open(&self.dir).inspect_err(|error| {
            if let Error::StoreUnreadable { .. } = error {
                *damage = Some((self.dir.stamp(), error.clone()));
            }
        })
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        release(&mut self.lease.lock());
    }
}

/// Gives the database up even while its reader is stuck, say on a pager.
fn watch(dir: &WriterDir, lease: &Weak<Mutex<Option<Lease>>>) {
    loop {
        thread::sleep(WATCH_EVERY);
        let Some(slot) = lease.upgrade() else { return };
        let mut slot = slot.lock();
        let Some(lease) = &*slot else { return };
        let owner_waits = !matches!(lock::holder(dir), Ok(None));
        let reader_waits =
            || lease.since.elapsed() > MIN_TURN && Turn::is_wanted(dir).unwrap_or(true);
        if owner_waits || lease.used.elapsed() > MAX_IDLE || reader_waits() {
            return release(&mut slot);
        }
    }
}

fn release(slot: &mut Option<Lease>) {
    if let Some(Lease { database, _turn, .. }) = slot.take() {
        database.close();
    }
}
