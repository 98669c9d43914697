//! Whether every record failed. A command that is run again gives the same answer.

use std::collections::{BTreeMap, BTreeSet};

use remand::{Filter, Status};

use super::checkpoint::{Checkpoint, Load};
use crate::delivery::Job;
use crate::error::{Error, Result};

/// The files of a command, each under the run that loaded it. A run fails if none of its files had a
/// record that was written.
#[derive(Default)]
pub(super) struct Verdict {
    /// With one of the files that failed.
    failing: BTreeMap<String, String>,
    writing: BTreeSet<String>,
    /// The last file, and its line, if its first record looks like a header.
    pub(super) second_header: Option<(String, u64)>,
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

    /// `this_run` is the command that asks.
    pub(super) fn judge(&self, this_run: &str) -> Result<()> {
        let failed = self.failing.iter().rfind(|(run, _)| !self.writing.contains(*run));
        Err(Error::Verdict(match (failed, &self.second_header) {
            (None, _) => return Ok(()),
            (Some((run, file)), _) if run != this_run => format!(
                "every record failed when {file} was loaded; replay or dismiss its rows, or load it \
                 again with --force"
            ),
            (_, Some((file, line))) => format!(
                "{file}: line {line} looks like a second header row, and no record fits the first; \
                 if the columns' names are on it, set skip_rows = {}, or else skip it with header_rows = 2, and load the file again with --force",
                line - 1
            ),
            _ => "every record failed; does the config describe this file? `remand errors causes` shows why".into(),
        }))
    }
}
