//! Marking the expressions that can fail, after moving them into projections and filters.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Aggregate, Expr, Filter, Join, JoinType, LogicalPlan, Projection, Union, ident,
};
use datafusion::sql::unparser::Unparser;

use super::fallible::can_fail;
use super::lineage::{table_of, with_all_columns};
use super::marker::Marker;
use super::shared::{unshared, with_operands};
use crate::Options;

pub(super) fn mark(plan: LogicalPlan, options: &Options) -> Result<LogicalPlan> {
    let marking = Marking { options };
    // Once something is marked, the schemas above it may have a column that can now be null.
    let mut schemas_are_stale = false;
    let marked = plan.transform_up_with_subqueries(|node| {
        let node = if schemas_are_stale { refresh_schema(node)? } else { node };
        let marked = marking.node(&node)?;
        schemas_are_stale |= marked.is_some();
        Ok(Transformed::new_transformed(marked.unwrap_or(node), schemas_are_stale))
    })?;
    Ok(marked.data)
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
                self.projection(expr.clone(), input, "projection").map(Some)
            }
            LogicalPlan::Filter(Filter { predicate, input, .. })
                if can_fail(predicate, input.schema()) =>
            {
                self.filter(predicate, input, "filter").map(Some)
            }
            LogicalPlan::Join(join @ Join { join_type: JoinType::Inner, filter: Some(on), .. })
                if can_fail(on, &join.schema) =>
            {
                let (safe, fallible) = split(on, &join.schema);
                let join = LogicalPlan::Join(Join { filter: conjunction(safe), ..join.clone() });
                conjunction(fallible)
                    .map(|on| self.filter(&on, &Arc::new(join), "join"))
                    .transpose()
            }
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate),
            _ => Ok(None),
        }
    }

    fn projection(
        &self,
        exprs: Vec<Expr>,
        input: &Arc<LogicalPlan>,
        operator: &'static str,
    ) -> Result<LogicalPlan> {
        let input = self.widened(input)?;
        let mark = |expr: Expr| {
            if !can_fail(&expr, input.schema()) {
                return Ok(expr);
            }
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
        operator: &'static str,
    ) -> Result<LogicalPlan> {
        let (safe, fallible) = split(predicate, input.schema());
        let wide = self.widened(input)?;
        // One marker for them all keeps `AND` from evaluating what it need not.
        let marked = conjunction(fallible).map(|all| self.marked(all, &wide, operator));
        // The safe conditions go first, and on down into the scan.
        let filter = filtered(filtered(wide, safe)?, marked.transpose()?)?;
        if filter.schema() == input.schema() {
            return Ok(Arc::unwrap_or_clone(filter));
        }
        Projection::try_new(columns(input.schema()), filter).map(LogicalPlan::Projection)
    }

    /// Computes fallible keys and arguments in a projection, so a row counts in all or in none.
    fn aggregate(&self, aggregate: &Aggregate) -> Result<Option<LogicalPlan>> {
        let schema = aggregate.input.schema();
        let mut computed = columns(schema);
        let mut compute = |expr: &mut Expr| {
            if can_fail(expr, schema) {
                let name = format!("__remand_argument_{}", computed.len());
                computed.push(std::mem::replace(expr, ident(&name)).alias(name));
            }
        };
        let names = NamePreserver::new_for_projection();

        let mut keys = Vec::new();
        for mut key in aggregate.group_expr.iter().cloned() {
            if !matches!(key, Expr::GroupingSet(_)) {
                let name = names.save(&key);
                compute(&mut key);
                key = name.restore(key);
            }
            keys.push(key);
        }
        let mut calls = Vec::new();
        for call in aggregate.aggr_expr.iter().cloned() {
            let name = names.save(&call);
            let call = call.transform_down(|node| match node {
                // With FILTER, computing the argument for every row would fail rows it leaves out.
                Expr::AggregateFunction(mut call) if call.params.filter.is_none() => {
                    call.params.args.iter_mut().for_each(&mut compute);
                    Ok(Transformed::yes(Expr::AggregateFunction(call)))
                }
                other => Ok(Transformed::no(other)),
            })?;
            calls.push(name.restore(call.data));
        }

        if computed.len() == schema.fields().len() {
            return Ok(None);
        }
        let input = Arc::new(self.projection(computed, &aggregate.input, "aggregate")?);
        Ok(Some(LogicalPlan::Aggregate(Aggregate::try_new(input, keys, calls)?)))
    }

    fn marked(&self, expr: Expr, input: &LogicalPlan, operator: &'static str) -> Result<Expr> {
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

fn columns(schema: &DFSchema) -> Vec<Expr> {
    schema.columns().into_iter().map(Expr::Column).collect()
}

fn refresh_schema(node: LogicalPlan) -> Result<LogicalPlan> {
    // `recompute_schema` leaves a union's schema alone while it has as many columns as before.
    let LogicalPlan::Union(Union { inputs, schema }) = node else { return node.recompute_schema() };
    let fields = schema.iter().enumerate().map(|(index, (table, field))| {
        let nullable = inputs.iter().any(|input| input.schema().field(index).is_nullable());
        (table.cloned(), Arc::new(field.as_ref().clone().with_nullable(nullable)))
    });
    let schema = DFSchema::new_with_metadata(fields.collect(), schema.metadata().clone())?;
    Ok(LogicalPlan::Union(Union { inputs, schema: Arc::new(schema) }))
}
