//! The one thread that writes a writer's rows. Callers that wait at the same time share one fsync.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use super::Shared;
use crate::error::{Error, Result};
use crate::store::database::{Compressed, Database};
use crate::store::{Digest, Pack};
use crate::{StoreConfig, WhenFull};

/// Rows become durable this soon even if nobody asks.
const TICK: Duration = Duration::from_millis(500);
const EXPIRE_EVERY: Duration = Duration::from_secs(5);
/// Eviction takes up to this much more than it must, so that not every commit has to evict.
const EVICTION_SLACK: u64 = 1 << 20;

struct Round {
    packs: Vec<(Pack, Digest)>,
    /// The last id queued, if this round makes all of them durable.
    sync: Option<u128>,
    config: StoreConfig,
    is_last: bool,
}

pub(super) fn run(shared: &Shared) {
    let ended = catch_unwind(AssertUnwindSafe(|| commit_until_closed(shared)));
    // Whoever waits must hear of it, however the thread ends.
    if let Err(error) =
        ended.unwrap_or_else(|_| Err(Error::damaged(&shared.dir.path, "sled panicked")))
    {
        tracing::error!(%error, "the error table takes no more rows");
        shared.queue.lock().failure = Some(error);
        announce_progress(shared);
    }
}

fn commit_until_closed(shared: &Shared) -> Result<()> {
    let stored_bytes = || metrics::gauge!("remand_store_bytes");
    let (mut next_tick, mut next_expiry) = (Instant::now() + TICK, Instant::now() + EXPIRE_EVERY);
    let mut next_save = next_tick;
    // Chores go a step in each round, so that no row waits for the whole of one.
    let mut has_chores = true;
    loop {
        let round = next_round(shared, next_tick, has_chores);
        let now = Instant::now();
        let bytes: u64 = round.packs.iter().map(|(pack, _)| pack.bytes()).sum();
        let compress = |(pack, digest)| Compressed::new(&pack, digest);
        let compressed =
            round.packs.into_iter().map(compress).collect::<std::result::Result<Vec<_>, _>>();
        let compressed = compressed.map_err(|cause| Error::damaged(&shared.dir.path, cause))?;
        shared.with_database(|database| {
            if !compressed.is_empty() {
                database.append(&compressed)?;
            }
            if now >= next_expiry && !expire_some(database, &round.config)? {
                next_expiry = now + EXPIRE_EVERY;
            }
            evict(database, &round.config)?;
            if round.sync.is_some() {
                database.sync()?;
                stored_bytes().set(database.meta.bytes as f64);
            }
            let mut queue = shared.queue.lock();
            queue.queued_bytes -= bytes;
            queue.lines.retain(|_, id| *id > database.meta.last_id);
            (queue.stored_bytes, queue.retained_bytes) = (database.meta.bytes, database.meta.bytes);
            queue.durable = round.sync.unwrap_or(queue.durable);
            Ok(())
        })?;
        announce_progress(shared);
        if round.is_last || now >= next_save {
            shared.disagreements.save(&shared.dir.path);
            next_save = now + TICK;
        }
        if round.is_last {
            return Ok(());
        }
        has_chores = shared.with_database(|database| {
            database.snapshot_if_due();
            database.compact_some()
        })? || now >= next_expiry;
        next_tick = if round.sync.is_some() { now + TICK } else { next_tick };
    }
}

fn next_round(shared: &Shared, tick: Instant, has_chores: bool) -> Round {
    let mut queue = shared.queue.lock();
    loop {
        let syncs = queue.closing || queue.sync_wanted > queue.durable || Instant::now() >= tick;
        if syncs && let Some(pack) = queue.filling.close() {
            queue.full.push(pack);
        }
        if syncs || has_chores || !queue.full.is_empty() {
            return Round {
                packs: std::mem::take(&mut queue.full),
                sync: syncs.then_some(queue.ids.last),
                config: queue.config.clone(),
                is_last: queue.closing,
            };
        }
        shared.work_for_committer.wait_until(&mut queue, tick);
    }
}

/// Applies `max_age` and `max_size` in full.
pub(super) fn retain(database: &mut Database, config: &StoreConfig) -> Result<()> {
    while expire_some(database, config)? {}
    evict(database, config)?;
    while database.compact_some()? {}
    drop(database.take_disposals());
    Ok(())
}

/// Returns whether more rows may be too old.
fn expire_some(database: &mut Database, config: &StoreConfig) -> Result<bool> {
    let Some(max_age) = config.max_age else { return Ok(false) };
    let (removed, has_more) = database.expire(max_age)?;
    if removed > 0 && !has_more {
        database.begin_compaction_if_worthwhile()?;
    }
    Ok(has_more)
}

fn evict(database: &mut Database, config: &StoreConfig) -> Result<()> {
    let max = config.max_size.bytes();
    if config.when_full == WhenFull::Stop || database.meta.bytes <= max {
        return Ok(());
    }
    let evicted = database.evict_down_to(max - EVICTION_SLACK.min(max / 20))?;
    metrics::counter!("remand_store_evicted_total").increment(evicted);
    if evicted > 0 { database.begin_compaction_if_worthwhile() } else { Ok(()) }
}

fn announce_progress(shared: &Shared) {
    shared.progress_for_threads.notify_all();
    shared.progress_for_tasks.notify_waiters();
}
