//! Getting rows into the table: by COPY where it can be, and otherwise by way of the stage.

use std::pin::pin;

use futures_util::SinkExt;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Error, Statement};

use super::array::Elements;
use super::attempt::Attempt;
use super::catalog::{self, FAMILY, has_trigger, trigger};
use super::copy::{self, Values, pieces};
use super::plan::{Plan, listed};
use super::stage::{self, DISCARDED, ORDER, SHAPE, STAGE, Upsert};
use super::target::Target;
use crate::connector::postgres::connection::TableName;

/// Deleted rows slow each later scan, and each TRUNCATE keeps a file until the commit.
const STAGED_ROWS_TO_TRUNCATE: usize = 1000;

/// Between its calls, a transaction's latest savepoint is `write`, and the stage is empty.
pub(super) struct Writer {
    table: TableName,
    route: Route,
    triggers_route: bool,
    has_shapes: bool,
    arrays: Vec<Option<Elements>>,
    create_stage: String,
    copy: String,
    /// Each transaction prepares its own.
    prepared: Option<Statement>,
    rows_since_truncate: usize,
}

enum Route {
    Copy,
    Append(String),
    Upsert(Upsert),
}

/// Why the table did not take a write.
pub(super) enum Refusal {
    Error(Error),
    /// A trigger or a rule kept a row out: this one, if that is known.
    Discarded(Option<usize>),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Refusal {
        match error.as_db_error().filter(|it| it.code().code() == DISCARDED) {
            Some(reported) => Refusal::Discarded(reported.detail().and_then(|it| it.parse().ok())),
            None => Refusal::Error(error),
        }
    }
}

impl Writer {
    pub(super) fn new(plan: &Plan, target: &Target) -> Writer {
        let (table, columns) = (target.table.clone(), listed(plan.columns()));
        let route = match (plan.is_upsert(), target.takes_copy) {
            (true, _) => Route::Upsert(Upsert::new(plan, target)),
            (false, true) => Route::Copy,
            (false, false) => Route::Append(stage::append(plan, target)),
        };
        let shape = plan
            .format
            .changes
            .as_ref()
            .map(|_| format!(", NULL::text AS {SHAPE}"))
            .unwrap_or_default();
        let mut arrays: Vec<_> = target.columns.iter().map(|column| column.elements).collect();
        while arrays.pop_if(|last| last.is_none()).is_some() {}
        Writer {
            arrays,
            has_shapes: plan.format.changes.is_some(),
            create_stage: format!(
                "CREATE TEMPORARY TABLE {STAGE} ON COMMIT DROP AS \
                 SELECT 0 AS {ORDER}, {columns}{shape} FROM {table} WITH NO DATA; RELEASE write; SAVEPOINT write"
            ),
            copy: match route {
                Route::Copy => format!("COPY {table} ({columns}) FROM STDIN"),
                _ => format!("COPY pg_temp.{STAGE} FROM STDIN"),
            },
            table,
            route,
            triggers_route: plan.triggers_route,
            prepared: None,
            rows_since_truncate: 0,
        }
    }

    pub(super) fn is_upsert(&self) -> bool {
        matches!(self.route, Route::Upsert(_))
    }

    /// The table that an error's context names.
    pub(super) fn copies_into(&self) -> &str {
        if self.is_staged() { STAGE } else { &self.table.name }
    }

    /// Writes the rows, which [`keep`](Self::keep) or [`undo`](Self::undo) must follow. The outer
    /// error came before any row was sent, and ends the transaction.
    pub(super) async fn send<'a>(
        &mut self,
        client: &Client,
        rows: impl Iterator<Item = impl Values<'a>>,
        count: usize,
    ) -> Attempt<Result<(), Refusal>> {
        let statement = self.prepare(client).await?;
        let mut copy = pin!(client.copy_in(&statement).await?);
        self.rows_since_truncate += count;
        Ok(async {
            for piece in pieces(rows, self.is_staged(), &self.arrays) {
                copy.feed(piece).await?;
            }
            let copied = copy.finish().await?;
            let taken = match &self.route {
                Route::Copy => copied,
                Route::Append(insert) => client.execute_typed(insert, &[]).await?,
                Route::Upsert(upsert) => return Ok(self.upsert(client, upsert, copied).await?),
            };
            let is_whole = taken >= count as u64 || self.triggers_route;
            is_whole.then_some(()).ok_or(Refusal::Discarded(None))
        }
        .await)
    }

    pub(super) async fn keep(&mut self, client: &Client) -> Attempt<()> {
        let clear = self.clear_stage();
        Ok(client.batch_execute(&format!("{clear}RELEASE write; SAVEPOINT write")).await?)
    }

    pub(super) async fn undo(&mut self, client: &Client) -> Attempt<()> {
        let clear = self.clear_stage();
        let undo = format!("ROLLBACK TO write; {clear}RELEASE write; SAVEPOINT write");
        Ok(client.batch_execute(&undo).await?)
    }

    /// Closes the prepared statement. Call it before the transaction ends.
    pub(super) fn finish(&mut self) {
        (self.prepared, self.rows_since_truncate) = (None, 0);
    }

    pub(super) fn is_staged(&self) -> bool {
        !matches!(self.route, Route::Copy)
    }

    async fn prepare(&mut self, client: &Client) -> Attempt<Statement> {
        if let Some(statement) = &self.prepared {
            return Ok(statement.clone());
        } else if self.is_staged() {
            client.batch_execute(&self.create_stage).await?;
        }
        Ok(self.prepared.insert(copy::prepare(client, &self.copy).await?).clone())
    }

    async fn upsert(&self, client: &Client, upsert: &Upsert, count: u64) -> Result<(), Error> {
        let any_shaped = format!("SELECT FROM pg_temp.{STAGE} WHERE {SHAPE} IS NOT NULL LIMIT 1");
        if self.has_shapes && !client.query_typed(&any_shaped, &[]).await?.is_empty() {
            return client.batch_execute(&upsert.one_by_one).await;
        }
        client.batch_execute("SAVEPOINT upsert").await?;
        let is_done = match client.execute_typed(&upsert.all_at_once, &[]).await {
            Ok(taken) => taken == count || self.triggers_route || !self.may_discard(client).await?,
            Err(error) if error.code() == Some(&SqlState::CARDINALITY_VIOLATION) => false,
            Err(error) => return Err(error),
        };
        if !is_done {
            client.batch_execute(&format!("ROLLBACK TO upsert; {}", upsert.one_by_one)).await?;
        }
        Ok(())
    }

    /// Without such a trigger, the rows that an upsert passed over are stale. It is asked each time,
    /// as a stream may run for longer than the table stays the same.
    async fn may_discard(&self, client: &Client) -> Result<bool, Error> {
        let select = format!("SELECT {}", has_trigger(FAMILY, trigger::BEFORE_ROW));
        catalog::row(client, &select, &self.table).await?.try_get(0)
    }

    fn clear_stage(&mut self) -> String {
        if !self.is_staged() {
            String::new()
        } else if self.rows_since_truncate < STAGED_ROWS_TO_TRUNCATE {
            format!("DELETE FROM pg_temp.{STAGE}; ")
        } else {
            self.rows_since_truncate = 0;
            format!("TRUNCATE pg_temp.{STAGE}; ")
        }
    }
}
