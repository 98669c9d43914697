//! An engine that can be closed while Python still holds its tables.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use pyo3::prelude::*;
use remand::{ErrorTable, ShelfLock};
use remand_service::{Embedded, Service};
use xxhash_rust::xxh3::xxh3_64;

use crate::config::Config;
use crate::error::{closed, raise};
use crate::log;
use crate::process::{Owned, claim};
use crate::wait::interruptibly;

#[pyclass(frozen, module = "remand._native")]
pub(crate) struct Engine(Owned<Mutex<Option<Open>>>);

struct Open {
    /// The only lasting hold on each table, so that to close is to let go of the store.
    tables: HashMap<String, Arc<remand::Table>>,
    embedded: Embedded,
    _name: Option<ShelfLock>,
}

#[pymethods]
impl Engine {
    /// Without a `writer`, it takes the first free name. `stores_only` loads no policy of the config.
    #[new]
    #[pyo3(signature = (config, writer = None, stores_only = false))]
    fn new(
        py: Python<'_>,
        config: &Config,
        writer: Option<String>,
        stores_only: bool,
    ) -> PyResult<Engine> {
        claim()?;
        let mut config = config.config.clone();
        if stores_only {
            (config.tables, config.defaults) = Default::default();
        }
        let open = interruptibly(py, move || Open::new(config, writer))?.map_err(raise)?;
        Ok(Engine(Owned::new(Mutex::new(Some(open)))))
    }

    fn sync(&self, py: Python<'_>) -> PyResult<()> {
        let engine = self.library(py)?;
        py.detach(move || engine.sync()).map_err(raise)?;
        log::pass_on(py)
    }

    fn reload(&self, py: Python<'_>) -> PyResult<()> {
        let engine = self.library(py)?;
        py.detach(move || engine.reload_file()).map_err(raise)?;
        log::pass_on(py)
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        let Ok(state) = self.0.get() else { return Ok(()) };
        let Some(Open { tables, embedded, _name }) = py.detach(|| state.lock().take()) else {
            return Ok(());
        };
        // The rows are on disk before Ctrl-C can end the wait for the fleet's table.
        let engine = embedded.engine().clone();
        let synced = py.detach(|| engine.sync());
        drop(tables);
        let closed = interruptibly(py, move || embedded.close());
        py.detach(move || {
            engine.shutdown();
            drop((engine, _name));
        });
        synced.map_err(raise)?;
        log::pass_on(py)?;
        closed?.map_err(raise)
    }
}

impl Engine {
    pub(crate) fn library(&self, py: Python<'_>) -> PyResult<remand::Engine> {
        self.with_open(py, |open| Ok(open.embedded.engine().clone()))
    }

    pub(crate) fn table(&self, py: Python<'_>, name: &str) -> PyResult<Arc<remand::Table>> {
        self.with_open(py, |open| {
            let table = open.embedded.engine().table(name)?;
            Ok(Arc::clone(open.tables.entry(name.to_owned()).or_insert_with(|| Arc::new(table))))
        })
    }

    fn with_open<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Open) -> Result<T, remand::Error> + Send,
    ) -> PyResult<T> {
        let state = self.0.get()?;
        py.detach(|| state.lock().as_mut().map(work)).ok_or_else(closed)?.map_err(raise)
    }
}

impl Open {
    fn new(mut config: remand::Config, writer: Option<String>) -> remand_service::Result<Open> {
        let (writer, name) = match writer {
            Some(writer) => (writer, None),
            None => free_name(&config).map(|(writer, lock)| (writer, Some(lock)))?,
        };
        config.store.writer = writer;
        Ok(Open { tables: HashMap::new(), embedded: Service::new(config).embed()?, _name: name })
    }
}

/// The first of `default`, `default-2` and so on that no other Python engine has.
fn free_name(config: &remand::Config) -> Result<(String, ShelfLock), remand::Error> {
    let shelf = ErrorTable::open(config.resolve(&config.store.path))?.shelf("python");
    let (mut name, mut number) = (config.store.writer.clone(), 1);
    loop {
        if let Some(lock) = shelf.try_lock(&format!("writer-{:016x}", xxh3_64(name.as_bytes())))? {
            return Ok((name, lock));
        }
        number += 1;
        name = format!("{}-{number}", config.store.writer);
    }
}
