//! Finding all of a batch's failed casts and zero divisors in one pass.
//!
//! Each cast and division is computed so that it gives null where it would fail, and its rows are
//! noted. The rest of the expression then runs on those results as it is. If that fails too, the
//! screen has no answer, and the batch is searched by halving.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::kernels::cmp::eq;
use datafusion::arrow::compute::{CastOptions, cast_with_options, nullif};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::arrow::error::ArrowError;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DataFusionError, Result, ScalarValue};
use datafusion::logical_expr::Operator::{And, Divide, Modulo, Or};
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr,
    Literal, NegativeExpr, NotExpr, TryCastExpr,
};
use datafusion::physical_expr::{ScalarFunctionExpr, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;

use super::guarded::{Expr, Guarded, Role, async_call};

pub(super) struct Screened {
    /// One for each guarded expression. In a row that failed, they mean nothing.
    pub(super) results: Vec<ArrayRef>,
    /// Each row that failed is in one of these: the first that it would have met by itself.
    pub(super) findings: Vec<Finding>,
}

/// The rows on which one part failed.
pub(super) struct Finding {
    /// The index of the guarded expression that it is part of.
    pub(super) guarded: usize,
    pub(super) part: Expr,
    pub(super) rows: BooleanBuffer,
    /// What was cast, unless the part is a division.
    pub(super) operand: Option<ArrayRef>,
}

impl Finding {
    /// The error that the part gives for this row.
    pub(super) fn error(&self, row: usize) -> Option<DataFusionError> {
        let error = match self.part.downcast_ref::<CastExpr>().zip(self.operand.as_ref()) {
            Some((cast, operand)) => {
                let value = operand.slice(row, 1);
                cast_with_options(&value, cast.cast_type(), cast.cast_options()).err()?
            }
            None => ArrowError::DivideByZero,
        };
        Some(error.into())
    }
}

/// `None` if the batch fails in some other way.
pub(super) fn screen(guarded: &[Guarded], batch: &RecordBatch) -> Option<Screened> {
    // The screen calls functions on rows that would not reach them, which those could notice.
    let has_effects = |it: &Guarded| is_volatile(&it.expr) || async_call(&it.expr).is_some();
    let can_tell = |it: &Guarded| has_check(&it.expr, batch.schema_ref());
    if guarded.iter().any(has_effects) || !guarded.iter().any(can_tell) {
        return None;
    }
    let mut screen = Screen { batch: batch.clone(), guarded: 0, findings: Vec::new() };
    let all = BooleanBuffer::new_set(batch.num_rows());
    let mut results = Vec::with_capacity(guarded.len());
    for Guarded { expr, role, .. } in guarded {
        screen.guarded = results.len();
        let result = match role {
            Role::Value => screen.evaluate(expr, &all),
            Role::Condition => screen.condition(expr, &all),
        };
        results.push(result.ok()?);
    }

    let (mut findings, mut not_yet_failed) = (screen.findings, all);
    for Finding { rows, .. } in &mut findings {
        *rows = &*rows & &not_yet_failed;
        not_yet_failed = &not_yet_failed ^ rows;
    }
    findings.retain(|it| it.rows.count_set_bits() > 0);
    Some(Screened { results, findings })
}

struct Screen {
    /// The input, and after its columns the parts that are computed so far.
    batch: RecordBatch,
    guarded: usize,
    /// In the order of evaluation.
    findings: Vec<Finding>,
}

impl Screen {
    fn condition(&mut self, expr: &Expr, all: &BooleanBuffer) -> Result<ArrayRef> {
        let mut not_excluded = all.clone();
        for operand in split_conjunction(expr) {
            let earlier = self.findings.len();
            let holds = rows_that_are(true, &self.evaluate(operand, all)?)?;
            let failed = self.findings[earlier..].iter().map(|it| &it.rows);
            not_excluded = &not_excluded & &failed.fold(holds, |rows, failed| &rows | failed);
        }
        self.findings.iter_mut().for_each(|it| it.rows = &it.rows & &not_excluded);
        Ok(Arc::new(BooleanArray::new(not_excluded, None)))
    }

    /// Only the rows that have `reached` an expression can fail in it.
    fn evaluate(&mut self, expr: &Expr, reached: &BooleanBuffer) -> Result<ArrayRef> {
        let checked = self.checked(expr, reached)?;
        checked.evaluate(&self.batch)?.into_array_of_size(self.batch.num_rows())
    }

    /// `expr`, reading from new columns whatever would have failed.
    fn checked(&mut self, expr: &Expr, reached: &BooleanBuffer) -> Result<Expr> {
        if !has_check(expr, self.batch.schema_ref()) {
            return Ok(Arc::clone(expr));
        }
        let is_check = is_check(expr, self.batch.schema_ref());
        if let Some(cast) = expr.downcast_ref::<CastExpr>().filter(|_| is_check) {
            return self.cast(expr, cast, reached);
        }
        let children = match (expr.downcast_ref::<BinaryExpr>(), expr.downcast_ref::<CaseExpr>()) {
            (Some(division), _) if is_check => self.division(expr, division, reached)?,
            (Some(logic), _) if matches!(logic.op(), And | Or) => self.logic(logic, reached)?,
            (_, Some(case)) if case.expr().is_none() => self.case(case, reached)?,
            _ if evaluates_all_its_operands(expr) => {
                let checked = |child| self.checked(&child, reached).map(Transformed::yes);
                return Ok(Arc::clone(expr).map_children(checked)?.data);
            }
            _ => return Ok(Arc::clone(expr)),
        };
        Arc::clone(expr).with_new_children(children)
    }

    fn cast(&mut self, part: &Expr, cast: &CastExpr, reached: &BooleanBuffer) -> Result<Expr> {
        let operand = self.evaluate(cast.expr(), reached)?;
        let options = CastOptions { safe: true, ..cast.cast_options().clone() };
        let result = cast_with_options(&operand, cast.cast_type(), &options)?;
        let failed = &not_null(&operand) & &!&not_null(&result);
        self.note(part, &failed & reached, Some(operand));
        self.column(result)
    }

    fn division(
        &mut self,
        part: &Expr,
        division: &BinaryExpr,
        reached: &BooleanBuffer,
    ) -> Result<Vec<Expr>> {
        let dividend = self.evaluate(division.left(), reached)?;
        let divisor = self.evaluate(division.right(), reached)?;
        let is_zero = eq(&divisor, &ScalarValue::new_zero(divisor.data_type())?.to_scalar()?)?;
        let failed = &rows_that_are(true, &is_zero)? & &not_null(&dividend);
        self.note(part, &failed & reached, None);
        Ok(vec![self.column(dividend)?, self.column(nullif(&divisor, &is_zero)?)?])
    }

    fn logic(&mut self, logic: &BinaryExpr, reached: &BooleanBuffer) -> Result<Vec<Expr>> {
        let left = self.evaluate(logic.left(), reached)?;
        let decided = rows_that_are(*logic.op() == Or, &left)?;
        Ok(vec![self.column(left)?, self.checked(logic.right(), &(reached & &!&decided))?])
    }

    fn case(&mut self, case: &CaseExpr, reached: &BooleanBuffer) -> Result<Vec<Expr>> {
        let (mut children, mut remaining) = (Vec::new(), reached.clone());
        for (when, then) in case.when_then_expr() {
            let when = self.evaluate(when, &remaining)?;
            let taken = &remaining & &rows_that_are(true, &when)?;
            children.extend([self.column(when)?, self.checked(then, &taken)?]);
            remaining = &remaining ^ &taken;
        }
        children.extend(case.else_expr().map(|it| self.checked(it, &remaining)).transpose()?);
        Ok(children)
    }

    fn note(&mut self, part: &Expr, rows: BooleanBuffer, operand: Option<ArrayRef>) {
        self.findings.push(Finding {
            guarded: self.guarded,
            part: Arc::clone(part),
            rows,
            operand,
        });
    }

    fn column(&mut self, values: ArrayRef) -> Result<Expr> {
        let mut fields = self.batch.schema_ref().fields().to_vec();
        let column = Column::new("checked", fields.len());
        fields.push(Arc::new(Field::new(column.name(), values.data_type().clone(), true)));
        let columns = self.batch.columns().iter().cloned().chain([values]).collect();
        self.batch = RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?;
        Ok(Arc::new(column))
    }
}

fn has_check(expr: &Expr, schema: &Schema) -> bool {
    expr.exists(|part| Ok(is_check(part, schema))).unwrap_or(false)
}

/// Whether the screen can tell on which rows `part` itself fails. A constant's failure is no row's.
fn is_check(part: &Expr, schema: &Schema) -> bool {
    let type_if_read = |operand: &Expr| {
        let reads_a_column = operand.exists(|it| Ok(it.is::<Column>())).ok()?;
        operand.data_type(schema).ok().filter(|_| reads_a_column)
    };
    if let Some(cast) = part.downcast_ref::<CastExpr>().filter(|it| !it.cast_options().safe) {
        // Between other types, Arrow's two kinds of cast differ in more than how they fail.
        let to = cast.cast_type();
        let is_parsed = to.is_primitive() || *to == DataType::Boolean;
        return type_if_read(cast.expr()).is_some_and(|from| {
            from.is_string() && is_parsed || from.is_numeric() && to.is_numeric()
        });
    }
    let division =
        part.downcast_ref::<BinaryExpr>().filter(|it| matches!(it.op(), Divide | Modulo));
    let divisor = division.and_then(|it| type_if_read(it.right()));
    divisor.is_some_and(|it| it.is_integer() || it.is_decimal())
}

fn evaluates_all_its_operands(expr: &Expr) -> bool {
    let has_constant_list = |it: &InListExpr| it.list().iter().all(|it| it.is::<Literal>());
    expr.is::<BinaryExpr>()
        || expr.is::<CastExpr>()
        || expr.is::<TryCastExpr>()
        || expr.is::<NotExpr>()
        || expr.is::<NegativeExpr>()
        || expr.is::<IsNullExpr>()
        || expr.is::<IsNotNullExpr>()
        || expr.is::<LikeExpr>()
        || expr.is::<ScalarFunctionExpr>()
        || expr.downcast_ref::<InListExpr>().is_some_and(has_constant_list)
}

/// Null is neither true nor false.
fn rows_that_are(wanted: bool, values: &dyn Array) -> Result<BooleanBuffer> {
    let (bits, known) = (as_boolean_array(values)?.values(), not_null(values));
    Ok(if wanted { bits & &known } else { &!bits & &known })
}

fn not_null(values: &dyn Array) -> BooleanBuffer {
    values
        .logical_nulls()
        .map_or_else(|| BooleanBuffer::new_set(values.len()), |it| it.into_inner())
}
