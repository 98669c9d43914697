//! The handle of a table.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use arc_swap::ArcSwap;
use remand_abi::Decision;
use tokio::time::Instant;

use super::ledger::Ledger;
use super::settle::{Case, Desk};
use super::telemetry::Telemetry;
use crate::error::Result;
use crate::guard::Spent;
use crate::profile::{ActiveProfile, Profile};
use crate::services::Services;
use crate::store::{IdRange, Query, Wait};
use crate::{Attempts, Failure, Fault, Mark, Origin, Outcome, Retry, RowId, TableStatus};

/// The handle through which an executor reports one table's failures.
///
/// It is cheap to clone, any number of threads may use it at once, and it follows
/// [`Engine::reload`](crate::Engine::reload).
///
/// ```
/// use remand::{Attempts, Class, Engine, Failure, Outcome};
///
/// # let (scratch, mut config) = (tempfile::tempdir()?, remand::Config::default());
/// # config.store.path = scratch.path().join("errors");
/// let orders = Engine::open(config)?.table("orders")?;
/// let failure = Failure::new(Class::Data, "cast.invalid", "not a number").payload("7,n/a");
///
/// orders.count_records(1);
/// let outcome = orders.handle(&failure, &mut Attempts::new())?;
/// assert!(matches!(outcome, Outcome::Recorded(_)));
/// assert_eq!(orders.status().counts.recorded, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Table(pub(super) Arc<Inner>);

pub(super) struct Inner {
    pub(super) active: ArcSwap<ActiveProfile>,
    pub(super) desk: Desk,
    pub(super) services: Arc<Services>,
}

impl Table {
    pub(crate) fn new(
        name: &str,
        profile: &Profile,
        services: Arc<Services>,
        has_own_label: bool,
    ) -> Table {
        let (ledger, telemetry) = (Ledger::new(), Telemetry::new(name, has_own_label));
        let disagreements = Arc::clone(&services.disagreements);
        disagreements.start(name, profile.pairing());
        Table(Arc::new(Inner {
            active: ArcSwap::from_pointee(ActiveProfile::new(profile, &services.residents)),
            desk: Desk { table: name.to_owned(), ledger, telemetry, disagreements },
            services,
        }))
    }

    pub(crate) fn swap(&self, profile: &Profile) {
        if !self.0.active.load().is_of(profile) {
            self.0.active.store(self.activate(profile));
            self.0.desk.ledger.forget_shadow();
            self.0.desk.disagreements.start(self.name(), profile.pairing());
        }
    }

    /// The table's own instances if it has this profile, and otherwise new ones.
    pub(super) fn activate(&self, profile: &Profile) -> Arc<ActiveProfile> {
        let own = Some(self.0.active.load_full()).filter(|active| active.is_of(profile));
        own.unwrap_or_else(|| Arc::new(ActiveProfile::new(profile, &self.0.services.residents)))
    }

    /// The table's name.
    pub fn name(&self) -> &str {
        &self.0.desk.table
    }

    /// What governs the table now.
    pub fn profile(&self) -> Profile {
        self.0.active.load().profile()
    }

    /// Asks the policy about a failure, and carries the answer out within the host's rules.
    ///
    /// It needs no runtime. It blocks for an fsync on an escalation, and when the disk has fallen
    /// behind; from async code, use [`handle_async`](Self::handle_async).
    ///
    /// # Errors
    ///
    /// The store could not keep the record, or the process lacks the memory to run the policy. Do
    /// not commit the record.
    pub fn handle(&self, failure: &Failure<'_>, attempts: &mut Attempts) -> Result<Outcome> {
        let (outcome, wait) = self.settle(failure, attempts)?;
        self.0.services.wait_blocking(wait)?;
        Ok(outcome)
    }

    /// [`handle`](Self::handle), awaiting where that blocks. The policy itself runs on the calling
    /// thread: for about a microsecond, or some 10 ms if it burns the default `limits.fuel`.
    ///
    /// It waits for the disk to catch up before it settles, so a future that is dropped has done
    /// nothing. The exception is an escalation, whose row is stored before the wait for its fsync.
    /// [`Operator::handle`](crate::Operator::handle) never waits.
    pub async fn handle_async(
        &self,
        failure: &Failure<'_>,
        attempts: &mut Attempts,
    ) -> Result<Outcome> {
        self.0.services.room().await;
        let (outcome, wait) = self.settle(failure, attempts)?;
        if let Wait::Durable(_) = wait {
            self.0.services.wait(wait).await?;
        }
        Ok(outcome)
    }

    fn settle(&self, failure: &Failure<'_>, attempts: &mut Attempts) -> Result<(Outcome, Wait)> {
        let Inner { active, desk, services } = &*self.0;
        let (active, mut wait) = (active.load(), Wait::Nothing);
        let case = Case::new(&active, failure);
        let settled = desk.settle(case, attempts, |verdict| verdict.store(services, &mut wait))?;
        Ok((settled.outcome, wait))
    }

    /// What the policy would say. Nothing is stored, counted or logged, and the host's own rules
    /// are not applied.
    pub fn decide(
        &self,
        failure: &Failure<'_>,
        attempts: &Attempts,
    ) -> std::result::Result<Decision, Fault> {
        let active = self.0.active.load();
        let context = self.0.desk.context(attempts, Instant::now);
        active.policy.pool.ask(&failure.input(&context, active.rules.max_payload), |_| {})
    }

    /// Counts records that the executor has seen, good or bad. `budget.max_ratio` divides by this,
    /// so count a record once, as you read it, however many steps it then goes through.
    pub fn count_records(&self, records: u64) {
        self.0.desk.count_records(records, &self.0.active.load().rules.budget);
    }

