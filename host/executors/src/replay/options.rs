//! What the caller of a replay says.

use std::collections::HashMap;

use remand::{Filter, RowId};

use super::correction::Correction;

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
}

impl ReplayOptions {
    pub(super) fn is_chosen(&self, row: RowId) -> bool {
        self.edited.as_ref().is_none_or(|edited| edited.contains_key(&row))
    }
}
