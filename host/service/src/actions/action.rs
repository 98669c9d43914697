//! What can be asked of rows. Its JSON is stored, in the store and in the fleet's table.

use std::fmt;

use remand::Status::{self, Dismissed, Open, Repaired, Resolved, Waiting};
use remand_executors::{Fix, Op};
use serde::{Deserialize, Serialize};

pub(crate) const ANY_STATUS: [Status; 5] = [Open, Waiting, Repaired, Resolved, Dismissed];
const WITHHELD: &str = "(withheld)";

/// What is done to each of some rows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
pub enum Action {
    /// Open rows are sent again.
    Replay(Resend),
    /// Open and waiting rows are given up.
    Dismiss {
        /// Why.
        reason: String,
    },
    /// Dismissed rows become open.
    Reopen {},
    /// Waiting rows become due. Each still waits for the earlier ones of its key.
    Retry {},
    /// Rows are removed for good; waiting ones only if they are selected by that status.
    Purge {},
}

/// How rows are sent again. A worker refuses what it does not know, rather than do something else.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Resend {
    /// Changes to make to each record.
    pub fixes: Vec<Fix>,
    /// A whole record, in place of that of the only row.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record: Option<String>,
    /// Whether the records came from a corrected export.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub edited: bool,
    /// As in [`ReplayOptions`](crate::ReplayOptions).
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keep_existing: bool,
    /// Likewise.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub resend: bool,
}

impl Action {
    /// Of the rows that it can change, if those with the `selected` status are asked for.
    pub(super) fn statuses(&self, selected: Option<Status>) -> &'static [Status] {
        match self {
            Action::Replay(_) => &[Open],
            Action::Dismiss { .. } => &[Open, Waiting],
            Action::Reopen {} => &[Dismissed],
            Action::Retry {} => &[Waiting],
            Action::Purge {} if selected == Some(Waiting) => &[Waiting],
            Action::Purge {} => &[Open, Repaired, Resolved, Dismissed],
        }
    }

    /// As a store's history keeps it. That outlasts a purge, so it holds no record, and no value of
    /// a private table.
    pub(super) fn for_history(mut self, is_private: bool) -> Action {
        if let Action::Replay(Resend { fixes, record, .. }) = &mut self {
            record.iter_mut().for_each(|record| *record = WITHHELD.into());
            for Fix { op, .. } in fixes.iter_mut().filter(|_| is_private) {
                match op {
                    Op::Set { value } => *value = WITHHELD.into(),
                    Op::Replace { pattern, with } => {
                        (*pattern, *with) = (WITHHELD.into(), WITHHELD.into())
                    }
                    _ => {}
                }
            }
        }
        self
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Action::Replay(Resend { fixes, record, edited, .. }) => {
                f.write_str(if *edited || record.is_some() {
                    "replay, corrected"
                } else {
                    "replay"
                })?;
                fixes.iter().try_for_each(|fix| write!(f, "; {fix}"))
            }
            Action::Dismiss { reason } => write!(f, "dismiss: {reason}"),
            Action::Reopen {} => f.write_str("reopen"),
            Action::Retry {} => f.write_str("send now"),
            Action::Purge {} => f.write_str("purge"),
        }
    }
}
