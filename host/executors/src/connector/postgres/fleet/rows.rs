//! Rows back from the fleet's table.

use remand::{Row, RowId, Status};
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio_postgres::Client;
use tokio_postgres::types::Type;
use uuid::Uuid;

use super::conditions::Conditions;
use super::document::{FORM, MESSAGE};
use super::handle::Fleet;
use super::schema::Schema;
use crate::delivery::SinkError;
use crate::error::{Error, Result};
use crate::selection::Selection;

const FINGERPRINTS_AT_ONCE: usize = 1000;

#[derive(Deserialize)]
struct Kept {
    id: RowId,
    fields: Map<String, Value>,
}

#[derive(Deserialize)]
struct Found {
    id: RowId,
    table_name: String,
}

impl Fleet {
    /// Up to `limit` rows in order, and the selection of those that follow, if any may.
    pub fn page(
        &mut self,
        selection: &Selection,
        newest_first: bool,
        limit: usize,
    ) -> Result<(Vec<Row>, Option<Selection>)> {
        let conditions = self.conditions(selection)?;
        let order = if newest_first { "DESC" } else { "ASC" };
        let kept =
            self.call(async |client, it| read(client, it, &conditions, order, limit).await)?;
        let last =
            kept.last().filter(|_| kept.len() == limit).map(|it| Uuid::from(it.id).as_u128());
        let id = |number| Some(Uuid::from_u128(number).into());
        let rest = last.and_then(|last| match newest_first {
            true => Some(Selection { last: id(last.checked_sub(1)?), ..selection.clone() }),
            false => Some(Selection { first: id(last.checked_add(1)?), ..selection.clone() }),
        });
        Ok((kept.into_iter().filter_map(Kept::into_row).collect(), rest))
    }

    /// Those of these rows that exist, in order.
    pub fn rows(&mut self, ids: &[RowId]) -> Result<Vec<Row>> {
        let conditions =
            Conditions::of(&Selection::default()).and("id = ANY (?::uuid[])", &array(ids));
        let kept =
            self.call(async |client, it| read(client, it, &conditions, "ASC", ids.len()).await)?;
        Ok(kept.into_iter().filter_map(Kept::into_row).collect())
    }

    /// The id and table of the first `limit` rows that have one of `statuses`.
    pub fn ids(
        &mut self,
        selection: &Selection,
        statuses: &[Status],
        limit: usize,
    ) -> Result<Vec<(RowId, String)>> {
        let conditions =
            self.conditions(selection)?.and("status = ANY (?::text[])", &array(statuses));
        let found: Vec<Found> = self.call(async |client, Schema { table, .. }| {
            let select = format!(
                "SELECT id, table_name FROM {table} AS kept WHERE {} ORDER BY id LIMIT {limit}",
                conditions.sql
            );
            conditions.read(client, &select).await
        })?;
        Ok(found.into_iter().map(|it| (it.id, it.table_name)).collect())
    }

    pub(super) fn conditions(&mut self, selection: &Selection) -> Result<Conditions> {
        if selection.cause.is_some() {
            self.fill_in_fingerprints()?;
        }
        Ok(Conditions::of(selection))
    }

    /// Workers of release 0.1.0 send none.
    pub(super) fn fill_in_fingerprints(&mut self) -> Result<()> {
        let mut after = Some(RowId::from(Uuid::nil())).filter(|_| !self.has_all_fingerprints);
        while let Some(id) = after {
            after = self.call(async |client, schema| fill_in_some(client, schema, id).await)?;
        }
        self.has_all_fingerprints = true;
        Ok(())
    }
}

/// Returns the last id that it saw, if more may follow.
async fn fill_in_some(
    client: &Client,
    schema: &Schema,
    after: RowId,
) -> Result<Option<RowId>, SinkError> {
    let table = &schema.table;
    let lacking = || {
        Error::Environment(format!(
            "{table} has rows without a fingerprint, and this role may not add them; run `remand \
             errors causes --fleet` once as the table's owner"
        ))
    };
    if !schema.columns.contains(&"fingerprint") {
        return Err(lacking().into());
    }
    let conditions = Conditions::of(&Selection::default())
        .and("fingerprint IS NULL AND id > ?::uuid", &after.to_string());
    let kept = read(client, schema, &conditions, "ASC", FINGERPRINTS_AT_ONCE).await?;
    let last = kept.last().map(|it| it.id).filter(|_| kept.len() == FINGERPRINTS_AT_ONCE);
    let rows = kept.into_iter().filter_map(Kept::into_row);
    let (ids, fingerprints): (Vec<_>, Vec<_>) = rows.map(|row| (row.id, row.fingerprint())).unzip();
    if ids.is_empty() {
        return Ok(last);
    } else if !schema.may_update {
        return Err(lacking().into());
    }
    // To wait for a row could deadlock with a worker.
    let update = format!(
        "UPDATE {table} AS kept SET fingerprint = new.fingerprint \
         FROM unnest($1::uuid[], $2::text[]) AS new (id, fingerprint) WHERE kept.id = new.id \
         AND kept.id IN (SELECT id FROM {table} WHERE id = ANY ($1::uuid[]) AND fingerprint IS NULL \
         FOR NO KEY UPDATE SKIP LOCKED)"
    );
    client
        .execute_typed(&update, &[(&array(&ids), Type::TEXT), (&array(&fingerprints), Type::TEXT)])
        .await?;
    Ok(last)
}

/// An array's literal, of items that need no quotes.
pub(super) fn array(items: &[impl ToString]) -> String {
    format!("{{{}}}", items.iter().map(ToString::to_string).collect::<Vec<_>>().join(","))
}

async fn read(
    client: &Client,
    Schema { table, .. }: &Schema,
    conditions: &Conditions,
    order: &str,
    limit: usize,
) -> Result<Vec<Kept>, SinkError> {
    let select = format!(
        "SELECT id, to_jsonb(kept) - 'payload_json' || jsonb_build_object('table', table_name, \
         'updated', to_char(updated AT TIME ZONE 'UTC', 'YYYY-MM-DD\"T\"HH24:MI:SS.MS\"Z\"')) AS fields \
         FROM {table} AS kept WHERE {} ORDER BY id {order} LIMIT {limit}",
        conditions.sql
    );
    conditions.read(client, &select).await
}

impl Kept {
    /// `None`, with a warning, for a row that somebody else has put there or changed.
    fn into_row(self) -> Option<Row> {
        let Kept { id, mut fields } = self;
        let attributes = fields.get_mut("attributes").and_then(Value::as_object_mut);
        let message = attributes.and_then(|attributes| {
            attributes.remove(FORM);
            let is_message = attributes.get(MESSAGE).is_some_and(Value::is_object);
            is_message.then(|| attributes.remove(MESSAGE))?
        });
        if let Some(Value::Object(parts)) = message {
            fields.extend(parts);
        }
        let row = serde_json::from_value(fields.into());
        row.inspect_err(|_| tracing::warn!(%id, "the fleet's table has a row that no worker wrote"))
            .ok()
    }
}
