//! Seeing through the parts that expressions share.
//!
//! DataFusion computes a repeated part once, in a projection of its own that calls it
//! `__common_expr_1` and forgets what it read. That is worth keeping, but no error row should show
//! it. The same goes for the keys and arguments that `hoist` has moved.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};

use super::marker::Marker;
use crate::names::is_internal_name;

pub(super) fn is_shared(expr: &Expr) -> bool {
    matches!(expr, Expr::Alias(alias) if is_internal_name(&alias.name))
}

/// The shared parts among `exprs`, beside all the columns of `input`.
pub(super) fn shared_over(exprs: &[Expr], input: Arc<LogicalPlan>) -> Result<LogicalPlan> {
    let columns = input.schema().columns().into_iter().map(Expr::Column);
    let exprs = columns.chain(exprs.iter().filter(|expr| is_shared(expr)).cloned()).collect();
    Projection::try_new(exprs, input).map(LogicalPlan::Projection)
}

/// `plan`, also passing on the columns that its shared parts read.
pub(super) fn with_operands(plan: &Arc<LogicalPlan>) -> Result<Arc<LogicalPlan>> {
    match sharing(plan) {
        Some(it) => shared_over(&it.expr, with_operands(&it.input)?).map(Arc::new),
        None => Ok(Arc::clone(plan)),
    }
}

/// `expr` with its shared parts written out, if it has any.
pub(super) fn unshared(expr: &Expr, input: &LogicalPlan) -> Result<Option<Expr>> {
    let written_out = expr.clone().transform(|node| {
        let part = node.try_as_col().and_then(|column| definition(&column.name, input)).cloned();
        Ok(part.map_or(Transformed::no(node), Transformed::yes))
    })?;
    // DataFusion would make each async call that it finds there, for every row.
    let is_async =
        |node: &Expr| Ok(matches!(node, Expr::ScalarFunction(it) if it.func.as_async().is_some()));
    let is_usable = written_out.transformed
        && !written_out.data.exists(is_async)?
        && written_out.data.column_refs().iter().all(|column| input.schema().has_column(column));
    Ok(is_usable.then_some(written_out.data))
}

fn definition<'a>(name: &str, plan: &'a LogicalPlan) -> Option<&'a Expr> {
    let projection = sharing(plan)?;
    let defines_it = |expr: &'a Expr| match expr {
        Expr::Alias(alias) if alias.name == name => Some(Marker::unwrap(&alias.expr)),
        _ => None,
    };
    projection.expr.iter().find_map(defines_it).or_else(|| definition(name, &projection.input))
}

/// `plan`, if all that it does is to compute shared parts.
fn sharing(plan: &LogicalPlan) -> Option<&Projection> {
    let LogicalPlan::Projection(projection) = plan else { return None };
    let mut computed = projection.expr.iter().filter(|it| it.try_as_col().is_none()).peekable();
    (computed.peek().is_some() && computed.all(is_shared)).then_some(projection)
}
