//! The way out of the waiting rows.

use std::time::{Duration, Instant};

use super::Parking;
use crate::error::Result;
use crate::error_table::decode_rows;
use crate::store::Change;
use crate::{Filter, Row, Status};

const REPORT_EVERY: Duration = Duration::from_secs(1);

impl Parking {
    /// How long it is until [`due`](Self::due) has rows, or `None` if none waits. An operator can make
    /// a row due sooner, so ask again at least once a second. That also keeps the metrics current.
    pub fn next_due(&mut self) -> Result<Option<Duration>> {
        self.report()?;
        if self.waiting() == 0 {
            return Ok(None);
        }
        let delay = self.table.0.services.writer()?.next_due(self.table.name())?;
        Ok(delay.map(|delay| delay.max(self.pace.delay(self.per_second(), Instant::now()))))
    }

    /// Whether a row's time has come, even if `retry.due_per_second` still keeps it back.
    #[doc(hidden)]
    pub fn has_due(&self) -> Result<bool> {
        let writer = self.table.0.services.writer()?;
        Ok(self.waiting() > 0 && writer.next_due(self.table.name())? == Some(Duration::ZERO))
    }

    /// Up to `max` of the rows whose time has come, within `retry.due_per_second` and about 8 MiB.
    /// Send them in this order, each only if it [is next](Self::is_next), with [`Attempts::of`] it.
    /// [`commit`](Self::commit) before you ask for more.
    ///
    /// [`Attempts::of`]: crate::Attempts::of
    pub fn due(&mut self, max: usize) -> Result<Vec<Row>> {
        let (per_second, now) = (self.per_second(), Instant::now());
        let writer = self.table.0.services.writer()?;
        let rows = writer.due(self.table.name(), max.min(self.pace.allowed(per_second, now)))?;
        let rows = decode_rows(&rows, &writer.dir().path)?;
        self.pace.spend(rows.len(), per_second, now);
        Ok(rows)
    }

    /// Whether a due row has its turn: the one before it has succeeded, or has been given up. If not,
    /// leave it, and it comes again.
    pub fn is_next(&self, row: &Row) -> bool {
        let has_left = |change: &Change| !matches!(change, Change::Park { .. });
        row.behind.is_none_or(|before| self.of_waiting.get(&before).is_some_and(has_left))
    }

    fn per_second(&self) -> f64 {
        self.table.0.active.load().rules.parking.due_per_second
    }

    /// A table that has nothing to do with parking gets no series.
    fn report(&mut self) -> Result<()> {
        let is_time = match self.last_report {
            Some(last) => last.elapsed() >= REPORT_EVERY,
            None => self.waiting() > 0 || self.table.0.active.load().rules.parking.key.is_some(),
        };
        if is_time {
            self.last_report = Some(Instant::now());
            let waiting = Filter::new().table(self.table.name()).status(Status::Waiting);
            let summary = self.own_rows()?.summary(&waiting)?;
            let oldest = summary.tables.first().and_then(|table| table.oldest_waiting);
            let age = oldest.and_then(|id| id.time().elapsed().ok()).unwrap_or_default();
            self.table.0.desk.telemetry.waiting(summary.rows, age);
        }
        Ok(())
    }
}
