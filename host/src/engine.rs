//! The engine: a config with its policies loaded, one writer, and the tables in use.

use std::fmt;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::error::Result;
use crate::registry::Registry;
use crate::services::Services;
use crate::store::{Entry, Owner, StoreDir, Wait, Writer};
use crate::table::describe_metrics;
use crate::{
    Config, ErrorTable, ForwardTarget, Forwarder, Mark, Profile, Row, RowId, Status, Table,
    TableConfig, TableStatus,
};

/// Remand within one process. It is cheap to clone.
///
/// The store closes, with every queued row on disk, when the engine and all its tables are dropped.
/// Only [`sync`](Self::sync) can tell you that this worked.
///
/// A store does not survive a fork. Open the first engine with a store after it, in each child.
///
/// ```
/// use remand::Engine;
///
/// # let (scratch, mut config) = (tempfile::tempdir()?, remand::Config::default());
/// # config.store.path = scratch.path().join("errors");
/// config.defaults.policy = Some("builtin:drop".into());
/// let engine = Engine::open(config.clone())?;
/// let orders = engine.table("orders")?;
/// assert_eq!(orders.status().policy, "builtin:drop");
///
/// config.defaults.policy = Some("builtin:standard".into());
/// engine.reload(config)?;
/// assert_eq!(orders.status().policy, "builtin:standard");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Engine(Arc<Inner>);

/// Checks a new config, and returns what to do once it stands.
type Follower = Box<dyn Fn(&Config) -> Result<Box<dyn FnOnce()>> + Send>;

struct Inner {
    registry: Mutex<Registry>,
    /// Held through a whole reload, so that the last one to start is the one that stands.
    reloading: Mutex<Vec<Follower>>,
    forwarder: Mutex<Weak<()>>,
    services: Arc<Services>,
}

impl Engine {
    /// Compiles and checks every policy of `config`, then opens the store. This blocks.
    pub fn open(config: Config) -> Result<Engine> {
        Engine::start(config, |config| {
            let store = StoreDir::open(&config.resolve(&config.store.path))?;
            Writer::open(&store, &config.store).map(Some)
        })
    }

    /// An engine that writes no file, and passes over `[store]`. Its rows go to your own storage,
    /// through [`Operator::handle_into`](crate::Operator::handle_into).
    ///
    /// [`sync`](Self::sync) has nothing to wait for, and [`Table::rewind`] nothing to remove. Any
    /// call that would read or write the store fails with [`Error::NoStore`](crate::Error::NoStore).
    pub fn without_store(config: Config) -> Result<Engine> {
        Engine::start(config, |_| Ok(None))
    }

    fn start(config: Config, open: fn(&Config) -> Result<Option<Writer>>) -> Result<Engine> {
        describe_metrics();
        let profiles = config.load_profiles()?;
        let inner = Arc::new(Inner {
            services: Arc::new(Services::new(open(&config)?)),
            registry: Mutex::new(Registry::new(config, profiles)),
            reloading: Mutex::default(),
            forwarder: Mutex::default(),
        });
        if let Some(writer) = &inner.services.writer {
            writer.set_owner(Arc::downgrade(&inner) as Weak<dyn Owner>);
        }
        Ok(Engine(inner))
    }

    /// The handle of a table, which need not be named in the config.
    ///
    /// # Errors
    ///
    /// The name is empty, or longer than 256 bytes.
    pub fn table(&self, name: &str) -> Result<Table> {
        self.0.registry.lock().table(name, None, &self.0.services)
    }

    /// Compiles and checks a table's policy, with its settings and limits, from a catalog rather
    /// than from files. This blocks, and holds up no table.
    ///
    /// `keys` go over the config's `[defaults]`. A `policy` or `shadow` is a `builtin:`, or the name
    /// of one of `modules`. `settings_env` reads this process's environment, so take it out of keys
    /// that you do not trust.
    ///
    /// ```
    /// # use remand::{Config, Engine, TableConfig};
    /// # let wasm = include_bytes!("../builtin/drop.wasm");
    /// let engine = Engine::without_store(Config::default())?;
    /// let mut keys = TableConfig::default();
    /// keys.policy = Some("lenient v2".into());
    /// let profile = engine.prepare(&keys, &[("lenient v2", wasm)])?;
    /// assert_eq!(engine.attach("orders", &profile)?.status().policy, "lenient v2");
    /// # Ok::<(), remand::Error>(())
    /// ```
    pub fn prepare(&self, keys: &TableConfig, modules: &[(&str, &[u8])]) -> Result<Profile> {
        let defaults = self.0.registry.lock().config.defaults.clone();
        Profile::from_bytes(defaults, keys, modules)
    }

