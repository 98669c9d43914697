//! Which expressions a row can make fail. The others stay where DataFusion can push them down.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator};

/// What is not known to be safe is taken to be fallible.
pub(super) fn can_fail(expr: &Expr, schema: &DFSchema) -> bool {
    expr.exists(|node| Ok(is_risk(node, schema))).unwrap_or(true)
}

/// The parts of `expr` that can fail by themselves.
pub(super) fn risks<'a>(expr: &'a Expr, schema: &DFSchema) -> Vec<&'a Expr> {
    let mut risks = Vec::new();
    let _never_fails = expr.apply(|node| {
        risks.extend(is_risk(node, schema).then_some(node));
        Ok(TreeNodeRecursion::Continue)
    });
    risks
}

pub(super) fn is_risk(node: &Expr, schema: &DFSchema) -> bool {
    !is_safe(node, schema) && varies_by_row(node)
}

fn varies_by_row(expr: &Expr) -> bool {
    expr.any_column_refs() || expr.is_volatile()
}

/// Whether this node, leaving its children aside, succeeds on every value.
fn is_safe(node: &Expr, schema: &DFSchema) -> bool {
    use Operator::*;
    let type_of = |expr: &Expr| expr.get_type(schema).unwrap_or(DataType::Null);
    match node {
        Expr::BinaryExpr(BinaryExpr { op: Plus | Minus | Multiply, .. }) => {
            // DataFusion's integers wrap. Its decimals and times do not.
            let result = type_of(node);
            result.is_integer() || result.is_floating()
        }
        Expr::BinaryExpr(BinaryExpr {
            op: RegexMatch | RegexIMatch | RegexNotMatch | RegexNotIMatch,
            right: pattern,
            ..
        }) => !varies_by_row(pattern),
        Expr::BinaryExpr(BinaryExpr { op, .. }) => matches!(
            op,
            Eq | NotEq | Lt | LtEq | Gt | GtEq | And | Or | IsDistinctFrom | IsNotDistinctFrom
        ),
        Expr::Cast(cast) => always_casts(&type_of(&cast.expr), &type_of(node)),
        Expr::ScalarFunction(function) => function.name() == "get_field",
        Expr::Alias(_)
        | Expr::Column(_)
        | Expr::Literal(..)
        | Expr::Not(_)
        | Expr::IsNull(_)
        | Expr::IsNotNull(_)
        | Expr::IsTrue(_)
        | Expr::IsNotTrue(_)
        | Expr::IsFalse(_)
        | Expr::IsNotFalse(_)
        | Expr::IsUnknown(_)
        | Expr::IsNotUnknown(_)
        | Expr::Between(_)
        | Expr::InList(_)
        | Expr::Like(_)
        | Expr::Case(_)
        | Expr::TryCast(_) => true,
        _ => false,
    }
}

fn always_casts(from: &DataType, to: &DataType) -> bool {
    let widens = from.is_integer()
        && to.is_signed_integer()
        && from.primitive_width() < to.primitive_width();
    from == to
        || widens
        || (from.is_numeric() && to.is_floating())
        || (from.is_string() && to.is_string())
}
