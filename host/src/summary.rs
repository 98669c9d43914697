//! The error table, counted by cause.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::store::Digest;
use crate::{Fingerprint, RowId, Status};

/// Counts of the rows that match a filter.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// All matching rows.
    pub rows: u64,
    /// By table, in order of name.
    pub tables: Vec<TableRows>,
    /// By table, code and column, largest first. A row counts under each of its bad columns.
    pub causes: Vec<Cause>,
}

/// How many rows one table has.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TableRows {
    /// The table's name.
    pub table: String,
    /// Its rows.
    pub rows: u64,
    /// Those of them that are open.
    pub open: u64,
    /// Those that are waiting.
    pub waiting: u64,
    /// The oldest of those. Its id tells its age.
    pub oldest_waiting: Option<RowId>,
}

/// The rows of a [`Summary`] that share a table, a code and a column.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cause {
    /// The table's name.
    pub table: String,
    /// The code.
    pub code: String,
    /// The column, or `None` for failures that name none.
    pub column: Option<String>,
    /// How many rows.
    pub rows: u64,
    /// Those that are open.
    pub open: u64,
    /// The oldest of them.
    pub first: RowId,
    /// The newest of them.
    pub last: RowId,
}

/// How many rows one cause has.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CauseRows {
    /// The cause.
    pub fingerprint: Fingerprint,
    /// All its rows.
    pub rows: u64,
    /// Those that are open.
    pub open: u64,
    /// Those that are waiting.
    pub waiting: u64,
    /// Those that are dismissed.
    pub dismissed: u64,
    /// The oldest row.
    pub first: RowId,
    /// The newest row.
    pub last: RowId,
    /// The oldest that is open or waiting.
    pub first_unsettled: Option<RowId>,
    /// When one was last resolved or dismissed.
    pub last_settled: Option<SystemTime>,
}

impl CauseRows {
    pub(crate) fn all(digest: &Digest) -> Vec<CauseRows> {
        let mut all = BTreeMap::new();
        for (group, causes) in digest.causes.iter().flatten() {
            for (fingerprint, cause) in causes {
                let (rows, [first, last]) = (
                    cause.tally.rows,
                    [cause.tally.ids.first, cause.tally.ids.last].map(RowId::from_key),
                );
                let sum = all.entry(fingerprint).or_insert(CauseRows {
                    fingerprint: Fingerprint(*fingerprint),
                    rows: 0,
                    open: 0,
                    waiting: 0,
                    dismissed: 0,
                    first,
                    last,
                    first_unsettled: None,
                    last_settled: None,
                });
                (sum.rows, sum.first, sum.last) =
                    (sum.rows + rows, sum.first.min(first), sum.last.max(last));
                let unsettled = match group.status {
                    Status::Open => &mut sum.open,
                    Status::Waiting => &mut sum.waiting,
                    status => {
                        sum.dismissed += if status == Status::Dismissed { rows } else { 0 };
                        let settled = cause.updated_ms.and_then(|ms| {
                            SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(ms))
                        });
                        sum.last_settled = sum.last_settled.max(settled);
                        continue;
                    }
                };
                *unsettled += rows;
                sum.first_unsettled = Some(sum.first_unsettled.map_or(first, |it| it.min(first)));
            }
        }
        let mut all: Vec<_> = all.into_values().collect();
        all.sort_by_key(|cause| Reverse(cause.rows));
        all
    }
}

impl Summary {
    pub(crate) fn new(digest: &Digest) -> Summary {
        let mut tables = BTreeMap::new();
        let mut causes = BTreeMap::new();
        for (group, tally) in &digest.tallies {
            let new = || TableRows {
                table: group.table.clone(),
                rows: 0,
                open: 0,
                waiting: 0,
                oldest_waiting: None,
            };
            let table = tables.entry(&group.table).or_insert_with(new);
            table.rows += tally.rows;
            table.open += if group.status == Status::Open { tally.rows } else { 0 };
            if group.status == Status::Waiting {
                let first = RowId::from_key(tally.ids.first);
                table.waiting += tally.rows;
                table.oldest_waiting = Some(table.oldest_waiting.map_or(first, |it| it.min(first)));
            }

            let no_column = group.columns.is_empty().then_some(None);
            for column in group.columns.iter().map(Some).chain(no_column) {
                let cause = causes.entry((&group.table, &group.code, column));
                let (_, open) =
                    cause.and_modify(|(sum, _)| tally.add_to(sum)).or_insert((*tally, 0));
                *open += if group.status == Status::Open { tally.rows } else { 0 };
            }
        }
        let causes = causes.into_iter().map(|((table, code, column), (tally, open))| Cause {
            open,
            table: table.clone(),
            code: code.clone(),
            column: column.cloned(),
            rows: tally.rows,
            first: RowId::from_key(tally.ids.first),
            last: RowId::from_key(tally.ids.last),
        });
        let mut causes: Vec<Cause> = causes.collect();
        causes.sort_by_key(|cause| Reverse(cause.rows));
        Summary { rows: digest.rows(), tables: tables.into_values().collect(), causes }
    }
}
