//! Choosing rows of the error table.

use std::time::SystemTime;

use crate::store::{IdRange, Query};
use crate::{Fingerprint, RowId, Status};

/// Which rows to read or remove. It starts with all of them, oldest first, and each call narrows it:
/// two different tables, or two statuses, match no row.
///
/// Every condition but [`source`](Self::source) and [`search`](Self::search) is answered from
/// an index.
///
/// ```
/// use remand::Filter;
///
/// # let (scratch, mut config) = (tempfile::tempdir()?, remand::Config::default());
/// # config.store.path = scratch.path().join("errors");
/// # let engine = remand::Engine::open(config.clone())?;
/// # let failure = remand::Failure::new(remand::Class::Data, "cast.invalid", "not a number");
/// # let failure = failure.payload("7,n/a").column("amount", "n/a");
/// # let _ = engine.table("orders")?.handle(&failure, &mut remand::Attempts::new())?;
/// let casts = Filter::new().table("orders").code("cast.*");
/// assert_eq!(engine.errors().rows(&casts.clone().search("N/A")).count(), 1);
/// assert_eq!(engine.errors().rows(&casts.column("day")).count(), 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Filter {
    pub(crate) query: Query,
    /// Whether it names a table or ids.
    pub(crate) is_specific: bool,
}

impl Filter {
    /// Every row.
    pub fn new() -> Filter {
        Filter::default()
    }

    /// Rows of this table.
    pub fn table(mut self, table: impl Into<String>) -> Filter {
        self.query.tables.push(table.into());
        Filter { is_specific: true, ..self }
    }

    /// Rows with this status.
    pub fn status(mut self, status: Status) -> Filter {
        self.query.statuses.push(status);
        self
    }

    /// Rows with this code, in which `*` stands for anything: `cast.*`.
    pub fn code(mut self, pattern: impl Into<String>) -> Filter {
        self.query.codes.push(pattern.into());
        self
    }

    /// Rows in which this column is at fault.
    pub fn column(mut self, column: impl Into<String>) -> Filter {
        self.query.columns.push(column.into());
        self
    }

    /// Rows of this cause.
    pub fn cause(mut self, fingerprint: Fingerprint) -> Filter {
        self.query.fingerprints.push(fingerprint.0);
        self
    }

    /// Rows from this file or stream.
    pub fn source(mut self, source: impl Into<String>) -> Filter {
        self.query.sources.push(source.into());
        self
    }

    /// Rows whose payload, correction, key or message holds this text, with A to Z in either case.
    pub fn search(mut self, text: &str) -> Filter {
        self.query.texts.push(text.to_ascii_lowercase());
        self
    }

    /// Rows recorded at `time` or later.
    pub fn since(self, time: SystemTime) -> Filter {
        Filter { query: self.query.within(IdRange::since(time)), ..self }
    }

    /// Rows recorded before `time`.
    pub fn until(self, time: SystemTime) -> Filter {
        Filter { query: self.query.within(IdRange::until(time)), ..self }
    }

    /// Rows whose ids lie from `first` to `last`, both included.
    pub fn ids(self, first: RowId, last: RowId) -> Filter {
        let query = self.query.within(IdRange { first: first.key(), last: last.key() });
        Filter { query, is_specific: true }
    }

    /// Reads in reverse.
    pub fn newest_first(self) -> Filter {
        Filter { query: Query { newest_first: true, ..self.query }, ..self }
    }
}
