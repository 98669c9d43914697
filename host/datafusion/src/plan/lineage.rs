//! Following a row back to the table that it came from.

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result};
use datafusion::logical_expr::{
    Expr, Filter, LogicalPlan, Projection, SubqueryAlias, TableScanBuilder,
};

use super::shared::{is_shared, shared_over};
use crate::NO_TABLE;

/// The table of the first column that `expr` reads from `input`. Where the trail is lost, as in a
/// union, it is the first table below.
pub(super) fn table_of(expr: &Expr, input: &LogicalPlan) -> String {
    let (mut plan, mut column) = (input, first_column(expr));
    loop {
        let index = column.as_ref().and_then(|it| plan.schema().maybe_index_of_column(it));
        match (plan, index) {
            (LogicalPlan::TableScan(scan), _) => return scan.table_name.table().to_owned(),
            (LogicalPlan::Projection(projection), Some(index)) => {
                column = projection.expr.get(index).and_then(first_column);
            }
            (LogicalPlan::SubqueryAlias(alias), Some(index)) => {
                column = Some(alias.input.schema().qualified_field(index).into());
            }
            _ => {}
        }
        let inputs = plan.inputs();
        let has_column =
            |input: &&&LogicalPlan| column.as_ref().is_some_and(|it| input.schema().has_column(it));
        match inputs.iter().find(has_column).or(inputs.first()) {
            Some(input) => plan = input,
            None => return NO_TABLE.to_owned(),
        }
    }
}

fn first_column(expr: &Expr) -> Option<Column> {
    let mut first = None;
    let _never_fails = expr.apply(|node| {
        first = node.try_as_col().cloned();
        Ok(if first.is_some() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    first
}

/// `plan` with the columns that the optimizer pruned, if its rows are still those of one table.
pub(super) fn with_all_columns(plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    let below = |input| with_all_columns(input).map(|wide| wide.map(Arc::new));
    match plan {
        LogicalPlan::TableScan(scan) => {
            let scan = TableScanBuilder::from(scan.clone()).with_projection(None).build()?;
            Ok(Some(LogicalPlan::TableScan(scan)))
        }
        LogicalPlan::Filter(Filter { predicate, input, .. }) => below(input)?
            .map(|input| Filter::try_new(predicate.clone(), input).map(LogicalPlan::Filter))
            .transpose(),
        LogicalPlan::SubqueryAlias(SubqueryAlias { input, alias, .. }) => below(input)?
            .map(|input| SubqueryAlias::try_new(input, alias.clone()))
            .map(|alias| alias.map(LogicalPlan::SubqueryAlias))
            .transpose(),
        LogicalPlan::Projection(Projection { expr, input, .. })
            if expr.iter().all(|expr| matches!(expr, Expr::Column(_)) || is_shared(expr)) =>
        {
            below(input)?.map(|input| shared_over(expr, input)).transpose()
        }
        _ => Ok(None),
    }
}
