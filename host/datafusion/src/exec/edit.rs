//! Applying a policy's edits to one row, by rewriting the expression that failed on it.
//!
//! The row itself is left alone: in `SELECT a, b, a / b`, only the quotient becomes null.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, ScalarValue};
use datafusion::physical_expr::expressions::{CastExpr, Column, lit};
use remand::Edit;

use super::blame::{traced, untraced};
use super::guarded::Expr;

/// `expr` with `edits` made wherever `failed` occurs in it.
pub(super) fn edited(expr: &Expr, failed: &Expr, edits: &[Edit], schema: &Schema) -> Result<Expr> {
    let edited = untraced(expr).transform_down(|node| {
        if node.ne(failed) {
            return Ok(Transformed::no(node));
        }
        let replacement = if edits.iter().any(|edit| edit.value().is_none()) {
            lit(ScalarValue::try_new_null(&node.data_type(schema)?)?)
        } else {
            with_values(node, edits, schema)?
        };
        Ok(Transformed::new(replacement, true, TreeNodeRecursion::Jump))
    })?;
    traced(&edited.data)
}

fn with_values(expr: Expr, edits: &[Edit], schema: &Schema) -> Result<Expr> {
    expr.transform_up(|node| {
        let name = node.downcast_ref::<Column>().map(Column::name);
        let edit = edits.iter().rfind(|edit| Some(edit.field()) == name);
        let Some(value) = edit.and_then(Edit::value) else { return Ok(Transformed::no(node)) };
        // A value of the wrong type fails when it is evaluated, and goes back to the policy.
        let cast = CastExpr::new(lit(value), node.data_type(schema)?, None);
        Ok(Transformed::yes(Arc::new(cast) as Expr))
    })
    .data()
}
