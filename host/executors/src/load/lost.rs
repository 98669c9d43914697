//! Error rows that a load has committed and the store does not have, as after a backup was restored.

use std::sync::Arc;

use remand::{Attempts, Class, Failure, Filter, Outcome};

use super::checkpoint::{Checkpoint, damaged};
use crate::batch::{Batch, Provenance};
use crate::deliver::{Delivery, check_shutdown};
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
        let rows = delivery.engine.errors().rows(&Filter::new().table(&table).source(file));
        let line = |row: remand::Row| row.line.filter(|_| last.load.has_row(&row)).map(u128::from);
        let kept: Set = rows
            .filter_map(|row| row.map(line).transpose())
            .collect::<std::result::Result<_, _>>()?;

        let Some(recorded) = &last.load.recorded else {
            return Ok(LostRows { lines: Set::default(), kept, unlisted_before: last.place.line });
        };
        let mut lines: Vec<u128> = recorded.lines.iter().collect();
        for page in 0..recorded.pages {
            let saved =
                delivery.with_sink(|sink| sink.saved(&Checkpoint::page_key(&table, file, page)))?;
            let page = saved.and_then(|saved| Set::try_from(saved.checkpoint).ok());
            lines.extend(page.ok_or_else(|| damaged(file))?.iter());
        }
        let lines = lines.into_iter().filter(|line| !kept.contains(*line)).collect();
        Ok(LostRows { lines, kept, unlisted_before: recorded.since_line })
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
        end: u64,
    ) -> Result<u64> {
        let mut records = file.open(&from.decoder.settings)?.records;
        let mut made = 0;
        while let Some(record) = records.next().map_err(|cause| file.unreadable(cause))?
            && record.line < end
        {
            let is_listed = self.lines.contains(record.line);
            let is_suspect = record.line < self.unlisted_before && !record.is_blank();
            if !is_listed && (!is_suspect || self.kept.contains(record.line)) {
                continue;
            }
            check_shutdown(delivery.engine)?;
            let mut batch = Batch::new(Arc::clone(from));
            batch.push_split(&record);
            let failure = match batch.rejection(0) {
                Some((failure, _)) => failure,
                None if is_listed => batch.describe(0, unknown_cause(), std::iter::empty()),
                None => continue,
            };
            let (failure, mut attempts) = (delivery.sign(failure), Attempts::new());
            made += loop {
                match delivery.table.handle(&failure, &mut attempts)? {
                    Outcome::Retry(_) => {}
                    Outcome::Dropped => break 0,
                    Outcome::Recorded(_) | Outcome::Escalated(_) => break 1,
                }
            };
        }
        Ok(made)
    }
}

/// The sink refused it, or the config has been mended since.
fn unknown_cause() -> Failure<'static> {
    let message = "it was not written, and the row that said why is lost; a replay tries it again";
    Failure::new(Class::Data, "load.recovered", message).stage("sink")
}
