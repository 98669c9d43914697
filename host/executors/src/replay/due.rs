//! Waiting rows whose time has come, on their way through the loop.
//!
//! They commit with receipts, as a replay's do. So a record is sent once, even if the process dies
//! before its row is resolved, or the store is restored from a backup.

use std::collections::HashSet;
use std::time::Duration;

use remand::{Filter, Row, Status};

use super::existing::pass_over_deleted;
use super::history::History;
use super::ledger::Ledger;
use super::reader::BATCH_SIZE;
use super::receipts::{Receipts, receipt};
use crate::delivery::{
    Batch, Job, Keeper, Progress, Readback, Record, Source, add_row, are_read_alike,
    check_shutdown, deliver, follows_partition,
};
use crate::error::{Error, Result};

/// An operator can make a row due, or dismiss it, at any time.
const LOOK_AGAIN: Duration = Duration::from_millis(50);

pub(crate) struct Due<'a> {
    readback: Readback<'a>,
    /// It is opened for the first due row, so that a job without any asks nothing more of its sink.
    ledger: Option<Ledger>,
    /// How many times a row has had its turn.
    pub(super) tried: u64,
    /// Rows whose records were in the sink already.
    pub(super) sent_before: u64,
}

impl<'a> Due<'a> {
    /// Closes the waiting rows that are not to be sent, before they can hold any key.
    pub(crate) fn start(job: &mut Job<'a>) -> Result<Due<'a>> {
        let readback = Readback::new(job.section, &job.errors);
        let mut due = Due { readback, ledger: None, tried: 0, sent_before: 0 };
        if job.parking.waiting() > 0 {
            let waiting = Filter::new().table(job.table.name()).status(Status::Waiting);
            let key = own_key(job)?;
            let (receipts, own) = Receipts::read(job, &key)?;
            let mut history = History::read(job, receipts)?;
            history.dismiss_uncommitted(job, &waiting)?;
            due.sent_before = history.catch_up(job, &job.own_rows(), &waiting)?;
            due.ledger = Some(Ledger::new(job, key, own));
        }
        Ok(due)
    }

    /// Sends one batch of due rows, if there are any.
    pub(crate) fn take_up(
        &mut self,
        job: &mut Job<'_>,
        mut source: Option<&mut dyn Source>,
    ) -> Result<()> {
        if job.parking.next_due()? != Some(Duration::ZERO) || job.engine.is_shutting_down() {
            return Ok(());
        }
        let mut rows =
            job.parking.due(job.section.batch_size.unwrap_or(BATCH_SIZE).min(BATCH_SIZE))?;
        // A source commits each partition by itself. The sort keeps the order within one.
        let partition = |row: &Row| row.partition.filter(|_| follows_partition(row));
        rows.sort_by_key(partition);
        for alike in rows.chunk_by(|a, b| are_read_alike(a, b) && partition(a) == partition(b)) {
            match &mut source {
                Some(source) => match source.keeper_of(&alike[0]) {
                    Keeper::Store => self.send_with_receipts(job, alike)?,
                    Keeper::Source => {
                        let mut batch = self.batch(job, alike)?.0;
                        self.send(job, &mut batch, &mut **source)?;
                    }
                    Keeper::Unknown => {}
                },
                None if follows_partition(&alike[0]) => {
                    let problem = "its waiting records follow their Kafka partitions, so only `consume` sends them";
                    return Err(Error::Mismatch(format!("{}: {problem}", job.table.name())));
                }
                None => self.send_with_receipts(job, alike)?,
            }
        }
        Ok(())
    }

    /// Sends the rows that are due now. It ends after as many tries as rows wait, whatever the delays.
    pub(crate) fn finish(&mut self, job: &mut Job<'_>) -> Result<()> {
        let enough = self.tried + job.parking.waiting();
        while self.tried < enough && job.parking.has_due()? {
            self.take_up_or_pause(job)?;
        }
        Ok(())
    }

    /// Goes on until no row waits.
    pub(crate) fn wait_out(&mut self, job: &mut Job<'_>) -> Result<()> {
        while job.parking.waiting() > 0 {
            self.take_up_or_pause(job)?;
        }
        Ok(())
    }

    fn take_up_or_pause(&mut self, job: &mut Job<'_>) -> Result<()> {
        std::thread::sleep(job.parking.next_due()?.unwrap_or_default().min(LOOK_AGAIN));
        check_shutdown(job.engine).and_then(|()| self.take_up(job, None))
    }

    fn send_with_receipts(&mut self, job: &mut Job<'_>, rows: &[Row]) -> Result<()> {
        let mut ledger = match self.ledger.take() {
            Some(ledger) => ledger,
            None => {
                let key = own_key(job)?;
                let own = Receipts::read_own(job, &key)?;
                Ledger::new(job, key, own)
            }
        };
        let (mut batch, taken) = self.batch(job, rows)?;
        // Unlike other waiting rows, those of a replay have not held their keys all along.
        if rows.iter().any(|row| row.replays > 0) {
            pass_over_deleted(job, &mut batch)?;
        }
        ledger.receipts = taken.into_iter().map(receipt).collect();
        let sent = self.send(job, &mut batch, &mut ledger);
        self.ledger = Some(ledger);
        sent
    }

    fn send(
        &mut self,
        job: &mut Job<'_>,
        batch: &mut Batch,
        progress: &mut dyn Progress,
    ) -> Result<()> {
        if batch.len() > 0 {
            deliver(job, batch, progress)?;
        }
        self.tried += batch.tried();
        Ok(())
    }

    /// The records of those rows that can have their turn, and those rows.
    fn batch<'r>(&mut self, job: &mut Job<'_>, rows: &'r [Row]) -> Result<(Batch, Vec<&'r Row>)> {
        let from = self.readback.provenance(&rows[0]).map_err(|why| {
            Error::Mismatch(format!(
                "waiting rows such as {} cannot be read: {why}; mend the config, or dismiss them",
                rows[0].id
            ))
        })?;
        let (mut batch, mut taken, mut ids) = (Batch::new(&from), Vec::new(), HashSet::new());
        for row in rows {
            // One behind a row of another batch comes again once that has left.
            if row.behind.is_none_or(|before| ids.contains(&before)) {
                add_row(job, &mut batch, Record::of(row).unwrap_or(Record::Original(&[])), row)?;
                ids.insert(row.id);
                taken.push(row);
            }
        }
        Ok((batch, taken))
    }
}

/// The workers of one store send their due rows side by side.
fn own_key(job: &Job<'_>) -> Result<String> {
    Ok(format!("{} {}", Receipts::own_key(job)?, job.section.config.store.writer))
}
