//! Choosing rows of the error table.

use std::time::SystemTime;

use crate::store::{IdRange, Query};
use crate::{RowId, Status};

/// Which rows to read or remove. It starts with all of them, oldest first, and each call narrows it.
///
/// Every condition but [`source`](Self::source) is answered from an index.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Filter(pub(crate) Query);

impl Filter {
    /// Every row.
    pub fn new() -> Filter {
        Filter::default()
    }

    /// Rows of this table.
    pub fn table(self, table: impl Into<String>) -> Filter {
        Filter(Query { table: Some(table.into()), ..self.0 })
    }

    /// Rows with this status.
    pub fn status(self, status: Status) -> Filter {
        Filter(Query { status: Some(status), ..self.0 })
    }

    /// Rows with this code, in which `*` stands for anything: `cast.*`.
    pub fn code(self, pattern: impl Into<String>) -> Filter {
        Filter(Query { code: Some(pattern.into()), ..self.0 })
    }

    /// Rows in which this column is at fault.
    pub fn column(self, column: impl Into<String>) -> Filter {
        Filter(Query { column: Some(column.into()), ..self.0 })
    }

    /// Rows from this file or stream.
    pub fn source(self, source: impl Into<String>) -> Filter {
        Filter(Query { source: Some(source.into()), ..self.0 })
    }

    /// Rows recorded at `time` or later.
    pub fn since(self, time: SystemTime) -> Filter {
        Filter(self.0.within(IdRange::since(time)))
    }

    /// Rows recorded before `time`.
    pub fn until(self, time: SystemTime) -> Filter {
        Filter(self.0.within(IdRange::until(time)))
    }

    /// Rows whose ids lie from `first` to `last`, both included.
    pub fn ids(self, first: RowId, last: RowId) -> Filter {
        Filter(self.0.within(IdRange { first: first.key(), last: last.key() }))
    }

    /// Reads in reverse.
    pub fn newest_first(self) -> Filter {
        Filter(Query { newest_first: true, ..self.0 })
    }
}
