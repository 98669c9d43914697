//! What came of an action. Its JSON is stored, in the store and in the fleet's table.

use remand::FieldChange;
use remand_executors::Replayed;
use serde::{Deserialize, Serialize};

const EDITS_SHOWN: usize = 5;

/// What an action did, or in a preview would do.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    /// Rows that went through, or that were dismissed, reopened, made due or purged.
    pub changed: u64,
    /// Rows that failed again.
    pub failed: u64,
    /// Rows that were parked.
    pub waiting: u64,
    /// Rows that were left as they are.
    pub skipped: u64,
    /// As in [`Replayed`].
    pub replaced: u64,
    failed_because: Vec<Failed>,
    skipped_because: Vec<Skipped>,
    edits: Vec<FieldChange>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Failed {
    code: String,
    column: Option<String>,
    rows: u64,
    example: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Skipped {
    reason: String,
    rows: u64,
}

impl Outcome {
    pub(crate) fn changed(rows: u64) -> Outcome {
        Outcome { changed: rows, ..Outcome::default() }
    }

    pub(crate) fn of(report: &Replayed) -> Outcome {
        let failed = report.failed_because.iter().map(|((code, column), failed)| Failed {
            code: code.clone(),
            column: column.clone(),
            rows: failed.rows,
            example: failed.example.clone(),
        });
        let mut outcome = Outcome {
            failed: report.failed,
            waiting: report.waiting,
            replaced: report.replaced,
            failed_because: failed.collect(),
            edits: report.edits.clone(),
            ..Outcome::changed(report.resolved)
        };
        report.skipped_because.iter().for_each(|(reason, rows)| outcome.skip(*rows, reason));
        outcome.skip(report.sent_before, "an earlier load or replay has sent their records");
        outcome
    }

    /// Counts as skipped those of so many rows that it says nothing about.
    pub(crate) fn skip_the_rest(&mut self, rows: u64, reason: &str) {
        let counted = self.changed + self.failed + self.waiting + self.skipped;
        self.skip(rows.saturating_sub(counted), reason);
    }

    fn skip(&mut self, rows: u64, reason: &str) {
        self.skipped += rows;
        match self.skipped_because.iter_mut().find(|it| it.reason == reason) {
            Some(known) => known.rows += rows,
            None if rows == 0 => {}
            None => self.skipped_because.push(Skipped { reason: reason.to_owned(), rows }),
        }
    }

    /// For a run that was cut short, whose other rows are still to come.
    pub(crate) fn without_skips(self) -> Outcome {
        Outcome { skipped: 0, skipped_because: Vec::new(), ..self }
    }

    /// Without anything of a record, as a history outlasts a purge.
    pub(crate) fn for_history(&self) -> Outcome {
        let failed = self.failed_because.iter().map(|it| Failed { example: None, ..it.clone() });
        Outcome { failed_because: failed.collect(), edits: Vec::new(), ..self.clone() }
    }

    pub(crate) fn add(&mut self, other: Outcome) {
        self.changed += other.changed;
        self.failed += other.failed;
        self.waiting += other.waiting;
        self.replaced += other.replaced;
        other.skipped_because.iter().for_each(|it| self.skip(it.rows, &it.reason));
        for failed in other.failed_because {
            let is_alike = |it: &&mut Failed| it.code == failed.code && it.column == failed.column;
            match self.failed_because.iter_mut().find(is_alike) {
                Some(known) => known.rows += failed.rows,
                None => self.failed_because.push(failed),
            }
        }
        self.edits.extend(other.edits);
        self.edits.truncate(EDITS_SHOWN);
    }
}
