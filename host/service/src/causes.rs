//! The groups of rows that one fix would mend.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime};

use remand::{CauseRows, Fingerprint, Row, RowId};
use remand_executors::Selection;
use serde::Serialize;

use crate::error::Result;
use crate::reading::Order;
use crate::service::{Missing, Service};
use crate::text::in_utc;

/// A cause is new for this long after its first row.
const NEW_FOR: Duration = Duration::from_secs(24 * 3600);
/// The commonest values are those among so many of the newest rows.
const SAMPLE: usize = 100_000;

/// The largest causes.
#[derive(Debug, Serialize)]
pub struct Causes {
    /// The largest first.
    pub causes: Vec<Cause>,
    /// How many are past the limit.
    pub more_causes: usize,
    /// The writers whose rows are not counted.
    pub missing: Vec<Missing>,
}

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
    /// Those that are dismissed.
    pub dismissed: u64,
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

/// What is commonest among some of the newest rows.
#[derive(Debug, Serialize)]
pub struct Commonest {
    /// How many rows were counted.
    pub sampled: u64,
    /// Bad values, or the values of a constraint's columns. A row without any has its message.
    pub values: Vec<Count>,
    /// Files and streams.
    pub sources: Vec<Count>,
}

/// How many rows share something.
#[derive(Debug, Serialize)]
pub struct Count {
    /// What they share.
    pub value: String,
    /// How many they are.
    pub rows: u64,
}

impl Service {
    /// The `limit` largest causes of the selected rows.
    pub fn causes(&self, selection: &Selection, limit: usize) -> Result<Causes> {
        self.describe(selection, self.count_by_cause(selection)?, limit)
    }

    /// The first `limit` of the causes that were `counted` for `selection`.
    pub(crate) fn describe(
        &self,
        selection: &Selection,
        counted: Vec<CauseRows>,
        limit: usize,
    ) -> Result<Causes> {
        // A table and a cause take in all of a cause's rows, or none.
        let Selection { table, cause, .. } = selection.clone();
        let whole = Selection { table, cause, ..Selection::default() };
        let all = if whole == *selection { counted.clone() } else { self.count_by_cause(&whole)? };
        let states: HashMap<_, _> = all.iter().map(|it| (it.fingerprint, state(it))).collect();
        let (more_causes, mut causes) = (counted.len().saturating_sub(limit), Vec::new());
        for counted in counted.iter().take(limit) {
            // A purge or a replay may have taken it away since.
            let row = self.get(counted.last)?.filter(|it| it.fingerprint() == counted.fingerprint);
            let known = row.zip(states.get(&counted.fingerprint));
            causes.extend(known.map(|(row, state)| Cause::new(counted, row, *state)));
        }
        Ok(Causes { causes, more_causes, missing: self.missing() })
    }

    /// The `limit` commonest of each, among the newest 100,000 selected rows or as many of them as
    /// can be read in `patience`.
    pub fn commonest(
        &self,
        selection: &Selection,
        limit: usize,
        patience: Duration,
    ) -> Result<Commonest> {
        let (started, mut sampled) = (Instant::now(), 0);
        let [mut values, mut sources] = <[HashMap<_, u64>; 2]>::default();
        for row in self.list(selection, Order::Newest)?.take(SAMPLE) {
            let row = row?;
            *values.entry(value(&row)).or_default() += 1;
            row.source.into_iter().for_each(|source| *sources.entry(source).or_default() += 1);
            sampled += 1;
            if started.elapsed() > patience {
                break;
            }
        }
        Ok(Commonest { sampled, values: top(values, limit), sources: top(sources, limit) })
    }
}

impl Cause {
    pub(crate) fn new(counted: &CauseRows, newest: Row, state: CauseState) -> Cause {
        let CauseRows { fingerprint, rows, open, waiting, dismissed, first, last, .. } = *counted;
        Cause {
            column: joined(at_fault(&newest).iter().map(|column| Some(&*column.name))),
            constraint: newest.attributes.get("constraint").cloned(),
            shape: newest.shape(),
            example: value(&newest),
            first: first.time(),
            last: last.time(),
            example_id: last,
            table: newest.table,
            code: newest.code,
            fingerprint,
            rows,
            open,
            waiting,
            dismissed,
            state,
        }
    }
}

fn top(counts: HashMap<String, u64>, limit: usize) -> Vec<Count> {
    let mut counts: Vec<_> =
        counts.into_iter().map(|(value, rows)| (Reverse(rows), value)).collect();
    counts.sort_unstable();
    counts.into_iter().take(limit).map(|(Reverse(rows), value)| Count { value, rows }).collect()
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
