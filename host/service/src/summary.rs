//! The causes, and when each happened.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use remand::{Cause, RowId};
use remand_executors::Selection;
use serde::Serialize;

use crate::error::Result;
use crate::service::{Missing, Service};
use crate::text::in_utc;

const STEPS: u32 = 16;

/// The matching rows, counted by cause.
#[derive(Debug, Serialize)]
pub struct Overview {
    /// All of them.
    pub rows: u64,
    /// Those that are open.
    #[serde(skip)]
    pub open: u64,
    /// The largest first. A row counts under each of its bad columns.
    pub causes: Vec<Trend>,
    /// How many causes are past the limit.
    pub more_causes: usize,
    /// The writers whose rows are not counted.
    pub missing: Vec<Missing>,
}

/// The rows that share a table, a code and a column, over time.
#[derive(Debug, Serialize)]
pub struct Trend {
    /// The table's name.
    pub table: String,
    /// The code.
    pub code: String,
    /// `None` for failures that name no column.
    pub column: Option<String>,
    /// How many rows.
    pub rows: u64,
    /// Those that are open.
    pub open: u64,
    /// The time of the oldest.
    #[serde(serialize_with = "in_utc")]
    pub first: SystemTime,
    /// The time of the newest.
    #[serde(serialize_with = "in_utc")]
    pub last: SystemTime,
    /// The newest row.
    pub example_id: RowId,
    /// Its bad value, or else its message.
    pub example: String,
    /// Counts in equal steps from the first of all the rows to the last.
    pub timeline: Vec<u64>,
}

impl Service {
    /// Counts the matching rows, and follows the `limit` largest causes over time.
    pub fn summary(&self, selection: &Selection, limit: usize) -> Result<Overview> {
        let summary = self.count(selection)?;
        let (all, shown) = (&summary.causes, &summary.causes[..summary.causes.len().min(limit)]);
        let span = all.iter().map(|it| it.first).min().zip(all.iter().map(|it| it.last).max());
        let timelines = span.map(|span| timelines(self, selection, shown, span)).transpose()?;
        let trends = shown.iter().zip(timelines.unwrap_or_default());
        Ok(Overview {
            rows: summary.rows,
            open: summary.tables.iter().map(|it| it.open).sum(),
            causes: trends.map(|(it, counts)| trend(self, it, counts)).collect::<Result<_>>()?,
            more_causes: all.len() - shown.len(),
            missing: self.missing(),
        })
    }
}

fn trend(service: &Service, cause: &Cause, timeline: Vec<u64>) -> Result<Trend> {
    // A purge may have taken it since.
    let example = service.get(cause.last)?.map(|row| {
        let column =
            row.columns.into_iter().find(|column| Some(&column.name) == cause.column.as_ref());
        column
            .and_then(|column| column.value)
            .filter(|value| !value.is_empty())
            .unwrap_or(row.message)
    });
    Ok(Trend {
        table: cause.table.clone(),
        code: cause.code.clone(),
        column: cause.column.clone(),
        rows: cause.rows,
        open: cause.open,
        first: cause.first.time(),
        last: cause.last.time(),
        example_id: cause.last,
        example: example.unwrap_or_default(),
        timeline,
    })
}

fn timelines(
    service: &Service,
    selection: &Selection,
    causes: &[Cause],
    (first, last): (RowId, RowId),
) -> Result<Vec<Vec<u64>>> {
    let span = last.time().duration_since(first.time()).unwrap_or_default();
    let step = span / STEPS + Duration::from_millis(1);
    let key = |cause: &Cause| (cause.table.clone(), cause.code.clone(), cause.column.clone());
    let mut timelines = vec![Vec::new(); causes.len()];
    for start in (0..STEPS).map(|index| first.time() + step * index) {
        let within = selection.within(first, last).during(start, start + step);
        let within = service.count(&within)?.causes;
        let counts: HashMap<_, _> = within.iter().map(|cause| (key(cause), cause.rows)).collect();
        for (cause, timeline) in causes.iter().zip(&mut timelines) {
            timeline.push(counts.get(&key(cause)).copied().unwrap_or(0));
        }
    }
    Ok(timelines)
}
