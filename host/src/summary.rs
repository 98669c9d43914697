//! The error table, counted by cause.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::store::Digest;
use crate::{RowId, Status};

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
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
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

/// A group of rows that one fix would mend. In a [`Summary`], they share a table, a code and a column.
#[derive(Debug, Clone, PartialEq, Eq)]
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
    /// The oldest of them.
    pub first: RowId,
    /// The newest of them.
    pub last: RowId,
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
                cause.and_modify(|sum| tally.add_to(sum)).or_insert(*tally);
            }
        }
        let causes = causes.into_iter().map(|((table, code, column), tally)| Cause {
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
