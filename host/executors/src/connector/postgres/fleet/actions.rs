//! What people ask of the fleet's rows, on its way to the workers.
//!
//! An action names each of its rows. A row is `asked` until its own writer has seen to it, and then
//! `done`. If that takes too long, another worker has it `taken`, or `sent` if its record reached
//! the sink; the writer catches up if it ever returns. Whoever works on rows holds their locks
//! meanwhile, so nobody else can, and a worker that dies leaves them as they were.

use remand::RowId;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio_postgres::types::Type;
use uuid::Uuid;

use super::conditions::Conditions;
use super::handle::Fleet;
use super::rows::array;
use super::schema::Schema;
use crate::error::Result;
use crate::selection::Selection;

/// How many rows are locked, and carried out, at once.
const PART: usize = 4096;
/// It must last while the rows are replayed, and be on the server's disk once it is over.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; \
    SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL synchronous_commit = on";

/// One action, and how far it has come.
#[derive(Debug, Deserialize)]
pub struct Asked {
    /// The JSON that [`Fleet::ask`] was given.
    pub deed: Box<RawValue>,
    /// How many rows it has.
    pub rows: u64,
    /// Those that nobody has seen to.
    pub pending: u64,
    /// The JSON of each part that is finished.
    pub outcomes: Vec<Box<RawValue>>,
}

/// Some of an action's rows, locked until [`Fleet::finish`] or [`Fleet::disconnect`]. Each list is in order.
#[derive(Debug, Default)]
pub struct Part {
    /// Those that nobody has seen to.
    pub asked: Vec<RowId>,
    /// Those that another worker has, but for the `sent` ones.
    pub taken: Vec<RowId>,
    /// Those whose records another worker has put in the sink.
    pub sent: Vec<RowId>,
}

#[derive(Deserialize)]
struct Named<T> {
    id: T,
    #[serde(default)]
    state: String,
    writer: Option<String>,
}

fn only(sql: &str, value: impl ToString) -> Conditions {
    Conditions::of(&Selection::default()).and(sql, &value.to_string())
}

impl Fleet {
    /// Asks for an action on `rows`. With `needs_record`, only its own writer sees to a row whose
    /// record is not to be had elsewhere; with `needs_writer`, to any row.
    pub fn ask(
        &mut self,
        (id, deed): (Uuid, &str),
        rows: &[RowId],
        needs_record: bool,
        needs_writer: bool,
    ) -> Result<()> {
        self.call(async |client, schema| {
            let Schema { table, actions, action_rows, .. } = schema.for_writing_beside()?;
            client.batch_execute(BEGIN).await?;
            let (id, insert) = (id.to_string(), format!("INSERT INTO {actions} (id, deed) VALUES ($1::uuid, $2::json)"));
            client.execute_typed(&insert, &[(&id, Type::TEXT), (&deed, Type::TEXT)]).await?;
            let insert = format!(
                "INSERT INTO {action_rows} (action, id, writer, table_name, can_move) \
                 SELECT $1::uuid, id, writer, table_name, NOT {needs_writer} AND (NOT {needs_record} \
                 OR sequence IS NOT NULL OR (truncated OR redacted) IS FALSE) \
                 FROM {table} WHERE id = ANY ($2::uuid[])"
            );
            for some in rows.chunks(16 * PART) {
                client.execute_typed(&insert, &[(&id, Type::TEXT), (&array(some), Type::TEXT)]).await?;
            }
            Ok(client.batch_execute("COMMIT").await?)
        })
    }

    /// The action with this id.
    pub fn action(&mut self, id: Uuid) -> Result<Option<Asked>> {
        Ok(self.read_actions(|_| only("id = ?::uuid", id), 1)?.pop())
    }

    /// The newest actions, on any row or on this one.
    pub fn actions(&mut self, row: Option<RowId>, limit: usize) -> Result<Vec<Asked>> {
        let conditions = |Schema { action_rows, .. }: &Schema| match row {
            Some(row) => {
                only(&format!("id IN (SELECT action FROM {action_rows} WHERE id = ?::uuid)"), row)
            }
            None => Conditions::of(&Selection::default()),
        };
        self.read_actions(conditions, limit)
    }

    fn read_actions(
        &mut self,
        conditions: impl FnOnce(&Schema) -> Conditions,
        limit: usize,
    ) -> Result<Vec<Asked>> {
        self.call(async |client, schema| {
            let (Schema { actions, action_rows, .. }, conditions) = (schema, conditions(schema));
            let select = format!(
                "SELECT deed, outcomes, rows, pending \
                 FROM (SELECT * FROM {actions} WHERE {} ORDER BY time DESC LIMIT {limit}) AS newest, \
                 LATERAL (SELECT count(*) AS rows, count(*) FILTER (WHERE state = 'asked') AS pending \
                 FROM {action_rows} WHERE action = newest.id) AS counts ORDER BY time DESC",
                conditions.sql
            );
            if schema.may_read_beside { conditions.read(client, &select).await } else { Ok(Vec::new()) }
        })
    }

    /// The actions, oldest first, with rows that a writer of this name has yet to see to.
    pub fn actions_for(&mut self, writer: &str) -> Result<Vec<Uuid>> {
        self.oldest_first(only("state <> 'done' AND writer = ?", writer))
    }

