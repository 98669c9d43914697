//! Remand's policies inside DataFusion: a row whose expression fails goes to its table's policy,
//! and the query goes on.
//!
//! ```
//! use datafusion::prelude::SessionContext;
//! use remand::{Config, Engine, Filter};
//! use remand_datafusion::{Options, attach};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let (scratch, mut config) = (tempfile::tempdir()?, Config::default());
//! # config.store.path = scratch.path().join("errors");
//! let engine = Engine::open(config)?;
//! let session = SessionContext::new();
//! attach(&session, &engine, Options::new().job("nightly"))?;
//!
//! session.sql("CREATE TABLE orders (total INT, units INT) AS VALUES (6, 2), (5, 0)").await?;
//! let prices = session.sql("SELECT total / units FROM orders").await?.collect().await?;
//! assert_eq!(prices.iter().map(|batch| batch.num_rows()).sum::<usize>(), 1);
//!
//! let row = engine.errors().rows(&Filter::new()).next().expect("one row failed")?;
//! assert_eq!((&*row.table, &*row.code), ("orders", "expr.divide_by_zero"));
//! assert_eq!(row.payload.as_deref(), Some(&br#"{"total":5,"units":0}"#[..]));
//! # Ok(()) }
//! ```
//!
//! Covered are projections, filters, the conditions of inner joins, and the keys and arguments of
//! joins, sorts, aggregates and windows. Anything else fails the query, as it does in plain
//! DataFusion.
//!
//! To follow a query, read `plan`, which marks the expressions that can fail and puts a `GuardExec`
//! under them, then `exec`, which finds the failing rows and settles them.

mod exec;
mod names;
mod plan;

use std::error::Error;
use std::sync::Arc;

use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionContext;
use remand::Engine;

use crate::plan::{InstallGuards, MarkingPlanner, Restrained, Veil};

/// The table under which the failures of rows from no table are reported, such as those of `VALUES`.
pub const NO_TABLE: &str = "query";

/// How [`attach`] reports failures.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Options {
    job: String,
    table: Option<String>,
    whole_rows: bool,
}

impl Options {
    /// No job name, each failure under the table that its row came from, and in its payload the
    /// columns that the query reads.
    pub fn new() -> Options {
        Options::default()
    }

    /// Names the job in every error row.
    pub fn job(self, job: impl Into<String>) -> Options {
        Options { job: job.into(), ..self }
    }

    /// Sends every failure to this table's policy, wherever its row came from.
    pub fn table(self, table: impl Into<String>) -> Options {
        Options { table: Some(table.into()), ..self }
    }

    /// Whether a row that fails before any join or aggregate is kept with all its table's columns.
    /// The query then reads them all, whether or not anything fails.
    pub fn whole_rows(self, whole_rows: bool) -> Options {
        Options { whole_rows, ..self }
    }
}

/// Puts every later query of `session` under the policies of `engine`.
///
/// A batch's error rows are durable before its good rows move on, so there is nothing to sync. An
/// escalation fails the query; [`engine_error`] tells it from other errors. The session keeps its
/// own planner and rules, so attach after you have set those.
///
/// # Errors
///
/// The session already has Remand attached, or [`Options::table`] is no valid name.
pub fn attach(session: &SessionContext, engine: &Engine, options: Options) -> Result<()> {
    if let Some(table) = &options.table {
        engine.table(table).map_err(external)?;
    }
    let state = session.state_ref();
    let mut state = state.write();
    if state.physical_optimizers().iter().any(|rule| rule.name() == InstallGuards::NAME) {
        return plan_err!("Remand is already attached to this session; use a new session");
    }

    let mut analyzer_rules = state.analyzer().rules.clone();
    analyzer_rules.push(Arc::new(Veil));
    let logical_rules = state.optimizers().iter().cloned().map(Restrained::wrap).collect();
    // First, or other rules would move the marked expressions into scans and joins.
    let mut physical_rules = state.physical_optimizers().to_vec();
    physical_rules.insert(0, Arc::new(InstallGuards::new(engine.clone(), &options.job)));
    let planner = MarkingPlanner::new(Arc::clone(state.query_planner()), options);

    *state = SessionStateBuilder::new_from_existing(state.clone())
        .with_session_id(state.session_id().to_owned())
        .with_analyzer_rules(analyzer_rules)
        .with_optimizer_rules(logical_rules)
        .with_physical_optimizer_rules(physical_rules)
        .with_query_planner(Arc::new(planner))
        .build();
    Ok(())
}

/// Remand's own error, if that is what failed a query: an escalation, a shutdown or the store.
pub fn engine_error(error: &DataFusionError) -> Option<&remand::Error> {
    causes(error).find_map(|cause| cause.downcast_ref())
}

/// `error`, then its source, and so on.
fn causes(error: &DataFusionError) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(Some(error as &dyn Error), |&error| error.source())
}

fn external(error: remand::Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
