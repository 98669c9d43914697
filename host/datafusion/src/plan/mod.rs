//! Planning.
//!
//! 1. `veil` and `restraint` keep the logical optimizer from changing which rows fail.
//! 2. `hoist` then moves the keys and arguments that can fail into projections.
//! 3. `mark` wraps each expression that can fail in a `Marker`. It names the table, which only the
//!    logical plan knows.
//! 4. `install` turns the markers into a `GuardExec`, as only the physical plan can drop a row in
//!    the middle of a batch.

mod fallible;
mod hoist;
mod install;
mod lineage;
mod mark;
mod marker;
mod restraint;
mod schema;
mod shared;
mod veil;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;

pub(crate) use self::install::InstallGuards;
pub(crate) use self::restraint::Restrained;
pub(crate) use self::veil::Veil;
use crate::Options;

/// Marks a plan, and hands it to the planner that the session had before.
#[derive(Debug)]
pub(crate) struct MarkingPlanner {
    inner: Arc<dyn QueryPlanner + Send + Sync>,
    options: Options,
}

impl MarkingPlanner {
    pub(crate) fn new(inner: Arc<dyn QueryPlanner + Send + Sync>, options: Options) -> Self {
        MarkingPlanner { inner, options }
    }
}

#[async_trait]
impl QueryPlanner for MarkingPlanner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let hoisted = hoist::hoist(veil::unveil(plan.clone())?)?;
        let marked = mark::mark(hoisted, &self.options)?;
        self.inner.create_physical_plan(&marked, session).await
    }
}
