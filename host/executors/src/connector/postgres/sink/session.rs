//! One connection, and its transactions.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use remand::Class;
use remand_formats::{Row, Rows};
use tokio_postgres::Client;

use super::attempt::{Attempt, fatal};
use super::blame::{self, Blame};
use super::checkpoints::{Checkpoint, Checkpoints};
use super::incarnation::Incarnation;
use super::keys;
use super::plan::Plan;
use super::screen::Screen;
use super::sieve::Sieve;
use super::target::Target;
use super::writer::{Refusal, Writer};
use crate::connector::postgres::connection::Server;
use crate::delivery::{Entry, Mode, Saved, SinkError, SinkFailure};

/// A commit lets a source move on, so it must reach the server's disk. A deferred constraint would
/// fail at COMMIT, where no row can be blamed.
const BEGIN: &str = "
    BEGIN ISOLATION LEVEL READ COMMITTED; SET CONSTRAINTS ALL IMMEDIATE;
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'";
const SETTINGS: &str = "
    SELECT (SELECT setting::bigint FROM pg_settings WHERE name = 'transaction_timeout') AS timeout,
           (SELECT source FROM pg_settings
            WHERE name = 'default_transaction_read_only' AND setting = 'on') AS read_only_by";

const TAKE_OVER_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Session {
    /// It is dropped first, so that the connection closes without waiting for another answer.
    client: Client,
    target: Target,
    key: Vec<String>,
    checkpoints: Checkpoints,
    screen: Screen,
    has_screened_out: bool,
    sieve: Sieve,
    writer: Writer,
    blame: Blame,
    transaction_timeout: Option<Duration>,
    /// When the open transaction began.
    began: Option<Instant>,
}

impl Session {
    pub(super) async fn open(server: &Server, plan: &Plan, mode: Mode) -> Attempt<Session> {
        let client = server.connect().await?;
        client.batch_execute(&format!("{BEGIN}; SAVEPOINT write")).await?;
        let transaction_timeout = check_settings(&client).await?;
        let target = Target::inspect(&client, plan).await?;
        let mut session = Session {
            key: plan.key.clone(),
            checkpoints: Checkpoints::inspect(&client, plan, &target).await?,
            screen: Screen::new(plan, &target),
            has_screened_out: false,
            sieve: Sieve::default(),
            writer: Writer::new(plan, &target),
            blame: Blame::default(),
            client,
            target,
            transaction_timeout,
            began: None,
        };
        session.rehearse().await?;
        session.roll_back().await?;
        if mode == Mode::Write {
            session.checkpoints.create_if_missing(&session.client).await?;
        }
        Ok(session)
    }

    /// Runs a load's statements with no rows, so that what they fail on is known to be no row's.
    async fn rehearse(&mut self) -> Attempt<()> {
        let failure = match self.writer.send(&self.client, std::iter::empty::<Row<'_>>(), 0).await {
            Ok(Ok(()) | Err(Refusal::Discarded(_))) => {
                return self.checkpoints.rehearse(&self.client).await;
            }
            Ok(Err(Refusal::Error(error))) => blame::in_full(&error),
            Err(SinkError::Failed(failure)) => *failure,
            Err(broken) => return Err(broken),
        };
        let (class, code) = match (failure.class, failure.code) {
            (Class::Data, _) | (_, "sink.failed") => (Class::Fatal, "sink.schema"),
            other => other,
        };
        let message = format!("{} cannot be loaded: {}", self.target.table, failure.message);
        Err(SinkFailure { class, code, message, is_safe_to_show: true, ..failure }.into())
    }

    /// Waits for any other transaction under `key`, such as one of a process that was killed during
    /// COMMIT, and then reads the checkpoint. A dry run's transaction may be open already.
    pub(super) async fn begin(&mut self, key: &str) -> Attempt<(Incarnation, Option<Checkpoint>)> {
        if self.began.is_none() {
            let lock = self.lock(key);
            self.began = Some(Instant::now());
            self.blame.begin();
            let begin = format!("{BEGIN}; SELECT pg_advisory_xact_lock({lock}); SAVEPOINT write");
            self.client.batch_execute(&begin).await?;
        }
        self.checkpoints.read(&self.client, key).await
    }

    fn lock(&self, key: &str) -> u64 {
        xxhash_rust::xxh3::xxh3_64(format!("{}\0{key}", self.target.table).as_bytes()) >> 1
    }

    /// Gives a transaction under `key` some time to end, and then ends it: its worker may be frozen.
    pub(super) async fn take_over(&mut self, key: &str) -> Attempt<()> {
        let (lock, started) = (self.lock(key), Instant::now());
        let holders = format!(
            "FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND classid = '{}' \
             AND objid = '{}' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())",
            lock >> 32,
            lock as u32
        );
        while !self.client.query_typed(&format!("SELECT {holders}"), &[]).await?.is_empty() {
            if started.elapsed() > TAKE_OVER_PATIENCE {
                tracing::warn!(
                    "a worker that has lost its partition is still in a transaction; ending that"
                );
                let ended = self
                    .client
                    .batch_execute(&format!("SELECT pg_terminate_backend(pid) {holders}"))
                    .await;
                // Under another role, it can only be waited for.
                return ended.or_else(|error| {
                    if error.as_db_error().is_some() { Ok(()) } else { Err(error.into()) }
                });
            }
            tokio::time::sleep(TAKE_OVER_PATIENCE / 100).await;
        }
        Ok(())
    }

