//! Talking to the store's writers.

use remand::{Filter, Size, TableRows, WriterStatus};
use serde::Serialize;

use crate::error::Result;
use crate::runs::{self, TableRuns};
use crate::service::{Missing, Service};

/// How the store is used.
#[derive(Debug, Serialize)]
pub struct StoreStatus {
    /// The room that each writer has.
    pub max_size: Size,
    /// Each writer, with its counters if it is running.
    pub writers: Vec<WriterStatus>,
    /// Each table's rows, over all writers.
    pub tables: Vec<TableRows>,
    /// Each table's latest runs.
    pub runs: Vec<TableRuns>,
    /// The writers that are left out.
    pub missing: Vec<Missing>,
}

/// What the running writers said to a reload.
#[derive(Debug, Default)]
pub struct Reloaded {
    /// Those that have the new config.
    pub reloaded: Vec<String>,
    /// Those whose old config stands, and why.
    pub refused: Vec<(String, remand::Error)>,
}

impl Service {
    /// Asks every writer, running or not, and reads up to `runs` runs of each table.
    pub fn status(&self, runs: usize) -> Result<StoreStatus> {
        let (errors, max_size) = (self.errors()?, self.config.store.max_size);
        let (writers, tables) = (errors.status()?, errors.summary(&Filter::new())?.tables);
        let runs = runs::latest(&self.store_path(), runs, &writers);
        Ok(StoreStatus { max_size, writers, tables, runs, missing: self.missing() })
    }

    /// Has every running writer read its config file and policies again.
    pub fn reload(&self) -> Result<Reloaded> {
        let mut answers = Reloaded::default();
        for (writer, answer) in self.errors()?.reload_writers()? {
            match answer {
                Ok(()) => answers.reloaded.push(writer),
                Err(error) => answers.refused.push((writer, error)),
            }
        }
        Ok(answers)
    }
}
