//! Error rows that a load has committed and the store does not have, as after a backup was restored.

use std::collections::HashMap;
use std::sync::Arc;

use remand::{Attempts, Class, Failure, Filter, Outcome, RowId};
use remand_formats::HeldRecords;

use super::checkpoint::Checkpoint;
use super::input::InputFile;
use crate::delivery::{Batch, Followup, Job, Provenance, Set, check_shutdown, key_hash};
use crate::error::Result;

pub(super) struct LostRows {
    /// The lines that the checkpoint lists, and the store has no row for.
    lines: Set,
    /// The lines that have rows.
    kept: Set,
    /// Before this line, only decoding a record again can tell whether it failed.
    unlisted_before: u64,
}

impl LostRows {
    pub(super) fn find(job: &mut Job<'_>, file: &str, last: &Checkpoint) -> Result<Self> {
        let rows = job.errors.rows(&Filter::new().table(job.table.name()).source(file));
        let line = |row: remand::Row| row.line.filter(|_| last.load.has_row(&row)).map(u128::from);
        let kept: Set =
            rows.filter_map(|row| row.map(line).transpose()).collect::<Result<_, _>>()?;

        let lines = last.recorded_lines(job, file)?;
        let lines = lines.iter().filter(|line| !kept.contains(*line)).collect();
        let unlisted_before =
            last.load.recorded.as_ref().map_or(last.place.line, |it| it.since_line);
        Ok(LostRows { lines, kept, unlisted_before })
    }

    /// What [`recover`](Self::recover) cannot promise.
    pub(super) fn caveat(&self) -> Option<String> {
        let line = Some(self.unlisted_before).filter(|line| *line > 0)?;
        Some(format!(
            "its checkpoint does not list the lines that failed before line {line}, so of those only \
             the ones that today's config rejects were found; a replay may have sent them already"
        ))
    }

    pub(super) fn listed(&self) -> u64 {
        self.lines.len() as u64
    }

    /// What to tell the user, if any row is or may be lost.
    pub(super) fn problem(&self) -> Option<String> {
        let rows = match (self.lines.len(), self.unlisted_before) {
            (0, 0) => return None,
            (count, 0) => format!("lacks {count} of its error rows"),
            _ => "may lack some of its error rows".to_owned(),
        };
        Some(format!("the store {rows}, so it may be an older backup or another store"))
    }

    /// Puts the records to the policy again, and returns how many rows that made. The sink is not
    /// touched, since a replay knows which of them it has had in the meantime.
    pub(super) fn recover(
        &self,
        job: &Job<'_>,
        file: &InputFile,
        from: &Arc<Provenance>,
        end: u64,
    ) -> Result<u64> {
        let (mut records, columns) =
            (file.open(&job.section.format)?.records, job.section.versioned_key());
        let (mut made, mut by_key, mut outdated) = (0, HashMap::<_, Vec<_>>::new(), Vec::new());
        let key = |record: &[u8]| {
            let key = (!columns.is_empty()).then(|| from.decoder.key(record, &columns));
            key.flatten().map(|key| key_hash(&key))
        };
        while let Some(record) = records.read().map_err(|cause| file.unreadable(cause))?
            && record.line < end
        {
            check_shutdown(job.engine)?;
            if self.kept.contains(record.line) {
                continue;
            }
            let is_listed = self.lines.contains(record.line);
            let is_suspect = record.line < self.unlisted_before && !record.is_blank();
            if !is_listed && !is_suspect && by_key.is_empty() {
                continue;
            }
            let mut held = HeldRecords::default();
            held.push(&record);
            let decode = remand_formats::Batch::decoding(Arc::clone(&from.decoder), held);
            let batch = Batch::of(from, decode(), [record.line]);
            let failure = match batch.failure(0) {
                Some(failure) if is_listed || is_suspect => failure,
                Some(_) => continue,
                None if is_listed => batch.describe(0, unknown_cause()),
                None => {
                    outdated.extend(key(record.bytes).and_then(|key| by_key.remove(&key)));
                    continue;
                }
            };
            if let Some(row) = record_again(job, failure)? {
                made += 1;
                key(record.bytes)
                    .into_iter()
                    .for_each(|key| by_key.entry(key).or_default().push(row));
            }
        }
        let outdated = outdated.into_iter().flatten().collect();
        Followup { outdated, ..Followup::default() }.dismiss_outdated(&job.errors)?;
        Ok(made)
    }
}

/// There is nothing to retry, so a policy that asks for that runs out of attempts.
fn record_again(job: &Job<'_>, failure: Failure<'_>) -> Result<Option<RowId>> {
    let (failure, mut attempts) = (job.sign(failure), Attempts::new());
    loop {
        match job.table.handle(&failure, &mut attempts)? {
            Outcome::Retry(_) => {}
            Outcome::Dropped => return Ok(None),
            Outcome::Recorded(row) => return Ok(Some(row)),
            Outcome::Escalated(escalation) => return Ok(Some(escalation.row())),
        }
    }
}

/// The sink refused it, or the config has been mended since.
fn unknown_cause() -> Failure<'static> {
    let message = "it was not written, and the row that said why is lost; a replay tries it again";
    Failure::new(Class::Data, "load.recovered", message).stage("sink")
}
