//! Writing one delivery, so that no row which the table refuses holds up the others.
//!
//! Nothing outlives a transaction, as a pooler may give the next one to another backend.

use remand::{Class, Row, RowId};
use tokio_postgres::Client;
use tokio_postgres::types::{ToSql, Type};

use super::document::{Document, Form, record_key};
use super::schema::{self, Schema};
use crate::connector::postgres::connection;
use crate::delivery::{GROUP, SinkError, SinkFailure, TENURE};
use crate::error::Error;

const ROWS_IN_A_STATEMENT: usize = 256;
/// The commit lets the store expire its rows, so it must be on the server's disk. A deferred
/// constraint would fail at COMMIT, where no row can be blamed.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SET CONSTRAINTS ALL IMMEDIATE; \
    SELECT set_config('synchronous_commit', 'on', true) \
    WHERE current_setting('synchronous_commit') = 'off'; SAVEPOINT attempt";
const KEEP: &str = "RELEASE attempt; SAVEPOINT attempt";
const UNDO: &str = "ROLLBACK TO attempt";

/// What the table said to one statement. The transaction goes on either way.
type Answer = Result<(), Box<SinkFailure>>;

/// A row with its `record_key`.
type Keyed<'a> = (String, &'a Row);

pub(super) struct Delivery<'a> {
    pub(super) client: &'a Client,
    pub(super) schema: &'a Schema,
    pub(super) writer: &'a str,
}

/// A row that did not go whole.
struct Misfit {
    id: RowId,
    /// `None` if it went in no form.
    form: Option<Form>,
    refusal: Box<SinkFailure>,
}