    /// Puts the table of exactly this name under `profile`, and returns its handle. No other table
    /// changes, and reloads now leave this one alone. Its counters and budget carry over.
    ///
    /// An [`Operator`](crate::Operator) keeps the profile that it has until you switch it.
    pub fn attach(&self, name: &str, profile: &Profile) -> Result<Table> {
        self.0.registry.lock().table(name, Some(profile), &self.0.services)
    }

    /// Forgets a table, and says whether there was one. Its rows stay. The next table of this name
    /// starts with nothing spent, while old handles go on by themselves until they are dropped.
    pub fn remove(&self, name: &str) -> bool {
        let removed = self.0.registry.lock().remove(name);
        removed.is_some()
    }

    /// Blocks until every row recorded so far would survive a kill or a power cut. Call it before
    /// you commit a source's offset. Threads that call it together share one fsync.
    pub fn sync(&self) -> Result<Mark> {
        let mark = self.mark();
        self.0.services.wait_blocking(Wait::Durable(mark.last_id())).map(|()| mark)
    }

    /// [`sync`](Self::sync), without blocking the runtime. The mark is taken and the fsync starts at
    /// the first poll, and the fsync goes on even if the future is dropped.
    pub async fn sync_async(&self) -> Result<Mark> {
        let mark = self.mark();
        self.sync_to(mark).await.map(|()| mark)
    }

    /// Marks the rows recorded so far, without waiting for the disk. Before you save the mark, wait
    /// with [`sync_to`](Self::sync_to) or any later [`sync`](Self::sync).
    pub fn mark(&self) -> Mark {
        self.0.services.mark()
    }

    /// Waits until the rows that one of this engine's marks covers are durable. It is safe to drop.
    pub async fn sync_to(&self, mark: Mark) -> Result<()> {
        // Another writer's mark may lie ahead, and would never be reached.
        self.0.services.wait(Wait::Durable(mark.last_id().min(self.mark().last_id()))).await
    }

    /// Whether this writer has been at `mark`. If not, the mark is another writer's, or the store is
    /// a backup from before it: the rows that it covered are missing, whatever was recorded since.
    ///
    /// Rows that were purged or have expired make no difference.
    pub fn knows(&self, mark: Mark) -> Result<bool> {
        let last = mark.last_id();
        self.0.services.writer.as_ref().map_or(Ok(last == 0), |writer| writer.knows(last))
    }

    /// Stores a row of another store under its own id, so that it can be replayed here. A waiting
    /// row becomes open. It is durable after the next [`sync`](Self::sync).
    ///
    /// # Errors
    ///
    /// [`Error::Mismatch`](crate::Error::Mismatch), unless its id is above all of this writer's.
    /// So give rows in order, to a writer of their own.
    pub fn import(&self, row: &Row) -> Result<()> {
        let writer = self.0.services.writer()?;
        writer.wait_blocking(writer.import(row.id.key(), &unparked(row))?)
    }

    /// Stores a row that an engine [without a store](Self::without_store) has made, as a new row with
    /// a new id. It is durable after the next [`sync`](Self::sync).
    pub fn append(&self, row: &Row) -> Result<RowId> {
        let writer = self.0.services.writer()?;
        let (id, wait) = writer.append(&unparked(row))?;
        writer.wait_blocking(wait).map(|()| RowId::from_key(id))
    }

    /// The error table, with the rows of this writer and of all others in the store.
    ///
    /// One table's job does not stop for another writer's damage: a call that reads, counts or changes
    /// the rows of a named table, or rows by id, goes on without that writer. A warning names it once,
    /// and [`ErrorTable::skipped`] lists it. Every other call fails there.
    pub fn errors(&self) -> ErrorTable {
        self.0.services.errors.clone()
    }