    pub(super) async fn keep(&self, entries: &[Entry]) -> Attempt<()> {
        self.checkpoints.keep(&self.client, entries).await
    }

    pub(super) async fn kept(&self, names: &[String]) -> Attempt<HashMap<String, String>> {
        self.checkpoints.kept(&self.client, names).await
    }

    /// As [`begin`](Self::begin), but it leaves no new transaction open.
    pub(super) async fn saved(&mut self, key: &str) -> Attempt<(Incarnation, Option<Checkpoint>)> {
        let was_open = self.began.is_some();
        let found = self.begin(key).await?;
        if !was_open {
            self.roll_back().await?;
        }
        Ok(found)
    }

    pub(super) async fn saved_under(&self, prefix: &str) -> Attempt<Vec<(String, Saved)>> {
        self.checkpoints.under(&self.client, prefix).await
    }

    pub(super) async fn has_keys(&mut self, keys: &[Vec<String>]) -> Attempt<Vec<bool>> {
        let was_open = self.began.is_some();
        if !was_open {
            self.client
                .batch_execute("BEGIN ISOLATION LEVEL READ COMMITTED; SAVEPOINT write")
                .await?;
        }
        let present = keys::present(&self.client, &self.target, &self.key, keys).await?;
        if !was_open {
            self.roll_back().await?;
        }
        Ok(present)
    }

    pub(super) async fn write(&mut self, rows: Rows<'_>) -> Attempt<()> {
        let Session { client, target, screen, writer, blame, .. } = self;
        if let Some(failure) = screen.refusals(&target.columns, rows).next() {
            blame.refused(rows);
            return Err(failure.into());
        }
        match writer.send(client, rows.iter(), rows.count()).await? {
            Ok(()) => {
                blame.taken(rows);
                writer.keep(client).await
            }
            Err(refusal) => {
                blame.refused(rows);
                Err(blame.judge(client, writer, target, refusal).await?.into())
            }
        }
    }

    pub(super) fn learns_from(&mut self, refusal: &SinkFailure) -> bool {
        match refusal.attribute("sqlstate") {
            // Whether an upsert's row is written at all depends on the rows before it.
            Some(_) => !self.writer.is_staged() && self.sieve.watch(refusal),
            None => !std::mem::replace(&mut self.has_screened_out, true),
        }
    }

    pub(super) fn expects_refusals(&self) -> bool {
        self.has_screened_out || self.sieve.is_watching()
    }

    pub(super) async fn foresee(&mut self, rows: Rows<'_>) -> Attempt<Vec<SinkFailure>> {
        let mut refusals: Vec<_> = self.screen.refusals(&self.target.columns, rows).collect();
        refusals.extend(self.sieve.sift(&self.client, &self.target, rows).await?);
        // As in a write, the screen has the first word on a row.
        refusals.sort_by_key(|refusal| refusal.row);
        refusals.dedup_by_key(|refusal| refusal.row);
        Ok(refusals)
    }

    /// Stores the checkpoint that is to commit with the rows.
    pub(super) async fn save(
        &mut self,
        key: &str,
        checkpoint: &str,
        id: &str,
    ) -> Attempt<Incarnation> {
        self.checkpoints.save(&self.client, key, checkpoint, id).await
    }

    pub(super) async fn commit(&mut self) -> Attempt<()> {
        self.end("COMMIT").await
    }

    pub(super) async fn roll_back(&mut self) -> Attempt<()> {
        self.end("ROLLBACK").await
    }

    async fn end(&mut self, statement: &str) -> Attempt<()> {
        self.writer.finish();
        self.client.batch_execute(statement).await?;
        self.began = None;
        Ok(())
    }

    /// `transaction_timeout` closes the connection, and the driver passes its last words on only if
    /// it was waiting for an answer.
    pub(super) fn explain(&self, error: SinkError) -> SinkError {
        let is_overdue = |(began, limit): (Instant, Duration)| began.elapsed() >= limit;
        match error {
            SinkError::Failed(failure)
                if failure.code == "sink.unavailable"
                    && self.began.zip(self.transaction_timeout).is_some_and(is_overdue) =>
            {
                let message = "the transaction outlasted the server's transaction_timeout";
                SinkFailure::new(Class::Transient, "sink.timeout", message).into()
            }
            other => other,
        }
    }
}

/// Returns the `transaction_timeout`, which PostgreSQL has had since version 17.
async fn check_settings(client: &Client) -> Attempt<Option<Duration>> {
    const READ_ONLY: &str = "default_transaction_read_only is on; turn it off for this role";
    let settings = client.query_typed_one(SETTINGS, &[]).await?;
    match settings.try_get("read_only_by")? {
        Some("user" | "database user" | "client") => return Err(fatal("sink.denied", READ_ONLY)),
        // Hosted servers turn it on for everyone during a failover, or while their disk is full.
        Some(_) => {
            return Err(SinkFailure::new(Class::Transient, "sink.unavailable", READ_ONLY).into());
        }
        None => {}
    }
    let millis = settings.try_get::<_, Option<i64>>("timeout")?.filter(|millis| *millis > 0);
    Ok(millis.map(|millis| Duration::from_millis(millis.unsigned_abs())))
}
