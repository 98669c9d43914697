//! Keeping `LIMIT 10` at ten rows.
//!
//! DataFusion moves a limit below a projection, which is sound only while a projection returns
//! every row that it is given.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::push_down_limit::PushDownLimit;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::fallible::can_fail;

type Rule = Arc<dyn OptimizerRule + Send + Sync>;

/// [`PushDownLimit`], stopping above a projection that can fail.
#[derive(Debug)]
pub(crate) struct LimitAboveFailures(Rule);

impl LimitAboveFailures {
    /// Any other rule is returned as it is.
    pub(crate) fn wrap(rule: Rule) -> Rule {
        if rule.name() == PushDownLimit::new().name() { Arc::new(Self(rule)) } else { rule }
    }
}

impl OptimizerRule for LimitAboveFailures {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let mut limited = &plan;
        while let LogicalPlan::Limit(limit) = limited {
            limited = &limit.input;
        }
        let may_lose_rows = matches!((&plan, limited), (LogicalPlan::Limit(_), LogicalPlan::Projection(it))
            if it.expr.iter().any(|expr| can_fail(expr, it.input.schema())));
        if may_lose_rows { Ok(Transformed::no(plan)) } else { self.0.rewrite(plan, config) }
    }
}