    /// Lets other processes read this writer's rows, see its status and ask it to reload, through a
    /// Unix socket in the store that only its owner can reach.
    pub fn serve(&self) -> Result<()> {
        self.0.services.writer()?.serve()
    }

    /// Copies this writer's rows, and later changes to them, to `target` from a background thread.
    ///
    /// # Errors
    ///
    /// `store.forward` is not set, so retention would not wait for the target; or the engine has a
    /// [`Forwarder`] already. A writer has one cursor, so to reach two places, have one target
    /// send to both.
    pub fn forward(&self, target: impl ForwardTarget) -> Result<Forwarder> {
        let (registry, mut forwarder) = (self.0.registry.lock(), self.0.forwarder.lock());
        let config = &registry.config;
        if config.store.forward.is_none() {
            return Err(config.error("store.forward", "must be set before rows can be forwarded"));
        } else if forwarder.strong_count() > 0 {
            return Err(config
                .error("store.forward", "has a forwarder already; finish or drop that one first"));
        }
        let started = Forwarder::start(Arc::clone(&self.0.services), target)?;
        *forwarder = started.alive();
        Ok(started)
    }

    /// Swaps in a new config and its policies, all or nothing. Decisions go on under the old ones
    /// while the new ones compile; counters, budgets and records in backoff carry over.
    ///
    /// # Errors
    ///
    /// Anything in `config` is wrong, or it moves the store. The old config then stands.
    pub fn reload(&self, config: Config) -> Result<()> {
        self.0.swap(config, &self.0.reloading.lock())
    }

    /// Makes an executor's [own settings](Config::executor_settings) a part of each reload. `prepare`
    /// can refuse the new config, and otherwise returns what to do once all of it is accepted. It
    /// runs on the thread that reloads, and must hold no clone of this engine.
    pub fn on_reload<F: FnOnce() + 'static>(
        &self,
        prepare: impl Fn(&Config) -> Result<F> + Send + 'static,
    ) {
        self.0.reloading.lock().push(Box::new(move |config| Ok(Box::new(prepare(config)?))));
    }

    /// [`reload`](Self::reload) from the file that the config came from, keeping the writer's name.
    /// A file in which a table in use has lost its section is taken as half written, and refused.
    pub fn reload_file(&self) -> Result<()> {
        self.0.reload()
    }

    /// Interrupts every backoff, now and from now on, with [`Error::Shutdown`](crate::Error::Shutdown). Failures can still
    /// be handled and synced.
    pub fn shutdown(&self) {
        self.0.services.shutdown.begin();
    }

    /// Whether [`shutdown`](Self::shutdown) was called.
    pub fn is_shutting_down(&self) -> bool {
        self.0.services.shutdown.has_begun()
    }
}

/// What a row waits for is its own writer's business.
fn unparked(row: &Row) -> Entry<'_> {
    let mut entry = row.entry();
    if entry.parked.take().is_some() {
        entry.state.status = Status::Open;
    }
    entry
}

impl Inner {
    fn swap(&self, config: Config, followers: &[Follower]) -> Result<()> {
        let profiles = config.load_profiles()?;
        let prepared =
            followers.iter().map(|prepare| prepare(&config)).collect::<Result<Vec<_>>>()?;
        let mut registry = self.registry.lock();
        registry.reconfigure(config, profiles)?;
        self.services.writer.iter().for_each(|writer| writer.reconfigure(&registry.config.store));
        drop(registry);
        prepared.into_iter().for_each(|follow| follow());
        tracing::info!("reloaded");
        Ok(())
    }
}

impl Owner for Inner {
    fn tables(&self) -> Vec<TableStatus> {
        let tables = self.registry.lock().tables();
        tables.iter().map(Table::status).collect()
    }

    fn reload(&self) -> Result<()> {
        let followers = self.reloading.lock();
        let config = self.registry.lock().read_config_again()?;
        self.swap(config, &followers)
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine")
            .field("writer", &self.0.services.writer.as_ref().map(Writer::name))
            .finish_non_exhaustive()
    }
}
