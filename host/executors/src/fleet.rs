//! `[store.forward]`: one PostgreSQL table for the error rows of every writer on every machine.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use futures_util::future::try_join_all;
use remand::{Class, Config, Engine, ForwardTarget, Forwarder, Row, RowId};
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::runtime::Runtime;
use tokio_postgres::Client;

use crate::error::Result;
use crate::postgres::{self, Server, TableName};
use crate::settings::UrlVariable;

const KEY: &str = "store.forward";

/// Each column, and its type. Those named as in a row's JSON are filled from it.
const COLUMNS: [(&str, &str); 34] = [
    ("record_key", "text PRIMARY KEY"),
    ("id", "uuid NOT NULL UNIQUE"),
    ("time", "timestamptz NOT NULL"),
    ("writer", "text"),
    ("table_name", "text"),
    ("job", "text"),
    ("operator", "text"),
    ("stage", "text"),
    ("class", "text"),
    ("code", "text"),
    ("severity", "text"),
    ("message", "text"),
    ("columns", "jsonb"),
    ("attributes", "jsonb"),
    ("source", "text"),
    ("line", "numeric"),
    ("sequence", "numeric"),
    ("payload", "text"),
    ("payload_base64", "text"),
    ("payload_json", "jsonb"),
    ("payload_len", "numeric"),
    ("payload_sha256", "text"),
    ("truncated", "boolean"),
    ("redacted", "boolean"),
    ("attempts", "bigint"),
    ("policy", "text"),
    ("policy_sha256", "text"),
    ("decision", "text"),
    ("reason", "text"),
    ("fault", "text"),
    ("status", "text"),
    ("replays", "bigint"),
    ("note", "text"),
    ("updated", "timestamptz"),
];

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
    Ok(FleetTable::new(config)?.map(|table| engine.forward(table)).transpose()?)
}

/// Checks `[store.forward]` without connecting.
pub fn check_forward(config: &Config) -> Result<()> {
    FleetTable::new(config).map(drop)
}

struct FleetTable {
    client: Option<Client>,
    runtime: Runtime,
    server: Server,
    table: TableName,
    writer: String,
}

impl FleetTable {
    fn new(config: &Config) -> Result<Option<FleetTable>> {
        let Some(keys) = config.store.forward.clone() else { return Ok(None) };
        let settings: ForwardSettings =
            serde_json::from_value(keys.into()).map_err(|it| config.error(KEY, it.to_string()))?;
        let server = Server::parse(&settings.url_env.read(config, KEY)?);
        let table = TableName::parse(settings.table.as_deref().unwrap_or("remand_errors"));
        Ok(Some(FleetTable {
            client: None,
            runtime: postgres::runtime()?,
            server: server.map_err(|problem| {
                config.error(KEY, format!("{} {problem}", settings.url_env.0))
            })?,
            table: table.map_err(|problem| config.error(&format!("{KEY}.table"), problem))?,
            writer: config.store.writer.clone(),
        }))
    }

    async fn connect(&self) -> std::result::Result<Client, tokio_postgres::Error> {
        let client = self.server.connect().await?;
        let columns = COLUMNS.map(|(name, kind)| format!("\"{name}\" {kind}")).join(", ");
        let create = format!("CREATE TABLE IF NOT EXISTS {} ({columns})", self.table);
        postgres::create_table(&client, &self.table, &create).await?;
        Ok(client)
    }

