//! What the sink knows of a table's earlier jobs, and the store may not.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use remand::{ErrorTable, Filter, Row};

use super::receipts::{Receipts, has_receipt};
use crate::connector::file::Checkpoint;
use crate::delivery::{Job, LOADED_AGAIN, Mode, Set, Skip};
use crate::error::Result;

pub(super) struct History {
    /// With the followups of loads too.
    receipts: Receipts,
    /// The checkpoint of each file's load.
    loads: HashMap<String, Result<Checkpoint>>,
    /// Open rows that are not to be sent, and that a dry run cannot close.
    settled: Set,
    /// Rows whose messages a worker will read again.
    pub(super) uncommitted: Set,
}

impl History {
    pub(super) fn read(job: &mut Job<'_>, mut receipts: Receipts) -> Result<History> {
        let prefix = Checkpoint::key_prefix(job.table.name());
        let saved = job.with_sink(|sink| sink.saved_under(&prefix))?;
        let loads = saved.iter().filter_map(|(key, saved)| {
            let file = key.strip_prefix(&prefix)?;
            Some((file.to_owned(), Checkpoint::read(saved, file)))
        });
        let loads: HashMap<_, _> = loads.collect();
        let followups = || loads.values().flatten().map(|load| &load.followup);
        receipts.followup.outdated.extend(followups().flat_map(|it| it.outdated.iter()));
        receipts.followup.repaired.extend(followups().flat_map(|it| it.repaired.iter()));
        Ok(History { receipts, loads, settled: Set::default(), uncommitted: Set::default() })
    }

    /// Tells the store what it has missed. Returns how many of the `open` rows were sent before.
    pub(super) fn catch_up(
        &mut self,
        job: &mut Job<'_>,
        errors: &ErrorTable,
        open: &Filter,
    ) -> Result<u64> {
        let Receipts { sent, followup, .. } = &self.receipts;
        let (mut in_sink, mut overtaken, mut recorded) = (Vec::new(), Vec::new(), HashMap::new());
        for row in errors.rows(open) {
            let row = row?;
            if has_receipt(sent, &row) || followup.repaired.has_row(row.id) {
                in_sink.push(row.id);
            } else if let Some((file, Ok(load))) = self.load_of(&row) {
                let lines = match recorded.entry(file) {
                    Entry::Occupied(lines) => lines.into_mut(),
                    Entry::Vacant(place) => place.insert(load.recorded_lines(job, file)?),
                };
                overtaken.extend(load.has_overtaken(&row, lines).then_some(row.id));
            }
        }
        if job.mode == Mode::Write {
            let mut changes = job.table.replay();
            in_sink.iter().for_each(|row| changes.succeeded(*row));
            changes.commit()?;
            errors.dismiss(overtaken.iter().copied(), LOADED_AGAIN)?;
            followup.dismiss_outdated(errors)?;
        }
        let sent_before = (in_sink.len() + overtaken.len()) as u64;
        self.settled =
            in_sink.into_iter().chain(overtaken).chain(followup.outdated.rows()).collect();
        Ok(sent_before)
    }

    /// Dismisses the waiting rows that a killed load had not committed. It will read their records
    /// again, and until then they would hold their keys, and be sent before their turn.
    pub(super) fn dismiss_uncommitted(&self, job: &mut Job<'_>, waiting: &Filter) -> Result<()> {
        let unfinished =
            self.loads.iter().filter(|(_, load)| load.as_ref().is_ok_and(|it| !it.finished));
        for (file, _) in unfinished {
            // Read by itself, which waits for a commit that is still under way.
            let key = Checkpoint::key(job.table.name(), file);
            let Some(saved) = job.with_sink(|sink| sink.saved(&key))? else { continue };
            let (load, mut uncommitted) = (Checkpoint::read(&saved, file)?, Vec::new());
            for row in job.own_rows().rows(&waiting.clone().source(file)) {
                let row = row?;
                uncommitted.extend(load.will_read_again(&row).then_some(row.id));
            }
            job.own_rows().dismiss(uncommitted, "its load was cut short, and reads it again")?;
        }
        Ok(())
    }

    pub(super) fn settles(&self, row: &Row) -> bool {
        self.settled.has_row(row.id)
    }

    pub(super) fn doubts(&self, row: &Row) -> bool {
        has_receipt(&self.receipts.doubted, row)
    }

    fn load_of(&self, row: &Row) -> Option<(&String, &Result<Checkpoint>)> {
        self.loads.get_key_value(row.source.as_ref()?)
    }

    /// Refuses a row that its file's load or a worker may still send.
    pub(super) fn check_load(&self, row: &Row) -> Result<(), Skip> {
        match self.load_of(row) {
            _ if self.uncommitted.has_row(row.id) => {
                Err("the offset is not committed, so `consume` will read the message again; run it"
                    .into())
            }
            Some((file, Ok(load))) if load.will_read_again(row) => Err(format!(
                "the load of {file} is unfinished and will read the record again; run it"
            )),
            Some((_, Err(unreadable))) => Err(unreadable.to_string()),
            _ => Ok(()),
        }
    }
}
