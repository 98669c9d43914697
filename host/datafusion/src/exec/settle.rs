//! One row's way through its expressions, with the policy's retries and edits.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::common::{DataFusionError, Result};
use datafusion::config::ConfigOptions;
use datafusion::physical_expr::split_conjunction;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use remand::{Attempts, Class, Failure, Outcome, Retry, Table};

use super::blame::{Blame, traced, untraced};
use super::describe::Description;
use super::diagnosis::Diagnosis;
use super::edit::edited;
use super::guarded::{Expr, Guarded, Role, evaluate};
use crate::external;

/// Puts a failure to its policy. `None` if that dropped or recorded the row.
pub(super) async fn ask_policy(
    table: &Table,
    failure: &Failure<'_>,
    attempts: &mut Attempts,
) -> Result<Option<Retry>> {
    match table.handle_async(failure, attempts).await.map_err(external)? {
        Outcome::Dropped | Outcome::Recorded(_) => Ok(None),
        Outcome::Escalated(escalation) => Err(external(escalation.into())),
        Outcome::Retry(retry) => Ok(Some(retry)),
    }
}

/// Settles single rows of a batch that failed.
pub(super) struct Settler<'a> {
    guarded: &'a [Guarded],
    traced: Vec<Expr>,
    job: &'a str,
    config: &'a Arc<ConfigOptions>,
}

impl<'a> Settler<'a> {
    pub(super) fn new(
        guarded: &'a [Guarded],
        job: &'a str,
        config: &'a Arc<ConfigOptions>,
    ) -> Result<Settler<'a>> {
        let traced = guarded.iter().map(|it| traced(&it.expr)).collect::<Result<_>>()?;
        Ok(Settler { guarded, traced, job, config })
    }

    /// The row's results, or `None` if its policy dropped or recorded it.
    pub(super) async fn settle(&self, row: &RecordBatch) -> Result<Option<Vec<ArrayRef>>> {
        self.resume(row, Attempts::accepting_edits(), None).await
    }

    /// The same, where the policy may have `answered` the row's first failure already.
    pub(super) async fn resume(
        &self,
        row: &RecordBatch,
        mut attempts: Attempts,
        mut answered: Option<Retry>,
    ) -> Result<Option<Vec<ArrayRef>>> {
        let mut exprs = self.traced.clone();
        let mut has_shared_parts = self.guarded.iter().any(|it| it.unshared.is_some());
        let mut results = Vec::with_capacity(exprs.len());
        let mut edited_by = None;

        while let Some(guarded) = self.guarded.get(results.len()) {
            let expr = &exprs[results.len()];
            let blame = match self.evaluate(expr, guarded.role, row).await {
                Ok(result) => {
                    results.push(result);
                    continue;
                }
                Err(error) => Blame::of(error, expr),
            };
            let Some(diagnosis) = Diagnosis::of(&blame, row.schema_ref()) else {
                return Err(blame.error);
            };
            // Once more without them, so that the failure names the user's own columns.
            if std::mem::take(&mut has_shared_parts) {
                let unshared = |it: &Guarded| traced(it.unshared.as_ref().unwrap_or(&it.expr));
                exprs = self.guarded.iter().map(unshared).collect::<Result<_>>()?;
                continue;
            }
            // An edit leaves constants behind, and those are no fault of the query's.
            if edited_by.is_none() && self.fails_without_a_row(&blame, diagnosis, row).await {
                return Err(blame.error);
            }

            let table = &guarded.table;
            if answered.is_none() {
                let description = Description::of_row(&blame, diagnosis, row);
                let failure = description.failure(0, guarded, self.job);
                answered = ask_policy(table, &failure, &mut attempts).await?;
            }
            let Some(retry) = answered.take() else { return Ok(None) };
            // Even a sleep of no time waits for the timer's next tick.
            if !retry.after().is_zero() {
                table.back_off_async(&retry).await.map_err(external)?;
            }
            if !retry.edits().is_empty() {
                for expr in &mut exprs[results.len()..] {
                    *expr = edited(expr, &blame.expr, retry.edits(), row.schema_ref())?;
                }
                edited_by.get_or_insert(table);
            }
        }
        if let Some(table) = edited_by {
            table.repaired(attempts).map_err(external)?;
        }
        Ok(Some(results))
    }

    /// A condition that fails has the value of any operand that excludes the row.
    async fn evaluate(&self, expr: &Expr, role: Role, row: &RecordBatch) -> Result<ArrayRef> {
        let error = match evaluate(expr, row, self.config).await {
            Err(error) if role == Role::Condition && Diagnosis::may_be_a_row(&error) => error,
            result => return result,
        };
        let condition = untraced(expr);
        let operands = split_conjunction(&condition);
        if operands.len() > 1 {
            for operand in operands {
                if let Ok(value) = evaluate(operand, row, self.config).await
                    && value.as_boolean_opt().is_some_and(|it| it.true_count() == 0)
                {
                    return Ok(value);
                }
            }
        }
        Err(error)
    }

    /// Whether the query itself is wrong, as with `1 / 0` or a malformed pattern.
    async fn fails_without_a_row(
        &self,
        blame: &Blame,
        diagnosis: Diagnosis,
        row: &RecordBatch,
    ) -> bool {
        if diagnosis.class != Class::Data {
            return false;
        }
        if collect_columns(&blame.expr).is_empty() {
            return !is_volatile(&blame.expr);
        }
        let is_same = |error: DataFusionError| error.to_string() == blame.error.to_string();
        diagnosis.is_vague()
            && evaluate(&blame.expr, &row.slice(0, 0), self.config).await.is_err_and(is_same)
    }
}
