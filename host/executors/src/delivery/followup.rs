//! What a commit makes true of error rows.
//!
//! The sink and the error table cannot commit together, and a row must not say what has not
//! happened. So these rows change after the commit, and a checkpoint that lists them lets the next
//! run do it if this one dies first.

use remand::{ErrorTable, Table};
use serde::{Deserialize, Serialize};

use super::set::Set;
use crate::error::Result;

/// The note on a row that a later load has taken the place of.
pub(crate) const LOADED_AGAIN: &str = "its file was loaded again";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Followup {
    /// The originals of records that were written after edits.
    #[serde(skip_serializing_if = "Set::is_empty")]
    pub(crate) repaired: Set,
    /// Rows that a replay would put over a later record of their key.
    #[serde(skip_serializing_if = "Set::is_empty")]
    pub(crate) outdated: Set,
    /// Rows of the load that an all-or-nothing file has taken the place of.
    #[serde(skip_serializing_if = "Set::is_empty")]
    pub(crate) superseded: Set,
    /// Waiting rows of which the sink no longer has a copy, and that are to be open.
    #[serde(skip_serializing_if = "Set::is_empty")]
    pub(crate) given_up: Set,
}

impl Followup {
    pub(super) fn add(&mut self, earlier: &Followup) {
        self.repaired.extend(earlier.repaired.iter());
        self.outdated.extend(earlier.outdated.iter());
    }

    /// Returns how many rows it dismissed. To do it twice does no harm.
    pub(crate) fn apply(&self, table: &Table, errors: &ErrorTable) -> Result<u64> {
        if !self.repaired.is_empty() {
            table.confirm_repairs(self.repaired.rows())?;
        }
        errors.unpark(self.given_up.rows())?;
        errors.dismiss(self.superseded.rows(), LOADED_AGAIN)?;
        self.dismiss_outdated(errors)
    }

    pub(crate) fn dismiss_outdated(&self, errors: &ErrorTable) -> Result<u64> {
        Ok(errors.dismiss(self.outdated.rows(), "a later record of its key was written")?)
    }
}
