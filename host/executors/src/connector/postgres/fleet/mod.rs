//! `[store.forward]`: one PostgreSQL table for the error rows of every writer on every machine.

mod delivery;
mod document;
mod schema;

use remand::{Config, Engine, ForwardTarget, Forwarder, Row, RowId};
use serde::Deserialize;
use tokio::runtime::Runtime;
use tokio_postgres::Client;

use self::delivery::Delivery;
use crate::connector::postgres::connection::{self, Server, TableName};
use crate::delivery::SinkError;
use crate::error::Result;
use crate::url::UrlVariable;

const KEY: &str = "store.forward";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ForwardSettings {
    #[serde(default, rename = "type")]
    _kind: Option<Kind>,
    url_env: UrlVariable,
    table: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Postgres,
}

/// Starts forwarding the engine's rows, if the config has `[store.forward]`.
pub fn forward(engine: &Engine, config: &Config) -> Result<Option<Forwarder>> {
    Ok(FleetTable::new(config, Some(engine))?.map(|table| engine.forward(table)).transpose()?)
}

/// Checks `[store.forward]` without connecting.
pub fn check_forward(config: &Config) -> Result<()> {
    FleetTable::new(config, None).map(drop)
}

struct FleetTable {
    /// Its shutdown ends any wait for the server. It keeps the store open, so it is dropped first.
    engine: Option<Engine>,
    client: Option<Client>,
    runtime: Runtime,
    server: Server,
    table: TableName,
    writer: String,
}

impl FleetTable {
    fn new(config: &Config, engine: Option<&Engine>) -> Result<Option<FleetTable>> {
        let Some(keys) = config.store.forward.clone() else { return Ok(None) };
        let settings: ForwardSettings =
            serde_json::from_value(keys.into()).map_err(|it| config.error(KEY, it.to_string()))?;
        let server = Server::parse(&settings.url_env.read(config, KEY)?);
        let table = TableName::parse(settings.table.as_deref().unwrap_or("remand_errors"));
        Ok(Some(FleetTable {
            engine: engine.cloned(),
            client: None,
            runtime: connection::runtime()?,
            server: server.map_err(|problem| {
                config.error(KEY, format!("{} {problem}", settings.url_env.0))
            })?,
            table: table.map_err(|problem| config.error(&format!("{KEY}.table"), problem))?,
            writer: config.store.writer.clone(),
        }))
    }

    async fn connect(&self) -> std::result::Result<Client, SinkError> {
        let client = self.server.connect().await?;
        schema::prepare(&client, &self.table).await?;
        Ok(client)
    }
}

impl ForwardTarget for FleetTable {
    fn send(
        &mut self,
        rows: &[Row],
        retracted: &[RowId],
    ) -> std::result::Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let client = self.client.take();
        let sent = self.runtime.block_on(self.server.watch(self.engine.as_ref(), async {
            let client = match client {
                Some(client) => client,
                None => self.connect().await?,
            };
            let delivery = Delivery { client: &client, table: &self.table, writer: &self.writer };
            delivery.retract(retracted).await?;
            delivery.store(rows).await?;
            Ok(client)
        }));
        self.client = Some(sent.map_err(|error| {
            // Closes the connection, and with it any transaction.
            self.runtime.block_on(tokio::task::yield_now());
            error.into_failure().map_or_else(|error| error.to_string(), |it| delivery::cause(&it))
        })?);
        Ok(())
    }
}
