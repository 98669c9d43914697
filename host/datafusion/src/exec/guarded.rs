//! What a guard is given to compute.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::Result;
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::async_udf::AsyncScalarUDF;
use datafusion::physical_expr::async_scalar_function::AsyncFuncExpr;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use remand::{Engine, Table};

use crate::names::Operator;

pub(super) type Expr = Arc<dyn PhysicalExpr>;

/// What all the guards of a query share.
#[derive(Debug)]
pub(crate) struct Job {
    pub(crate) engine: Engine,
    pub(crate) name: String,
    /// Whether a guard may go on to later batches while it waits for the disk.
    pub(crate) reads_ahead: bool,
}

/// An expression that can fail, and whose failure that would be.
#[derive(Debug, Clone)]
pub(crate) struct Guarded {
    pub(crate) expr: Expr,
    /// The same, computing by itself the parts that it shares with other expressions.
    pub(crate) unshared: Option<Expr>,
    pub(crate) sql: String,
    /// The column that it becomes.
    pub(crate) name: String,
    pub(crate) table: Table,
    pub(crate) operator: Operator,
    pub(crate) role: Role,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Value,
    /// The only expression of its guard, under a filter that keeps the rows for which it is true. A
    /// row that one of its `AND`'s operands excludes is no failure, whatever the others do.
    Condition,
}

pub(super) async fn evaluate(
    expr: &Expr,
    rows: &RecordBatch,
    config: &Arc<ConfigOptions>,
) -> Result<ArrayRef> {
    let value = match async_call(expr) {
        Some(call) => {
            let call = AsyncFuncExpr::try_new(call.name(), Arc::clone(expr), &rows.schema())?;
            call.invoke_with_args(rows, Arc::clone(config)).await?
        }
        None => expr.evaluate(rows)?,
    };
    value.into_array_of_size(rows.num_rows())
}

pub(super) fn async_call(expr: &Expr) -> Option<&ScalarFunctionExpr> {
    let call = expr.downcast_ref::<ScalarFunctionExpr>()?;
    call.fun().inner().is::<AsyncScalarUDF>().then_some(call)
}
