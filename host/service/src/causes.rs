//! The groups of rows that one fix would mend.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use remand::{CauseRows, Filter, Fingerprint, Row, RowId};
use serde::Serialize;

use crate::error::Result;
use crate::service::Service;
use crate::text::in_utc;

/// A cause is new for this long after its first row.
const NEW_FOR: Duration = Duration::from_secs(24 * 3600);
/// The commonest values are those among so many of the newest rows.
const SAMPLE: usize = 100_000;

/// One cause.
#[derive(Debug, Serialize)]
pub struct Cause {
    /// What names it.
    pub fingerprint: Fingerprint,
    /// The table's name.
    pub table: String,
    /// The code.
    pub code: String,
    /// The first bad column, or all those of the constraint.
    pub column: Option<String>,
    /// The constraint that its records break.
    pub constraint: Option<String>,
    /// What its values or messages look like.
    pub shape: Option<String>,
    /// All its rows.
    pub rows: u64,
    /// Those that are open.
    pub open: u64,
    /// Those that are waiting.
    pub waiting: u64,
    /// The time of the oldest.
    #[serde(serialize_with = "in_utc")]
    pub first: SystemTime,
    /// The time of the newest.
    #[serde(serialize_with = "in_utc")]
    pub last: SystemTime,
    /// The newest row's bad value, or else its message.
    pub example: String,
    /// That row.
    pub example_id: RowId,
    /// Where it stands.
    pub state: CauseState,
}

/// Where a cause stands, judged by all its rows whatever the filter is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub enum CauseState {
    /// Its first row is less than a day old.
    New,
    /// It is older, and has rows that are open or waiting.
    Ongoing,
    /// It has none.
    Settled,
    /// It was settled, and has had new rows since.
    Returned,
}

impl From<CauseState> for &str {
    fn from(state: CauseState) -> &'static str {
        match state {
            CauseState::New => "new",
            CauseState::Ongoing => "ongoing",
            CauseState::Settled => "settled",
            CauseState::Returned => "returned",
        }
    }
}

/// How many rows have one bad value.
#[derive(Debug, Serialize)]
pub struct ValueRows {
    /// The value, or the values of a constraint's columns. A row without any has its message.
    pub value: String,
    /// How many rows have it.
    pub rows: u64,
}

impl Service {
    /// The `limit` largest causes of the matching rows.
    pub fn causes(&self, filter: &Filter, limit: usize) -> Result<Vec<Cause>> {
        let errors = self.errors()?;
        let (matching, all) = (errors.causes(filter)?, errors.causes(&Filter::new())?);
        let states: HashMap<_, _> = all.iter().map(|it| (it.fingerprint, state(it))).collect();
        let mut causes = Vec::new();
        for counted in matching.into_iter().take(limit) {
            // A purge or a replay may have taken it away since.
            let row =
                errors.get(counted.last)?.filter(|row| row.fingerprint() == counted.fingerprint);
            let Some((row, &state)) = row.zip(states.get(&counted.fingerprint)) else { continue };
            let CauseRows { fingerprint, rows, open, waiting, first, last, .. } = counted;
            causes.push(Cause {
                column: joined(at_fault(&row).iter().map(|column| Some(&*column.name))),
                constraint: row.attributes.get("constraint").cloned(),
                shape: row.shape(),
                example: value(&row),
                first: first.time(),
                last: last.time(),
                example_id: last,
                table: row.table,
                code: row.code,
                fingerprint,
                rows,
                open,
                waiting,
                state,
            });
        }
        Ok(causes)
    }

    /// The `limit` commonest bad values among the newest 100,000 matching rows.
    pub fn commonest_values(&self, filter: &Filter, limit: usize) -> Result<Vec<ValueRows>> {
        let mut counts = HashMap::<_, u64>::new();
        for row in self.list(&filter.clone().newest_first(), Some(SAMPLE))? {
            *counts.entry(value(&row?)).or_default() += 1;
        }
        let mut values: Vec<_> =
            counts.into_iter().map(|(value, rows)| (Reverse(rows), value)).collect();
        values.sort_unstable();
        Ok(values
            .into_iter()
            .take(limit)
            .map(|(Reverse(rows), value)| ValueRows { value, rows })
            .collect())
    }
}

fn state(cause: &CauseRows) -> CauseState {
    match cause.first_unsettled {
        None => CauseState::Settled,
        Some(first) if cause.last_settled.is_some_and(|settled| settled < first.time()) => {
            CauseState::Returned
        }
        Some(_) if cause.first.time() + NEW_FOR > SystemTime::now() => CauseState::New,
        Some(_) => CauseState::Ongoing,
    }
}

/// The columns that a row's cause is about.
fn at_fault(row: &Row) -> &[remand::Column] {
    let count = if row.attributes.contains_key("constraint") { usize::MAX } else { 1 };
    &row.columns[..count.min(row.columns.len())]
}

fn value(row: &Row) -> String {
    let values = joined(at_fault(row).iter().map(|column| column.value.as_deref()));
    values.filter(|it| !it.is_empty()).unwrap_or_else(|| row.message.clone())
}

fn joined<'a>(parts: impl Iterator<Item = Option<&'a str>>) -> Option<String> {
    parts
        .collect::<Option<Vec<_>>>()
        .filter(|parts| !parts.is_empty())
        .map(|parts| parts.join(", "))
}
