//! A table of an engine with a store.

use std::sync::{Arc, Weak};

use pyo3::prelude::*;

use crate::engine::Engine;
use crate::error::{closed, raise};
use crate::failure::{Answer, Attempts, What, Whose, answer, failure};
use crate::process::claim;

#[pyclass(frozen, module = "remand._native")]
pub(crate) struct Table(Weak<remand::Table>);

#[pymethods]
impl Table {
    #[new]
    fn new(py: Python<'_>, engine: &Engine, name: &str) -> PyResult<Table> {
        Ok(Table(Arc::downgrade(&engine.table(py, name)?)))
    }

    fn count(&self, records: u64) -> PyResult<()> {
        self.open().map(|table| table.count_records(records))
    }

    fn handle(
        &self,
        py: Python<'_>,
        attempts: &mut Attempts,
        what: What,
        whose: Whose,
    ) -> PyResult<Answer> {
        let (table, failure) = (self.open()?, failure(&what, &whose));
        answer(py, py.detach(move || table.handle(&failure, &mut attempts.0)))
    }

    fn succeeded(&self, py: Python<'_>, attempts: &mut Attempts) -> PyResult<()> {
        let (table, attempts) = (self.open()?, std::mem::take(&mut attempts.0));
        py.detach(move || table.repaired(attempts)).map(drop).map_err(raise)
    }

    /// The records seen, dropped, recorded, retried, repaired and escalated.
    fn counts(&self, py: Python<'_>) -> PyResult<[u64; 6]> {
        let table = self.open()?;
        let it = py.detach(move || table.status().counts);
        Ok([it.records, it.dropped, it.recorded, it.retried, it.repaired, it.escalated])
    }
}

impl Table {
    fn open(&self) -> PyResult<Arc<remand::Table>> {
        claim()?;
        self.0.upgrade().ok_or_else(closed)
    }
}
