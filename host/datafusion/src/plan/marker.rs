//! The note that the logical plan leaves for the physical one, in the form of a function call.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};

use crate::names::Operator;

type Physical = Arc<dyn PhysicalExpr>;

/// Returns its first argument, except that its result may be null, as a policy's edit can make it.
/// A second argument is the same expression as the user wrote it, without shared parts.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Marker {
    pub(super) table: String,
    pub(super) operator: Operator,
    pub(super) sql: String,
    signature: Signature,
}

/// A call of a [`Marker`] in the physical plan.
pub(super) struct Marked<'a> {
    pub(super) marker: &'a Marker,
    pub(super) expr: &'a Physical,
    pub(super) unshared: Option<&'a Physical>,
}

impl Marker {
    pub(super) fn new(table: String, operator: Operator, sql: String) -> Marker {
        // Volatile, so that nothing is concluded from the argument about the result.
        Marker { table, operator, sql, signature: Signature::variadic_any(Volatility::Volatile) }
    }

    pub(super) fn wrap(self, expr: Expr, unshared: Option<Expr>) -> Expr {
        ScalarUDF::new_from_impl(self).call([expr].into_iter().chain(unshared).collect())
    }

    /// `expr` as the user wrote it, whether or not it is marked.
    pub(super) fn unwrap(expr: &Expr) -> &Expr {
        match expr {
            Expr::ScalarFunction(call) if call.func.inner().is::<Marker>() => {
                call.args.last().unwrap_or(expr)
            }
            _ => expr,
        }
    }
}

impl Marked<'_> {
    pub(super) fn of(expr: &Physical) -> Option<Marked<'_>> {
        let call = expr.downcast_ref::<ScalarFunctionExpr>()?;
        let (marker, args) = (call.fun().inner().downcast_ref()?, call.args());
        Some(Marked { marker, expr: args.first()?, unshared: args.get(1) })
    }
}

impl ScalarUDFImpl for Marker {
    fn name(&self) -> &str {
        "remand_guarded"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        first(types).cloned()
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        Ok(Arc::new(first(args.arg_fields)?.as_ref().clone().with_nullable(true)))
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        first(args.args)
    }
}

fn first<T>(args: impl IntoIterator<Item = T>) -> Result<T> {
    args.into_iter().next().ok_or_else(|| internal_datafusion_err!("a marker lost its argument"))
}
