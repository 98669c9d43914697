//! Answering simple and prepared statements.
//!
//! Queries are ours to plan and run. datafusion-postgres supplies `pg_catalog`, and the answers to
//! the BEGIN, SET and SHOW that drivers send by themselves.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::sqlparser::ast::{Set, Statement};
use datafusion::sql::sqlparser::tokenizer::Token;
use datafusion_postgres::datafusion_pg_catalog::pg_catalog::context::EmptyContextProvider;
use datafusion_postgres::datafusion_pg_catalog::setup_pg_catalog;
use datafusion_postgres::datafusion_pg_catalog::sql::PostgresCompatibilityParser;
use datafusion_postgres::hooks::set_show::SetShowHook;
use datafusion_postgres::hooks::transactions::TransactionStatementHook;
use datafusion_postgres::hooks::{HookClient, QueryHook};
use datafusion_postgres::pgwire::api::portal::{Format, Portal, PortalExecutionState};
use datafusion_postgres::pgwire::api::query::{
    ExtendedQueryHandler, SimpleQueryHandler, send_partial_query_response,
};
use datafusion_postgres::pgwire::api::results::{FieldInfo, QueryResponse, Response, Tag};
use datafusion_postgres::pgwire::api::stmt::QueryParser;
use datafusion_postgres::pgwire::api::store::{Entry, PortalStore};
use datafusion_postgres::pgwire::api::{ClientInfo, ClientPortalStore, DEFAULT_NAME, Type};
use datafusion_postgres::pgwire::error::{PgWireError, PgWireResult};
use datafusion_postgres::pgwire::messages::PgWireBackendMessage;
use datafusion_postgres::pgwire::messages::extendedquery::Execute;
use futures_util::{Sink, stream};

use super::parameters::Parameters;
use super::time_limit::{self, own_time_limit};
use super::wire;
use crate::errors::{DATABASE, TABLE};
use crate::sql::{self, SqlError};

const HOOKS: [&dyn QueryHook; 2] = [&TransactionStatementHook, &SetShowHook];

#[derive(Debug, Clone)]
pub(super) struct Prepared {
    statement: Statement,
    plan: LogicalPlan,
    parameters: Parameters,
}

pub(super) struct Statements(Arc<Planner>);

pub(super) struct Planner {
    session: SessionContext,
    /// The hooks pass a SET that they do not know on to their session, so it is not the real one.
    session_for_hooks: SessionContext,
    catalog_parser: PostgresCompatibilityParser,
}

impl Statements {
    pub(super) fn new(session: SessionContext) -> Result<Statements, SqlError> {
        setup_pg_catalog(&session, DATABASE, EmptyContextProvider).map_err(|error| *error)?;
        Ok(Statements(Arc::new(Planner {
            session,
            session_for_hooks: SessionContext::new(),
            catalog_parser: PostgresCompatibilityParser::new(),
        })))
    }
}

impl Planner {
    /// The statements of `text`, if every one of them is allowed.
    fn parse(&self, text: &str) -> Result<Vec<Statement>, SqlError> {
        let names_the_table = |token: &Token| matches!(token, Token::Word(word) if word.value.eq_ignore_ascii_case(TABLE));
        // The catalog's parser gets `\d` through by making NULL of the subqueries that it doubts,
        // which must never happen to a question about the data.
        let mut statements = match sql::tokens(text)?.iter().any(names_the_table) {
            true => sql::parse(text)?,
            false => self.catalog_parser.parse(text)?,
        };
        statements.iter_mut().try_for_each(time_limit::normalize)?;
        match statements.iter().all(|it| sql::is_query(it) || is_housekeeping(it)) {
            true => Ok(statements),
            false => Err(SqlError::NotAQuery),
        }
    }

    /// The answer to housekeeping, or to anything in a transaction that has failed.
    async fn ask_hooks(
        &self,
        client: &mut dyn HookClient,
        statement: &Statement,
    ) -> PgWireResult<Option<Response>> {
        for hook in HOOKS {
            let answer = hook.handle_simple_query(statement, &self.session_for_hooks, client);
            if let Some(answer) = answer.await {
                return answer.map(Some);
            }
        }
        Ok(None)
    }

    async fn rows(
        &self,
        client: &(impl ClientInfo + Sync),
        plan: LogicalPlan,
        format: &Format,
    ) -> PgWireResult<QueryResponse> {
        let fields = wire::fields(plan.schema().as_arrow(), format, Some(client.metadata()))?;
        let batches = DataFrame::new(self.session.state(), plan).execute_stream().await;
        Ok(wire::rows(fields, batches.map_err(SqlError::from)?))
    }
}

/// What drivers send unasked, and changes nothing beyond their own connection.
fn is_housekeeping(statement: &Statement) -> bool {
    let is = |value: &dyn ToString, wanted| {
        value.to_string().trim_matches(['\'', '"']).eq_ignore_ascii_case(wanted)
    };
    match statement {
        Statement::StartTransaction { .. }
        | Statement::Commit { .. }
        | Statement::Rollback { savepoint: None, .. }
        | Statement::Deallocate { .. }
        | Statement::Set(Set::SetTransaction { .. }) => true,
        Statement::ShowVariable { variable } => !variable.is_empty(),
        Statement::Set(Set::SetTimeZone { value, .. }) => is(value, "UTC"),
        Statement::Set(Set::SingleAssignment { variable, values, .. }) => {
            match (&*variable.to_string().to_lowercase(), &values[..]) {
                ("timezone", [value]) => is(value, "UTC"),
                ("client_encoding", [value]) => is(value, "UTF8"),
                (
                    "application_name"
                    | "bytea_output"
                    | "client_min_messages"
                    | "datestyle"
                    | "extra_float_digits"
                    | "intervalstyle"
                    | "search_path"
                    | "statement_timeout",
                    [_, ..],
                ) => true,
                _ => false,
            }
        }
        _ => false,
    }
}

