//! The conditions that the store answers by itself. Each is exact, or LIMIT could not follow it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use remand::{Field, Filter, Fingerprint, RowId, Status};
use uuid::Uuid;

#[derive(Debug)]
pub(super) enum Condition {
    /// The first and the last, both included.
    Ids(u128, u128),
    /// The same, in nanoseconds since 1970.
    Times(u128, u128),
    Table(String),
    Code(String),
    Status(Status),
    Cause(Fingerprint),
}

impl Condition {
    pub(super) fn of(expr: &Expr) -> Option<Condition> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = expr else { return None };
        let (column, op, value) = match (&**left, &**right) {
            (Expr::Column(column), Expr::Literal(value, _)) => (column, *op, value),
            (Expr::Literal(value, _), Expr::Column(column)) => (column, op.swap()?, value),
            _ => return None,
        };
        // The symbol may stand for NUL, which the store would not match.
        let text = value.try_as_str().flatten().filter(|text| !text.contains(Field::NUL_SYMBOL));
        match (column.name(), op, value) {
            ("time", _, ScalarValue::TimestampNanosecond(Some(nanos), _)) => {
                let (first, last) = range(op, u128::try_from(*nanos).ok()?)?;
                Some(Condition::Times(first, last))
            }
            ("id", ..) => {
                // Text sorts as ids do only in their own spelling.
                let id = text?.parse::<Uuid>().ok().filter(|id| Some(&*id.to_string()) == text)?;
                let (first, last) = range(op, id.as_u128())?;
                Some(Condition::Ids(first, last))
            }
            ("table_name", Operator::Eq, _) => Some(Condition::Table(text?.to_owned())),
            ("status", Operator::Eq, _) => text?.parse().ok().map(Condition::Status),
            ("fingerprint", Operator::Eq, _) => {
                let cause = text?.parse::<Fingerprint>().ok();
                cause.filter(|it| Some(&*it.to_string()) == text).map(Condition::Cause)
            }
            ("code", Operator::Eq, _) if !text?.contains('*') => {
                Some(Condition::Code(text?.to_owned()))
            }
            _ => None,
        }
    }

    fn narrow(self, filter: Filter) -> Filter {
        let id = |key| RowId::from(Uuid::from_u128(key));
        match self {
            Condition::Ids(first, last) => filter.ids(id(first), id(last)),
            Condition::Times(first, last) => {
                filter.since(time(first)).until(time(last.saturating_add(1)))
            }
            Condition::Table(table) => filter.table(table),
            Condition::Code(code) => filter.code(code),
            Condition::Cause(fingerprint) => filter.cause(fingerprint),
            Condition::Status(status) => filter.status(status),
        }
    }
}

/// The rows that meet all of `exprs`.
pub(super) fn filter(exprs: &[Expr]) -> Filter {
    exprs.iter().filter_map(Condition::of).fold(Filter::new(), |filter, it| it.narrow(filter))
}

/// The first and last `x` for which `x op value` holds.
fn range(op: Operator, value: u128) -> Option<(u128, u128)> {
    Some(match op {
        Operator::Eq => (value, value),
        Operator::Gt => (value.checked_add(1)?, u128::MAX),
        Operator::GtEq => (value, u128::MAX),
        Operator::Lt => (0, value.checked_sub(1)?),
        Operator::LtEq => (0, value),
        _ => return None,
    })
}

fn time(nanos: u128) -> SystemTime {
    UNIX_EPOCH + Duration::from_nanos(nanos.try_into().unwrap_or(u64::MAX))
}
