//! All that an executor needs of a config, with no file.

use pyo3::prelude::*;
use remand::{Engine, Profile, Table};
use serde_json::Value;

use crate::config::Config;
use crate::error::raise;

/// A config's keys as JSON, and the table's module unless that is built in.
type Packed = (String, Option<(String, Vec<u8>)>);

/// A table's policy, compiled.
#[pyclass(frozen, module = "remand._native")]
pub(crate) struct Parcel {
    engine: Engine,
    table: String,
    profile: Profile,
}

#[pymethods]
impl Parcel {
    /// `[store]` and `[load]` stay behind.
    #[staticmethod]
    fn pack(config: &Config, table: &str) -> PyResult<Packed> {
        let Config { config, keys } = config;
        let mut keys = keys.clone();
        keys.retain(|key, _| key == "defaults" || key == "tables");
        let explained = config.explain(table).map_err(raise)?.into_iter().next();
        let file = explained.filter(|policy| !policy.value.starts_with("builtin:"));
        let module = file.map(|policy| {
            let path = config.resolve(&policy.value);
            std::fs::read(&path).map(|bytes| (policy.value, bytes)).map_err(|cause| {
                let problem = format!("cannot be read at {}: {cause}", path.display());
                raise(config.error(&format!("{}.policy", policy.from), problem))
            })
        });
        Ok((Value::from(keys).to_string(), module.transpose()?))
    }

    /// A task's has no budget, as that is the whole job's.
    #[new]
    fn new(
        py: Python<'_>,
        table: String,
        keys: &str,
        module: Option<(String, Vec<u8>)>,
        is_for_tasks: bool,
    ) -> PyResult<Parcel> {
        let mut config = Config::parse(keys)?.config;
        for section in config.tables.values_mut().chain([&mut config.defaults]) {
            // Without a store, nobody would hear what a shadow says.
            section.shadow = None;
            if is_for_tasks {
                section.budget = Default::default();
            }
        }
        let compiled = py.detach(|| {
            let modules = Vec::from_iter(module.iter().map(|(name, bytes)| (&**name, &**bytes)));
            let profile = config.profile(&table, &modules)?;
            let engine = Engine::without_store(remand::Config::default())?;
            Ok::<_, remand::Error>(Parcel { engine, table, profile })
        });
        compiled.map_err(raise)
    }

    fn has_budget(&self) -> PyResult<bool> {
        Ok(self.fresh_table()?.status().budget_used.is_some())
    }

    /// Which limit a job has passed that dropped or recorded `failures` of its `records`.
    fn over_budget(&self, failures: u64, records: u64) -> PyResult<Option<String>> {
        let table = self.fresh_table()?;
        table.resume_budget(failures, records);
        Ok(table.over_budget())
    }
}

impl Parcel {
    /// With nothing counted yet.
    pub(super) fn fresh_table(&self) -> PyResult<Table> {
        self.engine.remove(&self.table);
        self.engine.attach(&self.table, &self.profile).map_err(raise)
    }
}
