//! What the sink knows of a table's earlier jobs, and the store may not.

use std::collections::HashMap;

use remand::{Filter, Row};

use super::receipts::Receipts;
use crate::deliver::Delivery;
use crate::error::Result;
use crate::finder::Skip;
use crate::load::Checkpoint;
use crate::sink::Mode;

pub(super) struct History {
    /// With the followups of loads too.
    receipts: Receipts,
    /// The checkpoint of each file's load.
    loads: HashMap<String, Result<Checkpoint>>,
}

impl History {
    pub(super) fn read(delivery: &mut Delivery<'_>, mut receipts: Receipts) -> Result<History> {
        let prefix = Checkpoint::key_prefix(delivery.table.name());
        let saved = delivery.with_sink(|sink| sink.saved_under(&prefix))?;
        let loads = saved.iter().filter_map(|(key, saved)| {
            let file = key.strip_prefix(&prefix)?;
            Some((file.to_owned(), Checkpoint::read(saved, file)))
        });
        let loads: HashMap<_, _> = loads.collect();
        let followups = || loads.values().flatten().map(|load| &load.followup);
        receipts.followup.outdated.extend(followups().flat_map(|it| it.outdated.iter()));
        receipts.followup.repaired.extend(followups().flat_map(|it| it.repaired.iter()));
        Ok(History { receipts, loads })
    }

    /// Tells the store what it has missed. Returns how many of the `open` rows were sent before.
    pub(super) fn catch_up(
        &self,
        delivery: &Delivery<'_>,
        open: &Filter,
        mode: Mode,
    ) -> Result<u64> {
        let (errors, mut changes, mut sent) =
            (delivery.engine.errors(), delivery.table.replay(), 0);
        if !self.receipts.sent.is_empty() || !self.receipts.followup.repaired.is_empty() {
            for row in errors.rows(open) {
                let row = row?;
                if self.is_in_sink(&row) {
                    changes.succeeded(row.id);
                    sent += 1;
                }
            }
        }
        if mode == Mode::Write {
            changes.commit()?;
            self.receipts.followup.dismiss_outdated(&errors)?;
        }
        Ok(sent)
    }

    /// Whether the row is open only because its store has missed what a commit made of it.
    pub(super) fn settles(&self, row: &Row) -> bool {
        self.is_in_sink(row) || self.receipts.followup.outdated.has_row(row.id)
    }

    fn is_in_sink(&self, row: &Row) -> bool {
        self.receipts.has(row) || self.receipts.followup.repaired.has_row(row.id)
    }

    /// Refuses a row that its file's load may still send.
    pub(super) fn check_load(&self, row: &Row) -> std::result::Result<(), Skip> {
        match row.source.as_ref().and_then(|source| self.loads.get_key_value(source)) {
            Some((file, Ok(load))) if load.will_read_again(row) => {
                Err(format!("the load of {file} is unfinished and will read them again; run it"))
            }
            Some((_, Err(unreadable))) => Err(unreadable.to_string()),
            _ => Ok(()),
        }
    }
}
