//! Finding which part of an expression failed, in the one evaluation that fails.
//!
//! Evaluating the parts again would blame a branch of a `CASE` that was never taken, and would miss
//! a function that fails only now and then.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{FieldRef, Schema};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::utils::take_function_args;
use datafusion::common::{DataFusionError, Result};
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};

use super::guarded::Expr;

/// An error, and the innermost expression that returned it.
#[derive(Debug, thiserror::Error)]
#[error("{error}")]
pub(super) struct Blame {
    pub(super) expr: Expr,
    #[source]
    pub(super) error: DataFusionError,
}

impl Blame {
    /// Blames `expr`, unless one of its parts has taken the blame already.
    pub(super) fn of(error: DataFusionError, expr: &Expr) -> Blame {
        let error = match error {
            DataFusionError::External(inner) => match inner.downcast::<Blame>() {
                Ok(blame) => return *blame,
                Err(other) => DataFusionError::External(other),
            },
            other => other,
        };
        Blame { expr: untraced(expr), error }
    }
}

/// `expr` with parts whose errors are a [`Blame`]. This defeats some of DataFusion's shortcuts, so
/// it is for single rows.
pub(super) fn traced(expr: &Expr) -> Result<Expr> {
    let trace =
        |node: Expr| {
            if node.is::<BinaryExpr>() || node.is::<CastExpr>() || node.is::<ScalarFunctionExpr>() {
                Ok(Transformed::yes(
                    Arc::new(Traced { original: untraced(&node), inner: node }) as Expr
                ))
            } else {
                Ok(Transformed::no(node))
            }
        };
    Arc::clone(expr).map_children(|child| child.transform_up(trace)).data()
}

/// Undoes [`traced`].
pub(super) fn untraced(expr: &Expr) -> Expr {
    let plain = Arc::clone(expr).transform_down(|node| {
        Ok(match node.downcast_ref::<Traced>() {
            Some(it) => Transformed::new(Arc::clone(&it.original), true, TreeNodeRecursion::Jump),
            None => Transformed::no(node),
        })
    });
    plain.data().unwrap_or_else(|_| Arc::clone(expr))
}

#[derive(Debug, Eq)]
struct Traced {
    inner: Expr,
    /// No child, and so safe from a `CASE`, which numbers the columns of its branches anew.
    original: Expr,
}

// Deriving these fails on `Arc<dyn Trait>` (rust-lang/rust#78808).
impl PartialEq for Traced {
    fn eq(&self, other: &Traced) -> bool {
        self.inner.eq(&other.inner)
    }
}

impl Hash for Traced {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.inner.hash(state);
    }
}

impl fmt::Display for Traced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

impl PhysicalExpr for Traced {
    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let blame = |error| DataFusionError::External(Box::new(Blame::of(error, &self.original)));
        self.inner.evaluate(batch).map_err(blame)
    }

    fn return_field(&self, schema: &Schema) -> Result<FieldRef> {
        self.inner.return_field(schema)
    }

    fn children(&self) -> Vec<&Expr> {
        vec![&self.inner]
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Expr>) -> Result<Expr> {
        let [inner] = take_function_args("Traced", children)?;
        Ok(Arc::new(Traced { inner, original: Arc::clone(&self.original) }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt_sql(f)
    }
}
