//! The trace of a policy's edits. These types are part of the store's format.

use std::fmt;

use remand_abi::Decision;
use serde::{Deserialize, Serialize};

use crate::failure::Failure;
use crate::text::cut_str;

const MAX_VALUE: usize = 1024;

/// The edits with which a policy got a record through, or with which it waits.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Repair {
    /// The policy that made the last of them, as the config names it.
    pub policy: String,
    /// The SHA-256 of its module, in hex.
    pub policy_sha256: String,
    /// One for each field.
    pub edits: Vec<FieldChange>,
}

/// One field's raw value before and after an edit, each cut at 1 KiB. A redacted row has neither.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FieldChange {
    /// The field's name.
    pub field: String,
    /// `None` if it was null, or is not known because the failure did not name this field.
    pub before: Option<String>,
    /// `None` if it was made null.
    pub after: Option<String>,
}

impl FieldChange {
    /// A change of `field`.
    #[doc(hidden)]
    pub fn new(field: &str, before: Option<&str>, after: Option<&str>) -> FieldChange {
        let kept = |value: Option<&str>| value.map(|it| cut_str(it, MAX_VALUE).to_owned());
        FieldChange { field: field.to_owned(), before: kept(before), after: kept(after) }
    }

    /// What `decision` does to the record of `failure`.
    #[doc(hidden)]
    pub fn all(failure: &Failure<'_>, decision: &Decision) -> Vec<FieldChange> {
        let before =
            |field| failure.columns.iter().find(|it| it.name == field).map(|it| &*it.value);
        let edits = decision.edits().iter();
        edits.map(|it| FieldChange::new(it.field(), before(it.field()), it.value())).collect()
    }
}

/// Such as ``amount: `$12.00` → `12.00` ``.
impl fmt::Display for FieldChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let FieldChange { field, before, after } = self;
        match (before, after) {
            (Some(before), Some(after)) => write!(f, "{field}: `{before}` → `{after}`"),
            (Some(before), None) => write!(f, "{field}: `{before}` → null"),
            (None, Some(after)) => write!(f, "{field} → `{after}`"),
            (None, None) => write!(f, "{field} → null"),
        }
    }
}

impl Repair {
    /// A field that is edited again keeps its first value as `before`.
    pub(crate) fn add(&mut self, changes: Vec<FieldChange>) {
        for change in changes {
            match self.edits.iter_mut().find(|it| it.field == change.field) {
                Some(earlier) => earlier.after = change.after,
                None => self.edits.push(change),
            }
        }
    }

    pub(crate) fn withhold_values(&mut self) {
        self.edits.iter_mut().for_each(|edit| (edit.before, edit.after) = (None, None));
    }
}
