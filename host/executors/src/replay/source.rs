//! Open rows as the loop's source.

use std::borrow::Cow;
use std::collections::{HashSet, VecDeque};
use std::iter::Peekable;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use remand::{Attempts, Engine, Failure, Mark, Outcome, Replay, Row, RowId, Table};

use super::history::History;
use super::options::ReplayOptions;
use super::order::InSourceOrder;
use super::receipts::{Receipts, receipt};
use super::report::Replayed;
use super::reread::Rereader;
use crate::batch::{Batch, Cause, Provenance};
use crate::deliver::{Counts, Part, Source, check_shutdown};
use crate::error::Result;
use crate::finder::{Finder, Skip, are_read_alike};
use crate::pipeline::Pipeline;

const BATCH_SIZE: usize = 4096;
const PACE_STEP: Duration = Duration::from_millis(50);

pub(super) struct RowSource<'a> {
    engine: &'a Engine,
    table: Table,
    key: String,
    pub(super) options: ReplayOptions,
    rows: Peekable<InSourceOrder>,
    finder: Finder<'a>,
    rereader: Rereader<'a>,
    history: History,
    /// The receipts in this store's own checkpoint.
    own_receipts: Receipts,
    /// Those of this run, as a record can have several rows.
    sent: HashSet<u128>,
    /// Rows that this run has dismissed, perhaps after they were read.
    outdated: HashSet<RowId>,
    batch_size: usize,
    started: Instant,
    taken: u64,
    under_way: UnderWay,
    /// A failure is noted as it comes, and is kept only if the batch gets as far.
    changes: Replay,
    pub(super) report: Replayed,
}

/// About the records of the batch under way, by their index.
#[derive(Default)]
struct UnderWay {
    receipts: Vec<u128>,
    corrections: VecDeque<(usize, Vec<u8>)>,
    failed: Vec<(usize, Cause)>,
    written: Vec<usize>,
    /// By the part that is about to commit.
    outdated: Vec<RowId>,
}

impl<'a> RowSource<'a> {
    pub(super) fn new(
        (engine, table, pipeline): (&'a Engine, Table, &'a Pipeline),
        rows: InSourceOrder,
        (key, own_receipts): (String, Receipts),
        history: History,
        options: ReplayOptions,
    ) -> RowSource<'a> {
        let by_rate = options.rate.map_or(usize::MAX, |rate| (rate / 10.0).ceil() as usize);
        let batch_size = pipeline.settings.batch_size.unwrap_or(BATCH_SIZE).min(BATCH_SIZE);
        RowSource {
            rows: rows.peekable(),
            finder: Finder::new(pipeline),
            rereader: Rereader::new(pipeline),
            sent: HashSet::new(),
            outdated: HashSet::new(),
            batch_size: batch_size.min(by_rate).max(1),
            started: Instant::now(),
            taken: 0,
            under_way: UnderWay::default(),
            changes: table.replay(),
            report: Replayed::default(),
            engine,
            table,
            key,
            options,
            history,
            own_receipts,
        }
    }

    /// The records of the last batch that are in the sink.
    pub(super) fn written(&self) -> &[usize] {
        &self.under_way.written
    }

    /// The next row and its receipt, unless it is read in another way than `last`, or may be of the same record.
    fn next_row(&mut self, last: Option<&Row>) -> Result<Option<(Row, u128)>> {
        let fits = |row: &std::result::Result<Row, _>| match (row, last) {
            (Ok(row), Some(last)) => {
                are_read_alike(row, last)
                    && (position(row).is_none() || position(row) != position(last))
            }
            _ => true,
        };
        while self.options.limit.is_none_or(|limit| self.taken < limit) {
            let Some(row) = self.rows.next_if(fits).transpose()? else { break };
            if self.history.settles(&row) || self.outdated.contains(&row.id) {
                continue;
            }
            let receipt = receipt(&row);
            if self.sent.contains(&receipt) {
                self.changes.succeeded(row.id);
                self.report.sent_before += 1;
            } else if self.options.is_chosen(row.id) {
                self.taken += 1;
                return Ok(Some((row, receipt)));
            }
        }
        Ok(None)
    }

    /// The row's record, and its new correction if it has one.
    fn find(&mut self, row: &Row) -> std::result::Result<Found, Skip> {
        let correction = self.options.edited.as_mut().and_then(|all| all.remove(&row.id));
        let edited = correction.map_or(Ok(None), |correction| correction.of(row))?;
        if row.payload.is_none() && !row.redacted {
            return Err("they are failures of the sink, not of a record; dismiss them".into());
        }
        if self.history.doubts(row) && !self.options.resend {
            return Err(
                "a replay sent them before the sink was emptied or replaced; dismiss them, or \
                        send them again with --resend"
                    .into(),
            );
        }
        self.history.check_load(row)?;
        let from = self.finder.provenance(row)?;
        let record = match edited.as_deref().or(row.replay_payload()) {
            Some(record) => Cow::Borrowed(record),
            None => Cow::Owned(self.rereader.read_again(row, &from.decoder.layout)?),
        };
        let record = self.finder.as_text(&record, &from);
        Ok(Found { from, record, edited })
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

    fn receipts_of(&self, batch: &Batch, part: Range<usize>) -> impl Iterator<Item = u128> {
        part.filter(|index| batch.is_ready(*index)).map(|index| self.under_way.receipts[index])
    }

    fn keep(&self, changes: &mut Replay) -> Result<()> {
        if !self.options.dry_run {
            changes.commit()?;
        }
        Ok(())
    }
}

