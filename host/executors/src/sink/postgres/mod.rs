//! A PostgreSQL table, loaded through COPY.
//!
//! A batch is one transaction, with a savepoint under each write, and its checkpoint is a row that
//! commits with it. Each commit carries a fresh id: after a connection is lost during COMMIT, that
//! id says whether it went through.

mod session;
mod target;

use std::collections::HashMap;
use std::sync::Arc;

use remand::{Class, Config, Engine};
use tokio::runtime::Runtime;

use self::session::Session;
use self::target::Plan;
use super::{Begun, Mode, Saved, Sink, SinkError, SinkFailure};
use crate::error::{Error, Result};
use crate::postgres::{self, Server, TableName};
use crate::settings::{PostgresSettings, Settings};

type Attempt<T> = std::result::Result<T, SinkError>;

pub(crate) struct PostgresSink {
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
    /// A commit that was sent and never answered.
    in_doubt: Option<String>,
}

impl PostgresSink {
    /// `key` is the sink's place in the config.
    pub(crate) fn new(
        config: &Config,
        key: &str,
        sink: &PostgresSettings,
        settings: Arc<Settings>,
        mode: Mode,
        engine: Option<Engine>,
    ) -> Result<Self> {
        let url = sink.url_env.read(config, key)?;
        let wrong_url = |problem| {
            config.error(&format!("{key}.url_env"), format!("{} {problem}", sink.url_env.0))
        };
        let name = |field: &str, text| {
            TableName::parse(text)
                .map_err(|problem| config.error(&format!("{key}.{field}"), problem))
        };
        let plan = Plan {
            table: name("table", &sink.table)?,
            checkpoints: sink
                .checkpoint_table
                .as_deref()
                .map(|text| name("checkpoint_table", text))
                .transpose()?,
            key: sink.key.clone(),
            version: sink.version.clone(),
            settings,
        };
        let server = Server::parse(&url).map_err(wrong_url)?;
        Ok(PostgresSink {
            session: None,
            runtime: postgres::runtime()?,
            server,
            plan,
            mode,
            engine,
            seen: HashMap::new(),
            in_doubt: None,
        })
    }

    /// Verifies the table, its columns and our grants, and changes nothing.
    pub(crate) fn check(&mut self, config: &Config, key: &str) -> Result<()> {
        self.with_session(async |_| Ok(())).map_err(|error| match error {
            SinkError::Failed(failed) if failed.class == Class::Transient => {
                Error::environment(key, failed.message)
            }
            SinkError::Failed(failed) => config.error(key, failed.message).into(),
            SinkError::Broken(error) => error,
        })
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
            call(session).await
        }))
    }
}

impl Sink for PostgresSink {
    fn saved(&mut self, key: &str) -> Attempt<Option<Saved>> {
        let row = self.with_session(async |session| {
            let row = session.begin(key).await?;
            session.end().await.map(|()| row)
        })?;
        self.seen.insert(key.to_owned(), row.as_ref().map(|row| row.commit_id.clone()));
        Ok(row.map(|row| row.saved))
    }

    fn saved_under(&mut self, prefix: &str) -> Attempt<Vec<(String, Saved)>> {
        self.with_session(async |session| session.saved_under(prefix).await)
    }

    fn begin(&mut self, key: &str) -> Attempt<Begun> {
        let found =
            self.with_session(async |session| session.begin(key).await)?.map(|row| row.commit_id);
        if found.is_some() && found == self.in_doubt {
            self.with_session(async |session| session.end().await)?;
            self.settle_doubt(key);
            return Ok(Begun::AlreadyCommitted);
        }
        self.in_doubt = None;
        if self.seen.get(key).is_some_and(|seen| *seen != found) {
            let message = "its checkpoint changed under this load: another one has the same source, or the database lost commits; run it again";
            return Err(SinkFailure::new(Class::Fatal, "sink.conflict", message).into());
        }
        Ok(Begun::Open)
    }

    fn write(&mut self, rows: &[u8], count: usize) -> Attempt<()> {
        self.with_session(async |session| session.write(rows, count).await)
    }

    fn commit(&mut self, key: &str, checkpoint: &str) -> Attempt<()> {
        // A dry run stays in one transaction, so that later batches meet the earlier ones.
        if self.mode == Mode::DryRun {
            return Ok(());
        }
        let id = self.in_doubt.insert(uuid::Uuid::now_v7().to_string()).clone();
        self.with_session(async |session| session.commit(key, checkpoint, &id).await)?;
        self.settle_doubt(key);
        Ok(())
    }

    fn abort(&mut self) {
        // The connection closes when the runtime next runs, and the server then rolls back.
        self.session = None;
        self.runtime.block_on(tokio::task::yield_now());
    }
}

impl PostgresSink {
    fn settle_doubt(&mut self, key: &str) {
        let committed = self.in_doubt.take();
        if let Some(seen) = self.seen.get_mut(key) {
            *seen = committed;
        }
    }
}

impl From<tokio_postgres::Error> for SinkError {
    fn from(error: tokio_postgres::Error) -> SinkError {
        postgres::failure(&error).into()
    }
}
