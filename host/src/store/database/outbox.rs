//! What a forwarding target does not have yet: the rows past a cursor, and a list of older rows
//! that have changed since.

use serde::{Deserialize, Serialize};

use super::read::STEP;
use super::{Database, OUTBOX, Transaction, read};
use crate::error::Result;
use crate::store::entry::encode;
use crate::store::{IdRange, Pack, Query};

const MAX_CHANGES: usize = 1024;

#[derive(Debug, Serialize, Deserialize)]
struct Posted {
    commit: u64,
    retracted: bool,
}

/// One delivery. Hand it back to [`Database::delivered`] once the target has it.
#[derive(Debug, Default)]
pub(crate) struct Outbox {
    pub(crate) rows: Pack,
    pub(crate) retracted: Vec<u128>,
    changed: Vec<u128>,
    cursor: u128,
    commit: u64,
}

impl Outbox {
    pub(crate) fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.changed.is_empty()
    }
}

impl Transaction {
    /// Notes a change. Rows past the cursor are noted too, as a delivery of them may be under way.
    pub(super) fn post(&mut self, id: u128, retracted: bool) {
        if self.meta.forwarded.is_some() {
            self.batch
                .insert((OUTBOX, id), &encode(&Posted { commit: self.meta.commits, retracted }));
        }
    }
}

impl Database {
    /// Turning it off forgets the cursor, so that turning it on again sends every row.
    pub(in crate::store) fn set_forwarding(&mut self, on: bool) -> Result<()> {
        if on == self.meta.forwarded.is_some() {
            return Ok(());
        }
        let mut transaction = self.begin();
        transaction.meta.forwarded = on.then_some(0);
        self.commit(transaction)
    }

    pub(in crate::store) fn outbox(&mut self) -> Result<Outbox> {
        let Some(cursor) = self.meta.forwarded else { return Ok(Outbox::default()) };
        // The target must never be ahead of our own disk.
        self.sync()?;
        let mut outbox = Outbox { cursor, commit: self.meta.commits, ..Outbox::default() };
        outbox.changed =
            self.kv.keys(OUTBOX, 0, cursor).take(MAX_CHANGES).collect::<Result<_>>()?;
        if outbox.changed.is_empty() {
            let (rows, rest) = self.page(&Query::default().within(IdRange::after(cursor)), STEP)?;
            outbox.rows = rows;
            outbox.cursor = if rest.is_empty() { self.meta.last_id } else { rest.first - 1 };
            outbox.changed = self.kv.keys(OUTBOX, cursor, outbox.cursor).collect::<Result<_>>()?;
        } else {
            self.read_changed(&mut outbox)?;
        }
        for &id in &outbox.changed {
            if read::<Posted>(&self.kv, &self.dir, (OUTBOX, id))?.retracted {
                outbox.retracted.push(id);
            }
        }
        Ok(outbox)
    }

    fn read_changed(&self, outbox: &mut Outbox) -> Result<()> {
        let mut wanted = outbox.changed.as_slice();
        while let Some(&first) = wanted.first().filter(|_| outbox.rows.bytes() < STEP) {
            let (pack, rest) =
                self.page(&Query::default().within(IdRange { first, last: outbox.cursor }), 1)?;
            for frame in
                pack.frames().flatten().filter(|frame| wanted.binary_search(&frame.id).is_ok())
            {
                outbox.rows.push(frame.id, frame.bytes);
            }
            wanted = &wanted[wanted.partition_point(|id| !rest.contains(*id))..];
        }
        outbox.changed.truncate(outbox.changed.len() - wanted.len());
        Ok(())
    }

    pub(in crate::store) fn delivered(&mut self, outbox: &Outbox) -> Result<()> {
        let mut transaction = self.begin();
        transaction.meta.forwarded = transaction.meta.forwarded.map(|_| outbox.cursor);
        for &id in &outbox.changed {
            // A row that changed again during the delivery goes out once more.
            if read::<Posted>(&self.kv, &self.dir, (OUTBOX, id))?.commit <= outbox.commit {
                self.kv.remove(&mut transaction.batch, (OUTBOX, id))?;
            }
        }
        self.commit(transaction)?;
        self.sync()
    }

    /// The ids that retention may remove.
    pub(super) fn expendable(&self) -> Result<IdRange> {
        let Some(last) = self.meta.forwarded else { return Ok(IdRange::default()) };
        let first_changed = self.kv.keys(OUTBOX, 0, last).next().transpose()?;
        Ok(first_changed.map_or(IdRange { first: 0, last }, IdRange::before))
    }

    pub(super) fn unforwarded(&self) -> Result<Option<u64>> {
        let Some(cursor) = self.meta.forwarded else { return Ok(None) };
        let (new, _) = self.count(&Query::default().within(IdRange::after(cursor)))?;
        Ok(Some(new.rows() + self.kv.keys(OUTBOX, 0, cursor).count() as u64))
    }
}
