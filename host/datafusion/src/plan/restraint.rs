//! Holding back the optimizer's rules that take every expression to succeed.
//!
//! Where one would change which rows fail, or move a failure out of a guard's reach, it is not
//! applied. Everywhere else it works as ever.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    Aggregate, Expr, Filter, Join, JoinType, LogicalPlan, Projection, Window,
};
use datafusion::optimizer::common_subexpr_eliminate::CommonSubexprEliminate;
use datafusion::optimizer::eliminate_join::EliminateJoin;
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::push_down_limit::PushDownLimit;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::fallible::{can_fail, risks};

type Rule = Arc<dyn OptimizerRule + Send + Sync>;
type Rewritten = Result<Transformed<LogicalPlan>>;
type Rewrite = fn(&Rule, LogicalPlan, &dyn OptimizerConfig) -> Rewritten;

/// One of DataFusion's rules, under its own name.
#[derive(Debug)]
pub(crate) struct Restrained {
    rule: Rule,
    rewrite: Rewrite,
}

impl Restrained {
    /// A rule that needs no restraint is returned as it is.
    pub(crate) fn wrap(rule: Rule) -> Rule {
        let restraints: [(&dyn OptimizerRule, Rewrite); 4] = [
            (&PushDownLimit::new(), push_down_limit),
            (&PushDownFilter::new(), push_down_filter),
            (&EliminateJoin::new(), |rule, plan, config| {
                apply_around(has_fallible_join_condition, rule, plan, config)
            }),
            (&CommonSubexprEliminate::new(), |rule, plan, config| {
                apply_around(protects_a_part, rule, plan, config)
            }),
        ];
        match restraints.into_iter().find(|(known, _)| known.name() == rule.name()) {
            Some((_, rewrite)) => Arc::new(Restrained { rule, rewrite }),
            None => rule,
        }
    }
}

impl OptimizerRule for Restrained {
    fn name(&self) -> &str {
        self.rule.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.rule.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
        (self.rewrite)(&self.rule, plan, config)
    }
}

/// Keeps `LIMIT 10` at ten rows, by keeping it above whatever may lose some.
fn push_down_limit(rule: &Rule, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
    let mut limited = &plan;
    while let LogicalPlan::Limit(limit) = limited {
        limited = &limit.input;
    }
    let may_lose_rows = matches!(plan, LogicalPlan::Limit(_))
        && match limited {
            LogicalPlan::Projection(Projection { expr, input, .. }) => {
                expr.iter().any(|expr| can_fail(expr, input.schema()))
            }
            LogicalPlan::Join(Join { on, left, right, .. }) => on
                .iter()
                .any(|on| can_fail(&on.0, left.schema()) || can_fail(&on.1, right.schema())),
            _ => false,
        };
    if may_lose_rows { Ok(Transformed::no(plan)) } else { rule.rewrite(plan, config) }
}

/// Takes back the fallible conditions that the rule makes up for a join's inputs. From `a.k = b.k
/// AND a.k::int > 1` it concludes `b.k::int > 1`, which would fail rows that the query never casts.
fn push_down_filter(rule: &Rule, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
    let Some(written) = conditions_around_join(&plan) else { return rule.rewrite(plan, config) };
    let without_made_up = |input: LogicalPlan| {
        let LogicalPlan::Filter(filter) = &input else { return Ok(Transformed::no(input)) };
        let is_kept = |it: &&Expr| written.contains(*it) || !can_fail(it, filter.input.schema());
        let kept = split_conjunction(&filter.predicate).into_iter().filter(is_kept).cloned();
        Ok(Transformed::yes(match conjunction(kept) {
            Some(all) => LogicalPlan::Filter(Filter::try_new(all, Arc::clone(&filter.input))?),
            None => filter.input.as_ref().clone(),
        }))
    };
    rule.rewrite(plan, config)?.map_data(|pushed| {
        let cleaned = pushed.transform_down(|node| match node {
            LogicalPlan::Join(_) => {
                let join = node.map_children(without_made_up)?.data;
                Ok(Transformed::new(join, true, TreeNodeRecursion::Stop))
            }
            _ => Ok(Transformed::no(node)),
        });
        Ok(cleaned?.data)
    })
}

