//! Hiding two things from the simplifier, and showing them again once it has run.
//!
//! It takes `a / b` never to be null if `a` and `b` never are, but a policy's edit can make it so.
//! And it turns a `CASE` into `AND` and `OR`, whose operands are then evaluated in any order, though
//! `CASE` is how SQL keeps a row from what would fail on it.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::utils::take_function_args;
use datafusion::common::{DFSchema, Result};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::expr::InSubquery;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    BinaryExpr, Case, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, Projection,
    ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};
use datafusion::optimizer::AnalyzerRule;

use super::fallible::{can_fail, is_risk};
use super::schema::{columns, rewrite_upwards};

/// Runs after the other analyzers, which give each expression its type.
#[derive(Debug)]
pub(crate) struct Veil;

impl AnalyzerRule for Veil {
    fn name(&self) -> &str {
        "remand_veil"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        rewrite_upwards(plan, |node| {
            let schema = merge_schema(&node.inputs());
            let is_condition = matches!(node, LogicalPlan::Filter(_) | LogicalPlan::Join(_));
            let veil = |expr: Expr| {
                let expr = expr.transform_up(|part| veiled(part, &schema))?.data;
                if is_condition { with_bare_operands(expr) } else { Ok(expr) }
            };
            let node = rewrite_where(node, |part| needs_veil(part, &schema), veil)?;
            if node.transformed { node.map_data(LogicalPlan::recompute_schema) } else { Ok(node) }
        })
    }
}

/// Undoes [`Veil`].
pub(super) fn unveil(plan: LogicalPlan) -> Result<LogicalPlan> {
    let is_veiled = |part: &Expr| match part {
        Expr::Case(case) => asks_for_true(case),
        _ => MaybeNull::argument(part).is_some(),
    };
    let unveiled = |part| match part {
        Expr::Case(case) if asks_for_true(&case) => {
            Ok(Transformed::yes(Expr::Case(Case { expr: None, ..case })))
        }
        _ => bare(part),
    };
    let unveil = |expr: Expr| Ok(expr.transform_up(unveiled)?.data);
    Ok(plan.transform_up_with_subqueries(|node| rewrite_where(node, is_veiled, unveil))?.data)
}

/// Rewrites those of `node`'s expressions that have a `wanted` part, and keeps their names.
fn rewrite_where(
    node: LogicalPlan,
    wanted: impl Fn(&Expr) -> bool,
    rewrite: impl Fn(Expr) -> Result<Expr>,
) -> Result<Transformed<LogicalPlan>> {
    let names = NamePreserver::new(&node);
    let rewrite = |expr: Expr| {
        if !expr.exists(|part| Ok(wanted(part)))? {
            return Ok(Transformed::no(expr));
        }
        let name = names.save(&expr);
        Ok(Transformed::yes(name.restore(rewrite(expr)?)))
    };
    node.map_expressions(|expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(rewrite),
        _ => rewrite(expr),
    })
}

fn needs_veil(part: &Expr, schema: &DFSchema) -> bool {
    match part {
        Expr::Case(case) => case.expr.is_none() && can_fail(part, schema),
        // `NOT IN` minds nulls only if a column on one of its sides can hold them.
        Expr::InSubquery(InSubquery { expr, subquery, .. }) => {
            let is_strict = subquery.subquery.schema().fields().iter().all(|it| !it.is_nullable());
            is_strict && subquery.outer_ref_columns.is_empty() && can_fail(expr, schema)
        }
        Expr::BinaryExpr(_) | Expr::Cast(_) | Expr::Negative(_) | Expr::ScalarFunction(_) => {
            is_risk(part, schema) && part.nullable(schema).is_ok_and(|nullable| !nullable)
        }
        _ => false,
    }
}

fn veiled(part: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    if !needs_veil(&part, schema) {
        return Ok(Transformed::no(part));
    }
    Ok(Transformed::yes(match part {
        // `CASE true WHEN …` means the same, and the simplifier leaves it alone.
        Expr::Case(case) => Expr::Case(Case { expr: Some(Box::new(lit(true))), ..case }),
        Expr::InSubquery(mut test) => {
            let rows = test.subquery.subquery;
            let nullable = columns(rows.schema()).into_iter().map(MaybeNull::wrap);
            let nullable = nullable.map(|it| it.alias("value")).collect();
            let rows = Projection::try_new(nullable, rows)?;
            test.subquery.subquery = Arc::new(LogicalPlan::Projection(rows));
            Expr::InSubquery(test)
        }
        _ => MaybeNull::wrap(part),
    }))
}

fn asks_for_true(case: &Case) -> bool {
    case.expr.as_deref() == Some(&lit(true))
}

/// A comparison with null keeps no row, whatever the simplifier believes. So its operands can stay
/// in the form that table providers understand.
fn with_bare_operands(condition: Expr) -> Result<Expr> {
    use Operator::*;
    let condition = bare(condition)?.data;
    let condition = match condition {
        Expr::BinaryExpr(BinaryExpr { op: And | Or, .. }) => {
            condition.map_children(|it| with_bare_operands(it).map(Transformed::yes))?
        }
        Expr::BinaryExpr(BinaryExpr { op: Eq | NotEq | Lt | LtEq | Gt | GtEq, .. })
        | Expr::Between(_)
        | Expr::InList(_)
        | Expr::Like(_) => condition.map_children(bare)?,
        _ => Transformed::no(condition),
    };
    Ok(condition.data)
}

fn bare(expr: Expr) -> Result<Transformed<Expr>> {
    Ok(MaybeNull::argument(&expr).cloned().map_or(Transformed::no(expr), Transformed::yes))
}

/// Returns its argument, and says that it may be null.
#[derive(Debug, PartialEq, Eq, Hash)]
struct MaybeNull(Signature);

impl MaybeNull {
    fn wrap(expr: Expr) -> Expr {
        let function = MaybeNull(Signature::any(1, Volatility::Immutable));
        ScalarUDF::new_from_impl(function).call(vec![expr])
    }

    fn argument(expr: &Expr) -> Option<&Expr> {
        match expr {
            Expr::ScalarFunction(call) if call.func.inner().is::<MaybeNull>() => call.args.first(),
            _ => None,
        }
    }
}

impl ScalarUDFImpl for MaybeNull {
    fn name(&self) -> &str {
        "remand_maybe_null"
    }

    fn schema_name(&self, args: &[Expr]) -> Result<String> {
        take_function_args(self.name(), args).map(|[it]| it.schema_name().to_string())
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        take_function_args(self.name(), types).map(|[it]| it.clone())
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        let [field] = take_function_args(self.name(), args.arg_fields)?;
        Ok(Arc::new(field.as_ref().clone().with_nullable(true)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        take_function_args(self.name(), call.args).map(|[it]| it)
    }
}
