//! Moving fallible keys and arguments into a projection under their operator.
//!
//! A guard can then take a row out before the operator has seen it, so that it counts in all of the
//! operator's results or in none.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    Aggregate, Expr, Join, LogicalPlan, Projection, Sort, Window, ident, when,
};

use super::fallible::can_fail;
use super::schema::columns;
use crate::names::{Operator, hoisted_name};

pub(super) fn hoist(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut names_taken = 0;
    let hoisted = plan.transform_down_with_subqueries(|node| {
        let hoisted = match &node {
            LogicalPlan::Aggregate(it) => aggregate(it, &mut names_taken)?,
            LogicalPlan::Join(it) => join(it, &mut names_taken)?,
            LogicalPlan::Sort(it) => sort(it, &mut names_taken)?,
            LogicalPlan::Window(it) => window(it, &mut names_taken)?,
            _ => None,
        };
        let Some(hoisted) = hoisted else { return Ok(Transformed::no(node)) };
        if hoisted.schema().fields().len() == node.schema().fields().len() {
            return Ok(Transformed::yes(hoisted));
        }
        project(columns(node.schema()), Arc::new(hoisted)).map(Transformed::yes)
    })?;
    Ok(hoisted.data)
}

fn aggregate(node: &Aggregate, names_taken: &mut usize) -> Result<Option<LogicalPlan>> {
    let mut hoisted = Hoisted::new(Operator::Aggregate, &node.input, names_taken);
    let mut key = |key| keeping_name(key, |key| Ok(hoisted.key(key)));
    let keys = node.group_expr.iter().cloned().map(|expr| match expr {
        Expr::GroupingSet(_) => Ok(expr.map_children(|it| key(it).map(Transformed::yes))?.data),
        _ => key(expr),
    });
    let keys = keys.collect::<Result<_>>()?;
    let calls = hoisted.calls(&node.aggr_expr)?;
    let Some(input) = hoisted.over(&node.input)? else { return Ok(None) };
    Aggregate::try_new(input, keys, calls).map(LogicalPlan::Aggregate).map(Some)
}

fn sort(node: &Sort, names_taken: &mut usize) -> Result<Option<LogicalPlan>> {
    let mut hoisted = Hoisted::new(Operator::Sort, &node.input, names_taken);
    let expr = node.expr.iter().map(|key| key.with_expr(hoisted.key(key.expr.clone()))).collect();
    let sorted = |input| LogicalPlan::Sort(Sort { expr, input, fetch: node.fetch });
    Ok(hoisted.over(&node.input)?.map(sorted))
}

fn window(node: &Window, names_taken: &mut usize) -> Result<Option<LogicalPlan>> {
    let mut hoisted = Hoisted::new(Operator::Window, &node.input, names_taken);
    let calls = hoisted.calls(&node.window_expr)?;
    let Some(input) = hoisted.under_windows(&node.input)? else { return Ok(None) };
    Window::try_new(calls, input).map(LogicalPlan::Window).map(Some)
}

fn join(node: &Join, names_taken: &mut usize) -> Result<Option<LogicalPlan>> {
    let mut side = |input: &Arc<LogicalPlan>, keys: Vec<Expr>| {
        // An outer join keeps the rows that its conditions reject, and those need no key. To
        // `NOT IN`, though, a null key is not the same as none.
        let conditions = node.filter.iter().filter(|_| !node.null_aware);
        let conditions = conditions.flat_map(split_conjunction);
        let own = conditions.filter(|it| !it.is_volatile() && reads_only(it, input.schema()));
        let own = conjunction(own.cloned());
        let mut hoisted = Hoisted::new(Operator::Join, input, names_taken);
        let keys = keys.into_iter().map(|key| hoisted.value(key, own.as_ref()));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        hoisted.over(input).map(|input| (input, keys))
    };
    let (left_keys, right_keys) = node.on.iter().cloned().unzip();
    let (left, left_keys) = side(&node.left, left_keys)?;
    let (right, right_keys) = side(&node.right, right_keys)?;
    if left.is_none() && right.is_none() {
        return Ok(None);
    }
    let join = Join {
        left: left.unwrap_or_else(|| Arc::clone(&node.left)),
        right: right.unwrap_or_else(|| Arc::clone(&node.right)),
        on: left_keys.into_iter().zip(right_keys).collect(),
        ..node.clone()
    };
    LogicalPlan::Join(join).recompute_schema().map(Some)
}

/// The fallible expressions that one operator reads from one input.
struct Hoisted<'a> {
    operator: Operator,
    schema: &'a DFSchema,
    names_taken: &'a mut usize,
    named: Vec<(Expr, String)>,
}