/// If `plan` is a join under any filters and one of their conditions can fail: those conditions,
/// the join's own, and those of filters that are its inputs.
fn conditions_around_join(mut plan: &LogicalPlan) -> Option<Vec<Expr>> {
    let mut predicates = Vec::new();
    while let LogicalPlan::Filter(filter) = plan {
        predicates.push(&filter.predicate);
        plan = &filter.input;
    }
    let LogicalPlan::Join(join) = plan else { return None };
    predicates.extend(&join.filter);
    if !predicates.iter().any(|it| can_fail(it, &join.schema)) {
        return None;
    }
    for input in [&join.left, &join.right] {
        if let LogicalPlan::Filter(filter) = input.as_ref() {
            predicates.push(&filter.predicate);
        }
    }
    Some(predicates.into_iter().flat_map(split_conjunction).cloned().collect())
}

/// Applies a rule that walks the plan by itself to those branches that hold no hazard.
fn apply_around(
    is_hazard: fn(&LogicalPlan) -> bool,
    rule: &Rule,
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Rewritten {
    let search = plan.apply_with_subqueries(|node| {
        Ok(if is_hazard(node) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    match search {
        TreeNodeRecursion::Stop => {
            plan.map_children(|it| apply_around(is_hazard, rule, it, config))
        }
        _ => rule.rewrite(plan, config),
    }
}

/// Made into a semi join, it would no longer give its guard the columns of both sides.
fn has_fallible_join_condition(node: &LogicalPlan) -> bool {
    matches!(node, LogicalPlan::Join(Join { join_type: JoinType::Inner, filter: Some(on), schema, .. })
        if can_fail(on, schema))
}

/// Whether a condition keeps rows from a part that can fail. Shared, that part would be computed
/// ahead of the condition, for every row.
fn protects_a_part(node: &LogicalPlan) -> bool {
    match node {
        LogicalPlan::Filter(Filter { predicate, input, .. }) => {
            let conditions = split_conjunction(predicate);
            let is_protected = |part| conditions.iter().any(|it| !always_evaluates(it, part));
            let mut seen = HashSet::new();
            risks(predicate, input.schema())
                .into_iter()
                .any(|it| !seen.insert(it) && is_protected(it))
        }
        LogicalPlan::Aggregate(Aggregate { aggr_expr: calls, input, .. })
        | LogicalPlan::Window(Window { window_expr: calls, input, .. }) => {
            calls.iter().any(|call| {
                call.exists(|node| Ok(filters_fallible_arguments(node, input.schema())))
                    .unwrap_or(true)
            })
        }
        _ => false,
    }
}

fn always_evaluates(expr: &Expr, part: &Expr) -> bool {
    let search = expr.apply(|node| {
        Ok(match node {
            _ if node == part => TreeNodeRecursion::Stop,
            _ if node.short_circuits() => TreeNodeRecursion::Jump,
            _ => TreeNodeRecursion::Continue,
        })
    });
    matches!(search, Ok(TreeNodeRecursion::Stop))
}

fn filters_fallible_arguments(call: &Expr, schema: &DFSchema) -> bool {
    let (filter, arguments, order) = match call {
        Expr::AggregateFunction(it) => {
            (&it.params.filter, &it.params.args, &it.params.order_by[..])
        }
        Expr::WindowFunction(it) => (&it.params.filter, &it.params.args, &[][..]),
        _ => return false,
    };
    let mut filtered = arguments.iter().chain(order.iter().map(|key| &key.expr));
    filter.is_some() && filtered.any(|it| can_fail(it, schema))
}
