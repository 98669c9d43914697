//! Clears away the rows of records that a load will read again, which a replay would send twice.

use remand::{Filter, Origin, Status};
use remand_terminal::counted;

use super::checkpoint::Attempt;
use super::options::Watcher;
use super::resume::Start;
use super::source::OpenFile;
use super::supersede::EarlierRows;
use crate::delivery::{Job, LOADED_AGAIN, Set};
use crate::error::Result;

/// Returns the rows that are to be dismissed only when the file commits.
pub(super) fn rows(
    job: &Job<'_>,
    OpenFile { file, from, content, .. }: &OpenFile,
    start: &Start,
    watcher: &mut dyn Watcher,
) -> Result<Set> {
    attempt(job, &file.name, &content.hash, start)?;
    if let Some((mark, line)) = start.rewind {
        job.table.rewind(mark, Some(Origin::line(&file.name, line)))?;
    }
    let Some((load, which)) = &start.supersedes else { return Ok(Set::default()) };
    let (superseded, open) = EarlierRows { job, file, load }.find(*which, from)?;
    let (now, at_commit) = match start.standing {
        Some(_) => (Set::default(), superseded),
        None => (superseded, Set::default()),
    };
    let dismissed = job.errors.dismiss(now.rows(), LOADED_AGAIN)?;

    let mut note = |note: String| watcher.note(&format!("{}: {note}", file.name));
    if dismissed > 0 {
        note(format!("dismissed {} of its last load", counted(dismissed, "open row")));
    } else if !at_commit.is_empty() {
        note(format!(
            "{} of its last load will be dismissed if this one succeeds",
            counted(at_commit.len(), "open row")
        ));
    } else if start.leaves_cut_record {
        note(format!(
            "line {} was loaded before it was whole, and is now loaded again; unless the policy \
             dropped its cut form, that is still in the sink, so remove it there",
            start.line
        ));
    }
    if open > 0 && start.is_fresh() {
        note(format!(
            "the last file under this name still has {}; dismiss those whose records are in this one",
            counted(open, "open row")
        ));
    }
    Ok(at_commit)
}

/// The same file makes its rows anew. Those of another are kept, but its bad records are not to be
/// sent without its sound ones.
pub(super) fn attempt(job: &Job<'_>, file: &str, hash: &str, start: &Start) -> Result<()> {
    let Some(Attempt { content, mark, line }) = &start.attempt else { return Ok(()) };
    if content == hash {
        job.table.rewind(*mark, Some(Origin::line(file, *line)))?;
        return Ok(());
    }
    let open = Filter::new().table(job.table.name()).source(file).status(Status::Open);
    let ids = job.errors.rows(&open.newest_first()).map(|row| row.map(|row| row.id));
    let own = ids.take_while(|id| !id.as_ref().is_ok_and(|id| mark.covers(*id)));
    let note = "its file was undone, and another has come under that name";
    job.errors.dismiss(own.collect::<Result<Vec<_>, _>>()?, note)?;
    Ok(())
}
