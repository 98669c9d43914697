//! Error rows that a load has committed and the store does not have, as after a backup was restored.

use std::collections::HashMap;
use std::sync::Arc;

use remand::{Attempts, Class, Failure, Filter, Outcome, RowId};

use super::checkpoint::Checkpoint;
use crate::batch::{Batch, Provenance};
use crate::deliver::{Delivery, Followup, check_shutdown, key_hash};
use crate::error::Result;
use crate::input_file::InputFile;
use crate::set::Set;

pub(super) struct LostRows {
    /// The lines that the checkpoint lists, and the store has no row for.
    lines: Set,
    /// The lines that have rows.
    kept: Set,
    /// Before this line, only decoding a record again can tell whether it failed.
    unlisted_before: u64,
}

impl LostRows {
    pub(super) fn find(delivery: &mut Delivery<'_>, file: &str, last: &Checkpoint) -> Result<Self> {
        let table = delivery.table.name().to_owned();
        let rows = delivery.errors.rows(&Filter::new().table(&table).source(file));
        let line = |row: remand::Row| row.line.filter(|_| last.load.has_row(&row)).map(u128::from);
        let kept: Set = rows
            .filter_map(|row| row.map(line).transpose())
            .collect::<std::result::Result<_, _>>()?;

        let lines = last.recorded_lines(delivery, file)?;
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
        Some(format!("the store {rows}, as if it were a backup from before them or another store"))
    }

    /// Puts the records to the policy again, and returns how many rows that made. The sink is not
    /// touched, since a replay knows which of them it has had in the meantime.
    pub(super) fn recover(
        &self,
        delivery: &Delivery<'_>,
        file: &InputFile,
        from: &Arc<Provenance>,
        (end, key_columns): (u64, &[String]),
    ) -> Result<u64> {
        let mut records = file.open(&from.decoder.settings)?.records;
        let (mut made, mut by_key, mut outdated) = (0, HashMap::<_, Vec<_>>::new(), Vec::new());
        let key = |record: &[u8]| {
            let key = (!key_columns.is_empty()).then(|| from.decoder.key(record, &[], key_columns));
            key.flatten().map(|key| key_hash(&key))
        };
        while let Some(record) = records.next().map_err(|cause| file.unreadable(cause))?
            && record.line < end
        {
            check_shutdown(delivery.engine)?;
            if self.kept.contains(record.line) {
                continue;
            }
            let is_listed = self.lines.contains(record.line);
            let is_suspect = record.line < self.unlisted_before && !record.is_blank();
            if !is_listed && !is_suspect && by_key.is_empty() {
                continue;
            }
            let mut batch = Batch::new(Arc::clone(from));
            batch.push_split(&record);
            let failure = match batch.rejection(0) {
                Some((failure, _)) if is_listed || is_suspect => failure,
                Some(_) => continue,
                None if is_listed => batch.describe(0, unknown_cause(), std::iter::empty()),
                None => {
                    outdated.extend(key(record.bytes).and_then(|key| by_key.remove(&key)));
                    continue;
                }
            };
            if let Some(row) = record_again(delivery, failure)? {
                made += 1;
                key(record.bytes)
                    .into_iter()
                    .for_each(|key| by_key.entry(key).or_default().push(row));
            }
        }
        let outdated = outdated.into_iter().flatten().collect();
        Followup { outdated, ..Followup::default() }.dismiss_outdated(&delivery.errors)?;
        Ok(made)
    }
}

/// There is nothing to retry, so a policy that asks for that runs out of attempts.
fn record_again(delivery: &Delivery<'_>, failure: Failure<'_>) -> Result<Option<RowId>> {
    let (failure, mut attempts) = (delivery.sign(failure), Attempts::new());
    loop {
        match delivery.table.handle(&failure, &mut attempts)? {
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
