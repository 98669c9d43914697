//! A replay through a Python function.

use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use remand::{ShelfLock, Status};
use uuid::Uuid;

use crate::engine::Engine;
use crate::error::{closed, raise};
use crate::failure::{Answer, Attempts, What, Whose, answer, failure};
use crate::process::Owned;
use crate::rows::{Row, Rows, filter};
use crate::wait::interruptibly;

#[pyclass(frozen, module = "remand._native")]
pub(crate) struct Replay(Owned<Mutex<Option<Running>>>);

struct Running {
    replay: remand::Replay,
    _only_replay: ShelfLock,
}

#[pymethods]
impl Replay {
    /// Starts one, and returns it with the open rows that it is to send.
    #[staticmethod]
    fn start(
        engine: &Engine,
        table: &str,
        conditions: &Bound<'_, PyDict>,
    ) -> PyResult<(Replay, Rows)> {
        let py = conditions.py();
        let filter = filter(conditions)?.table(table).status(Status::Open);
        let (replay, engine) = (engine.table(py, table)?.replay(), engine.library(py)?);
        let _only_replay = remand_executors::lock_replays(&engine, table).map_err(raise)?;
        let errors = engine.errors();
        let rows = interruptibly(py, move || {
            // Rows that arrive from now on are left for the next replay, so that this one ends.
            let newest = errors.rows(&filter.clone().newest_first()).next().transpose()?;
            let none = Uuid::nil().into();
            Ok(errors.rows(&filter.ids(none, newest.map_or(none, |row| row.id))))
        })?;
        let rows = rows.map(Rows::of).map_err(|error: remand::Error| raise(error))?;
        Ok((Replay(Owned::new(Mutex::new(Some(Running { replay, _only_replay })))), rows))
    }

    fn handle(
        &self,
        py: Python<'_>,
        row: &Row,
        attempts: &mut Attempts,
        what: What,
        whose: Whose,
    ) -> PyResult<Answer> {
        let (Row(row), failure) = (row, failure(&what, &whose));
        let failure = row.origin().into_iter().fold(failure, |it, origin| it.origin(origin));
        let failure = row.envelope.iter().fold(failure, |it, envelope| it.envelope(envelope));
        answer(py, self.with(py, |replay| replay.handle(row.id, &failure, &mut attempts.0))?)
    }

    fn succeeded(&self, py: Python<'_>, row: &Row, attempts: Option<&Attempts>) -> PyResult<()> {
        self.with(py, |replay| match attempts {
            Some(attempts) => replay.repaired(row.0.id, &attempts.0),
            None => replay.succeeded(row.0.id),
        })
    }

    fn commit(&self, py: Python<'_>) -> PyResult<()> {
        self.with(py, remand::Replay::commit)?.map(drop).map_err(raise)
    }

    /// Commits, and lets go of the store. A traceback may keep this object for long.
    fn finish(&self, py: Python<'_>) -> PyResult<()> {
        let state = self.0.get()?;
        let committed = py.detach(|| state.lock().take().map(|mut it| it.replay.commit()));
        committed.transpose().map(drop).map_err(raise)
    }
}

impl Replay {
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut remand::Replay) -> T + Send,
    ) -> PyResult<T> {
        let state = self.0.get()?;
        py.detach(|| state.lock().as_mut().map(|it| work(&mut it.replay))).ok_or_else(closed)
    }
}
