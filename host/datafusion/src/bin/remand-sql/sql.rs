//! From a user's text to a plan that can only read.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::{DataFusionError, SchemaError};
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};
use datafusion::prelude::{DataFrame, SQLOptions, SessionContext};
use datafusion::sql::sqlparser::ast::{self, Statement, Visit, Visitor};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use datafusion_functions_json::JSON_UNION_DATA_TYPE;
use datafusion_functions_json::functions::json_union_to_text;
use remand_datafusion::engine_error;
use remand_terminal::command::Exit;

const MAX_BYTES: usize = 256 << 10;
/// `a + a + …` nests as deep as it is long, and even dropping its syntax tree recurses.
const MAX_WORDS: usize = 4096;
/// Planning takes the square of this, and cannot be interrupted.
const MAX_DEPTH: usize = 256;
/// Enough for the deepest statement within [`MAX_WORDS`], also in a debug build.
pub(crate) const STACK_SIZE: usize = 256 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum SqlError {
    #[error("{0}")]
    Syntax(#[from] ParserError),
    #[error(
        "the SQL is too large: the limits are {} KiB, {MAX_WORDS} words and operators, and \
         expressions {MAX_DEPTH} deep",
        MAX_BYTES >> 10
    )]
    TooLarge,
    #[error("this session is read-only: it runs SELECT, VALUES, EXPLAIN and DESCRIBE")]
    NotAQuery,
    #[error("expected exactly one statement")]
    NotOneStatement,
    /// The query is wrong, whatever the data.
    #[error("{}", one_line(.0))]
    Invalid(DataFusionError),
    #[error("the query needs too much memory; narrow it, or raise --max-memory ({})", one_line(.0))]
    OutOfMemory(DataFusionError),
    #[error(
        "the query ran past its limit of {}; narrow it, or raise --timeout",
        humantime::format_duration(*.0)
    )]
    TimedOut(Duration),
    #[error(
        "statement_timeout cannot be {0}; give milliseconds or a time such as '1.5s', in us, ms, s, \
         min, h or d, from 0 to 24d"
    )]
    TimeLimitValue(String),
    #[error("statement_timeout can only be set for the session; use a plain SET")]
    TimeLimitScope,
    #[error("{}", one_line(.0))]
    Failed(DataFusionError),
}

impl From<DataFusionError> for SqlError {
    fn from(error: DataFusionError) -> SqlError {
        use DataFusionError::*;
        match error.find_root() {
            SQL(..) | Plan(_) | SchemaError(..) | NotImplemented(_) => SqlError::Invalid(error),
            ResourcesExhausted(_) => SqlError::OutOfMemory(error),
            _ => SqlError::Failed(error),
        }
    }
}

impl From<SqlError> for Exit {
    fn from(error: SqlError) -> Exit {
        match &error {
            SqlError::Failed(cause) => match engine_error(cause) {
                Some(own) => own.clone().into(),
                None => Exit::Failed(error.to_string()),
            },
            SqlError::OutOfMemory(_) | SqlError::TimedOut(_) => Exit::Failed(error.to_string()),
            SqlError::Syntax(_)
            | SqlError::TooLarge
            | SqlError::NotAQuery
            | SqlError::NotOneStatement
            | SqlError::TimeLimitValue(_)
            | SqlError::TimeLimitScope
            | SqlError::Invalid(_) => Exit::Usage(error.to_string()),
        }
    }
}

impl SqlError {
    /// The five characters by which PostgreSQL's clients tell errors apart.
    pub(crate) fn sqlstate(&self) -> &'static str {
        match self {
            SqlError::Syntax(_) | SqlError::NotOneStatement => "42601",
            SqlError::TooLarge => "54001",
            SqlError::NotAQuery => "25006",
            SqlError::Invalid(error) => match error.find_root() {
                DataFusionError::SchemaError(cause, _)
                    if matches!(**cause, SchemaError::FieldNotFound { .. }) =>
                {
                    "42703"
                }
                _ => "42000",
            },
            SqlError::OutOfMemory(_) => "53200",
            SqlError::TimedOut(_) => "57014",
            SqlError::TimeLimitValue(_) => "22023",
            SqlError::TimeLimitScope => "0A000",
            SqlError::Failed(error) if engine_error(error).is_some() => "58000",
            SqlError::Failed(_) => "22000",
        }
    }
}

