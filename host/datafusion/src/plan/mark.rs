//! Marking the expressions that can fail, in projections and filters.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, Filter, Join, JoinType, LogicalPlan, Projection, ident};
use datafusion::sql::unparser::Unparser;

use super::fallible::can_fail;
use super::lineage::{table_of, with_all_columns};
use super::marker::Marker;
use super::schema::{columns, rewrite_upwards};
use super::shared::{unshared, with_operands};
use crate::Options;
use crate::names::Operator;

pub(super) fn mark(plan: LogicalPlan, options: &Options) -> Result<LogicalPlan> {
    let marking = Marking { options };
    rewrite_upwards(plan, |node| {
        Ok(marking.node(&node)?.map_or(Transformed::no(node), Transformed::yes))
    })
}

struct Marking<'a> {
    options: &'a Options,
}

impl Marking<'_> {
    /// What replaces `node`, if anything in it can fail.
    fn node(&self, node: &LogicalPlan) -> Result<Option<LogicalPlan>> {
        match node {
            LogicalPlan::Projection(Projection { expr, input, .. })
                if expr.iter().any(|expr| can_fail(expr, input.schema())) =>
            {
                self.projection(expr.clone(), input).map(Some)
            }
            LogicalPlan::Filter(Filter { predicate, input, .. })
                if can_fail(predicate, input.schema()) =>
            {
                self.filter(predicate, input, Operator::Filter).map(Some)
            }
            LogicalPlan::Join(join @ Join { join_type: JoinType::Inner, filter: Some(on), .. })
                if can_fail(on, &join.schema) =>
            {
                let (safe, fallible) = split(on, &join.schema);
                let join = LogicalPlan::Join(Join { filter: conjunction(safe), ..join.clone() });
                conjunction(fallible)
                    .map(|on| self.filter(&on, &Arc::new(join), Operator::Join))
                    .transpose()
            }
            _ => Ok(None),
        }
    }

    fn projection(&self, exprs: Vec<Expr>, input: &Arc<LogicalPlan>) -> Result<LogicalPlan> {
        let input = self.widened(input)?;
        let mark = |expr: Expr| {
            if !can_fail(&expr, input.schema()) {
                return Ok(expr);
            }
            let operator = match &expr {
                Expr::Alias(alias) => Operator::of_column(&alias.name),
                _ => Operator::Projection,
            };
            let name = NamePreserver::new_for_projection().save(&expr);
            Ok(name.restore(self.marked(expr, &input, operator)?))
        };
        let exprs = exprs.into_iter().map(mark).collect::<Result<_>>()?;
        Projection::try_new(exprs, input).map(LogicalPlan::Projection)
    }

    fn filter(
        &self,
        predicate: &Expr,
        input: &Arc<LogicalPlan>,
        operator: Operator,
    ) -> Result<LogicalPlan> {
        let (safe, fallible) = split(predicate, input.schema());
        let wide = self.widened(input)?;
        // One marker for them all, since a row that any of them excludes is no failure.
        let marked = conjunction(fallible).map(|all| self.marked(all, &wide, operator));
        // The safe conditions go first, and on down into the scan.
        let filter = filtered(filtered(wide, safe)?, marked.transpose()?)?;
        if filter.schema() == input.schema() {
            return Ok(Arc::unwrap_or_clone(filter));
        }
        Projection::try_new(columns(input.schema()), filter).map(LogicalPlan::Projection)
    }

    fn marked(&self, expr: Expr, input: &LogicalPlan, operator: Operator) -> Result<Expr> {
        let expr = expr.unalias_nested().data;
        let unshared = unshared(&expr, input)?;
        let table = self.options.table.clone().unwrap_or_else(|| table_of(&expr, input));
        let sql = as_sql(unshared.as_ref().unwrap_or(&expr), input.schema());
        Ok(Marker::new(table, operator, sql).wrap(expr, unshared))
    }

    /// `input` with the further columns that an error row should hold.
    fn widened(&self, input: &Arc<LogicalPlan>) -> Result<Arc<LogicalPlan>> {
        let whole = if self.options.whole_rows { with_all_columns(input)? } else { None };
        whole.map_or_else(|| with_operands(input), |whole| Ok(Arc::new(whole)))
    }
}

/// Text that a person can paste into a query, with tables' names only where they are needed.
fn as_sql(expr: &Expr, schema: &DFSchema) -> String {
    let shorten = |node| match node {
        Expr::Column(it) if schema.fields_with_unqualified_name(&it.name).len() == 1 => {
            Ok(Transformed::yes(ident(it.name)))
        }
        other => Ok(Transformed::no(other)),
    };
    let unparser = Unparser::default().with_pretty(true);
    let sql = expr.clone().transform(shorten).and_then(|it| unparser.expr_to_sql(&it.data));
    sql.map_or_else(|_| expr.to_string(), |sql| sql.to_string())
}

/// The conditions of `predicate` that are safe, and those that can fail.
fn split(predicate: &Expr, schema: &DFSchema) -> (Vec<Expr>, Vec<Expr>) {
    split_conjunction_owned(predicate.clone()).into_iter().partition(|it| !can_fail(it, schema))
}

fn filtered(
    input: Arc<LogicalPlan>,
    conditions: impl IntoIterator<Item = Expr>,
) -> Result<Arc<LogicalPlan>> {
    match conjunction(conditions) {
        Some(all) => Ok(Arc::new(LogicalPlan::Filter(Filter::try_new(all, input)?))),
        None => Ok(input),
    }
}
