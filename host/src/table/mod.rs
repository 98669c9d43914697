//! Where the parts meet: the sandbox decides, the guard judges, the store keeps.
//!
//! To follow a failure to the disk, read [`Table::settle`] here, then `guard`, then `row`, then the
//! store's `writer`.

mod ledger;
mod repair;
mod replay;
mod row;
mod run;
mod telemetry;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use remand_abi::{Decision, Input};
use tokio::time::Instant;

pub use replay::Replay;
pub use run::BatchReport;
pub(crate) use telemetry::describe_metrics;

use self::ledger::Ledger;
use self::row::Verdict;
use self::telemetry::Telemetry;
use crate::config::TableRules;
use crate::error::Result;
use crate::guard::{self, Action, Facts, Spent};
use crate::policy::Loaded;
use crate::shutdown::Shutdown;
use crate::store::{IdRange, Query, Wait, Writer};
use crate::{
    Attempts, Context, ErrorTable, Escalation, EscalationKind, Failure, Fault, FaultKind, Mark,
    Origin, Outcome, Policy, Retry, RowId, Status, TableStatus,
};

/// The handle through which an executor reports one table's failures.
///
/// It is cheap to clone, any number of threads may use it at once, and it follows
/// [`Engine::reload`](crate::Engine::reload).
#[derive(Clone)]
pub struct Table(Arc<Inner>);

struct Inner {
    name: String,
    active: ArcSwap<ActiveProfile>,
    ledger: Ledger,
    telemetry: Telemetry,
    services: Arc<Services>,
}

/// What all of an engine's tables share. The store stays open until the last of them is gone.
pub(crate) struct Services {
    pub(crate) errors: ErrorTable,
    pub(crate) writer: Writer,
    pub(crate) shutdown: Shutdown,
    /// Held by a forwarder's thread, so that a new one waits for the last one's delivery.
    pub(crate) forwarding: Mutex<()>,
}

/// A config section with its policies loaded.
#[derive(Clone)]
pub(crate) struct Profile {
    pub(crate) rules: Arc<TableRules>,
    pub(crate) policy: Arc<Loaded>,
    pub(crate) shadow: Option<Arc<Loaded>>,
}

/// A profile with one table's own instances. A reload swaps it whole.
struct ActiveProfile {
    rules: Arc<TableRules>,
    policy: Policy,
    shadow: Option<Policy>,
}

impl ActiveProfile {
    fn new(Profile { rules, policy, shadow }: Profile) -> ActiveProfile {
        ActiveProfile { rules, policy: Policy::new(policy), shadow: shadow.map(Policy::new) }
    }

    /// Whether nothing of a record may be stored or logged unless the policy hands it over.
    fn is_private(&self) -> bool {
        !self.rules.store_values || self.policy.loaded.redacts
    }
}

impl Table {
    pub(crate) fn new(
        name: &str,
        profile: Profile,
        services: Arc<Services>,
        index: usize,
    ) -> Table {
        Table(Arc::new(Inner {
            name: name.to_owned(),
            active: ArcSwap::from_pointee(ActiveProfile::new(profile)),
            ledger: Ledger::new(),
            telemetry: Telemetry::new(name, index),
            services,
        }))
    }

    pub(crate) fn swap(&self, profile: Profile) {
        self.0.active.store(Arc::new(ActiveProfile::new(profile)));
        self.0.ledger.forget_shadow();
    }

    /// The table's name.
    pub fn name(&self) -> &str {
        &self.0.name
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
        let (outcome, wait) = self.settle(failure, attempts, None)?;
        self.0.services.writer.wait_blocking(wait)?;
        Ok(outcome)
    }

    /// [`handle`](Self::handle), awaiting where that blocks.
    pub async fn handle_async(
        &self,
        failure: &Failure<'_>,
        attempts: &mut Attempts,
    ) -> Result<Outcome> {
        let (outcome, wait) = self.settle(failure, attempts, None)?;
        self.0.services.writer.wait(wait).await?;
        Ok(outcome)
    }

