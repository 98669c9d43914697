//! Checking a config, its policies and its sinks.

use remand::Setting;
use remand_executors::Pipeline;
use serde::Serialize;

use crate::error::Result;
use crate::service::Service;

/// A table whose config is sound.
#[derive(Debug, Serialize)]
pub struct Checked {
    /// Its name.
    pub table: String,
    /// Its sink in words, if it has a `[load]` section.
    pub sink: Option<String>,
    /// Its source in words, if that was checked.
    pub source: Option<String>,
    /// Every setting, and where it comes from.
    pub settings: Vec<Setting>,
    /// Other tables are loaded, and this one is not. It may be an embedder's, or a misspelling.
    #[serde(skip)]
    pub is_stray: bool,
}

impl Service {
    /// Checks the whole config, and the sinks of `tables`, which it need not name. No tables means
    /// all that it names.
    pub fn check(&self, mut tables: Vec<String>) -> Result<Vec<Checked>> {
        let config = &self.config;
        config.check()?;
        self.errors()?;
        remand_executors::check_forward(config)?;

        let pipelines = Pipeline::all(config)?;
        if tables.is_empty() {
            tables.extend(config.tables.keys().cloned());
            tables.extend(pipelines.iter().map(|it| it.table().to_owned()));
            tables.sort();
            tables.dedup();
        }
        let check = |table: String| {
            let pipeline = pipelines.iter().find(|it| it.table() == table);
            pipeline.inspect(|it| it.warn_of_slips());
            let source = pipeline.map_or(Ok(None), Pipeline::check_source)?;
            let sink = pipeline.map(Pipeline::check_sink).transpose()?;
            let is_stray = sink.is_none() && !pipelines.is_empty() && !table.contains('*');
            Ok(Checked { settings: config.explain(&table)?, table, source, sink, is_stray })
        };
        tables.into_iter().map(check).collect()
    }
}
