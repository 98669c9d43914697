//! What the caller of a replay says.

use std::collections::HashMap;

use remand::{Filter, RowId};

use super::correction::Correction;
use super::fix::Fix;

/// How to run a replay.
#[derive(Debug, Default)]
pub struct ReplayOptions {
    /// Narrows the table's open rows.
    pub filter: Filter,
    /// The most rows to take.
    pub limit: Option<u64>,
    /// Change nothing.
    pub dry_run: bool,
    /// The most rows a second.
    pub rate: Option<f64>,
    /// In an upsert, skip the rows whose key the sink has.
    pub keep_existing: bool,
    /// Send records that a replay had sent before the sink was emptied or replaced.
    pub resend: bool,
    /// Corrected payloads. With them, only these rows are taken.
    pub edited: Option<HashMap<RowId, Correction>>,
    /// The columns whose cells count, in an export with a cell for each field. By default they are
    /// each row's bad columns, and a change in another is refused.
    pub take: Vec<String>,
    /// Changes to make to each record. A row keeps the result as its correction.
    pub fixes: Vec<Fix>,
    /// Only these rows are taken. They are in order.
    pub only: Option<Vec<RowId>>,
}

impl ReplayOptions {
    pub(super) fn is_chosen(&self, row: RowId) -> bool {
        self.edited.as_ref().is_none_or(|edited| edited.contains_key(&row))
            && self.only.as_ref().is_none_or(|only| only.binary_search(&row).is_ok())
    }
}