    /// What the policy would say. Nothing is stored, counted or logged, and the host's own rules
    /// are not applied.
    pub fn decide(
        &self,
        failure: &Failure<'_>,
        attempts: &Attempts,
    ) -> std::result::Result<Decision, Fault> {
        let active = self.0.active.load();
        let elapsed = attempts.first_failure.map_or(Duration::ZERO, |first| first.elapsed());
        let context = self.context(attempts, elapsed);
        active.policy.pool.ask(&failure.input(&context, active.rules.max_payload), |_| {})
    }

    /// Counts records that the executor has seen, good or bad. `budget.max_ratio` divides by this,
    /// so count a record once, as you read it, however many steps it then goes through.
    pub fn count_records(&self, records: u64) {
        let Inner { active, ledger, telemetry, .. } = &*self.0;
        let budget = active.load().rules.budget;
        ledger.count_records(records, &budget);
        telemetry.saw_records(records);
        // Good records are what brings a spent budget back down.
        if ledger.has_lost_records() {
            telemetry.budget(ledger, &budget);
        }
    }

    /// Adds to the budget what earlier runs of the job have spent: `failures` dropped or recorded,
    /// among `records` seen. Without it, a job that is restarted often enough has no budget.
    pub fn resume_budget(&self, failures: u64, records: u64) {
        let Inner { active, ledger, telemetry, .. } = &*self.0;
        ledger.inherit(Spent { errors: failures, records });
        telemetry.budget(ledger, &active.load().rules.budget);
    }

    /// Blocks for a retry's delay.
    ///
    /// # Errors
    ///
    /// [`Error::Shutdown`](crate::Error::Shutdown), as soon as the engine shuts down.
    pub fn back_off(&self, retry: &Retry) -> Result<()> {
        self.0.services.shutdown.sleep_blocking(retry.after)
    }

    /// [`back_off`](Self::back_off), on tokio's timer.
    pub async fn back_off_async(&self, retry: &Retry) -> Result<()> {
        self.0.services.shutdown.sleep(retry.after).await
    }

