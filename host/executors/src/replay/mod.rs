//! `remand replay`: open rows, through today's config and policy, into the sink.
//!
//! Rows are no source: `reader` turns them back into batches, the loop decodes and writes those as
//! any others, and `ledger` resolves the rows of those that arrive. `due` does the same for
//! waiting rows.

mod correction;
mod due;
mod existing;
mod fix;
mod heads;
mod history;
mod ledger;
mod mend;
mod options;
mod order;
mod reader;
mod receipts;
mod report;
mod reread;

use remand::{Engine, RowId, ShelfLock, Status};

pub use correction::Correction;
pub(crate) use due::Due;
pub use fix::{Fix, Op};
pub use options::ReplayOptions;
pub(crate) use receipts::DEAD_LETTERS;
pub use report::{FailedAgain, Replayed};

use self::existing::{ExistingKeys, pass_over_deleted};
use self::heads::Heads;
use self::history::History;
use self::ledger::Ledger;
use self::mend::Mender;
use self::reader::RowReader;
use self::receipts::Receipts;
use crate::delivery::{Counts, Disposition, Earlier, Job, Mode, deliver, job_shelf};
use crate::error::{Error, Result};
use crate::pipeline::Pipeline;
use crate::section::name_on_shelf;

/// Hears of each batch's rows before they are sent. Its error ends the replay.
pub type BeforeBatch<'a> = &'a mut dyn FnMut(&[RowId]) -> Result<()>;

/// Replays the table's open rows, oldest first.
pub fn replay(
    engine: &Engine,
    pipeline: &Pipeline,
    options: ReplayOptions,
    before_batch: BeforeBatch<'_>,
) -> Result<Replayed> {
    let (section, errors) = (&pipeline.section, engine.errors());
    let mender = Mender::new(section, &options)?;
    if options.keep_existing && section.upsert.is_none() {
        let problem = "--keep-existing is for an upsert, and this table's sink has no `key`";
        return Err(Error::Mismatch(problem.into()));
    }
    let table = &section.table;
    let _only_replay = lock_replays(engine, table)?;
    let mode = if options.dry_run { Mode::DryRun } else { Mode::Write };
    let mut job = pipeline.job(engine, mode, "", "replay")?;
    let key = Receipts::own_key(&job)?;

    // Rows that arrive from now on are left for the next replay, so that this one ends.
    let filter = options.filter.clone().table(table).status(Status::Open);
    let newest = errors.rows(&filter.clone().newest_first()).next().transpose()?;
    let (receipts, own_receipts) = Receipts::read(&mut job, &key)?;
    let Some(newest) = newest else { return Ok(Replayed::default().with_unused(&options)) };
    let filter = filter.ids(uuid::Uuid::nil().into(), newest.id);
    let mut history = History::read(&mut job, receipts)?;
    history.uncommitted = pipeline.uncommitted(&mut job)?.iter().map(|row| row.id).collect();
    let sent_before = history.catch_up(&mut job, &errors, &filter)?;

    let mut reader = RowReader::new(&job, pipeline, errors.rows(&filter), history, mender, options);
    reader.report.sent_before = sent_before;
    let mut ledger = Ledger::new(&job, key, own_receipts);
    let stopped = send(&mut job, &mut reader, &mut ledger, before_batch).err();
    let Counts { read, written, waiting, outdated, .. } = job.counts;
    let (replayed, resolved, failed) = (read, written, read - written - waiting);
    let report =
        Replayed { replayed, resolved, failed, waiting, outdated, stopped, ..reader.report };
    Ok(report.with_unused(&reader.options))
}

/// Sends the waiting rows of the engine's writer that are due, and adds them to `report`.
pub fn send_due(engine: &Engine, pipeline: &Pipeline, report: &mut Replayed) -> Result<()> {
    let mut job = pipeline.job(engine, Mode::Write, "", "replay")?;
    let uncommitted = pipeline.uncommitted(&mut job)?;
    job.table
        .take_back(uncommitted.iter().filter(|it| it.status == Status::Waiting).map(|it| it.id))?;
    let mut due = Due::start(&mut job)?;
    report.stopped = due.finish(&mut job).err();
    let (Earlier { written, recorded, dropped, .. }, outdated) =
        (job.counts.earlier, job.counts.outdated);
    report.resolved += written;
    report.failed += recorded + dropped;
    report.waiting += due.tried.saturating_sub(written + recorded + dropped);
    report.replayed = report.resolved + report.failed + report.waiting;
    report.sent_before += due.sent_before;
    report.outdated += outdated;
    Ok(())
}

fn send(
    job: &mut Job<'_>,
    reader: &mut RowReader<'_>,
    ledger: &mut Ledger,
    before_batch: BeforeBatch<'_>,
) -> Result<()> {
    let spares = reader.options.keep_existing;
    // With a version, the sink itself keeps what is newer.
    let upsert = job.section.upsert.as_ref().filter(|upsert| spares || upsert.version.is_none());
    let mut existing = ExistingKeys::new(upsert);
    let mut heads = Heads::read(job)?;
    while let Some(mut batch) = reader.next_batch(job, ledger)? {
        before_batch(&batch.envelopes.iter().filter_map(|it| it.row).collect::<Vec<_>>())?;
        pass_over_deleted(job, &mut batch)?;
        heads.hold_back(&mut batch, &mut reader.report);
        let keyed = existing.look_up(job, &batch)?;
        for record in keyed.iter().filter(|record| spares && record.exists) {
            batch.dispositions[record.index] = Disposition::Passed;
            reader.report.skip("the sink has a row with their key".into());
        }
        let delivered = deliver(job, &mut batch, ledger);
        heads.add(&batch);
        reader.report.replaced += existing.replaced(&keyed, &batch);
        reader.report.count_failures(&batch);
        delivered?;
    }
    Ok(())
}

/// Keeps every other replay of `table` out. Beside a worker, a replay cannot have the table's writer
/// to do that.
pub fn lock_replays(engine: &Engine, table: &str) -> Result<ShelfLock> {
    let busy = || Error::environment(table, "another process is replaying it; wait for it to end");
    job_shelf(engine).try_lock(&name_on_shelf(table))?.ok_or_else(busy)
}
