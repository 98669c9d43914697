//! Open rows, turned back into batches of records.

use std::iter::Peekable;
use std::sync::Arc;
use std::time::{Duration, Instant};

use remand::{Engine, Row, Rows};

use super::history::History;
use super::ledger::Ledger;
use super::mend::Mender;
use super::options::ReplayOptions;
use super::order::InSourceOrder;
use super::receipts::receipt;
use super::report::Replayed;
use super::reread::Rereader;
use crate::connector::file;
use crate::delivery::{
    Archived, Batch, Job, MAX_BYTES, Provenance, Readback, Record, Skip, add_row, are_read_alike,
    check_shutdown, has_record, position,
};
use crate::error::Result;
use crate::pipeline::Pipeline;

pub(super) const BATCH_SIZE: usize = 4096;
const PACE_STEP: Duration = Duration::from_millis(50);

pub(super) struct RowReader<'a> {
    engine: &'a Engine,
    pub(super) options: ReplayOptions,
    pub(super) report: Replayed,
    rows: Peekable<InSourceOrder>,
    readback: Readback<'a>,
    rereader: Rereader<'a>,
    mender: Mender<'a>,
    history: History,
    batch_size: usize,
    started: Instant,
    taken: u64,
}

/// How a row's record is read, and what takes the place of its payload.
struct Found {
    from: Arc<Provenance>,
    correction: Option<Vec<u8>>,
    read_again: Option<Archived>,
}

impl<'a> RowReader<'a> {
    pub(super) fn new(
        job: &Job<'a>,
        pipeline: &'a Pipeline,
        rows: Rows,
        history: History,
        mender: Mender<'a>,
        options: ReplayOptions,
    ) -> RowReader<'a> {
        let by_rate = options.rate.map_or(usize::MAX, |rate| (rate / 10.0).ceil() as usize);
        let loaded_at_once = job.section.batch_size.unwrap_or(file::BATCH_SIZE);
        RowReader {
            engine: job.engine,
            report: Replayed::default(),
            rows: InSourceOrder::new(rows, loaded_at_once.max(file::BATCH_SIZE)).peekable(),
            readback: Readback::new(job.section, &job.errors),
            rereader: Rereader::new(pipeline),
            batch_size: loaded_at_once.min(BATCH_SIZE).min(by_rate).max(1),
            started: Instant::now(),
            taken: 0,
            options,
            mender,
            history,
        }
    }

    /// The next records, which it also enters in the ledger.
    pub(super) fn next_batch(
        &mut self,
        job: &mut Job<'_>,
        ledger: &mut Ledger,
    ) -> Result<Option<Batch>> {
        if self.rows.peek().is_some() {
            self.pace()?;
        }
        (ledger.receipts, ledger.corrections) = Default::default();
        let (mut batch, mut last, mut twins) = (None::<Batch>, None, Vec::new());
        while batch
            .as_ref()
            .is_none_or(|it| it.len() < self.batch_size && it.records.bytes() < MAX_BYTES)
            && let Some(row) = self.next_row(last.as_ref())?
        {
            if self.history.settles(&row) || ledger.outdated.contains(&row.id) {
                continue;
            }
            let receipt = receipt(&row);
            if ledger.sent.contains(&receipt) {
                twins.push(row.id);
            } else if self.options.is_chosen(row.id) {
                self.taken += 1;
                match self.find_record(&row) {
                    Ok(Found { from, correction, read_again }) => {
                        let record = match (&correction, &read_again) {
                            (Some(corrected), again) => {
                                let parts = again.as_ref().and_then(|it| it.1.clone());
                                Some(Record::Corrected(corrected, parts))
                            }
                            (_, Some((bytes, parts))) => {
                                Some(Record::ReadAgain(bytes, parts.clone()))
                            }
                            _ => Record::of(&row),
                        };
                        let batch = batch.get_or_insert_with(|| Batch::new(&from));
                        add_row(job, batch, record.unwrap_or(Record::Original(&[])), &row)?;
                        let index = ledger.receipts.len();
                        ledger.corrections.extend(correction.map(|it| (index, (row.id, it))));
                        ledger.receipts.push(receipt);
                        last = Some(row);
                    }
                    Err(why) => self.report.skip(why),
                }
            }
        }
        self.report.sent_before += twins.len() as u64;
        ledger.resolve(twins.into_iter()).map(|()| batch)
    }

    /// The next row, unless it is read in another way than `last`, or may be of the same record.
    fn next_row(&mut self, last: Option<&Row>) -> Result<Option<Row>> {
        let fits = |row: &Result<Row, _>| match (row, last) {
            (Ok(row), Some(last)) => {
                are_read_alike(row, last)
                    && (position(row).is_none() || position(row) != position(last))
            }
            _ => true,
        };
        let has_room = self.options.limit.is_none_or(|limit| self.taken < limit);
        Ok(has_room.then(|| self.rows.next_if(fits)).flatten().transpose()?)
    }

    fn find_record(&mut self, row: &Row) -> Result<Found, Skip> {
        let correction = self.options.edited.as_mut().and_then(|all| all.remove(&row.id));
        let (edited, cells) = match correction {
            Some(correction) if correction.cells.is_empty() => (correction.of(row)?, Vec::new()),
            other => (None, other.map(|it| it.cells).unwrap_or_default()),
        };
        if !has_record(row) {
            return Err("the sink failed, and no record did; dismiss such rows".into());
        } else if self.history.doubts(row) && !self.options.resend {
            let advice = "dismiss them, or send them again with --resend";
            return Err(format!(
                "a replay sent them before the sink was emptied or replaced; {advice}"
            ));
        }
        self.history.check_load(row)?;
        let from = self.readback.provenance(row)?;
        let is_missing = edited.is_none() && row.replay_payload().is_none();
        let read_again = is_missing.then(|| self.rereader.read_again(row, from.decoder.layout()));
        let read_again = read_again.transpose()?;
        let record = edited.as_deref().or(row.replay_payload());
        let record = record.or(read_again.as_ref().map(|it| &*it.0)).unwrap_or_default();
        self.report.is_private |= row.redacted;
        let mended = self.mender.mend(row, &from.decoder, record, &cells)?;
        let mended = mended.map(|(record, changes)| {
            self.report.note_changes(changes);
            record
        });
        Ok(Found { read_again, correction: mended.or(edited), from })
    }

    fn pace(&self) -> Result<()> {
        let sent = self.taken - self.report.skipped;
        let is_early = || {
            self.options
                .rate
                .is_some_and(|rate| self.started.elapsed().as_secs_f64() < sent as f64 / rate)
        };
        while is_early() && !self.engine.is_shutting_down() {
            std::thread::sleep(PACE_STEP);
        }
        check_shutdown(self.engine)
    }
}