    /// Before reading a source again from a checkpoint, removes the rows that this writer stored
    /// for this table after that checkpoint's `mark`, so that they do not double. Returns how many
    /// went.
    ///
    /// With `from`, only the rows of that source at that position or later go. Without it **all** the
    /// table's later rows go, whatever their source or status, so leave it out only where the
    /// checkpoint covers everything that feeds the table.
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
        self.0.services.writer.rewind(Query {
            ids: IdRange::after(mark.0.key()),
            tables: vec![self.0.name.clone()],
            sources: from.iter().map(|from| from.source.to_owned()).collect(),
            from_position: from.map(|from| from.position),
            ..Query::default()
        })
    }

    /// The table's policy, counters and budget.
    pub fn status(&self) -> TableStatus {
        let active = self.0.active.load();
        TableStatus {
            table: self.0.name.clone(),
            policy: active.policy.loaded.name.clone(),
            policy_sha256: active.policy.sha256(),
            shadow: active.shadow.as_ref().map(|shadow| shadow.loaded.name.clone()),
            counts: self.0.ledger.counts(),
            budget_used: self.0.ledger.budget_used(&active.rules.budget),
        }
    }

    /// Everything up to the disk, without blocking. A replay gets the row instead of the store.
    fn settle(
        &self,
        failure: &Failure<'_>,
        attempts: &mut Attempts,
        replay: Option<(&mut Replay, RowId)>,
    ) -> Result<(Outcome, Wait)> {
        let Inner { active, ledger, telemetry, services, .. } = &*self.0;
        let active = active.load();
        let now = Instant::now();
        let elapsed = now - *attempts.first_failure.get_or_insert(now);
        let context = Context { replay: replay.is_some(), ..self.context(attempts, elapsed) };

        let input = failure.input(&context, active.rules.max_payload);
        let decided = self.ask_policy(&active, &input, now);
        if let Some(fault) = host_failure(&decided) {
            return Err(fault.host_error(&active.policy.loaded.name));
        }
        self.ask_shadow(&active, &input, &decided);
        attempts.failed = context.attempt;

        let facts = Facts {
            decision: decided.as_ref().ok(),
            class: failure.class,
            has_payload: failure.payload.is_some(),
            context: &context,
            retry: &active.rules.retry,
            on_policy_fault: active.rules.on_policy_fault,
        };
        let mut action = guard::judge(facts, fastrand::f64, || ledger.take_retry(facts.retry, now));
        // A replayed record has spent the budget once already.
        let spends_budget = matches!(action, Action::Drop | Action::Record(_)) && !context.replay;
        if spends_budget && let Some(over) = ledger.spend(&active.rules.budget, now) {
            action = Action::Escalate(Some(over));
        }

        let verdict =
            Verdict { active: &active, failure, context: &context, decided: &decided, action };
        let (outcome, wait) = match (action, replay) {
            (Action::Retry(after), _) => {
                let edits =
                    facts.decision.map(|decision| decision.edits().to_vec()).unwrap_or_default();
                if !edits.is_empty() && !context.replay {
                    attempts.before_edits.get_or_insert_with(|| verdict.encoded(Status::Repaired));
                }
                (Outcome::Retry(Retry { after, edits }), Wait::Nothing)
            }
            (_, Some((replay, id))) => {
                replay.failed_again(id, verdict.encoded(Status::Open), action == Action::Drop);
                (final_outcome(&verdict, id), Wait::Nothing)
            }
            (Action::Drop, None) => (Outcome::Dropped, Wait::Nothing),
            (Action::Record(_) | Action::Escalate(_), None) => {
                let appended = verdict.with_entry(Status::Open, |row| services.writer.append(row));
                let (id, wait) = appended.inspect_err(|_| ledger.refund(spends_budget))?;
                let wait =
                    if matches!(action, Action::Escalate(_)) { Wait::Durable(id) } else { wait };
                (final_outcome(&verdict, RowId::from_key(id)), wait)
            }
        };
        if !matches!(outcome, Outcome::Retry(_)) {
            attempts.before_edits = None;
        }
        ledger.count(&outcome, decided.is_err());
        telemetry.settled(&verdict, &outcome, ledger, now);
        Ok((outcome, wait))
    }

    fn ask_policy(
        &self,
        active: &ActiveProfile,
        input: &Input<'_>,
        now: Instant,
    ) -> std::result::Result<Decision, Fault> {
        let telemetry = &self.0.telemetry;
        let decided = active.policy.pool.decide(input, |instance| {
            if !active.is_private() {
                instance
                    .lines()
                    .iter()
                    .for_each(|line| telemetry.policy_logged(input.table, line, now));
            }
        });
        telemetry.decided(now.elapsed());
        decided
    }

    fn ask_shadow(
        &self,
        active: &ActiveProfile,
        input: &Input<'_>,
        ours: &std::result::Result<Decision, Fault>,
    ) {
        let Some(shadow) = &active.shadow else { return };
        let theirs = shadow.pool.decide(input, |_| {});
        if host_failure(&theirs).is_none() {
            self.0.ledger.count_shadow(match (theirs, ours) {
                // A reason is for people, and changes nothing.
                (Ok(theirs), Ok(ours)) => theirs.because("") == ours.clone().because(""),
                _ => false,
            });
        }
    }

    #[inline]
    fn context(&self, attempts: &Attempts, elapsed: Duration) -> Context<'_> {
        let recent = self.0.ledger.recent();
        Context {
            table: &self.0.name,
            attempt: attempts.failed.saturating_add(1),
            elapsed,
            replay: false,
            accepts_edits: attempts.accepts_edits,
            recent_failures: recent.errors,
            recent_records: recent.records,
        }
    }
}

#[inline]
fn host_failure(decided: &std::result::Result<Decision, Fault>) -> Option<&Fault> {
    decided.as_ref().err().filter(|fault| fault.kind() == FaultKind::Host)
}

/// The outcome of a failure that is not retried, whose row is `row`.
fn final_outcome(verdict: &Verdict<'_>, row: RowId) -> Outcome {
    match verdict.action {
        Action::Drop => Outcome::Dropped,
        Action::Escalate(why) => Outcome::Escalated(Escalation {
            kind: why.map_or(EscalationKind::Decided, |why| why.escalation_kind()),
            row,
            table: verdict.context.table.to_owned(),
            code: verdict.failure.code.to_string(),
            reason: verdict.reason().into_owned(),
        }),
        Action::Record(_) | Action::Retry(_) => Outcome::Recorded(row),
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Table").field(&self.0.name).finish()
    }
}
