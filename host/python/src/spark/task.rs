//! One task's table, whose rows go back to Spark as data.

use pyo3::prelude::*;
use remand::{Operator, Row};
use serde_json::Value;

use super::parcel::Parcel;
use crate::error::raise;
use crate::failure::{Answer, Attempts, What, Whose, answer, failure};

#[pyclass(module = "remand._native")]
pub(crate) struct Task {
    operator: Operator,
    source: String,
    rows: Vec<String>,
}

#[pymethods]
impl Task {
    /// `source` names the run, and is the same in every attempt at the task.
    #[new]
    fn new(parcel: &Parcel, operator: &str, source: String) -> PyResult<Task> {
        let operator = parcel.fresh_table()?.operator(operator).map_err(raise)?;
        Ok(Task { operator, source, rows: Vec::new() })
    }

    fn count(&mut self, records: u64) {
        self.operator.count_records(records);
    }

    fn handle(
        &mut self,
        py: Python<'_>,
        attempts: &mut Attempts,
        what: What,
        whose: Whose,
    ) -> PyResult<Answer> {
        let keep = |row| Ok(keep(&mut self.rows, &self.source, row)?);
        answer(py, self.operator.handle_into(&failure(&what, &whose), &mut attempts.0, keep))
    }

    fn succeeded(&mut self, attempts: &mut Attempts) -> PyResult<()> {
        let keep = |row| Ok(keep(&mut self.rows, &self.source, row)?);
        self.operator.repaired_into(std::mem::take(&mut attempts.0), keep).map(drop).map_err(raise)
    }

    /// The rows since the last call, as `remand.spark._carrier` spells them.
    fn take_rows(&mut self) -> Vec<String> {
        std::mem::take(&mut self.rows)
    }

    /// The records seen, dropped, recorded, retried, repaired and escalated.
    fn counts(&self) -> [u64; 6] {
        let it = self.operator.counts();
        [it.records, it.dropped, it.recorded, it.retried, it.repaired, it.escalated]
    }
}

fn keep(rows: &mut Vec<String>, source: &str, mut row: Row) -> serde_json::Result<()> {
    row.source = Some(source.to_owned());
    let mut json = serde_json::to_value(&row)?;
    let payload = match (json["payload"].take(), json["payload_base64"].take()) {
        (Value::String(text), _) => format!("t{text}"),
        (_, Value::String(base64)) => format!("b{base64}"),
        _ => String::new(),
    };
    rows.push(format!("{json}\n{payload}"));
    Ok(())
}
