//! What a replay tells its user.

use std::collections::BTreeMap;

use remand::FieldChange;
use serde::{Serialize, Serializer};
use serde_json::json;

use super::options::ReplayOptions;
use crate::delivery::{Batch, Disposition, Skip};
use crate::error::Error;

const CHANGES_SHOWN: usize = 5;

/// How a replay went. `replayed = resolved + failed + waiting`.
#[derive(Debug, Default, Serialize)]
pub struct Replayed {
    /// Rows that were sent again.
    pub replayed: u64,
    /// Those now in the sink.
    pub resolved: u64,
    /// Those that failed again.
    pub failed: u64,
    /// Those that were parked.
    pub waiting: u64,
    /// Rows that could not be sent.
    pub skipped: u64,
    /// Rows of an upsert without `version` that resolved records have replaced, although they may
    /// have been newer.
    pub replaced: u64,
    /// Open rows whose records were in the sink already, and that were resolved without sending them.
    pub sent_before: u64,
    /// Rows that were dismissed, because a later record of their key was written.
    pub outdated: u64,
    /// How many failed with each code and first bad column.
    #[serde(serialize_with = "failures")]
    pub failed_because: BTreeMap<(String, Option<String>), FailedAgain>,
    /// How many were skipped for each reason.
    #[serde(serialize_with = "reasons")]
    pub skipped_because: BTreeMap<String, u64>,
    /// Why it stopped early, if it did.
    #[serde(skip)]
    pub stopped: Option<Error>,
    /// The first few different changes that fixes or cells made.
    pub edits: Vec<FieldChange>,
    /// Whether it has met a redacted row, after which it quotes no record.
    #[serde(skip)]
    pub(super) is_private: bool,
}

/// The rows that failed again in one way.
#[derive(Debug, Default)]
pub struct FailedAgain {
    /// How many.
    pub rows: u64,
    /// The message of the first, unless the table is private.
    pub example: Option<String>,
}

fn failures<S: Serializer>(
    failures: &BTreeMap<(String, Option<String>), FailedAgain>,
    to: S,
) -> Result<S::Ok, S::Error> {
    to.collect_seq(
        failures
            .iter()
            .map(|((code, column), FailedAgain { rows, example })| {
 json!({ "code": code, "column": column, "rows": rows, "example": example })
 }),
    )
}

/// As a list: the wording may change, so it makes no key.
fn reasons<S: Serializer>(reasons: &BTreeMap<String, u64>, to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(reasons.iter().map(|(why, rows)| json!({ "reason": why, "rows": rows })))
}

impl Replayed {
    pub(super) fn skip(&mut self, why: Skip) {
        self.skip_many(1, why);
    }

    /// Counts rows that could not be sent.
    pub fn skip_many(&mut self, rows: u64, why: String) {
        self.skipped += rows;
        *self.skipped_because.entry(why).or_default() += rows;
    }

    pub(super) fn count_failures(&mut self, batch: &Batch) {
        use Disposition::{Dropped, Escalated, Recorded};
        let has_failed =
            |at: &usize| matches!(batch.dispositions[*at], Dropped | Recorded(_) | Escalated);
        for at in (0..batch.len()).filter(has_failed) {
            let Some((code, column)) = batch.kind_of_failure(at) else { continue };
            let kind = (code.to_owned(), column.map(str::to_owned));
            let failed = self.failed_because.entry(kind).or_default();
            if failed.rows == 0 && !self.is_private {
                failed.example = batch.message(at).map(str::to_owned);
            }
            failed.rows += 1;
        }
    }

    pub(super) fn note_changes(&mut self, changes: Vec<FieldChange>) {
        for change in changes {
            if self.edits.len() < CHANGES_SHOWN && !self.is_private && !self.edits.contains(&change)
            {
                self.edits.push(change);
            }
        }
    }

    /// Counts the corrections that met no row.
    pub(super) fn with_unused(mut self, options: &ReplayOptions) -> Replayed {
        if self.stopped.is_none() && options.limit.is_none() {
            for _ in options.edited.iter().flatten() {
                self.skip("they are not among the open rows that were chosen".into());
            }
        }
        self
    }
}
