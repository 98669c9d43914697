//! The `$1`, `$2`, … of a prepared statement.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, plan_datafusion_err};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use datafusion_postgres::arrow_pg::datatypes::df::deserialize_parameters_with_server_types;
use datafusion_postgres::arrow_pg::datatypes::field_into_pg_type;
use datafusion_postgres::pgwire::api::Type;
use datafusion_postgres::pgwire::api::portal::Portal;
use datafusion_postgres::pgwire::error::PgWireResult;

use super::wire::check_count;
use crate::sql::SqlError;

/// What each parameter must be, in order, where the statement says.
#[derive(Debug, Clone)]
pub(super) struct Parameters(Vec<Option<FieldRef>>);

impl Parameters {
    pub(super) fn of(plan: &LogicalPlan) -> Result<Parameters> {
        let mut implied = implied_types(plan)?;
        let mut parameters = Vec::new();
        for (name, inferred) in plan.get_parameter_fields()? {
            let number = name.strip_prefix('$').and_then(|number| number.parse::<u16>().ok());
            let index = number.and_then(|number| usize::from(number).checked_sub(1));
            let index =
                index.ok_or_else(|| plan_datafusion_err!("{name}: expected $1 to $65535"))?;
            parameters.resize(parameters.len().max(index + 1), None);
            parameters[index] = inferred.or_else(|| implied.remove(&name));
        }
        Ok(Parameters(parameters))
    }

    pub(super) fn types(&self) -> PgWireResult<Vec<Type>> {
        self.0.iter().map(|it| it.as_ref().map_or(Ok(Type::TEXT), field_into_pg_type)).collect()
    }

    /// `plan` with the values that `portal` has for its parameters.
    pub(super) fn bind<S: Clone>(
        &self,
        plan: &LogicalPlan,
        portal: &Portal<S>,
    ) -> PgWireResult<LogicalPlan> {
        check_count(&portal.parameter_format, portal.parameter_len())?;
        let types = self.types()?;
        let sent: Vec<_> = types.iter().map(Some).collect();
        let wanted: Vec<_> = self.0.iter().map(|it| it.as_deref().map(Field::data_type)).collect();
        let values = deserialize_parameters_with_server_types(portal, &wanted, &sent)?;
        Ok(plan.clone().replace_params_with_values(&values).map_err(SqlError::from)?)
    }
}

/// The types that DataFusion does not infer, by the parameter's name.
fn implied_types(plan: &LogicalPlan) -> Result<HashMap<String, FieldRef>> {
    let mut types = HashMap::new();
    plan.apply_with_subqueries(|node| {
        node.apply_expressions(|root| {
            root.apply(|expr| {
                if let Some((Expr::Placeholder(parameter), data_type)) = expectation(node, expr) {
                    let field = || Arc::new(Field::new("", data_type, true));
                    types.entry(parameter.id.clone()).or_insert_with(field);
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    Ok(types)
}

/// The operand and its type in `x::int`, `LIMIT x` and `code = ANY(x)`.
fn expectation<'a>(node: &LogicalPlan, expr: &'a Expr) -> Option<(&'a Expr, DataType)> {
    match (node, expr) {
        (_, Expr::Cast(cast)) => Some((&cast.expr, cast.field.data_type().clone())),
        (LogicalPlan::Limit(_), _) => Some((expr, DataType::Int64)),
        (_, Expr::ScalarFunction(call)) if call.name() == "array_has" => {
            let [list, item] = &call.args[..] else { return None };
            let item = item.get_type(node.inputs().first()?.schema()).ok()?;
            Some((list, DataType::new_list(item, true)))
        }
        _ => None,
    }
}
