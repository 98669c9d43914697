//! A candidate beside today's policy, on the failures that were stored.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use remand::{FieldChange, Policy, Row, RowId, Trial};
use remand_executors::Selection;
use serde::Serialize;

use super::candidate::{Candidate, conclusive};
use crate::error::Result;
use crate::reading::Order;
use crate::service::Service;
use crate::text::place;

const EXAMPLES: usize = 3;

/// Which stored failures a candidate would decide differently.
#[derive(Debug, Default, Serialize)]
pub struct Diff {
    /// The rows that both policies were asked about.
    pub compared: u64,
    /// Those on which they disagree.
    pub changed: u64,
    /// Rows whose payload was cut or redacted, so that both policies saw less than there was.
    pub incomplete: u64,
    /// The disagreements, the commonest first.
    pub changes: Vec<Change>,
}

/// The failures with one code on which the policies disagree in one way.
#[derive(Debug, Serialize)]
pub struct Change {
    /// Today's decision, in a few words.
    pub from: String,
    /// The candidate's.
    pub to: String,
    /// The failures' code.
    pub code: String,
    /// How many there are.
    pub count: u64,
    /// The first few.
    pub examples: Vec<Example>,
}

/// A row that shows a [`Change`].
#[derive(Debug, Serialize)]
pub struct Example {
    /// Its id.
    pub id: RowId,
    /// Where its record came from.
    #[serde(rename = "where")]
    pub place: String,
    /// Its message.
    pub message: String,
    /// What the candidate would change in its record.
    pub edits: Vec<FieldChange>,
}

impl Service {
    /// Puts the table's matching rows to its policy and to `candidate`, under the same limits.
    pub fn diff_policy(
        &self,
        table: &str,
        candidate: &Candidate,
        selection: &Selection,
    ) -> Result<Diff> {
        let current = Policy::open(&self.config, table)?;
        let candidate = candidate.open(&self.config, table)?;

        let (mut diff, mut changes) = (Diff::default(), BTreeMap::new());
        let selection = Selection { table: Some(table.to_owned()), ..selection.clone() };
        for row in self.list(&selection, Order::Oldest)? {
            let row = row?;
            // It has only waited behind another.
            if row.attempts == 0 {
                continue;
            }
            let (before, after) = (decide(&current, &row)?, decide(&candidate, &row)?);
            diff.compared += 1;
            diff.incomplete += u64::from(row.truncated || row.redacted);
            if before.decision == after.decision {
                continue;
            }
            diff.changed += 1;
            let key = (before.effect(), after.effect(), row.code.clone());
            let (count, examples) = changes.entry(key).or_insert((0, Vec::new()));
            *count += 1;
            if examples.len() < EXAMPLES {
                examples.push(Example::new(row, &after));
            }
        }
        for ((from, to, code), (count, examples)) in changes {
            diff.changes.push(Change { from, to, code, count, examples });
        }
        diff.changes.sort_by_key(|change| Reverse(change.count));
        Ok(diff)
    }
}

impl Example {
    pub(super) fn new(row: Row, trial: &Trial) -> Example {
        let edits = trial.decision.iter().flat_map(|it| FieldChange::all(&row.failure(), it));
        Example { id: row.id, place: place(&row), edits: edits.collect(), message: row.message }
    }
}

/// Without its reason, which changes nothing that the host does.
pub(super) fn decide(policy: &Policy, row: &Row) -> Result<Trial> {
    let mut trial = conclusive(policy.trial(&row.failure(), &row.context()))?;
    trial.decision = trial.decision.map(|decision| decision.because(""));
    Ok(trial)
}
