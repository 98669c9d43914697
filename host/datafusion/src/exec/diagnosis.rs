//! Whether an error can be a row's, and its class and code if so. Only its type decides, never its
//! text.

use std::error::Error;
use std::io;

use datafusion::arrow::datatypes::Schema;
use datafusion::arrow::error::ArrowError;
use datafusion::common::DataFusionError;
use datafusion::physical_expr::expressions::CastExpr;
use remand::Class;
use tokio::time::error::Elapsed;

use super::blame::Blame;
use crate::causes;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Diagnosis {
    pub(super) class: Class,
    pub(super) code: &'static str,
}

const DIVIDE_BY_ZERO: Diagnosis = Diagnosis { class: Class::Data, code: "expr.divide_by_zero" };
const OVERFLOW: Diagnosis = Diagnosis { class: Class::Data, code: "expr.overflow" };
const FAILED: Diagnosis = Diagnosis { class: Class::Data, code: "expr.failed" };
const CAST_INVALID: Diagnosis = Diagnosis { class: Class::Data, code: "cast.invalid" };
const CAST_RANGE: Diagnosis = Diagnosis { class: Class::Data, code: "cast.range" };
const TIMEOUT: Diagnosis = Diagnosis { class: Class::Transient, code: "expr.timeout" };

impl Diagnosis {
    pub(super) fn may_be_a_row(error: &DataFusionError) -> bool {
        Diagnosis::of_error(error).is_some()
    }

    /// `None` for what is no row's fault: planning, memory, I/O, or a bug.
    pub(super) fn of(blame: &Blame, schema: &Schema) -> Option<Diagnosis> {
        let diagnosis = Diagnosis::of_error(&blame.error)?;
        Some(match blame.expr.downcast_ref::<CastExpr>() {
            Some(cast) if cast.expr().data_type(schema).is_ok_and(|from| from.is_numeric()) => {
                CAST_RANGE
            }
            Some(_) => CAST_INVALID,
            None => diagnosis,
        })
    }

    /// Whether the error's type leaves it open that the row has nothing to do with it.
    pub(super) fn is_vague(self) -> bool {
        self == FAILED
    }

    /// The innermost error that is understood decides.
    fn of_error(error: &DataFusionError) -> Option<Diagnosis> {
        causes(error).fold(Some(FAILED), refine)
    }
}

fn refine(outer: Option<Diagnosis>, error: &(dyn Error + 'static)) -> Option<Diagnosis> {
    if let Some(error) = error.downcast_ref::<DataFusionError>() {
        use DataFusionError::*;
        match error {
            Execution(_) | External(_) | ArrowError(..) | Context(..) | Diagnostic(..)
            | Shared(_) => outer,
            _ => None,
        }
    } else if let Some(error) = error.downcast_ref::<ArrowError>() {
        use ArrowError::*;
        match error {
            DivideByZero => Some(DIVIDE_BY_ZERO),
            ArithmeticOverflow(_) => Some(OVERFLOW),
            CastError(_) | ParseError(_) => Some(CAST_INVALID),
            ComputeError(_) | InvalidArgumentError(_) | JsonError(_) | ExternalError(_) => outer,
            _ => None,
        }
    } else if let Some(error) = error.downcast_ref::<io::Error>() {
        (error.kind() == io::ErrorKind::TimedOut).then_some(TIMEOUT)
    } else if error.is::<Elapsed>() {
        Some(TIMEOUT)
    } else if error.is::<datafusion::object_store::Error>() {
        None
    } else {
        outer
    }
}
