//! The table in which sources' checkpoints commit together with their rows.

use std::collections::HashMap;

use remand::Class;
use serde_json::json;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Row};

use super::attempt::{Attempt, fatal};
use super::catalog;
use super::incarnation::{Incarnation, IncarnationSql};
use super::plan::Plan;
use super::target::Target;
use crate::connector::postgres::connection::{self, TableName};
use crate::delivery::{Entry, Saved, SinkError, SinkFailure};

const DEFAULT_NAME: &str = "remand_checkpoints";

const ENTRIES_AT_ONCE: usize = 2000;
const IS_NAMED: &str =
    "target = $1 AND key = ANY (ARRAY(SELECT json_array_elements_text($2::json)))";

const INSPECT: &str = "
    SELECT c.oid IS NOT NULL AS exists,
           coalesce(c.relpersistence = 'u', false) AS is_unlogged,
           coalesce(CASE WHEN c.oid IS NULL
               THEN has_schema_privilege(coalesce($2, current_schema()), 'CREATE')
               ELSE has_table_privilege(c.oid, 'SELECT') AND has_table_privilege(c.oid, 'INSERT')
                    AND has_table_privilege(c.oid, 'UPDATE') END, false) AS is_allowed
    FROM (SELECT) AS one LEFT JOIN pg_class c ON c.oid = to_regclass($1)";

pub(super) struct Checkpoints {
    name: TableName,
    exists: bool,
    target: TableName,
    incarnation: IncarnationSql,
}

pub(super) struct Checkpoint {
    pub(super) saved: Saved,
    pub(super) commit_id: String,
}

impl Checkpoints {
    pub(super) async fn inspect(client: &Client, plan: &Plan, target: &Target) -> Attempt<Self> {
        let beside_table =
            || TableName { schema: target.table.schema.clone(), name: DEFAULT_NAME.into() };
        let name = plan.checkpoints.clone().unwrap_or_else(beside_table);
        let found = client
            .query_typed_one(
                INSPECT,
                &[(&name.to_string(), Type::TEXT), (&name.schema, Type::TEXT)],
            )
            .await?;
        if !found.try_get::<_, bool>("is_allowed")? {
            let problem = format!(
                "this role cannot keep checkpoints in {name}; grant CREATE on its schema, or SELECT, \
                 INSERT and UPDATE on it, or set checkpoint_table"
            );
            return Err(fatal("sink.denied", problem));
        } else if found.try_get("is_unlogged")? && !target.is_all_unlogged {
            let problem = format!(
                "the checkpoint table {name} is unlogged, so after a crash rows would be loaded twice; \
                 run ALTER TABLE {name} SET LOGGED"
            );
            return Err(fatal("sink.schema", problem));
        }
        Ok(Checkpoints {
            name,
            exists: found.try_get("exists")?,
            target: target.table.clone(),
            incarnation: IncarnationSql::new(target.is_plain),
        })
    }

    /// Stores a checkpoint and reads it back, in a transaction that the caller rolls back.
    pub(super) async fn rehearse(&self, client: &Client) -> Attempt<()> {
        if !self.exists {
            return Ok(());
        }
        let id = uuid::Uuid::now_v7().to_string();
        self.save(client, &id, "", &id).await?;
        self.read(client, &id).await?.1.map(drop).ok_or_else(|| self.discards())
    }

    /// Call it between transactions.
    pub(super) async fn create_if_missing(&mut self, client: &Client) -> Attempt<()> {
        if !self.exists {
            let create = format!(
                "CREATE TABLE IF NOT EXISTS {} (target text, key text, checkpoint text NOT NULL, \
                 commit_id text NOT NULL, committed timestamptz NOT NULL, incarnation text NOT NULL, \
                 PRIMARY KEY (target, key))",
                self.name
            );
            connection::create_table(client, &self.name, &create).await?;
            self.exists = true;
        }
        Ok(())
    }

    /// The target as it is now, and its checkpoint under `key`.
    pub(super) async fn read(
        &self,
        client: &Client,
        key: &str,
    ) -> Attempt<(Incarnation, Option<Checkpoint>)> {
        let (now, mut found) = self.select(client, "key = $2", key).await?;
        Ok((now, found.pop().map(|(_, checkpoint)| checkpoint)))
    }

    pub(super) async fn under(
        &self,
        client: &Client,
        prefix: &str,
    ) -> Attempt<Vec<(String, Saved)>> {
        let (_, found) = self.select(client, "starts_with(key, $2)", prefix).await?;
        Ok(found.into_iter().map(|(key, checkpoint)| (key, checkpoint.saved)).collect())
    }

