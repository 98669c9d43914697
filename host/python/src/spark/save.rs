//! Storing the rows of Spark's runs, each once.
//!
//! Nothing of a task is the same when Spark runs it again, not even the order of its records. So a
//! row is known by its run, which is its `source`, by its record's hash, and by its count among equal
//! records, which becomes its `sequence`. The fleet's table knows a row by the same three.
//!
//! The row of an escalation has the sequence 0, and is dismissed when its run starts again.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::time::Duration;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use remand::{ErrorTable, Field, FieldKind, Filter, Row, RowId, ShelfLock, Status};
use serde_json::{Map, Value};
use xxhash_rust::xxh3::xxh3_128;

use crate::engine::Engine;
use crate::error::raise;
use crate::process::claim;
use crate::wait::interruptibly;

const ESCALATED: u64 = 0;
const POLL: Duration = Duration::from_millis(20);

/// Takes lists of rows as Spark's `to_json` spells them. Returns how many were new, and the id that
/// the last has in the store.
#[pyfunction]
pub(crate) fn save_rows(
    engine: &Engine,
    pages: &Bound<'_, PyAny>,
) -> PyResult<(u64, Option<String>)> {
    let (py, mut saved) = (pages.py(), Saved::default());
    let engine = engine.library(py)?;
    let _only_saver = wait_for_turn(py, &engine.errors())?;
    for page in pages.try_iter()? {
        let rows = page?.try_iter()?.map(|json| read(json?.extract()?));
        let (rows, engine) = (rows.collect::<PyResult<Vec<_>>>()?, engine.clone());
        let add =
            move || rows.into_iter().try_for_each(|row| saved.add(&engine, row)).map(|()| saved);
        saved = interruptibly(py, add)?.map_err(raise)?;
    }
    py.detach(|| engine.sync()).map_err(raise)?;
    Ok((saved.new_rows, saved.last.map(|id| id.to_string())))
}

/// For a run that starts again, and so reads the records of its escalations again.
#[pyfunction]
pub(crate) fn dismiss_escalations(
    py: Python<'_>,
    store: PathBuf,
    table: String,
    source: String,
) -> PyResult<()> {
    claim()?;
    let dismiss = move || {
        let errors = ErrorTable::open(store)?.skipping_damage();
        let stored = Run::read(&errors, &table, &source)?.stored.into_iter();
        let escalated = stored.filter(|((_, sequence), _)| *sequence == ESCALATED);
        errors.dismiss(escalated.map(|(_, id)| id), "its job was run again")
    };
    interruptibly(py, dismiss)?.map(drop).map_err(raise)
}

/// Two that saved one run at once would both find its rows missing.
fn wait_for_turn(py: Python<'_>, errors: &ErrorTable) -> PyResult<ShelfLock> {
    loop {
        if let Some(lock) = errors.shelf("python").try_lock("spark").map_err(raise)? {
            return Ok(lock);
        }
        py.detach(|| std::thread::sleep(POLL));
        py.check_signals()?;
    }
}

fn read(json: &str) -> PyResult<Row> {
    let parse = || {
        let mut fields: Map<String, Value> = serde_json::from_str(json)?;
        for nested in Field::all().iter().filter(|field| field.kind() == FieldKind::Json) {
            if let Some(Value::String(text)) = fields.get(nested.name()) {
                fields.insert(nested.name().to_owned(), serde_json::from_str(text)?);
            }
        }
        serde_json::from_value(fields.into())
    };
    parse().map_err(|problem: serde_json::Error| {
        PyValueError::new_err(format!(
            "this is not a frame of failures ({problem}); keep all of its columns as they are"
        ))
    })
}

#[derive(Default)]
struct Saved {
    /// By table and source.
    runs: HashMap<(String, String), Run>,
    new_rows: u64,
    last: Option<RowId>,
}

struct Run {
    /// What was there before, by the record's hash and the sequence.
    stored: HashMap<(u128, u64), RowId>,
    /// How often each record has been given.
    given: HashMap<u128, u64>,
}

impl Saved {
    fn add(&mut self, engine: &remand::Engine, mut row: Row) -> Result<(), remand::Error> {
        let name = (row.table.clone(), row.source.clone().unwrap_or_default());
        let run = match self.runs.entry(name) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let run = Run::read(&engine.errors(), &new.key().0, &new.key().1)?;
                new.insert(run)
            }
        };
        let record = hash(&row);
        let sequence = match row.sequence {
            Some(ESCALATED) => ESCALATED,
            _ => *run.given.entry(record).and_modify(|count| *count += 1).or_insert(1),
        };
        self.last = run.stored.get(&(record, sequence)).copied();
        if self.last.is_none() {
            row.sequence = Some(sequence);
            self.last = Some(engine.append(&row)?);
            self.new_rows += 1;
        }
        Ok(())
    }
}

impl Run {
    fn read(errors: &ErrorTable, table: &str, source: &str) -> Result<Run, remand::Error> {
        let (filter, batch) = (Filter::new().table(table).newest_first(), micro_batch(source));
        let mut stored = HashMap::new();
        // A stream saves every few seconds, so it looks back only as far as its previous batch.
        for row in errors.rows(&if batch.is_some() { filter } else { filter.source(source) }) {
            let row = row?;
            let its_source = row.source.as_deref().unwrap_or_default();
            if its_source == source {
                let sequence = row.sequence.unwrap_or(ESCALATED);
                let stands = sequence != ESCALATED || row.status == Status::Open;
                stored.extend(stands.then(|| ((hash(&row), sequence), row.id)));
            } else if let Some(((stream, number), (its_stream, its_number))) =
                batch.zip(micro_batch(its_source))
                && its_stream == stream
                && its_number < number
            {
                break;
            }
        }
        Ok(Run { stored, given: HashMap::new() })
    }
}

/// The stream and the batch's number, from a source such as `spark-stream/QUERY/parse/17`.
fn micro_batch(source: &str) -> Option<(&str, u64)> {
    let (stream, number) = source.strip_prefix("spark-stream/")?.rsplit_once('/')?;
    Some((stream, number.parse().ok()?))
}

fn hash(row: &Row) -> u128 {
    xxh3_128(row.payload_sha256().unwrap_or_default().as_bytes())
}