fn position(row: &Row) -> Option<u64> {
    row.line.or(row.sequence)
}

struct Found {
    from: Arc<Provenance>,
    record: Vec<u8>,
    edited: Option<Vec<u8>>,
}

impl Source for RowSource<'_> {
    fn checkpoint_key(&self) -> &str {
        &self.key
    }

    fn next_batch(&mut self) -> Result<Option<Batch>> {
        if self.rows.peek().is_some() {
            self.pace()?;
        }
        self.under_way = UnderWay::default();
        let (mut batch, mut last) = (None::<Batch>, None);
        while batch.as_ref().is_none_or(|batch| !batch.is_full(self.batch_size)) {
            let Some((row, receipt)) = self.next_row(last.as_ref())? else { break };
            match self.find(&row) {
                Ok(Found { from, record, edited }) => {
                    let batch = batch.get_or_insert_with(|| Batch::new(from));
                    self.under_way.corrections.extend(edited.map(|it| (batch.items.len(), it)));
                    self.under_way.receipts.push(receipt);
                    batch.push_whole(&record, position(&row).unwrap_or(0));
                    batch.replayed.push(row.id);
                    last = Some(row);
                }
                Err(why) => self.report.skip(why),
            }
        }
        if batch.is_none() && !self.options.dry_run {
            self.changes.commit()?;
        }
        Ok(batch)
    }

    fn checkpoint(&mut self, part: &Part<'_>) -> Result<String> {
        // A row keeps what was sent for it, also if this process dies right after the commit.
        let reached =
            part.records.end + usize::from(part.stop.is_some_and(|it| it.escalation().is_some()));
        let corrections = &mut self.under_way.corrections;
        let due = std::iter::from_fn(|| corrections.pop_front_if(|(index, _)| *index < reached));
        if !self.options.dry_run {
            self.engine
                .errors()
                .correct(due.map(|(index, it)| (part.batch.replayed[index], it)))?;
        }
        let sent =
            self.own_receipts.sent.iter().chain(self.receipts_of(part.batch, part.records.clone()));
        let (sent, doubted) = (sent.collect(), self.own_receipts.doubted.clone());
        self.under_way.outdated = part.followup.outdated.rows().collect();
        Ok(Receipts { sent, doubted, followup: part.followup.clone() }.to_json())
    }

    fn take_page(&mut self) -> Option<(String, String)> {
        let Receipts { sent, doubted, .. } = &self.own_receipts;
        sent.as_page().or_else(|| doubted.as_page())?;
        let page = std::mem::take(&mut self.own_receipts);
        Some((Receipts::page_key(self.table.name()), page.to_json()))
    }

    fn committed(&mut self, batch: &Batch, part: Range<usize>, _: &mut Counts) -> Result<()> {
        let receipts: Vec<u128> = self.receipts_of(batch, part.clone()).collect();
        self.sent.extend(&receipts);
        self.outdated.extend(&self.under_way.outdated);
        self.own_receipts.sent.extend(receipts);
        let mut successes = self.table.replay();
        for index in part.filter(|index| batch.is_ready(*index)) {
            successes.succeeded(batch.replayed[index]);
            self.under_way.written.push(index);
        }
        self.keep(&mut successes)
    }

    fn ended(&mut self, _: &Table, batch: &Batch, reached: usize, _: Mark) -> Result<()> {
        for (_, cause) in self.under_way.failed.iter().filter(|(index, _)| *index < reached) {
            let column =
                cause.column.map(|at| batch.from.decoder.settings.columns[at].name.clone());
            *self.report.failed_because.entry((cause.code, column)).or_default() += 1;
        }
        let unreached: HashSet<&RowId> = batch.replayed[reached..].iter().collect();
        let mut changes = std::mem::replace(&mut self.changes, self.table.replay());
        changes.retain(|row| !unreached.contains(&row));
        self.keep(&mut changes)
    }

    fn handle(
        &mut self,
        _: &Table,
        batch: &Batch,
        index: usize,
        cause: Cause,
        failure: &Failure<'_>,
        attempts: &mut Attempts,
    ) -> Result<Outcome> {
        let outcome = self.changes.handle(batch.replayed[index], failure, attempts)?;
        if !matches!(outcome, Outcome::Retry(_)) {
            self.under_way.failed.push((index, cause));
        }
        Ok(outcome)
    }
}
