//! What became of each file.

use serde::{Deserialize, Serialize};

use crate::delivery::Counts;

/// One of a command's files.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FileResult {
    /// As error rows name it.
    pub file: String,
    /// What became of it.
    pub outcome: FileOutcome,
    /// Of the records that this command read.
    #[serde(flatten)]
    pub totals: Totals,
    /// Why it failed.
    pub error: Option<String>,
}

/// What became of a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileOutcome {
    /// It was read to its end.
    Loaded,
    /// An earlier command had done that.
    AlreadyLoaded,
    /// It was passed over, as another name had the same bytes.
    Repeat,
    /// It was refused, or its load stopped.
    Failed,
    /// The command stopped before it.
    NotReached,
}

/// The main ones of the [`Counts`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "they are those of `Counts`")]
pub struct Totals {
    pub read: u64,
    pub written: u64,
    pub recorded: u64,
    pub dropped: u64,
}

impl Totals {
    /// What has been added since `before`.
    pub fn between(before: &Counts, after: &Counts) -> Totals {
        Totals {
            read: after.read - before.read,
            written: after.written - before.written,
            recorded: after.recorded - before.recorded,
            dropped: after.dropped - before.dropped,
        }
    }
}
