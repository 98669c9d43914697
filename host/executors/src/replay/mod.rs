//! `remand replay`: open rows, through today's config and policy, into the sink.
//!
//! The sink and the error table cannot commit together. So a batch's checkpoint lists the rows that
//! it resolved, and each replay starts by marking those of the last checkpoint again.

mod correction;
mod order;
mod records;
mod report;

use std::collections::HashMap;
use std::iter::Peekable;
use std::sync::Arc;
use std::time::{Duration, Instant};

use remand::{Attempts, Engine, Failure, Filter, Outcome, Replay, Row, RowId, Status, Table};

pub use correction::Correction;
pub use report::Replayed;

use self::order::InSourceOrder;
use self::records::Finder;
use crate::batch::{Batch, Cause, State};
use crate::deliver::{Counts, Source, check_shutdown};
use crate::error::{Error, Result};
use crate::load::{self, Checkpoint};
use crate::pipeline::Pipeline;
use crate::saved::replay_key;
use crate::sink::Mode;

const BATCH_SIZE: usize = 4096;
const PACE_STEP: Duration = Duration::from_millis(50);

/// How to run a replay.
#[derive(Debug, Default)]
pub struct ReplayOptions {
    /// Narrows the table's open rows.
    pub filter: Filter,
    /// The most rows to take.
    pub limit: Option<u64>,
    /// Change nothing.
    pub dry_run: bool,
    /// The most rows a second.
    pub rate: Option<f64>,
    /// Corrected payloads. With them, only these rows are taken.
    pub edited: Option<HashMap<RowId, Correction>>,
}

/// Replays the table's open rows, oldest first.
pub fn replay(engine: &Engine, pipeline: &Pipeline, options: ReplayOptions) -> Result<Replayed> {
    let mode = if options.dry_run { Mode::DryRun } else { Mode::Write };
    let mut delivery = pipeline.delivery(engine, mode, "", "replay")?;
    let (errors, key) = (engine.errors(), replay_key(&pipeline.store(), &pipeline.table)?);

    let saved = delivery.with_sink(|sink| sink.saved(&key))?;
    let last_resolved =
        saved.map(|saved| serde_json::from_str::<Vec<RowId>>(&saved.checkpoint)).transpose();
    let mut last_resolved = last_resolved
        .map_err(|cause| Error::environment("the replay's checkpoint", cause))?
        .unwrap_or_default();
    last_resolved.sort();
    let mut changes = delivery.table.replay();
    last_resolved.iter().for_each(|id| changes.succeeded(*id));
    if !options.dry_run {
        changes.commit()?;
    }

    // Rows that arrive from now on are left for the next replay, so that this one ends.
    let filter = options.filter.clone().table(&pipeline.table).status(Status::Open);
    let Some(newest) = errors.rows(&filter.clone().newest_first()).next().transpose()? else {
        return Ok(Replayed::default().with_unused(&options));
    };
    let filter = filter.ids(uuid::Uuid::nil().into(), newest.id);

    let mut loads = HashMap::new();
    for row in errors.rows(&filter) {
        if let Some(file) = row?.source.filter(|file| !loads.contains_key(file)) {
            let saved = delivery.with_sink(|sink| sink.saved(&Checkpoint::key(pipeline, &file)))?;
            let checkpoint = saved.map(|saved| Checkpoint::read(&saved, &file)).transpose()?;
            loads.insert(file, checkpoint);
        }
    }
    let by_rate = options.rate.map_or(usize::MAX, |rate| (rate / 10.0).ceil() as usize);
    let loaded_at_once = pipeline.settings.batch_size.unwrap_or(0).max(load::BATCH_SIZE);
    let mut source = RowSource {
        engine,
        rows: InSourceOrder::new(errors.rows(&filter), loaded_at_once).peekable(),
        finder: Finder::new(pipeline, loads),
        batch_size: pipeline
            .settings
            .batch_size
            .unwrap_or(BATCH_SIZE)
            .min(BATCH_SIZE)
            .min(by_rate)
            .max(1),
        started: Instant::now(),
        key,
        options,
        last_resolved,
        changes,
        ids: Vec::new(),
        failed: Vec::new(),
        taken: 0,
        report: Replayed::default(),
    };
    let stopped = delivery.drain(&mut source).err();
    let Counts { read, written, .. } = delivery.counts;
    let (replayed, resolved, failed) = (read, written, read - written);
    let report = Replayed { replayed, resolved, failed, stopped, ..source.report };
    Ok(report.with_unused(&source.options))
}