    /// The actions, oldest first, with rows of `table` that have waited too long for their writer.
    pub fn overdue_actions(&mut self, table: &str) -> Result<Vec<Uuid>> {
        let waited = self.take_over_after.as_secs_f64().to_string();
        let overdue = only("state = 'asked' AND can_move AND table_name = ?", table);
        self.oldest_first(
            overdue.and("extract(epoch FROM now() - asked.time) >= ?::numeric", &waited),
        )
    }

    fn oldest_first(&mut self, of_a_row: Conditions) -> Result<Vec<Uuid>> {
        let found: Vec<Named<Uuid>> = self.call(async |client, schema| {
            let Schema { actions, action_rows, .. } = schema;
            let select = format!(
                "SELECT id FROM {actions} AS asked, \
                 LATERAL (SELECT FROM {action_rows} WHERE action = asked.id AND {} LIMIT 1) AS one \
                 ORDER BY time, id",
                of_a_row.sql
            );
            if schema.may_write_beside {
                of_a_row.read(client, &select).await
            } else {
                Ok(Vec::new())
            }
        })?;
        Ok(found.into_iter().map(|it| it.id).collect())
    }

    /// The next of an action's rows that a writer of this name has yet to see to. Writers on other
    /// machines have the same name, so not all need be in its store.
    pub fn rows_for(&mut self, action: Uuid, writer: &str, after: RowId) -> Result<Vec<RowId>> {
        let conditions = only("action = ?::uuid AND state <> 'done'", action)
            .and("writer = ?", writer)
            .and("id > ?::uuid", &after.to_string());
        Ok(self.action_rows(&conditions, "")?.into_iter().map(|it| it.id).collect())
    }

    /// Locks rows for their own writer.
    pub fn claim(&mut self, action: Uuid, rows: &[RowId]) -> Result<Part> {
        self.call(async |client, _| Ok(client.batch_execute(BEGIN).await?))?;
        let conditions = only("action = ?::uuid", action).and("id = ANY (?::uuid[])", &array(rows));
        let mut part = Part::default();
        for Named { id, state, .. } in self.action_rows(&conditions, "FOR UPDATE")? {
            match state.as_str() {
                "asked" => part.asked.push(id),
                "taken" => part.taken.push(id),
                "sent" => part.sent.push(id),
                _ => {}
            }
        }
        Ok(part)
    }

    /// Locks the next rows of `table` that nobody has seen to, each with its writer's name. It gives
    /// `None` while another worker is at that, so that a row's actions keep their order.
    pub fn take_over(&mut self, action: Uuid, table: &str) -> Result<Option<Vec<(RowId, String)>>> {
        let is_first = self.call(async |client, Schema { actions, .. }| {
            client.batch_execute(BEGIN).await?;
            let (lock, name) =
                ("SELECT pg_try_advisory_xact_lock(hashtext($1))", format!("{actions} {table}"));
            Ok(client.query_typed_one(lock, &[(&name, Type::TEXT)]).await?.try_get(0)?)
        })?;
        let conditions = only("action = ?::uuid AND state = 'asked' AND can_move", action);
        let conditions = conditions.and("table_name = ?", table);
        let rows = if is_first { self.action_rows(&conditions, "FOR UPDATE")? } else { Vec::new() };
        if rows.is_empty() {
            self.call(async |client, _| Ok(client.batch_execute("ROLLBACK").await?))?;
        }
        let rows = rows.into_iter().map(|it| (it.id, it.writer.unwrap_or_default()));
        Ok(is_first.then(|| rows.collect()))
    }

    fn action_rows(&mut self, conditions: &Conditions, lock: &str) -> Result<Vec<Named<RowId>>> {
        self.call(async |client, Schema { action_rows, .. }| {
            let select = format!(
                "SELECT id, state, writer FROM {action_rows} WHERE {} ORDER BY id LIMIT {PART} {lock}",
                conditions.sql
            );
            conditions.read(client, &select).await
        })
    }

    /// Removes rows from the fleet's table, within the transaction of a claim.
    pub fn remove(&mut self, rows: &[RowId]) -> Result<()> {
        self.call(async |client, Schema { table, .. }| {
            let delete = format!("DELETE FROM {table} WHERE id = ANY ($1::uuid[])");
            Ok(client.execute_typed(&delete, &[(&array(rows), Type::TEXT)]).await.map(drop)?)
        })
    }

    /// Ends a claim or a take-over: `done` is what the rows' own writer has seen to, and `taken` and
    /// `sent` what another worker has. `outcome` is JSON.
    pub fn finish(
        &mut self,
        action: Uuid,
        [done, taken, sent]: [&[RowId]; 3],
        outcome: Option<&str>,
    ) -> Result<()> {
        self.call(async |client, Schema { actions, action_rows, .. }| {
            let action = action.to_string();
            for (state, rows) in [("done", done), ("taken", taken), ("sent", sent)] {
                let update = format!(
                    "UPDATE {action_rows} SET state = '{state}' \
                     WHERE action = $1::uuid AND id = ANY ($2::uuid[])"
                );
                client
                    .execute_typed(&update, &[(&action, Type::TEXT), (&array(rows), Type::TEXT)])
                    .await?;
            }
            let update = format!(
                "UPDATE {actions} SET outcomes = array_append(outcomes, $2::json) \
                 WHERE id = $1::uuid AND $2 IS NOT NULL"
            );
            client.execute_typed(&update, &[(&action, Type::TEXT), (&outcome, Type::TEXT)]).await?;
            Ok(client.batch_execute("COMMIT").await?)
        })
    }
}
