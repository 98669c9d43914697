//! The engine: a config with its policies loaded, one writer, and the tables in use.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::config::Section;
use crate::error::Result;
use crate::policy::Loader;
use crate::shutdown::Shutdown;
use crate::store::{Owner, StoreDir, Wait, Writer};
use crate::table::{Profile, Services, describe_metrics};
use crate::{Config, ErrorTable, ForwardTarget, Forwarder, RowId, Table, TableStatus};

const MAX_TABLE_NAME: usize = 256;

/// Remand within one process. It is cheap to clone.
///
/// The store closes, with every queued row on disk, when the engine and all its tables are dropped.
/// Only [`sync`](Self::sync) can tell you that this worked.
#[derive(Clone)]
pub struct Engine(Arc<Inner>);

struct Inner {
    registry: Mutex<Registry>,
    /// Held through a whole reload, so that the last one to start is the one that stands.
    reloading: Mutex<()>,
    services: Arc<Services>,
}

struct Registry {
    config: Config,
    profiles: BTreeMap<Section, Profile>,
    tables: BTreeMap<String, Table>,
    forwarder: Weak<()>,
}

/// How far one writer's rows were durable at some [`Engine::sync`]. Keep it in your checkpoint, and
/// give it to [`Table::rewind`] under the same writer when you resume from there.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Mark(pub(crate) RowId);

impl Mark {
    /// Whether one of this writer's rows was recorded before the mark.
    pub fn covers(self, row: RowId) -> bool {
        row <= self.0
    }
}

impl Engine {
    /// Compiles and checks every policy of `config`, then opens the store. This blocks.
    pub fn open(config: Config) -> Result<Engine> {
        describe_metrics();
        let profiles = config.load_profiles()?;
        let store = StoreDir::open(&config.resolve(&config.store.path))?;
        let writer = Writer::open(&store, &config.store)?;
        let errors = ErrorTable::with_writer(store, &writer);
        let inner = Arc::new(Inner {
            registry: Mutex::new(Registry {
                config,
                profiles,
                tables: BTreeMap::new(),
                forwarder: Weak::new(),
            }),
            reloading: Mutex::new(()),
            services: Arc::new(Services {
                errors,
                writer,
                shutdown: Shutdown::default(),
                forwarding: Mutex::new(()),
            }),
        });
        inner.services.writer.set_owner(Arc::downgrade(&inner) as Weak<dyn Owner>);
        Ok(Engine(inner))
    }

    /// The handle of a table, which need not be named in the config.
    ///
    /// # Errors
    ///
    /// The name is empty, or longer than 256 bytes.
    pub fn table(&self, name: &str) -> Result<Table> {
        let Registry { config, profiles, tables, .. } = &mut *self.0.registry.lock();
        if !(1..=MAX_TABLE_NAME).contains(&name.len()) {
            return Err(config.error("tables", "a table's name takes 1 to 256 bytes"));
        }
        let index = tables.len();
        let new = || {
            Table::new(
                name,
                profiles[&config.section_of(name)].clone(),
                Arc::clone(&self.0.services),
                index,
            )
        };
        Ok(tables.entry(name.to_owned()).or_insert_with(new).clone())
    }

    /// Blocks until every row recorded so far would survive a kill or a power cut. Call it before
    /// you commit a source's offset. Threads that call it together share one fsync.
    pub fn sync(&self) -> Result<Mark> {
        let last = self.0.services.writer.last_id();
        self.0.services.writer.wait_blocking(Wait::Durable(last))?;
        Ok(Mark(RowId::from_key(last)))
    }

    /// [`sync`](Self::sync), without blocking the runtime. The fsync starts at the first poll, and
    /// goes on even if the future is dropped.
    pub async fn sync_async(&self) -> Result<Mark> {
        let last = self.0.services.writer.last_id();
        self.0.services.writer.wait(Wait::Durable(last)).await?;
        Ok(Mark(RowId::from_key(last)))
    }

    /// Whether this writer has been at `mark`. If not, the mark is another writer's, or the store is
    /// a backup from before it: the rows that it covered are missing, whatever was recorded since.
    ///
    /// Rows that were purged or have expired make no difference.
    pub fn knows(&self, mark: Mark) -> Result<bool> {
        self.0.services.writer.knows(mark.0.key())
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
        self.0.services.writer.serve()
    }

    /// Copies this writer's rows, and later changes to them, to `target` from a background thread.
    ///
    /// # Errors
    ///
    /// `store.forward` is not set, so retention would not wait for the target; or the engine has a
    /// [`Forwarder`] already. A writer has one cursor, so to reach two places, have one target
    /// send to both.
    pub fn forward(&self, target: impl ForwardTarget) -> Result<Forwarder> {
        let Registry { config, forwarder, .. } = &mut *self.0.registry.lock();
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
        let _one_at_a_time = self.0.reloading.lock();
        self.0.swap(config)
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

impl Inner {
    fn swap(&self, config: Config) -> Result<()> {
        let profiles = config.load_profiles()?;
        let mut registry = self.registry.lock();
        let fixed = |config: &Config| {
            (
                config.resolve(&config.store.path),
                config.store.writer.clone(),
                config.store.forward.clone(),
            )
        };
        if fixed(&config) != fixed(&registry.config) {
            return Err(
                config.error("store", "path, writer and forward change only with a restart")
            );
        }
        for (name, table) in &registry.tables {
            table.swap(profiles[&config.section_of(name)].clone());
        }
        self.services.writer.reconfigure(&config.store);
        (registry.config, registry.profiles) = (config, profiles);
        tracing::info!("reloaded");
        Ok(())
    }

    fn read_config_again(&self) -> Result<Config> {
        let Registry { config: old, tables, .. } = &*self.registry.lock();
        let no_file = || {
            old.error("reload", "this process has no config file; it must call `Engine::reload`")
        };
        let mut new = Config::load(old.file().ok_or_else(no_file)?)?;
        new.store.writer.clone_from(&old.store.writer);
        let lost =
            |name: &&String| old.section_of(name).is_some() && new.section_of(name).is_none();
        match tables.keys().find(lost) {
            None => Ok(new),
            Some(name) => Err(new.error("tables", format!(
                "`{name}` is in use and no longer has a section, as if the file were half written; \
                 to give it the defaults, keep an empty section"
            ))),
        }
    }
}

impl Owner for Inner {
    fn tables(&self) -> Vec<TableStatus> {
        self.registry.lock().tables.values().map(Table::status).collect()
    }

    fn reload(&self) -> Result<()> {
        let _one_at_a_time = self.reloading.lock();
        self.swap(self.read_config_again()?)
    }
}

impl Config {
    /// Checks everything that [`Engine::open`] would, policies and their settings included, without
    /// touching the store.
    pub fn check(&self) -> Result<()> {
        self.load_profiles().map(drop)
    }

    fn load_profiles(&self) -> Result<BTreeMap<Section, Profile>> {
        if !StoreDir::is_writer_name(&self.store.writer) {
            return Err(self.error("store.writer", "is empty, or too long to name a directory"));
        }
        let mut loader = Loader::new(self);
        let profile = |section| {
            let rules = self.rules(&section)?;
            let policy = loader.load(&rules.policy, &rules)?;
            let shadow =
                rules.shadow.as_ref().map(|shadow| loader.load(shadow, &rules)).transpose()?;
            Ok((section, Profile { rules: Arc::new(rules), policy, shadow }))
        };
        self.sections().map(profile).collect()
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine")
            .field("writer", &self.0.services.writer.name())
            .finish_non_exhaustive()
    }
}