impl Delivery<'_> {
    pub(super) async fn retract(&self, ids: &[RowId]) -> Result<(), SinkError> {
        if ids.is_empty() {
            return Ok(());
        }
        self.begin().await?;
        let delete = format!("DELETE FROM {} WHERE id = ANY ($1::uuid[])", self.schema.table);
        let mut pending = vec![ids];
        while let Some(ids) = pending.pop() {
            let texts: Vec<String> = ids.iter().map(RowId::to_string).collect();
            match (self.attempt(&delete, &[(&texts, Type::TEXT_ARRAY)], KEEP).await?, ids) {
                (Ok(()), _) => {}
                (Err(refusal), _) if refusal.class != Class::Data => {
                    return Err(SinkError::Failed(refusal));
                }
                (Err(refusal), [id]) => {
                    let cause = cause(&refusal);
                    tracing::warn!(%id, ?cause, "the fleet's table keeps a row that was taken back");
                }
                (Err(_), _) => pending.extend(halves(ids)),
            }
        }
        Ok(self.client.batch_execute("COMMIT").await?)
    }

    pub(super) async fn store(&self, rows: &[Row]) -> Result<(), SinkError> {
        if rows.is_empty() {
            return Ok(());
        }
        let mut rows: Vec<Keyed<'_>> = rows.iter().map(|row| (record_key(row), row)).collect();
        // In one order everywhere, so that two workers cannot deadlock.
        rows.sort_by(|one, other| one.0.cmp(&other.0));
        self.begin().await?;

        let refused = self.store_whole(&rows).await?;
        let mut table_works = refused.len() < rows.len();
        let mut misfits = Vec::new();
        for ((key, row), refusal) in refused {
            table_works = table_works || self.takes_rows().await?;
            let form = self.store_in_any_form(key, row).await?;
            // Then the fault is no row's, and they all wait until it is mended.
            if form.is_none() && !table_works {
                let (table, id, cause) = (&self.schema.table, row.id, cause(&refusal));
                let message = format!("{table} takes no row, such as {id}: {cause}");
                return Err(Error::Environment(message).into());
            }
            table_works = true;
            misfits.push(Misfit { id: row.id, form, refusal });
        }
        self.client.batch_execute("COMMIT").await?;
        misfits.iter().for_each(Misfit::report);
        Ok(())
    }

    async fn begin(&self) -> Result<(), SinkError> {
        self.client.batch_execute(BEGIN).await?;
        schema::check(self.client, &self.schema.table).await
    }

    /// Returns the rows that the table has refused.
    async fn store_whole<'a>(
        &self,
        rows: &'a [Keyed<'a>],
    ) -> Result<Vec<(&'a Keyed<'a>, Box<SinkFailure>)>, SinkError> {
        let mut pending: Vec<_> = rows.chunks(ROWS_IN_A_STATEMENT).rev().collect();
        let mut refused = Vec::new();
        while let Some(group) = pending.pop() {
            let whole = |(key, row): &Keyed<'a>| Document::new(row, key, self.writer, Form::Whole);
            let documents: Vec<_> = group.iter().map(whole).collect();
            match (self.upsert(&documents, KEEP).await?, group) {
                (Ok(()), _) => {}
                (Err(refusal), [row]) => refused.push((row, refusal)),
                (Err(_), _) => pending.extend(halves(group)),
            }
        }
        Ok(refused)
    }

    /// Starts with the whole row again, as the table may have been mended since it refused that.
    async fn store_in_any_form(&self, key: &str, row: &Row) -> Result<Option<Form>, SinkError> {
        for form in [Form::Whole, Form::WithoutJson, Form::Cut, Form::Bare] {
            if self.upsert(&[Document::new(row, key, self.writer, form)], KEEP).await?.is_ok() {
                return Ok(Some(form));
            }
        }
        Ok(None)
    }

    async fn takes_rows(&self) -> Result<bool, SinkError> {
        Ok(self.upsert(&[Document::blank(self.writer)], UNDO).await?.is_ok())
    }

    async fn upsert(&self, documents: &[Document<'_>], then: &str) -> Result<Answer, SinkError> {
        let column = |name| (format!("\"{name}\""), format!("\"{name}\" = excluded.\"{name}\""));
        let (names, changes): (Vec<_>, Vec<_>) = self.schema.columns.iter().map(column).unzip();
        let (table, names, changes) = (&self.schema.table, names.join(", "), changes.join(", "));
        // Of two workers' rows for one message the later stands, as the earlier may yet be taken
        // back; but an unsettled one never replaces one that was seen to, unless its letter has come back.
        // A worker that wakes from a pause makes later rows than its successor, so tenures count first.
        let [new, old] = ["excluded", "kept"].map(|row| format!("{row}.attributes ->> '{TENURE}'"));
        let is_later = format!(
            "CASE WHEN excluded.attributes -> '{GROUP}' = kept.attributes -> '{GROUP}' AND {new} <> {old} \
             THEN (length({new}), {new}) > (length({old}), {old}) ELSE excluded.id > kept.id END"
        );
        let upsert = format!(
            "INSERT INTO {table} AS kept ({names}) SELECT {names} \
             FROM unnest($1, $2) AS sent (remand_fields, remand_json), \
             jsonb_populate_record(NULL::{table}, \
                 remand_fields::jsonb || jsonb_build_object('payload_json', remand_json::jsonb)) \
             ON CONFLICT (record_key) DO UPDATE SET {changes} WHERE kept.id = excluded.id \
             OR (kept.operator = 'dead-letters' AND excluded.attempts > kept.attempts) \
             OR (kept.status IN ('open', 'waiting') \
             AND (excluded.status NOT IN ('open', 'waiting') OR {is_later}))"
        );
        let (fields, payloads): (Vec<_>, Vec<_>) =
            documents.iter().map(|it| (it.fields.as_str(), it.payload_json)).unzip();
        let arguments: [(&(dyn ToSql + Sync), Type); 2] =
            [(&fields, Type::TEXT_ARRAY), (&payloads, Type::TEXT_ARRAY)];
        self.attempt(&upsert, &arguments, then).await
    }

    /// Runs `then` after a success. A transient failure ends the delivery.
    async fn attempt(
        &self,
        statement: &str,
        arguments: &[(&(dyn ToSql + Sync), Type)],
        then: &str,
    ) -> Result<Answer, SinkError> {
        let done = self.client.execute_typed(statement, arguments).await;
        let answer = done.map(drop).map_err(|error| Box::new(connection::failure(&error)));
        match answer {
            Err(failure) if failure.class == Class::Transient => Err(SinkError::Failed(failure)),
            answer => {
                self.client.batch_execute(if answer.is_ok() { then } else { UNDO }).await?;
                Ok(answer)
            }
        }
    }
}

impl Misfit {
    fn report(&self) {
        let fate = match self.form {
            Some(Form::Whole | Form::WithoutJson) => return,
            Some(Form::Cut) => "its long texts were cut",
            Some(Form::Bare) => "it went without its payload and details",
            None => "it is set aside, and stays in the store",
        };
        let (id, cause) = (self.id, cause(&self.refusal));
        tracing::warn!(%id, ?cause, "the fleet's table refused a row; {fate}");
    }
}

/// In the order for a stack.
fn halves<T>(items: &[T]) -> [&[T]; 2] {
    let (first, second) = items.split_at(items.len() / 2);
    [second, first]
}

/// As much of a failure as can be logged.
pub(super) fn cause(failure: &SinkFailure) -> String {
    if failure.is_safe_to_show {
        return format!("{}: {}", failure.code, failure.message);
    }
    let facts = failure.attributes.iter().map(|(name, value)| format!(", {name} {value}"));
    let columns = failure.columns.iter().map(|name| format!(", column {name}"));
    std::iter::once(failure.code.to_owned()).chain(facts).chain(columns).collect()
}