    /// Returns the incarnation that was stored with it.
    pub(super) async fn save(
        &self,
        client: &Client,
        key: &str,
        checkpoint: &str,
        id: &str,
    ) -> Attempt<Incarnation> {
        let upsert = format!(
            "INSERT INTO {} (target, key, checkpoint, commit_id, committed, incarnation) \
             VALUES ($1, $2, $3, $4, now(), {}) ON CONFLICT (target, key) DO UPDATE \
             SET checkpoint = $3, commit_id = $4, committed = now(), incarnation = excluded.incarnation \
             RETURNING incarnation",
            self.name, self.incarnation.to_store
        );
        let stored = self.query(client, &upsert, &[key, checkpoint, id]).await?;
        Ok(Incarnation::parse(stored.first().ok_or_else(|| self.discards())?.try_get(0)?))
    }

    /// Entries are rows of the same table, without a commit's id.
    pub(super) async fn keep(&self, client: &Client, entries: &[Entry]) -> Attempt<()> {
        let (set, removed): (Vec<_>, Vec<_>) = entries.iter().partition(|(_, text)| text.is_some());
        for some in set.chunks(ENTRIES_AT_ONCE) {
            let upsert = format!(
                "INSERT INTO {} (target, key, checkpoint, commit_id, committed, incarnation) \
                 SELECT $1, entry ->> 0, entry ->> 1, '', now(), '' FROM jsonb_array_elements($2::jsonb) AS entry \
                 ON CONFLICT (target, key) DO UPDATE SET checkpoint = excluded.checkpoint, committed = now()",
                self.name
            );
            self.query(client, &upsert, &[&json!(some).to_string()]).await?;
        }
        if !removed.is_empty() {
            let names: Vec<_> = removed.iter().map(|(name, _)| name).collect();
            let delete = format!("DELETE FROM {} WHERE {IS_NAMED}", self.name);
            self.query(client, &delete, &[&json!(names).to_string()]).await?;
        }
        Ok(())
    }

    pub(super) async fn kept(
        &self,
        client: &Client,
        names: &[String],
    ) -> Attempt<HashMap<String, String>> {
        if !self.exists {
            return Ok(HashMap::new());
        }
        let select = format!("SELECT key, checkpoint FROM {} WHERE {IS_NAMED}", self.name);
        let rows = self.query(client, &select, &[&json!(names).to_string()]).await?;
        rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect()
    }

    async fn select(
        &self,
        client: &Client,
        condition: &str,
        key: &str,
    ) -> Attempt<(Incarnation, Vec<(String, Checkpoint)>)> {
        let now = format!("SELECT {} AS now", self.incarnation.whole);
        if !self.exists {
            let row = catalog::row(client, &now, &self.target).await?;
            return Ok((Incarnation::parse(row.try_get("now")?), Vec::new()));
        }
        let select = format!(
            "SELECT one.now, key, checkpoint, commit_id, incarnation FROM ({now} OFFSET 0) AS one \
             LEFT JOIN {} ON target = $1 AND {condition}",
            self.name
        );
        let rows = self.query(client, &select, &[key]).await?;
        let now = Incarnation::parse(rows.first().map_or(Ok(""), |row| row.try_get("now"))?);
        let mut found = Vec::new();
        for row in &rows {
            let Some(key) = row.try_get("key")? else { continue };
            let is_detached =
                now.is_detached_from(&Incarnation::parse(row.try_get("incarnation")?));
            let saved = Saved { checkpoint: row.try_get("checkpoint")?, is_detached };
            found.push((key, Checkpoint { saved, commit_id: row.try_get("commit_id")? }));
        }
        Ok((now, found))
    }

    /// Runs `sql`, in which `$1` is the target's name and `more` follows.
    async fn query(&self, client: &Client, sql: &str, more: &[&str]) -> Attempt<Vec<Row>> {
        let target = self.target.to_string();
        let texts = [&[target.as_str()], more].concat();
        let typed: Vec<_> =
            texts.iter().map(|it| (it as &(dyn ToSql + Sync), Type::TEXT)).collect();
        client.query_typed(sql, &typed).await.map_err(|error| {
            let failure = connection::failure(&error);
            match error.as_db_error().filter(|_| failure.class != Class::Transient) {
                // Even a constraint's refusal is no record's here.
                Some(reported) => self.unfit(reported.message(), failure.attributes).into(),
                None => failure.into(),
            }
        })
    }

    fn discards(&self) -> SinkError {
        self.unfit("a trigger or a policy hides its rows", Vec::new()).into()
    }

    fn unfit(&self, cause: &str, attributes: Vec<(&'static str, String)>) -> SinkFailure {
        let message = format!(
            "{} cannot hold this checkpoint: {cause}; if that table has another purpose, set \
             checkpoint_table to a new name",
            self.name
        );
        SinkFailure { attributes, ..SinkFailure::new(Class::Fatal, "sink.schema", message) }
    }
}
