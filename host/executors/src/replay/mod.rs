//! `remand replay`: open rows, through today's config and policy, into the sink.
//!
//! Rows are no source: `reader` turns them back into batches, the loop decodes and writes those as
//! any others, and `ledger` and `settler` bring what became of each record back to its row.

mod correction;
mod existing;
mod history;
mod ledger;
mod options;
mod order;
mod reader;
mod receipts;
mod report;
mod reread;
mod settler;

use remand::{Engine, Status};
use xxhash_rust::xxh3::xxh3_64;

pub use correction::Correction;
pub use options::ReplayOptions;
pub use report::Replayed;

use self::existing::ExistingKeys;
use self::history::History;
use self::ledger::Ledger;
use self::reader::RowReader;
use self::receipts::Receipts;
use self::settler::SameRows;
use crate::delivery::{Counts, Disposition, Job, Mode, deliver};
use crate::error::{Error, Result};
use crate::pipeline::Pipeline;

/// Replays the table's open rows, oldest first.
pub fn replay(engine: &Engine, pipeline: &Pipeline, options: ReplayOptions) -> Result<Replayed> {
    let (Pipeline { section, sink, .. }, errors) = (pipeline, engine.errors());
    if options.keep_existing && section.upsert.is_none() {
        let problem = "--keep-existing is for an upsert, and this table's sink has no `key`";
        return Err(Error::Mismatch(problem.into()));
    }
    let (table, shelf) = (&section.table, errors.shelf("replays"));
    let name = format!("{:016x}", xxh3_64(table.as_bytes()));
    // Beside a worker, a replay cannot have the table's writer to keep others out.
    let busy = || Error::environment(table, "another process is replaying it; wait for it to end");
    let _only_replay = shelf.try_lock(&name)?.ok_or_else(busy)?;
    let mode = if options.dry_run { Mode::DryRun } else { Mode::Write };
    let mut job = Job::start(engine, section, &**sink, mode, "", "replay")?;
    // Other stores may replay into the same sink.
    let store = shelf.get_or_insert(&name, uuid::Uuid::now_v7().to_string().as_bytes())?;
    let key = Receipts::key(table, &String::from_utf8_lossy(&store));

    // Rows that arrive from now on are left for the next replay, so that this one ends.
    let filter = options.filter.clone().table(table).status(Status::Open);
    let newest = errors.rows(&filter.clone().newest_first()).next().transpose()?;
    let (receipts, own_receipts) = Receipts::read(&mut job, &key)?;
    let Some(newest) = newest else { return Ok(Replayed::default().with_unused(&options)) };
    let filter = filter.ids(uuid::Uuid::nil().into(), newest.id);
    let mut history = History::read(&mut job, receipts)?;
    let sent_before = history.catch_up(&mut job, &filter)?;

    let mut reader = RowReader::new(&job, pipeline, errors.rows(&filter), history, options);
    reader.report.sent_before = sent_before;
    let mut ledger = Ledger::new(&job, key, own_receipts);
    let stopped = send(&mut job, &mut reader, &mut ledger).err();
    let Counts { read, written, outdated, .. } = job.counts;
    let (replayed, resolved, failed) = (read, written, read - written);
    let report = Replayed { replayed, resolved, failed, outdated, stopped, ..reader.report };
    Ok(report.with_unused(&reader.options))
}

fn send(job: &mut Job<'_>, reader: &mut RowReader<'_>, ledger: &mut Ledger) -> Result<()> {
    let spares = reader.options.keep_existing;
    // With a version, the sink itself keeps what is newer.
    let upsert = job.section.upsert.as_ref().filter(|upsert| spares || upsert.version.is_none());
    let mut existing = ExistingKeys::new(upsert);
    while let Some(mut batch) = reader.next_batch(ledger)? {
        let keyed = existing.look_up(job, &batch)?;
        for record in keyed.iter().filter(|record| spares && record.exists) {
            batch.dispositions[record.index] = Disposition::Passed;
            reader.report.skip("the sink has a row with their key".into());
        }
        let mut settler = SameRows { changes: job.table.replay(), mode: job.mode };
        let delivered = deliver(job, &mut batch, ledger, &mut settler);
        reader.report.replaced += existing.replaced(&keyed, &batch);
        reader.report.count_failures(&batch);
        delivered?;
    }
    Ok(())
}
