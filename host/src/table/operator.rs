//! The handle of one actor of a stream engine.

use std::fmt;
use std::sync::Arc;

use tokio::time::Instant;

use super::checkpoint::{Checkpoint, Contents, Place};
use super::handle::Table;
use super::row::Verdict;
use super::settle::{Case, Settled};
use super::share::Share;
use crate::error::{BoxError, Error, Result};
use crate::failure::MAX_NAME;
use crate::profile::{ActiveProfile, Profile};
use crate::store::{Entry, IdRange, Ids, Query, Wait, Writer};
use crate::{Attempts, Counts, Failure, Outcome, Row, RowId, Status};

/// One actor's handle on a table, for an engine that checkpoints at barriers.
///
/// Its rows bear its name, it keeps one policy until it is [switched](Self::switch), and its
/// [`checkpoint`](Self::checkpoint) is exact while other actors are in other epochs. Its table's
/// budget counts all operators of this engine together.
///
/// None of its calls blocks, and only [`ready`](Self::ready) waits.
///
/// ```
/// # use remand::{Attempts, Checkpoint, Class, Config, Engine, Failure};
/// let orders = Engine::without_store(Config::default())?.table("orders")?;
/// let (mut actor, mut rows) = (orders.operator("parse-1")?, Vec::new());
///
/// let failure = Failure::new(Class::Data, "cast.invalid", "not a number").payload("n/a");
/// let _recorded = actor.handle_into(&failure, &mut Attempts::new(), |row| {
///     rows.push(row.to_bytes());
///     Ok(())
/// })?;
/// let saved = actor.checkpoint().to_bytes(); // At the barrier, it commits with `rows`.
///
/// let elsewhere = Engine::without_store(Config::default())?.table("orders")?;
/// let actor = elsewhere.resume(&Checkpoint::from_bytes(&saved)?)?;
/// assert_eq!((actor.counts().recorded, rows.len()), (1, 1));
/// # Ok::<(), remand::Error>(())
/// ```
pub struct Operator {
    table: Table,
    name: String,
    active: Arc<ActiveProfile>,
    share: Share,
    /// For the rows that go to the embedder.
    ids: Ids,
    /// The identity of the engine's writer.
    identity: u128,
    /// The last escalation's row.
    must_be_durable: u128,
}

impl Table {
    /// Starts the operator of this name, under the table's present profile. Save its first
    /// checkpoint before its first record. With a store, this may block for an fsync.
    ///
    /// # Errors
    ///
    /// The name is empty or longer than 256 bytes, or the table has a running operator of that name.
    pub fn operator(&self, name: &str) -> Result<Operator> {
        let refuse = |problem: &str| Error::Config {
            place: format!("operator {name:?} of table {:?}", self.name()),
            problem: problem.to_owned(),
        };
        if !(1..=MAX_NAME).contains(&name.len()) {
            return Err(refuse("a name takes 1 to 256 bytes"));
        }
        let identity = self.0.services.writer.as_ref().map_or(Ok(0), Writer::identity)?;
        let running = || refuse("is running; drop that one first, or give each actor its own name");
        Ok(Operator {
            share: self.0.desk.ledger.take_share(name).ok_or_else(running)?,
            table: self.clone(),
            name: name.to_owned(),
            active: self.0.active.load_full(),
            ids: Ids::after(0),
            identity,
            must_be_durable: 0,
        })
    }

    /// Starts a checkpoint's operator as it stood then, however often that is done. Its later rows
    /// leave the store, and what it has since counted and spent is taken back. No other operator is
    /// touched. With a store, this blocks for an fsync.
    ///
    /// # Errors
    ///
    /// [`Error::Mismatch`], if the checkpoint is another table's, or if its rows are not in this
    /// writer's store; and as for [`operator`](Self::operator). Nothing has changed then.
    pub fn resume(&self, Checkpoint(saved): &Checkpoint) -> Result<Operator> {
        if saved.table != self.name() {
            return Err(Error::mismatch(format!(
                "the checkpoint is of table {:?}, and not of {:?}; resume it there",
                saved.table,
                self.name()
            )));
        }
        let mut operator = self.operator(&saved.operator)?;
        if let Some(place) = &saved.place {
            place.find_in(self.0.services.writer.as_ref())?.rewind(Query {
                ids: IdRange::after(place.last_id),
                tables: vec![saved.table.clone()],
                operators: vec![saved.operator.clone()],
                ..Query::default()
            })?;
        }
        operator.ids = Ids::after(saved.last_handed);
        operator.replace_share(Share::restore(&saved.share, operator.clock()));
        Ok(operator)
    }
}

impl Operator {
    /// [`Table::count_records`], for this operator's checkpoints too.
    pub fn count_records(&mut self, records: u64) {
        self.table.0.desk.count_records(records, &self.active.rules.budget);
        self.share.counts.records += records;
        self.slide();
    }

    /// Settles a failure as [`Table::handle`] does, but at once. Await [`ready`](Self::ready)
    /// between chunks of records, and after an escalation.
    pub fn handle(&mut self, failure: &Failure<'_>, attempts: &mut Attempts) -> Result<Outcome> {
        let (table, mut wait) = (&self.table.0, Wait::Nothing);
        let case = Case { operator: &self.name, ..Case::new(&self.active, failure) };
        let settled =
            table.desk.settle(case, attempts, |it| it.store(&table.services, &mut wait))?;
        if let Wait::Durable(row) = wait {
            self.must_be_durable = row;
        }
        Ok(self.count(settled))
    }

