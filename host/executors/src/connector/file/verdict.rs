//! Whether every record failed. A command that is run again gives the same answer.

use std::collections::{BTreeMap, BTreeSet};

use remand::{Filter, Status};

use super::checkpoint::{Checkpoint, Load};
use crate::delivery::Job;
use crate::error::Result;

/// The files of a command, each under the run that loaded it. A run fails if none of its files had a
/// record that was written.
#[derive(Default)]
pub(super) struct Verdict {
    /// With one of the files that failed.
    failing: BTreeMap<String, String>,
    writing: BTreeSet<String>,
}

impl Verdict {
    /// Takes a file that this run has read `records` of.
    pub(super) fn loaded(&mut self, file: &str, load: &Load, records: u64) {
        if load.first_written.is_some() {
            self.writing.insert(load.run.clone());
        } else if records > 0 {
            self.failing.insert(load.run.clone(), file.to_owned());
        }
    }

    /// Takes a file that an earlier run has finished. Its failure stands until its rows are seen to.
    pub(super) fn passed_over(
        &mut self,
        file: &str,
        Checkpoint { load, place, .. }: &Checkpoint,
        Job { errors, table, .. }: &Job<'_>,
    ) -> Result<()> {
        let stands = || -> Result<bool> {
            let open =
                Filter::new().table(table.name()).status(Status::Open).source(file).newest_first();
            let newest = errors.rows(&open).next().transpose()?;
            Ok(newest.is_some_and(|row| load.has_row(&row)))
        };
        if load.first_written.is_some() || stands()? {
            self.loaded(file, load, place.records);
        }
        Ok(())
    }

    /// A file of a run in which every record failed, and that run.
    pub(super) fn failure(&self) -> Option<(&str, &str)> {
        let mut failing = self.failing.iter().map(|(run, file)| (file.as_str(), run.as_str()));
        failing.rfind(|(_, run)| !self.writing.contains(*run))
    }
}