    async fn store(
        &self,
        client: &Client,
        rows: &[Row],
        retracted: &[RowId],
    ) -> std::result::Result<(), tokio_postgres::Error> {
        let table = &self.table;
        let retracted: Vec<String> = retracted.iter().map(RowId::to_string).collect();
        client
            .execute(
                &format!("DELETE FROM {table} WHERE id = ANY ($1::text[]::uuid[])"),
                &[&retracted],
            )
            .await?;

        // Of two workers' rows for one message the later stands, as the earlier may yet be taken
        // back; but an open one never replaces one that was seen to.
        let names = COLUMNS.map(|(name, _)| format!("\"{name}\""));
        let changes = names.each_ref().map(|name| format!("{name} = excluded.{name}")).join(", ");
        let names = names.join(", ");
        let upsert = client.prepare(&format!(
            "INSERT INTO {table} AS kept ({names}) SELECT {names} FROM jsonb_populate_record(NULL::{table}, \
                 $1::text::jsonb || jsonb_build_object('payload_json', $2::text::jsonb)) \
             ON CONFLICT (record_key) DO UPDATE SET {changes} \
             WHERE kept.id = excluded.id OR (kept.status = 'open' AND (excluded.status <> 'open' OR excluded.id > kept.id))"
        )).await?;
        let mut rows: Vec<(String, &Row)> = rows.iter().map(|row| (record_key(row), row)).collect();
        // In one order everywhere, so that two workers cannot deadlock.
        rows.sort_by(|one, other| one.0.cmp(&other.0));
        let send = async |(key, row): &(String, &Row), with_json: bool| {
            client
                .execute(
                    &upsert,
                    &[&self.document(key, row), &json_payload(row).filter(|_| with_json)],
                )
                .await
        };

        client.batch_execute("BEGIN").await?;
        match try_join_all(rows.iter().map(|row| send(row, true))).await {
            Ok(_) => client.batch_execute("COMMIT").await,
            // jsonb refuses some valid JSON, and one such payload must not hold up all the rest.
            Err(error) if postgres::failure(&error).class == Class::Data => {
                client.batch_execute("ROLLBACK").await?;
                for row in &rows {
                    if send(row, true).await.is_err() {
                        send(row, false).await?;
                    }
                }
                Ok(())
            }
            Err(error) => Err(error),
        }
    }

    fn document(&self, key: &str, row: &Row) -> String {
        let mut json = serde_json::to_value(row).unwrap_or_default();
        json["record_key"] = key.into();
        json["writer"] = self.writer.as_str().into();
        json["table_name"] = row.table.as_str().into();
        if let Some(payload) = row.payload.as_ref().filter(|payload| payload.contains(&0)) {
            json["payload_base64"] = BASE64_STANDARD.encode(payload).into();
        }
        without_nul(json).to_string()
    }
}

impl ForwardTarget for FleetTable {
    fn send(
        &mut self,
        rows: &[Row],
        retracted: &[RowId],
    ) -> std::result::Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let client = self.client.take();
        let sent = self.runtime.block_on(async {
            let client = match client {
                Some(client) => client,
                None => self.connect().await?,
            };
            self.store(&client, rows, retracted).await.map(|()| client)
        });
        self.client = Some(sent.map_err(|error| {
            // Closes the connection, and with it any transaction.
            self.runtime.block_on(tokio::task::yield_now());
            let failure = postgres::failure(&error);
            if failure.is_safe_to_show { failure.message } else { failure.code.to_owned() }
        })?);
        Ok(())
    }
}

/// The same for one message, whichever worker recorded it. Any other row stands for itself.
fn record_key(row: &Row) -> String {
    let Some((sequence, payload)) = row.sequence.zip(row.payload_sha256()) else {
        return row.id.to_string();
    };
    let identity = serde_json::json!([row.table, row.source, sequence, payload]).to_string();
    Sha256::digest(identity).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn json_payload(row: &Row) -> Option<&str> {
    let text = str::from_utf8(row.payload.as_deref().filter(|_| !row.truncated)?).ok()?;
    (!text.contains("\\u0000") && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok())
        .then_some(text)
}

/// PostgreSQL's text cannot hold NUL.
fn without_nul(json: Value) -> Value {
    let clean =
        |text: String| if text.contains('\0') { text.replace('\0', "\u{2400}") } else { text };
    match json {
        Value::String(text) => clean(text).into(),
        Value::Array(items) => items.into_iter().map(without_nul).collect(),
        Value::Object(entries) => {
            entries.into_iter().map(|(key, value)| (clean(key), without_nul(value))).collect()
        }
        other => other,
    }
}