    /// [`handle`](Self::handle), but a row goes to `keep` instead of the store. It is decided,
    /// guarded, truncated and redacted, and from then on it is yours: durable when your epoch is,
    /// and rolled back with it. An escalation's row is no exception, so to have it outlive the
    /// rollback that it causes, write it somewhere else as well.
    ///
    /// `keep` runs on this thread, at most once, with no lock held. Nothing is queued, so a slow
    /// `keep` is the back-pressure.
    ///
    /// # Errors
    ///
    /// [`Error::NotKept`] if `keep` fails, and a panic in it passes through. Either way the record is
    /// not settled, nothing is counted or spent, and the operator can be used again.
    pub fn handle_into(
        &mut self,
        failure: &Failure<'_>,
        attempts: &mut Attempts,
        keep: impl FnOnce(Row) -> std::result::Result<(), BoxError>,
    ) -> Result<Outcome> {
        let case = Case { operator: &self.name, ..Case::new(&self.active, failure) };
        let ids = &mut self.ids;
        let keep = |it: &Verdict<'_>| it.with_entry(Status::Open, |row| hand_over(row, ids, keep));
        let settled = self.table.0.desk.settle(case, attempts, keep)?;
        Ok(self.count(settled))
    }

    /// [`Table::repaired`], at once.
    pub fn repaired(&mut self, attempts: Attempts) -> Result<Option<RowId>> {
        let Some(original) = self.original(&attempts) else { return Ok(None) };
        let (id, _left_to_ready) = self.table.0.services.writer()?.append(&original)?;
        Ok(Some(self.count_repair(RowId::from_key(id))))
    }

    /// [`repaired`](Self::repaired), but the row goes to `keep`, as in
    /// [`handle_into`](Self::handle_into).
    pub fn repaired_into(
        &mut self,
        attempts: Attempts,
        keep: impl FnOnce(Row) -> std::result::Result<(), BoxError>,
    ) -> Result<Option<RowId>> {
        let mut ids = self.ids.clone();
        let Some(original) = self.original(&attempts) else { return Ok(None) };
        let id = hand_over(&original, &mut ids, keep)?;
        self.ids = ids;
        Ok(Some(self.count_repair(id)))
    }

    /// Waits while the disk is behind, and until an escalation's row is durable. Without it, a slow
    /// disk lets rows pile up in memory. It is safe to drop.
    pub async fn ready(&self) -> Result<()> {
        self.table.0.services.wait(Wait::Durable(self.must_be_durable)).await?;
        self.table.0.services.wait(Wait::Room).await
    }

    /// The operator as it stands. Take it at a barrier, and go on with the next epoch at once.
    pub fn checkpoint(&self) -> Checkpoint {
        let place = |writer: &Writer| Place {
            writer: writer.name().to_owned(),
            identity: self.identity,
            last_id: writer.last_id(),
        };
        Checkpoint(Contents {
            table: self.table.name().to_owned(),
            operator: self.name.clone(),
            share: self.share.save(self.clock()),
            last_handed: self.ids.last,
            place: self.table.0.services.writer.as_ref().map(place),
        })
    }

    /// Decides under `profile` from now on. Call it at the barrier that carries the change; to follow
    /// reloads, give it [`Table::profile`] at each barrier.
    pub fn switch(&mut self, profile: &Profile) {
        if !self.active.is_of(profile) {
            self.active = self.table.activate(profile);
        }
    }

    /// This operator's part of its table's counts.
    pub fn counts(&self) -> Counts {
        self.share.counts
    }

    /// Takes the operator's counts and budget out of this engine's table, as it is to resume on
    /// another node. One that is only dropped leaves them there.
    pub fn leave(mut self) {
        self.replace_share(Share::default());
    }

    fn original<'a>(&'a self, attempts: &'a Attempts) -> Option<Entry<'a>> {
        let mut original = attempts.original()?;
        // The attempts may have come from another operator, and a rewind goes by this name.
        original.record.operator = &self.name;
        Some(original)
    }

    fn count(&mut self, Settled { outcome, spent_budget, faulted }: Settled) -> Outcome {
        self.share.counts.count(&outcome, faulted);
        self.share.lost += u64::from(spent_budget);
        self.slide();
        outcome
    }

    fn count_repair(&mut self, row: RowId) -> RowId {
        self.table.0.desk.count_repairs(1);
        self.share.counts.repaired += 1;
        row
    }

    fn slide(&mut self) {
        let ledger = &self.table.0.desk.ledger;
        self.share.slide(&self.active.rules.budget, || ledger.clock(Instant::now()));
    }

    fn clock(&self) -> std::time::Duration {
        self.table.0.desk.ledger.clock(Instant::now())
    }

    fn replace_share(&mut self, share: Share) {
        let (desk, budget) = (&self.table.0.desk, &self.active.rules.budget);
        desk.ledger.replace_share(&self.share, &share, budget);
        desk.telemetry.budget(&desk.ledger, budget);
        self.share = share;
    }
}

fn hand_over(
    row: &Entry<'_>,
    ids: &mut Ids,
    keep: impl FnOnce(Row) -> std::result::Result<(), BoxError>,
) -> Result<RowId> {
    let id = ids.next_now();
    keep(Row::new(id, row)).map_err(|cause| Error::NotKept { cause: cause.into() })?;
    Ok(RowId::from_key(id))
}

impl Drop for Operator {
    fn drop(&mut self) {
        self.table.0.desk.ledger.return_share(&self.name, std::mem::take(&mut self.share));
    }
}

impl fmt::Debug for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Operator").field(&self.table.name()).field(&self.name).finish()
    }
}
