//! Keeping a plan's schemas true when a rewrite lets a column be null.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, LogicalPlan, Union};

/// Rewrites each node after its inputs, and works out anew the schemas above one that changed.
pub(super) fn rewrite_upwards(
    plan: LogicalPlan,
    mut rewrite: impl FnMut(LogicalPlan) -> Result<Transformed<LogicalPlan>>,
) -> Result<LogicalPlan> {
    let mut schemas_are_stale = false;
    let rewritten = plan.transform_up_with_subqueries(|node| {
        let node = rewrite(if schemas_are_stale { refreshed(node)? } else { node })?;
        schemas_are_stale |= node.transformed;
        Ok(Transformed::new_transformed(node.data, schemas_are_stale))
    })?;
    Ok(rewritten.data)
}

pub(super) fn columns(schema: &DFSchema) -> Vec<Expr> {
    schema.columns().into_iter().map(Expr::Column).collect()
}

fn refreshed(node: LogicalPlan) -> Result<LogicalPlan> {
    // `recompute_schema` leaves a union's schema alone while it has as many columns as before.
    let LogicalPlan::Union(Union { inputs, schema }) = node else { return node.recompute_schema() };
    let fields = schema.iter().enumerate().map(|(index, (table, field))| {
        let nullable = inputs.iter().any(|input| input.schema().field(index).is_nullable());
        (table.cloned(), Arc::new(field.as_ref().clone().with_nullable(nullable)))
    });
    let schema = DFSchema::new_with_metadata(fields.collect(), schema.metadata().clone())?;
    Ok(LogicalPlan::Union(Union { inputs, schema: Arc::new(schema) }))
}