fn deallocate(store: &impl PortalStore, statement: &Statement) -> Option<Response> {
    let Statement::Deallocate { name, .. } = statement else { return None };
    store.rm_statement(&name.value);
    Some(Response::Execution(Tag::new("DEALLOCATE")))
}

#[async_trait]
impl SimpleQueryHandler for Statements {
    async fn do_query<C>(&self, client: &mut C, text: &str) -> PgWireResult<Vec<Response>>
    where
        C: ClientInfo + ClientPortalStore + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::PortalStore: PortalStore,
        C::Error: Debug,
        PgWireError: From<C::Error>,
    {
        let mut responses = Vec::new();
        for statement in self.0.parse(text)? {
            let answer = self.0.ask_hooks(client, &statement).await?;
            let store = ClientPortalStore::portal_store(client);
            responses.push(match answer.or_else(|| deallocate(store, &statement)) {
                Some(response) => response,
                None => {
                    let plan = sql::plan(&self.0.session, statement).await?;
                    let rows = self.0.rows(client, plan, &Format::UnifiedText).await?;
                    // The connection's clock was set before any SET of this list.
                    Response::Query(match own_time_limit(client) {
                        Some(limit) => time_limit::limited(rows, limit),
                        None => rows,
                    })
                }
            });
        }
        Ok(if responses.is_empty() { vec![Response::EmptyQuery] } else { responses })
    }
}

#[async_trait]
impl QueryParser for Planner {
    type Statement = Prepared;

    async fn parse_sql<C>(
        &self,
        client: &C,
        text: &str,
        _: &[Option<Type>],
    ) -> PgWireResult<Option<Prepared>>
    where
        C: ClientInfo + Unpin + Send + Sync,
    {
        let mut statements = self.parse(text)?;
        let Some(statement) = statements.pop() else { return Ok(None) };
        if !statements.is_empty() {
            return Err(SqlError::NotOneStatement.into());
        }
        let plan = if sql::is_query(&statement) {
            sql::plan(&self.session, statement.clone()).await?
        } else {
            // Of housekeeping, only SHOW has a column.
            let plan = SetShowHook.handle_extended_parse_query(&statement, &self.session, client);
            plan.await.transpose()?.unwrap_or_default()
        };
        let parameters = Parameters::of(&plan).map_err(SqlError::from)?;
        Ok(Some(Prepared { statement, plan, parameters }))
    }

    fn get_parameter_types(&self, prepared: &Prepared) -> PgWireResult<Vec<Type>> {
        prepared.parameters.types()
    }

    fn get_result_schema(
        &self,
        prepared: &Prepared,
        format: Option<&Format>,
    ) -> PgWireResult<Vec<FieldInfo>> {
        let schema = prepared.plan.schema().as_arrow();
        wire::fields(schema, format.unwrap_or(&Format::UnifiedText), None)
    }
}

#[async_trait]
impl ExtendedQueryHandler for Statements {
    type Statement = Prepared;
    type QueryParser = Planner;

    fn query_parser(&self) -> Arc<Planner> {
        Arc::clone(&self.0)
    }

    async fn do_query<C>(
        &self,
        client: &mut C,
        portal: &Portal<Prepared>,
        _: usize,
    ) -> PgWireResult<Response>
    where
        C: ClientInfo + ClientPortalStore + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::PortalStore: PortalStore<Statement = Prepared>,
        C::Error: Debug,
        PgWireError: From<C::Error>,
    {
        let Prepared { statement, plan, parameters } = &portal.statement.statement;
        let answer = self.0.ask_hooks(client, statement).await?;
        let store = ClientPortalStore::portal_store(client);
        if let Some(response) = answer.or_else(|| deallocate(store, statement)) {
            return Ok(response);
        }
        let plan = parameters.bind(plan, portal)?;
        self.0.rows(client, plan, &portal.result_column_format).await.map(Response::Query)
    }

    /// pgwire's own collects a query's whole result before it sends the first row.
    async fn on_execute<C>(&self, client: &mut C, mut message: Execute) -> PgWireResult<()>
    where
        C: ClientInfo + ClientPortalStore + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::PortalStore: PortalStore<Statement = Prepared>,
        C::Error: Debug,
        PgWireError: From<C::Error>,
    {
        let max_rows = usize::try_from(std::mem::take(&mut message.max_rows)).unwrap_or(0);
        let name = message.name.as_deref().unwrap_or(DEFAULT_NAME);
        let portal = match ClientPortalStore::portal_store(client).get_portal(name) {
            Some(Entry::Value(it)) if sql::is_query(&it.statement.statement.statement) => it,
            _ => return self._on_execute(client, message).await,
        };

        let mut state = portal.state.lock().await;
        let no_rows = || QueryResponse::new(Arc::default(), stream::empty());
        let mut rows = match std::mem::replace(&mut *state, PortalExecutionState::Finished) {
            PortalExecutionState::Initial => {
                match ExtendedQueryHandler::do_query(self, client, &portal, max_rows).await? {
                    Response::Query(rows) => rows,
                    _ => no_rows(),
                }
            }
            PortalExecutionState::Suspended(rows) => rows,
            PortalExecutionState::Finished => no_rows(),
        };
        if send_partial_query_response(client, &mut rows, max_rows).await? {
            *state = PortalExecutionState::Suspended(rows);
        }
        Ok(())
    }
}