fn one_line(error: &DataFusionError) -> String {
    error.find_root().message().lines().map(str::trim).collect::<Vec<_>>().join(" ")
}

/// The tokens of `sql`, if it is within the limits.
pub(crate) fn tokens(sql: &str) -> Result<Vec<Token>, SqlError> {
    if sql.len() > MAX_BYTES {
        return Err(SqlError::TooLarge);
    }
    let tokens =
        Tokenizer::new(&PostgreSqlDialect {}, sql).tokenize().map_err(ParserError::from)?;
    let may_nest = |token: &&Token| {
        use Token::*;
        !matches!(
            token,
            Whitespace(_) | Comma | Number(..) | SingleQuotedString(_) | Placeholder(_)
        )
    };
    if tokens.iter().filter(may_nest).count() > MAX_WORDS {
        return Err(SqlError::TooLarge);
    }
    Ok(tokens)
}

pub(crate) fn parse(sql: &str) -> Result<Vec<Statement>, SqlError> {
    tokens(sql)?;
    Ok(Parser::parse_sql(&PostgreSqlDialect {}, sql)?)
}

/// The rows of `sql`, which must be a single query.
pub(crate) async fn query(session: &SessionContext, sql: &str) -> Result<DataFrame, SqlError> {
    let [statement] = parse(sql)?.try_into().map_err(|_| SqlError::NotOneStatement)?;
    Ok(DataFrame::new(session.state(), plan(session, statement).await?))
}

/// Only what is known to read is let through, so a new kind of statement is refused.
pub(crate) fn is_query(statement: &Statement) -> bool {
    match statement {
        Statement::Explain { statement, .. } => matches!(**statement, Statement::Query(_)),
        Statement::Query(_) | Statement::ExplainTable { .. } => true,
        _ => false,
    }
}

pub(crate) async fn plan(
    session: &SessionContext,
    statement: Statement,
) -> Result<LogicalPlan, SqlError> {
    if !is_query(&statement) {
        return Err(SqlError::NotAQuery);
    }
    if statement.visit(&mut Depth(0)).is_break() {
        return Err(SqlError::TooLarge);
    }
    let statement = datafusion::sql::parser::Statement::Statement(Box::new(statement));
    let plan = session.state().statement_to_plan(statement).await?;
    // `SELECT … INTO` has the syntax of a query, and creates a table.
    let read_only =
        SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
    read_only.verify_plan(&plan).map_err(|_| SqlError::NotAQuery)?;
    Ok(with_json_as_text(plan)?)
}

/// Breaks off at an expression that is nested too deep.
struct Depth(usize);

impl Visitor for Depth {
    type Break = ();

    fn pre_visit_expr(&mut self, _: &ast::Expr) -> ControlFlow<()> {
        self.0 += 1;
        if self.0 > MAX_DEPTH { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn post_visit_expr(&mut self, _: &ast::Expr) -> ControlFlow<()> {
        self.0 -= 1;
        ControlFlow::Continue(())
    }
}

/// `payload -> 'id'` has a type that no client and no file format knows.
fn with_json_as_text(plan: LogicalPlan) -> Result<LogicalPlan, DataFusionError> {
    let is_json = |data_type: &_| data_type == &*JSON_UNION_DATA_TYPE;
    if !plan.schema().fields().iter().any(|field| is_json(field.data_type())) {
        return Ok(plan);
    }
    let columns = plan.schema().iter().map(|(table, field)| {
        let column = Expr::Column((table, field).into());
        match is_json(field.data_type()) {
            true => json_union_to_text(column).alias_qualified(table.cloned(), field.name()),
            false => column,
        }
    });
    Projection::try_new(columns.collect(), Arc::new(plan)).map(LogicalPlan::Projection)
}
