//! Reading the error table.

use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use parking_lot::Mutex;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyAttributeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};
use remand::{ErrorTable, Field, FieldKind, Filter};

use crate::arrow;
use crate::error::raise;
use crate::process::{Owned, claim};
use crate::wait::interruptibly;

const PAGE_ROWS: usize = 1024;
const PAGE_BYTES: usize = 16 << 20;

/// One reading of the rows that match a filter.
#[pyclass(frozen, module = "remand._native")]
pub(crate) struct Rows(Owned<Arc<Mutex<remand::Rows>>>);

#[pymethods]
impl Rows {
    #[new]
    fn new(store: PathBuf, conditions: &Bound<'_, PyDict>) -> PyResult<Rows> {
        claim()?;
        let filter = filter(conditions)?;
        let rows = conditions.py().detach(|| ErrorTable::open(store).map(|it| it.rows(&filter)));
        rows.map(Rows::of).map_err(raise)
    }

    /// The next rows, and none at the end.
    fn page(&self, py: Python<'_>) -> PyResult<Vec<Row>> {
        let rows = Arc::clone(self.0.get()?);
        let page = interruptibly(py, move || page(&rows))?.map_err(raise)?;
        Ok(page.into_iter().map(Row).collect())
    }

    fn arrow_stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let rows = Owned::new(Arc::clone(self.0.get()?));
        let next_page = move || {
            let rows = rows.get().map_err(|_| "this stream is of another process")?;
            page(rows).map_err(|error| error.to_string())
        };
        PyCapsule::new_with_value(py, arrow::stream(next_page), c"arrow_array_stream")
    }
}

impl Rows {
    pub(crate) fn of(rows: remand::Rows) -> Rows {
        Rows(Owned::new(Arc::new(Mutex::new(rows))))
    }
}

fn page(rows: &Mutex<remand::Rows>) -> Result<Vec<remand::Row>, remand::Error> {
    let (mut page, mut bytes) = (Vec::new(), 0);
    for row in rows.lock().by_ref() {
        let row = row?;
        bytes += row.payload.iter().chain(&row.edited_payload).map(Vec::len).sum::<usize>();
        page.push(row);
        if page.len() == PAGE_ROWS || bytes > PAGE_BYTES {
            break;
        }
    }
    Ok(page)
}

/// Times come as seconds since 1970, and are exact only to a `datetime`'s microsecond.
pub(crate) fn filter(conditions: &Bound<'_, PyDict>) -> PyResult<Filter> {
    conditions.iter().try_fold(Filter::new(), |filter, (name, value)| {
        let (name, text) = (name.extract::<&str>()?, || value.extract::<&str>());
        let time = || {
            let micros = (value.extract::<f64>()? * 1e6).round() as u64;
            PyResult::Ok(UNIX_EPOCH + Duration::from_micros(micros))
        };
        Ok(match name {
            "table" => filter.table(text()?),
            "status" => filter.status(parse(name, text()?)?),
            "code" => filter.code(text()?),
            "column" => filter.column(text()?),
            "cause" => filter.cause(parse(name, text()?)?),
            "source" => filter.source(text()?),
            "search" => filter.search(text()?),
            "id" => parse(name, text()?).map(|id| filter.ids(id, id))?,
            "since" => filter.since(time()?),
            "until" => filter.until(time()?),
            "newest_first" if value.is_truthy()? => filter.newest_first(),
            "newest_first" => filter,
            _ => {
                return Err(PyTypeError::new_err(format!(
                    "rows cannot be chosen by {name:?}; there are table, status, code, column, \
                     cause, source, search, id, since, until and newest_first"
                )));
            }
        })
    })
}

fn parse<T: FromStr<Err: Display>>(name: &str, text: &str) -> PyResult<T> {
    text.parse().map_err(|problem| PyValueError::new_err(format!("{name}: {problem}")))
}

#[pyclass(frozen, module = "remand._native")]
pub(crate) struct Row(pub(crate) remand::Row);

#[pymethods]
impl Row {
    fn field<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        let unknown = || PyAttributeError::new_err(format!("a row has no field {name:?}"));
        let (field, row) = (Field::named(name).ok_or_else(unknown)?, &self.0);
        match field.kind() {
            FieldKind::U32 | FieldKind::U64 => field.number(row).into_bound_py_any(py),
            FieldKind::Flag => field.flag(row).into_bound_py_any(py),
            FieldKind::Time => field.time(row).into_bound_py_any(py),
            FieldKind::Json => {
                let json = field.text(row).unwrap_or("null".into());
                py.import("json")?.call_method1("loads", (json,))
            }
            _ => field.text(row).into_bound_py_any(py),
        }
    }

    fn whole_payload(&self) -> Option<&[u8]> {
        self.0.whole_payload()
    }

    fn replay_payload(&self) -> Option<&[u8]> {
        self.0.replay_payload()
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.0.to_bytes()
    }

    #[staticmethod]
    fn from_bytes(saved: &[u8]) -> PyResult<Row> {
        remand::Row::from_bytes(saved).map(Row).map_err(raise)
    }
}

/// The name of each field of a row, with its type in Spark's SQL.
#[pyfunction]
pub(crate) fn fields() -> Vec<(&'static str, &'static str)> {
    let sql_type = |field: &Field| match field.kind() {
        FieldKind::U32 | FieldKind::U64 => "bigint",
        FieldKind::Flag => "boolean",
        FieldKind::Time => "timestamp",
        _ => "string",
    };
    Field::all().iter().map(|field| (field.name(), sql_type(field))).collect()
}
