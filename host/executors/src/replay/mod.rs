//! `remand replay`: open rows, through today's config and policy, into the sink.

mod correction;
mod existing;
mod history;
mod options;
mod order;
mod receipts;
mod report;
mod reread;
mod source;

use remand::{Engine, Status};

pub use correction::Correction;
pub use options::ReplayOptions;
pub use report::Replayed;

use self::existing::ExistingKeys;
use self::history::History;
use self::order::InSourceOrder;
use self::receipts::Receipts;
use self::source::RowSource;
use crate::batch::State;
use crate::connector::file;
use crate::deliver::{Counts, Delivery, Source};
use crate::error::{Error, Result};
use crate::pipeline::Pipeline;
use crate::saved::{lock_replays, replay_key};
use crate::sink::Mode;

/// Replays the table's open rows, oldest first.
pub fn replay(engine: &Engine, pipeline: &Pipeline, options: ReplayOptions) -> Result<Replayed> {
    if options.keep_existing && pipeline.upsert().is_none() {
        let problem = "--keep-existing is for an upsert, and this table's sink has no `key`";
        return Err(Error::Mismatch(problem.into()));
    }
    let _only_replay = lock_replays(&pipeline.store(), &pipeline.table)?;
    let mode = if options.dry_run { Mode::DryRun } else { Mode::Write };
    let mut delivery = pipeline.delivery(engine, mode, "", "replay")?;
    let (errors, key) = (engine.errors(), replay_key(&pipeline.store(), &pipeline.table)?);

    // Rows that arrive from now on are left for the next replay, so that this one ends.
    let filter = options.filter.clone().table(&pipeline.table).status(Status::Open);
    let newest = errors.rows(&filter.clone().newest_first()).next().transpose()?;
    let (receipts, own_receipts) = Receipts::read(&mut delivery, &key)?;
    let Some(newest) = newest else { return Ok(Replayed::default().with_unused(&options)) };
    let filter = filter.ids(uuid::Uuid::nil().into(), newest.id);
    let mut history = History::read(&mut delivery, receipts)?;
    let sent_before = history.catch_up(&mut delivery, &filter, mode)?;

    let loaded_at_once = pipeline.settings.batch_size.unwrap_or(0).max(file::BATCH_SIZE);
    let rows = InSourceOrder::new(errors.rows(&filter), loaded_at_once);
    let table = (engine, delivery.table.clone(), pipeline);
    let mut source = RowSource::new(table, rows, (key, own_receipts), history, options);
    source.report.sent_before = sent_before;
    let stopped = send(&mut delivery, &mut source, pipeline).err();
    let Counts { read, written, outdated, .. } = delivery.counts;
    let (replayed, resolved, failed) = (read, written, read - written);
    let report = Replayed { replayed, resolved, failed, outdated, stopped, ..source.report };
    Ok(report.with_unused(&source.options))
}

fn send(
    delivery: &mut Delivery<'_>,
    source: &mut RowSource<'_>,
    pipeline: &Pipeline,
) -> Result<()> {
    let spares = source.options.keep_existing;
    // With a version, the sink itself keeps what is newer.
    let upsert = pipeline.upsert().filter(|upsert| spares || upsert.version.is_none());
    let Some(mut existing) = upsert.map(ExistingKeys::new) else { return delivery.drain(source) };
    while let Some(mut batch) = source.next_batch()? {
        let keyed = existing.look_up(delivery, &batch)?;
        for record in keyed.iter().filter(|record| spares && record.exists) {
            batch.items[record.index].state = State::Passed;
            source.report.skip("the sink has a row with their key".into());
        }
        let delivered = delivery.deliver(source, batch);
        source.report.replaced += existing.replaced(&keyed, source.written());
        delivered?;
    }
    Ok(())
}
