//! A config, from a file or from a dict.

use std::path::PathBuf;

use pyo3::prelude::*;
use serde_json::{Map, Value};

use crate::error::{ConfigError, raise};

#[pyclass(frozen, module = "remand._native")]
pub(crate) struct Config {
    pub(crate) config: remand::Config,
    /// The same before it was understood, as a config cannot be written out again.
    pub(crate) keys: Map<String, Value>,
}

#[pymethods]
impl Config {
    #[staticmethod]
    fn load(path: PathBuf) -> PyResult<Config> {
        let config = remand::Config::load(path).map_err(raise)?;
        Ok(Config { keys: config.executor_settings().map_err(raise)?, config })
    }

    #[staticmethod]
    pub(crate) fn parse(json: &str) -> PyResult<Config> {
        let refuse = |problem: String| ConfigError::new_err(format!("the config: {problem}"));
        let keys: Map<_, _> = serde_json::from_str(json).map_err(|it| refuse(it.to_string()))?;
        let config =
            serde_path_to_error::deserialize(&keys).map_err(|it| refuse(it.to_string()))?;
        Ok(Config { config, keys })
    }

    /// Absolute, so that a later change of directory does no harm.
    pub(crate) fn store_path(&self) -> PyResult<PathBuf> {
        Ok(std::path::absolute(self.config.resolve(&self.config.store.path))?)
    }
}