struct RowSource<'a> {
    engine: &'a Engine,
    key: String,
    options: ReplayOptions,
    rows: Peekable<InSourceOrder>,
    finder: Finder<'a>,
    last_resolved: Vec<RowId>,
    changes: Replay,
    batch_size: usize,
    started: Instant,
    /// The rows of the batch under way.
    ids: Vec<RowId>,
    /// Those of them that failed for good, by index.
    failed: Vec<(usize, Cause)>,
    taken: u64,
    report: Replayed,
}

impl RowSource<'_> {
    /// The next row, unless it is read in another way than `like`.
    fn next_row(&mut self, like: Option<&Row>) -> Result<Option<Row>> {
        let fits = |row: &std::result::Result<Row, _>| match (row, like) {
            (Ok(row), Some(like)) => records::are_read_alike(row, like),
            _ => true,
        };
        while self.options.limit.is_none_or(|limit| self.taken < limit) {
            let Some(row) = self.rows.next_if(fits).transpose()? else { break };
            let is_chosen =
                self.options.edited.as_ref().is_none_or(|edited| edited.contains_key(&row.id));
            if is_chosen && self.last_resolved.binary_search(&row.id).is_err() {
                self.taken += 1;
                return Ok(Some(row));
            }
        }
        Ok(None)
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

    fn resolved<'a>(&'a self, batch: &'a Batch, done: usize) -> impl Iterator<Item = RowId> + 'a {
        let items = batch.items[..done].iter().zip(&self.ids);
        items.filter(|(item, _)| matches!(item.state, State::Ready(_))).map(|(_, id)| *id)
    }
}

impl Source for RowSource<'_> {
    fn checkpoint_key(&self) -> &str {
        &self.key
    }

    fn next_batch(&mut self) -> Result<Option<Batch>> {
        if self.rows.peek().is_some() {
            self.pace()?;
        }
        self.ids.clear();
        let (mut batch, mut first, mut corrections) = (None::<Batch>, None, Vec::new());
        while batch.as_ref().is_none_or(|batch| !batch.is_full(self.batch_size)) {
            let Some(row) = self.next_row(first.as_ref())? else { break };
            let correction = self.options.edited.as_mut().and_then(|all| all.remove(&row.id));
            let edited = correction.map_or(Ok(None), |correction| correction.of(&row));
            match edited.and_then(|it| Ok((self.finder.find(&row, it.as_deref())?, it))) {
                Ok(((from, record), edited)) => {
                    let batch = batch.get_or_insert_with(|| Batch::new(Arc::clone(&from)));
                    batch.push_whole(&record, row.line.or(row.sequence).unwrap_or(0));
                    self.ids.push(row.id);
                    corrections.extend(edited.map(|edited| (row.id, edited)));
                    first.get_or_insert(row);
                }
                Err(why) => self.report.skip(why),
            }
        }
        if !self.options.dry_run {
            self.engine.errors().correct(corrections)?;
        }
        Ok(batch)
    }

    fn checkpoint(&mut self, batch: &Batch, done: usize) -> Result<String> {
        let resolved: Vec<RowId> = self.resolved(batch, done).collect();
        serde_json::to_string(&resolved)
            .map_err(|cause| Error::environment("the replay's checkpoint", cause))
    }

    fn committed(
        &mut self,
        batch: &Batch,
        part: std::ops::Range<usize>,
        _: &mut Counts,
    ) -> Result<()> {
        let done = part.end;
        for id in self.resolved(batch, done).collect::<Vec<_>>() {
            self.changes.succeeded(id);
        }
        // The row at `done` is here only if it escalated.
        for (_, cause) in self.failed.drain(..).filter(|(index, _)| *index <= done) {
            let column =
                cause.column.map(|at| batch.from.decoder.settings.columns[at].name.clone());
            *self.report.failed_because.entry((cause.code, column)).or_default() += 1;
        }
        if !self.options.dry_run {
            self.changes.commit()?;
        }
        Ok(())
    }

    fn handle(
        &mut self,
        _: &Table,
        index: usize,
        cause: Cause,
        failure: &Failure<'_>,
        attempts: &mut Attempts,
    ) -> Result<Outcome> {
        let outcome = self.changes.handle(self.ids[index], failure, attempts)?;
        if !matches!(outcome, Outcome::Retry(_)) {
            self.failed.push((index, cause));
        }
        Ok(outcome)
    }

    fn makes_rows(&self) -> bool {
        false
    }
}
