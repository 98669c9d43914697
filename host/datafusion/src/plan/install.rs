//! Replacing markers with the columns of a [`GuardExec`].

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, internal_err};
use datafusion::config::ConfigOptions;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::async_scalar_function::AsyncFuncExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr_common::physical_expr::fmt_sql;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::async_func::AsyncFuncExec;
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use remand::Engine;

use super::marker::{Marked, Marker};
use crate::exec::{GuardExec, Guarded, Job, Role};
use crate::external;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub(crate) struct InstallGuards {
    engine: Engine,
    job: String,
}

impl InstallGuards {
    pub(crate) const NAME: &str = "remand_install_guards";

    pub(crate) fn new(engine: Engine, job: &str) -> InstallGuards {
        InstallGuards { engine, job: job.to_owned() }
    }
}

/// Installs the guards of one query.
struct Installer(Arc<Job>);

impl Installer {
    fn projection(&self, projection: &ProjectionExec) -> Result<Option<Plan>> {
        let exprs = projection.expr().iter().map(|it| Arc::clone(&it.expr));
        let mut exprs: Vec<_> = exprs.collect();
        let Some(guard) = self.guard(&mut exprs, projection.input(), Role::Value)? else {
            return Ok(None);
        };
        let named = exprs.into_iter().zip(projection.expr());
        let named = named.map(|(expr, old)| ProjectionExpr::new(expr, old.alias.clone()));
        Ok(Some(Arc::new(ProjectionExec::try_new(named, guard)?)))
    }

    fn filter(&self, filter: &FilterExec) -> Result<Option<Plan>> {
        let mut exprs = [Arc::clone(filter.predicate())];
        let Some(guard) = self.guard(&mut exprs, filter.input(), Role::Condition)? else {
            return Ok(None);
        };
        let [predicate] = exprs;
        let kept = match filter.projection() {
            Some(kept) => kept.to_vec(),
            None => (0..filter.schema().fields().len()).collect(),
        };
        let guarded = FilterExecBuilder::new(predicate, guard)
            .with_batch_size(filter.batch_size())
            .with_default_selectivity(filter.default_selectivity())
            .apply_projection(Some(kept))?;
        Ok(Some(Arc::new(guarded.build()?)))
    }

    /// A guard over `input` that computes the marked `exprs`, which become its columns.
    fn guard(
        &self,
        exprs: &mut [Arc<dyn PhysicalExpr>],
        input: &Plan,
        role: Role,
    ) -> Result<Option<Plan>> {
        let Some(first) = exprs.iter().find_map(Marked::of) else { return Ok(None) };
        let input = self.guard_async_calls(input, first.marker)?;
        let width = input.schema().fields().len();
        let mut guarded = Vec::new();
        for expr in exprs {
            let Some(marked) = Marked::of(expr) else { continue };
            let index = width + guarded.len();
            let name = format!("__remand_{index}");
            guarded.push(Guarded { role, ..self.guarded(marked, &name)? });
            *expr = Arc::new(Column::new(&name, index));
        }
        Ok(Some(Arc::new(GuardExec::try_new(input, guarded, Arc::clone(&self.0))?)))
    }

    /// DataFusion moves calls of async functions into a node that appends their results, which is
    /// just what a guard does.
    fn guard_async_calls(&self, input: &Plan, marker: &Marker) -> Result<Plan> {
        let Some(node) = input.downcast_ref::<AsyncFuncExec>() else {
            return Ok(Arc::clone(input));
        };
        let mut calls = Vec::new();
        node.apply_expressions(&mut |expr| {
            let Some(AsyncFuncExpr { name, func, .. }) = expr.downcast_ref() else {
                return internal_err!("{expr} is not an async call");
            };
            let guarded = self.guarded(Marked { marker, expr: func, unshared: None }, name)?;
            // The marker's text is that of just one of the expressions above.
            calls.push(Guarded { sql: fmt_sql(func.as_ref()).to_string(), ..guarded });
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(Arc::new(GuardExec::try_new(Arc::clone(node.input()), calls, Arc::clone(&self.0))?))
    }

    fn guarded(
        &self,
        Marked { marker, expr, unshared }: Marked<'_>,
        name: &str,
    ) -> Result<Guarded> {
        Ok(Guarded {
            expr: Arc::clone(expr),
            unshared: unshared.cloned(),
            sql: marker.sql.clone(),
            name: name.to_owned(),
            table: self.0.engine.table(&marker.table).map_err(external)?,
            operator: marker.operator,
            role: Role::Value,
        })
    }
}

impl PhysicalOptimizerRule for InstallGuards {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        // Under a limit, reading ahead would record rows that the query has no use for.
        let reads_ahead = !plan.exists(|node| Ok(node.is::<GlobalLimitExec>()))?;
        let job = Job { engine: self.engine.clone(), name: self.job.clone(), reads_ahead };
        let installer = Installer(Arc::new(job));
        plan.transform_up(|node| {
            let guarded = match (node.downcast_ref(), node.downcast_ref()) {
                (Some(projection), _) => installer.projection(projection)?,
                (_, Some(filter)) => installer.filter(filter)?,
                _ => None,
            };
            Ok(guarded.map_or(Transformed::no(node), Transformed::yes))
        })
        .data()
    }

    fn name(&self) -> &str {
        Self::NAME
    }

    fn schema_check(&self) -> bool {
        true
    }
}