impl<'a> Hoisted<'a> {
    fn new(operator: Operator, input: &'a LogicalPlan, names_taken: &'a mut usize) -> Hoisted<'a> {
        Hoisted { operator, schema: input.schema(), names_taken, named: Vec::new() }
    }

    /// What stands for `expr` in the operator. Keys that are equal stay so.
    fn key(&mut self, expr: Expr) -> Expr {
        if !can_fail(&expr, self.schema) {
            return expr;
        }
        let expr = expr.unalias_nested().data;
        match self.named.iter().find(|(earlier, _)| *earlier == expr) {
            Some((_, name)) => ident(name),
            None => self.add(expr),
        }
    }

    /// The same for a value, which is needed only for the rows that meet `condition`.
    fn value(&mut self, expr: Expr, condition: Option<&Expr>) -> Result<Expr> {
        if !can_fail(&expr, self.schema) {
            return Ok(expr);
        }
        let expr = match condition {
            // Asked twice, it would choose other rows for the operator than for the value.
            Some(condition) if condition.is_volatile() => return Ok(expr),
            Some(condition) => when(condition.clone(), expr).end()?,
            None => expr,
        };
        Ok(if expr.is_volatile() { self.add(expr) } else { self.key(expr) })
    }

    fn add(&mut self, expr: Expr) -> Expr {
        let name = hoisted_name(self.operator, *self.names_taken);
        *self.names_taken += 1;
        self.named.push((expr, name.clone()));
        ident(name)
    }

    fn calls(&mut self, calls: &[Expr]) -> Result<Vec<Expr>> {
        let mut call = |call: Expr| Ok(call.transform_down(|node| self.call(node))?.data);
        calls.iter().cloned().map(|it| keeping_name(it, &mut call)).collect()
    }

    fn call(&mut self, mut call: Expr) -> Result<Transformed<Expr>> {
        let (filter, values, keys): (_, Vec<_>, Vec<_>) = match &mut call {
            Expr::AggregateFunction(call) => {
                let params = &mut call.params;
                let order = params.order_by.iter_mut().map(|key| &mut key.expr);
                (&mut params.filter, params.args.iter_mut().chain(order).collect(), Vec::new())
            }
            Expr::WindowFunction(call) => {
                let params = &mut call.params;
                let order = params.order_by.iter_mut().map(|key| &mut key.expr);
                let keys = params.partition_by.iter_mut().chain(order).collect();
                (&mut params.filter, params.args.iter_mut().collect(), keys)
            }
            _ => return Ok(Transformed::no(call)),
        };
        for value in values {
            *value = self.value(std::mem::take(value), filter.as_deref())?;
        }
        if let Some(filter) = filter.as_deref_mut() {
            *filter = self.value(std::mem::take(filter), None)?;
        }
        for key in keys {
            *key = self.key(std::mem::take(key));
        }
        Ok(Transformed::yes(call))
    }

    /// `input` with the hoisted columns, if there are any.
    fn over(&self, input: &Arc<LogicalPlan>) -> Result<Option<Arc<LogicalPlan>>> {
        if self.named.is_empty() {
            return Ok(None);
        }
        let hoisted = self.named.iter().map(|(expr, name)| expr.clone().alias(name));
        let exprs = columns(input.schema()).into_iter().chain(hoisted).collect();
        project(exprs, Arc::clone(input)).map(Arc::new).map(Some)
    }

    /// The same, computed before the other windows of its `SELECT`, which are nodes of their own.
    fn under_windows(&self, input: &Arc<LogicalPlan>) -> Result<Option<Arc<LogicalPlan>>> {
        let rebuilt = match input.as_ref() {
            LogicalPlan::Window(Window { window_expr, input, .. })
                if self.named.iter().all(|(expr, _)| reads_only(expr, input.schema())) =>
            {
                let window = |input| Window::try_new(window_expr.clone(), input);
                self.under_windows(input)?.map(|input| window(input).map(LogicalPlan::Window))
            }
            LogicalPlan::Projection(Projection { expr, input, .. })
                if matches!(input.as_ref(), LogicalPlan::Window(_))
                    && expr.iter().all(|it| it.try_as_col().is_some()) =>
            {
                let hoisted = self.named.iter().map(|(_, name)| ident(name));
                let exprs = expr.iter().cloned().chain(hoisted).collect();
                self.under_windows(input)?.map(|input| project(exprs, input))
            }
            _ => return self.over(input),
        };
        Ok(rebuilt.transpose()?.map(Arc::new))
    }
}

fn keeping_name(expr: Expr, rewrite: impl FnOnce(Expr) -> Result<Expr>) -> Result<Expr> {
    let name = NamePreserver::new_for_projection().save(&expr);
    rewrite(expr).map(|expr| name.restore(expr))
}

fn reads_only(expr: &Expr, schema: &DFSchema) -> bool {
    expr.column_refs().into_iter().all(|column| schema.has_column(column))
}

fn project(exprs: Vec<Expr>, input: Arc<LogicalPlan>) -> Result<LogicalPlan> {
    Projection::try_new(exprs, input).map(LogicalPlan::Projection)
}
