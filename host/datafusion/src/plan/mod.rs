//! Planning, in two steps.
//!
//! Only the logical plan knows the names of tables, and only the physical plan can drop a row in
//! the middle of a batch. So `mark` wraps each expression that can fail in a `Marker` that names
//! its table, and `install` turns the markers into a `GuardExec`. Marking comes after the logical
//! optimizer, so a guarded query has the plan that it would have had anyway.

mod fallible;
mod install;
mod limit;
mod lineage;
mod mark;
mod marker;
mod shared;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;

pub(crate) use self::install::InstallGuards;
pub(crate) use self::limit::LimitAboveFailures;
pub(crate) use self::shared::is_shared_name;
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
        let marked = mark::mark(plan.clone(), &self.options)?;
        self.inner.create_physical_plan(&marked, session).await
    }
}
