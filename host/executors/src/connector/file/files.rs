//! One command's files, in order, and what a failure of one means for the rest.

use std::path::{Path, PathBuf};

use remand::EscalationKind;

use super::input::InputFile;
use super::options::{LoadOptions, Watcher};
use super::result::{FileOutcome, FileResult, Totals};
use super::run::Run;
use crate::delivery::{Job, TakeUpDue};
use crate::error::{Error, Result};
use crate::feed::{Feed, OnBadFile};

/// Gives each file its entry in `results`, and fails with the first error. `sink` is the file that the
/// sink writes.
pub(crate) fn load(
    job: &mut Job<'_>,
    files: &[PathBuf],
    sink: Option<&Path>,
    options: LoadOptions<'_>,
    watcher: &mut dyn Watcher,
    due: TakeUpDue<'_>,
    results: &mut Vec<FileResult>,
) -> Result<()> {
    let (section, mut run) = (job.section, Run::new(job, options, watcher, due)?);
    let (mut first_error, mut has_stopped) = (None, false);
    for path in files {
        let file = InputFile::check(path, sink).and_then(|()| InputFile::new(path, section));
        let name = file.as_ref().map_or_else(|_| path.display().to_string(), |it| it.name.clone());
        let before = run.job.counts;
        let ended = match has_stopped {
            true => Ok(FileOutcome::NotReached),
            false => file.and_then(|file| run.load_file(&file)),
        };
        results.push(FileResult {
            file: name,
            outcome: *ended.as_ref().unwrap_or(&FileOutcome::Failed),
            totals: Totals::between(&before, &run.job.counts),
            error: ended.as_ref().err().map(Error::to_string),
        });
        match ended {
            Err(error) if may_go_on(&section.feed, &error) => {
                first_error = first_error.or(Some(error))
            }
            // What stops the command decides its exit code.
            Err(error) => (first_error, has_stopped) = (Some(error), true),
            Ok(_) => {}
        }
    }
    let verdict = run.finish();
    first_error.map_or(verdict, Err)
}

/// Only for a fault of the file itself. A policy's escalation, the sink and the store stop all.
fn may_go_on(feed: &Feed, error: &Error) -> bool {
    let is_over_budget =
        error.escalation().is_some_and(|it| it.kind() == EscalationKind::OverBudget);
    let is_bad_file =
        matches!(error, Error::Mismatch(_) | Error::Unreadable(_) | Error::Verdict(_));
    feed.on_bad_file == OnBadFile::Continue
        && (is_bad_file || (is_over_budget && feed.all_or_nothing))
}