    /// Adds to the budget what earlier runs of the job have spent: `failures` dropped or recorded,
    /// among `records` seen. Without it, a job that is restarted often enough has no budget.
    pub fn resume_budget(&self, failures: u64, records: u64) {
        let Inner { active, desk: Desk { ledger, telemetry, .. }, .. } = &*self.0;
        ledger.inherit(Spent { errors: failures, records });
        telemetry.budget(ledger, &active.load().rules.budget);
    }

    /// Which limit of the budget is passed, in words, if one is. A failure is checked as it is
    /// handled, so this is for totals that came through [`resume_budget`](Self::resume_budget).
    pub fn over_budget(&self) -> Option<String> {
        let passed = self.0.desk.ledger.passed_limit(&self.0.active.load().rules.budget);
        passed.map(|limit| limit.to_string())
    }

    /// Blocks for a retry's delay.
    ///
    /// # Errors
    ///
    /// [`Error::Shutdown`](crate::Error::Shutdown), as soon as the engine shuts down.
    pub fn back_off(&self, retry: &Retry) -> Result<()> {
        self.0.services.shutdown.sleep_blocking(retry.after)
    }

    /// [`back_off`](Self::back_off), on tokio's timer. Each call waits the whole delay, so in a
    /// `select!` use [`until_due`](Self::until_due).
    pub async fn back_off_async(&self, retry: &Retry) -> Result<()> {
        self.0.services.shutdown.sleep(retry.after).await
    }

    /// Waits until a record's retry is [due](Attempts::due), if it has one. It can be dropped and
    /// called again any number of times, and still ends then.
    ///
    /// # Errors
    ///
    /// As for [`back_off`](Self::back_off).
    pub async fn until_due(&self, attempts: &Attempts) -> Result<()> {
        let Some(due) = attempts.due else { return Ok(()) };
        self.0.services.shutdown.sleep_until(due).await
    }

    /// Before reading a source again from a checkpoint, removes the rows that this writer stored
    /// for this table after that checkpoint's `mark`, so that they do not double. Returns how many
    /// went.
    ///
    /// With `from`, only the rows of that source at that position or later go. Without it **all** the
    /// table's later rows go, whatever their source or status, so leave it out only where the
    /// checkpoint covers everything that feeds the table.
    ///
    /// It blocks for an fsync. It does not check the mark, as [`Engine::knows`](crate::Engine::knows)
    /// does, nor take the budget back. [`resume`](Self::resume) does both, for one operator.
    ///
    /// ```
    /// # use remand::{Attempts, Class, Config, Engine, Failure, Filter, Origin};
    /// # let (scratch, mut config) = (tempfile::tempdir()?, Config::default());
    /// # config.store.path = scratch.path().join("errors");
    /// let engine = Engine::open(config)?;
    /// let orders = engine.table("orders")?;
    /// let (next_line, mark) = (1, engine.sync()?); // The checkpoint, saved before the first record.
    ///
    /// for _run in ["killed before its next checkpoint", "resumed"] {
    ///     orders.rewind(mark, Some(Origin::line("orders.csv", next_line)))?;
    ///     let failure = Failure::new(Class::Data, "cast.invalid", "amount is not a number")
    ///         .payload("7,anvil,n/a")
    ///         .origin(Origin::line("orders.csv", 7));
    ///     let _recorded = orders.handle(&failure, &mut Attempts::new())?;
    /// }
    /// assert_eq!(engine.errors().rows(&Filter::new()).count(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn rewind(&self, mark: Mark, from: Option<Origin<'_>>) -> Result<u64> {
        let Some(writer) = &self.0.services.writer else { return Ok(0) };
        writer.rewind(Query {
            ids: IdRange::after(mark.last_id()),
            tables: vec![self.name().to_owned()],
            sources: from.iter().map(|from| from.source.to_owned()).collect(),
            from_position: from.map(|from| from.position),
            partition: from.and_then(|from| from.partition),
            ..Query::default()
        })
    }

    /// Removes these rows of this engine's writer, whatever their status, as [`rewind`](Self::rewind)
    /// does: their records are read again, here or elsewhere. Returns how many there were.
    #[doc(hidden)]
    pub fn take_back(&self, rows: impl IntoIterator<Item = RowId>) -> Result<u64> {
        let only: BTreeSet<_> = rows.into_iter().map(RowId::key).collect();
        let Some((&first, &last)) = only.first().zip(only.last()) else { return Ok(0) };
        self.0.services.writer()?.rewind(Query {
            ids: IdRange { first, last },
            tables: vec![self.name().to_owned()],
            only: Some(Arc::new(only)),
            ..Query::default()
        })
    }

    /// Says how many records the table's source has yet to give, for its status and its metrics.
    pub fn report_lag(&self, records: u64) {
        self.0.desk.telemetry.report_lag(records);
    }

    /// The table's policy, counters and budget.
    pub fn status(&self) -> TableStatus {
        let active = self.0.active.load();
        TableStatus {
            table: self.name().to_owned(),
            policy: active.policy.loaded.name.clone(),
            policy_sha256: active.policy.sha256(),
            shadow: active.shadow.as_ref().map(|shadow| shadow.loaded.name.clone()),
            counts: self.0.desk.ledger.counts(),
            budget_used: self.0.desk.ledger.budget_used(&active.rules.budget),
            lag: self.0.desk.telemetry.lag(),
        }
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Table").field(&self.name()).finish()
    }
}
