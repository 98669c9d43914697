//! The sink itself: a session when one is needed, and what is known of its commits.

use std::collections::HashMap;

use remand::Engine;
use tokio::runtime::Runtime;

use super::attempt::{Attempt, fatal};
use super::incarnation::Incarnation;
use super::plan::Plan;
use super::session::Session;
use crate::connector::postgres::connection::{self, Server};
use crate::delivery::{Batch, Begun, Entry, Mode, Saved, Sink, SinkError, SinkFailure};
use crate::error::Result;

pub(super) struct PostgresSink {
    /// Connected when first needed, and dropped after any failure that is no row's.
    session: Option<Session>,
    runtime: Runtime,
    server: Server,
    plan: Plan,
    mode: Mode,
    /// Its shutdown ends any wait for the server.
    engine: Option<Engine>,
    /// The commit id last seen under each key that was read.
    seen: HashMap<String, Option<String>>,
    /// The id of each commit that was sent and never answered, by its key.
    in_doubt: HashMap<String, String>,
    /// The table as it was when this job first counted on rows being in it.
    relied_on: Option<Incarnation>,
}

impl PostgresSink {
    pub(super) fn new(
        server: Server,
        plan: Plan,
        mode: Mode,
        engine: Option<Engine>,
    ) -> Result<Self> {
        Ok(PostgresSink {
            session: None,
            runtime: connection::runtime()?,
            server,
            plan,
            mode,
            engine,
            seen: HashMap::new(),
            in_doubt: HashMap::new(),
            relied_on: None,
        })
    }

    /// Verifies the table, runs a load's statements with no rows, and changes nothing.
    pub(super) fn check(&mut self) -> Attempt<()> {
        self.with_session(async |_| Ok(()))
    }

    fn with_session<T>(
        &mut self,
        call: impl AsyncFnOnce(&mut Session) -> Attempt<T>,
    ) -> Attempt<T> {
        self.runtime.block_on(self.server.watch(self.engine.as_ref(), async {
            let session = match &mut self.session {
                Some(session) => session,
                None => {
                    self.session.insert(Session::open(&self.server, &self.plan, self.mode).await?)
                }
            };
            call(session).await.map_err(|error| session.explain(error))
        }))
    }

    fn settle_doubt(&mut self, key: &str) {
        let committed = self.in_doubt.remove(key);
        if let Some(seen) = self.seen.get_mut(key) {
            *seen = committed;
        }
    }
}

impl Sink for PostgresSink {
    fn saved(&mut self, key: &str) -> Attempt<Option<Saved>> {
        let (table, row) = self.with_session(async |session| session.saved(key).await)?;
        self.seen.insert(key.to_owned(), row.as_ref().map(|row| row.commit_id.clone()));
        if row.is_some() {
            self.relied_on.get_or_insert(table);
        }
        Ok(row.map(|row| row.saved))
    }

    fn saved_under(&mut self, prefix: &str) -> Attempt<Vec<(String, Saved)>> {
        self.with_session(async |session| session.saved_under(prefix).await)
    }

    fn has_keys(&mut self, keys: &[Vec<String>]) -> Attempt<Vec<bool>> {
        self.with_session(async |session| session.has_keys(keys).await)
    }

    fn begin(&mut self, key: &str) -> Attempt<Begun> {
        let (table, row) = self.with_session(async |session| session.begin(key).await)?;
        if self.relied_on.as_ref().is_some_and(|before| table.has_crashed_since(before)) {
            let message = format!(
                "PostgreSQL has crashed, which empties what is unlogged in {}; load its files again with --force",
                self.plan.table
            );
            return Err(fatal("sink.conflict", message));
        }
        let found = row.map(|row| row.commit_id);
        if found.is_some() && found.as_ref() == self.in_doubt.get(key) {
            self.with_session(async |session| session.roll_back().await)?;
            self.settle_doubt(key);
            return Ok(Begun::AlreadyCommitted);
        }
        self.in_doubt.remove(key);
        if self.seen.get(key).is_some_and(|seen| *seen != found) {
            let message = "its checkpoint changed under this load: another one has the same source, or the database lost commits; run it again";
            return Err(SinkError::Overtaken(fatal("sink.conflict", message).into()));
        }
        Ok(Begun::Open)
    }

    fn write(&mut self, batch: &Batch, records: &[usize]) -> Attempt<()> {
        self.with_session(async |session| session.write(batch.records.rows(records)).await)
    }

    fn foresee(&mut self, batch: &Batch, records: &[usize]) -> Attempt<Vec<SinkFailure>> {
        if !self.session.as_ref().is_some_and(Session::expects_refusals) {
            return Ok(Vec::new());
        }
        self.with_session(async |session| session.foresee(batch.records.rows(records)).await)
    }

    fn learns_from(&mut self, refusal: &SinkFailure) -> bool {
        self.session.as_mut().is_some_and(|session| session.learns_from(refusal))
    }

    fn take_over(&mut self, key: &str) -> Attempt<()> {
        self.in_doubt.remove(key);
        self.with_session(async |session| session.take_over(key).await)
    }

    fn keep(&mut self, entries: &[Entry]) -> Attempt<()> {
        if entries.is_empty() || self.mode == Mode::DryRun {
            return Ok(());
        }
        self.with_session(async |session| session.keep(entries).await)
    }

    fn kept(&mut self, names: &[String]) -> Attempt<HashMap<String, String>> {
        self.with_session(async |session| session.kept(names).await)
    }

    fn commit(&mut self, key: &str, checkpoint: &str) -> Attempt<()> {
        // A dry run stays in one transaction, so that later batches meet the earlier ones.
        if self.mode == Mode::DryRun {
            return Ok(());
        }
        let id = uuid::Uuid::now_v7().to_string();
        let table = self.with_session(async |session| session.save(key, checkpoint, &id).await)?;
        self.relied_on.get_or_insert(table);
        self.in_doubt.insert(key.to_owned(), id);
        self.with_session(async |session| session.commit().await)?;
        self.settle_doubt(key);
        Ok(())
    }

    fn abort(&mut self) {
        // The connection closes when the runtime next runs, and the server then rolls back.
        self.session = None;
        self.runtime.block_on(tokio::task::yield_now());
    }
}
