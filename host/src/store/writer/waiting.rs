//! A writer's own waiting rows.

use std::time::Duration;

use super::{Wait, Writer};
use crate::error::Result;
use crate::store::{Entry, Pack, lock, now_millis};

impl Writer {
    /// Must come before any row of the store is made to wait.
    pub(crate) fn allow_waiting(&self) -> Result<()> {
        if self.can_park.get().is_none() {
            self.store().raise_format(|| lock::refuse_older_writers(self.store()))?;
            self.can_park.get_or_init(|| ());
        }
        Ok(())
    }

    /// Queues a waiting row, and returns its id.
    pub(crate) fn park(&self, mut entry: Entry<'_>) -> Result<(u128, Wait)> {
        let wall_lead_ms = self.clock.read(now_millis()).wall_lead_ms;
        entry.parked.iter_mut().for_each(|parked| parked.shift(wall_lead_ms.saturating_neg()));
        self.append(&entry)
    }

    pub(crate) fn waiting(&self, table: &str) -> u64 {
        self.presence.rows(table)
    }

    /// A row that waits in this line: its head, unless that is still queued.
    #[inline]
    pub(crate) fn holder(&self, line: u64) -> Result<Option<u128>> {
        if !self.presence.may_have(line) {
            return Ok(None);
        }
        self.shared.with_database(|database| {
            Ok(database
                .head_of(line)?
                .or_else(|| self.shared.queue.lock().lines.get(&line).copied()))
        })
    }

    pub(crate) fn next_due(&self, table: &str) -> Result<Option<Duration>> {
        self.store_queued_lines()?;
        self.shared.with_database(|database| database.next_due(table))
    }

    pub(crate) fn due(&self, table: &str, max: usize) -> Result<Pack> {
        self.store_queued_lines()?;
        self.shared.with_database(|database| database.due(table, max))
    }

    fn store_queued_lines(&self) -> Result<()> {
        let last = self.shared.queue.lock().lines.values().max().copied();
        self.wait_blocking(last.map_or(Wait::Nothing, Wait::Durable))
    }
}
