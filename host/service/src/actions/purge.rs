//! Removing rows from the store for good. The history names none of them.

use remand_executors::Selection;

use super::action::Action;
use super::deed::Deed;
use super::journal::Entry;
use super::outcome::Outcome;
use super::plan::Plan;
use crate::error::Result;
use crate::service::Service;

impl Service {
    /// Removes the selected rows, and returns how many.
    pub fn purge(&self, selection: &Selection, by: &str) -> Result<u64> {
        let purged = self.errors()?.purge(&selection.filter())?;
        Ok(self.log_purge(selection, by, purged).changed)
    }

    /// The store purges ranges, so each run of the plan's rows goes by itself.
    pub(super) fn purge_planned(&self, plan: &Plan, by: &str) -> Result<Outcome> {
        let (selection, mut selected, mut purged) = (plan.narrowed(), Vec::new(), 0);
        let statuses = plan.action.statuses(selection.status);
        self.for_each_id(&selection, statuses, usize::MAX, |id, _| selected.push(id))?;
        for run in selected.split(|id| plan.rows.binary_search(id).is_err()) {
            if let Some((first, last)) = run.first().zip(run.last()) {
                purged += self.errors()?.purge(&selection.within(*first, *last).filter())?;
            }
        }
        Ok(self.log_purge(&plan.selection, by, purged))
    }

    /// Afterwards, as a full disk has no room before.
    fn log_purge(&self, selection: &Selection, by: &str, rows: u64) -> Outcome {
        let (deed, outcome) = (Deed::new(by, selection, Action::Purge {}), Outcome::changed(rows));
        if let Err(error) = Entry::new(&self.store_path(), deed, false).finish(&outcome) {
            tracing::warn!(%error, "the purge is done, and is not in the history");
        }
        outcome
    }
}
