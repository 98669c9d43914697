//! The flags that choose rows.

use clap::Args;
use remand::{Fingerprint, Status};
use remand_service::{Moment, Selection};

pub(crate) const NO_ROWS: &str =
    "No rows match. Without filters, `remand errors causes` shows all tables, codes and columns.";

/// Rows of any table.
#[derive(Args, Default, PartialEq)]
pub(crate) struct Rows {
    /// Only rows of this table
    #[arg(long)]
    table: Option<String>,
    #[command(flatten)]
    filters: Filters,
}

#[derive(Args, Default, PartialEq)]
pub(crate) struct Filters {
    /// Only rows with this status: open, waiting, repaired, resolved or dismissed
    #[arg(long)]
    pub(crate) status: Option<Status>,
    /// Only rows with this code; `*` stands for anything
    #[arg(long)]
    code: Option<String>,
    /// Only rows of this cause, as `errors causes` names it
    #[arg(long, value_name = "FINGERPRINT")]
    cause: Option<Fingerprint>,
    /// Only rows in which this column is at fault
    #[arg(long)]
    column: Option<String>,
    /// Only rows from this file or stream, as the rows name it
    #[arg(long)]
    source: Option<String>,
    /// Only rows whose record, key or message holds this text, with A to Z in either case
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    search: Option<String>,
    /// Only rows from this time on: how long ago (2h), or a date or time (UTC unless it has an offset)
    #[arg(long, value_name = "WHEN")]
    since: Option<Moment>,
    /// Only rows from before this time
    #[arg(long, value_name = "WHEN")]
    until: Option<Moment>,
}

impl Rows {
    pub(crate) fn selection(&self) -> Selection {
        Selection { table: self.table.clone(), ..self.filters.selection() }
    }

    pub(crate) fn is_everything(&self) -> bool {
        *self == Rows::default()
    }
}

impl Filters {
    pub(crate) fn selection(&self) -> Selection {
        Selection {
            status: self.status,
            code: self.code.clone(),
            cause: self.cause,
            column: self.column.clone(),
            source: self.source.as_ref().map(|it| it.trim_start_matches("./").to_owned()),
            search: self.search.clone(),
            since: self.since,
            until: self.until,
            ..Selection::default()
        }
    }
}
