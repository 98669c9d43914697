//! The settings of the fleet's table, and the connection to it.

use std::fmt;
use std::time::Duration;

use remand::{Config, Engine};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::runtime::Runtime;
use tokio_postgres::Client;

use super::delivery::cause;
use super::schema::{self, Schema};
use crate::connector::postgres::connection::{self, Server, TableName};
use crate::delivery::SinkError;
use crate::error::{Error, Result};
use crate::url::UrlVariable;

const KEY: &str = "store.forward";
const TAKE_OVER_AFTER: Duration = Duration::from_secs(60);

/// The PostgreSQL table to which each writer copies its error rows.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ForwardSettings {
    #[serde(default, rename = "type")]
    _kind: Option<Kind>,
    url_env: UrlVariable,
    /// `remand_errors` by default.
    table: Option<String>,
    /// How long an action waits for a row's own worker; "1m" by default.
    take_over_after: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Postgres,
}

/// The fleet's table. It connects when it is first used, and again after any failure.
pub struct Fleet {
    /// Its shutdown ends any wait for the server. It keeps the store open, so it is dropped first.
    engine: Option<Engine>,
    connected: Option<(Client, Schema)>,
    runtime: Runtime,
    server: Server,
    table: TableName,
    /// How long an action waits for a row's own writer.
    pub(super) take_over_after: Duration,
    pub(super) has_all_fingerprints: bool,
}

impl Fleet {
    /// `None` if the config has no `[store.forward]`.
    pub fn new(config: &Config, engine: Option<&Engine>) -> Result<Option<Fleet>> {
        let Some(keys) = config.store.forward.clone() else { return Ok(None) };
        let settings: ForwardSettings =
            serde_json::from_value(keys.into()).map_err(|it| config.error(KEY, it.to_string()))?;
        let server = Server::parse(&settings.url_env.read(config, KEY)?);
        let table = TableName::parse(settings.table.as_deref().unwrap_or("remand_errors"));
        let patience = settings.take_over_after.as_deref().map(humantime::parse_duration);
        Ok(Some(Fleet {
            engine: engine.cloned(),
            connected: None,
            runtime: connection::runtime()?,
            server: server.map_err(|problem| {
                config.error(KEY, format!("{} {problem}", settings.url_env.0))
            })?,
            table: table.map_err(|problem| config.error(&format!("{KEY}.table"), problem))?,
            take_over_after: patience.unwrap_or(Ok(TAKE_OVER_AFTER)).map_err(|_| {
                config.error(&format!("{KEY}.take_over_after"), "expected a time, such as \"10m\"")
            })?,
            has_all_fingerprints: false,
        }))
    }

    /// An error holds no record's data.
    pub(super) fn call<T>(
        &mut self,
        work: impl AsyncFnOnce(&Client, &Schema) -> Result<T, SinkError>,
    ) -> Result<T> {
        let connected = self.connected.take();
        let done = self.runtime.block_on(self.server.watch(self.engine.as_ref(), async {
            let (client, schema) = match connected {
                Some(connected) => connected,
                None => {
                    let client = self.server.connect().await?;
                    let schema = schema::prepare(&client, &self.table).await?;
                    (client, schema)
                }
            };
            Ok((work(&client, &schema).await?, (client, schema)))
        }));
        let (value, connected) = done.map_err(|error| {
            self.disconnect();
            let failed = |it| Error::environment("the fleet's table", cause(&it));
            error.into_failure().map_or_else(|error| error, failed)
        })?;
        self.connected = Some(connected);
        Ok(value)
    }

    /// Closes the connection, and with it any transaction.
    pub fn disconnect(&mut self) {
        self.connected = None;
        self.runtime.block_on(tokio::task::yield_now());
    }
}

impl fmt::Debug for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Fleet").field(&self.table).finish()
    }
}
