//! The handle that calls are made on. Each of the other modules adds its own calls to it.

use std::path::PathBuf;
use std::sync::OnceLock;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use remand::{Config, ErrorTable};
use remand_executors::Fleet;
use serde::Serialize;

use crate::error::{Error, Result};

/// A config, and the error table that it names.
///
/// Its answers go on past a writer that cannot be read, and [`missing`](Self::missing) lists those
/// for as long as it lives. So make one for each command, or [renew](Self::renewed) it for each request.
#[derive(Debug)]
pub struct Service {
    pub(crate) config: Config,
    file: Option<PathBuf>,
    errors: OnceLock<ErrorTable>,
    is_fleet: bool,
    fleet: Mutex<Option<Fleet>>,
}

/// A writer whose rows an answer lacks.
#[derive(Debug, Serialize)]
pub struct Missing {
    /// Its name.
    pub writer: String,
    /// Why it cannot be read.
    pub problem: String,
}

impl Service {
    /// The store is opened by the first call that needs it.
    pub fn new(config: Config) -> Service {
        let (errors, fleet) = Default::default();
        Service { config, file: None, errors, is_fleet: false, fleet }
    }

    /// Names the file that the config came from, so that it can be read again.
    #[must_use]
    pub fn read_from(self, file: PathBuf) -> Service {
        Service { file: Some(file), ..self }
    }

    /// Reads rows from the fleet's table instead of the store, and asks workers to change them.
    pub fn of_fleet(self) -> Result<Service> {
        let service = Service { is_fleet: true, ..self };
        service.fleet().map(drop)?;
        Ok(service)
    }

    /// Whether it is [`of_fleet`](Self::of_fleet).
    pub fn is_fleet(&self) -> bool {
        self.is_fleet
    }

    /// The same with the config as it is now, and with no writer [`missing`](Self::missing) yet. The
    /// two share the databases that they have open.
    pub fn renewed(&self) -> Result<Service> {
        let config = self.file.as_ref().map_or_else(|| Ok(self.config.clone()), Config::load)?;
        let renewed = Service { config, ..self.detached() };
        if !self.is_fleet && renewed.store_path() == self.store_path() {
            let shared = self.errors()?.skipping_damage();
            renewed.errors.get_or_init(|| shared);
        }
        Ok(renewed)
    }

    /// The same, with nothing open.
    pub(crate) fn detached(&self) -> Service {
        let config = self.config.clone();
        Service { file: self.file.clone(), is_fleet: self.is_fleet, ..Service::new(config) }
    }

    /// The writers that the answers so far have gone on without.
    pub fn missing(&self) -> Vec<Missing> {
        let skipped = self.errors.get().into_iter().flat_map(ErrorTable::skipped);
        skipped.map(|(writer, error)| Missing { writer, problem: error.to_string() }).collect()
    }

    /// Fails with [`Error::Incomplete`] if any writer is [`missing`](Self::missing).
    pub fn require_whole(&self) -> Result<()> {
        self.errors.get().map_or(Ok(()), require_whole)
    }

    pub(crate) fn errors(&self) -> Result<&ErrorTable> {
        if let Some(errors) = self.errors.get() {
            return Ok(errors);
        }
        let errors = ErrorTable::open(self.store_path())?;
        Ok(self.errors.get_or_init(|| errors.skipping_damage()))
    }

    pub(crate) fn store_path(&self) -> PathBuf {
        self.config.resolve(&self.config.store.path)
    }

    pub(crate) fn fleet(&self) -> Result<MappedMutexGuard<'_, Fleet>> {
        let mut fleet = self.fleet.lock();
        if fleet.is_none() {
            *fleet = Fleet::new(&self.config, None)?;
        }
        let unset = |_| {
            self.config.error(
                "store.forward",
                "is not set, so there is no fleet's table; give it a url_env, or leave --fleet out",
            )
        };
        Ok(MutexGuard::try_map(fleet, Option::as_mut).map_err(unset)?)
    }
}

pub(crate) fn require_whole(errors: &ErrorTable) -> Result<()> {
    let writers: Vec<_> = errors.skipped().into_iter().map(|(writer, _)| writer).collect();
    if writers.is_empty() { Ok(()) } else { Err(Error::Incomplete(writers)) }
}
