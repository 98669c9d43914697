//! One partition's work: evaluate a batch, and if that fails, find the rows and settle each.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch};
use datafusion::arrow::compute::{concat, filter_record_batch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{DataFusionError, Result};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::async_udf::AsyncScalarUDF;
use datafusion::physical_expr::async_scalar_function::AsyncFuncExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::metrics::{BaselineMetrics, Count};
use remand::{Attempts, BatchSearch, Class, Outcome, Table};

use super::blame::{Blame, traced};
use super::describe::describe;
use super::diagnosis::Diagnosis;
use super::edit::edited;
use super::{Guarded, Job};
use crate::external;

type Expr = Arc<dyn PhysicalExpr>;

pub(super) struct Sieve {
    pub(super) guarded: Vec<Guarded>,
    pub(super) tables_to_count: Vec<Table>,
    pub(super) job: Arc<Job>,
    pub(super) schema: SchemaRef,
    pub(super) config: Arc<ConfigOptions>,
    pub(super) metrics: BaselineMetrics,
    pub(super) removed_rows: Count,
}

impl Sieve {
    /// The rows of `batch` that stay, with the results appended.
    pub(super) async fn pass(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let _timer = self.metrics.elapsed_compute().timer();
        let rows = batch.num_rows();
        self.tables_to_count.iter().for_each(|table| table.count_records(rows as u64));

        let passed = match self.evaluate_all(&batch).await? {
            Some(results) => self.append(&batch, results)?,
            None => {
                let passed = self.search(&batch).await;
                // Here and not at the stream's end, which a LIMIT above may never read to.
                let synced = self.job.engine.sync_async().await;
                let passed = passed?;
                synced.map_err(external)?;
                passed
            }
        };
        self.metrics.record_output(passed.num_rows());
        self.removed_rows.add(rows - passed.num_rows());
        Ok(passed)
    }

    async fn search(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let traced = self.traced(|it| &it.expr)?;
        let mut stays = vec![true; batch.num_rows()];
        let mut pieces = Vec::new();
        let mut search = BatchSearch::new(batch.num_rows());
        if batch.num_rows() > 1 {
            search.failed(None);
        }
        while let Some(range) = search.next_write() {
            tokio::task::coop::consume_budget().await;
            let rows = batch.slice(range.start, range.len());
            let results = match range.len() {
                1 => self.settle(&rows, &traced).await?,
                _ => self.evaluate_all(&rows).await?,
            };
            if let Some(results) = results {
                pieces.push(results);
                search.succeeded();
            } else if let Some(index) = search.failed(None) {
                stays[index] = false;
                search.skip(index);
            }
        }

        if pieces.is_empty() {
            return Ok(RecordBatch::new_empty(Arc::clone(&self.schema)));
        }
        let column = |index: usize| {
            concat(&pieces.iter().map(|it| it[index].as_ref()).collect::<Vec<&dyn Array>>())
        };
        let results = (0..self.guarded.len()).map(column).collect::<Result<_, _>>()?;
        self.append(&filter_record_batch(batch, &BooleanArray::from(stays))?, results)
    }

    /// One row's results, or `None` if its policy dropped or recorded it.
    async fn settle(&self, row: &RecordBatch, traced: &[Expr]) -> Result<Option<Vec<ArrayRef>>> {
        let mut exprs = traced.to_vec();
        let mut has_shared_parts = self.guarded.iter().any(|it| it.unshared.is_some());
        let mut results = Vec::with_capacity(exprs.len());
        let mut attempts = Attempts::accepting_edits();
        let mut edited_by = None;

        while let Some(guarded) = self.guarded.get(results.len()) {
            let expr = &exprs[results.len()];
            let blame = match self.evaluate(expr, row).await {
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
                exprs = self.traced(|it| it.unshared.as_ref().unwrap_or(&it.expr))?;
                continue;
            }
            // An edit leaves constants behind, and those are no fault of the query's.
            if edited_by.is_none() && self.fails_without_a_row(&blame, diagnosis, row).await {
                return Err(blame.error);
            }

            let table = &guarded.table;
            let failure = describe(&blame, diagnosis, row, guarded, &self.job.name);
            match table.handle_async(&failure, &mut attempts).await.map_err(external)? {
                Outcome::Dropped | Outcome::Recorded(_) => return Ok(None),
                Outcome::Escalated(escalation) => return Err(external(escalation.into())),
                Outcome::Retry(retry) => {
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
            }
        }
        if let Some(table) = edited_by {
            table.repaired(attempts).map_err(external)?;
        }
        Ok(Some(results))
    }

    fn traced(&self, which: fn(&Guarded) -> &Expr) -> Result<Vec<Expr>> {
        self.guarded.iter().map(which).map(traced).collect()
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
            && self.evaluate(&blame.expr, &row.slice(0, 0)).await.is_err_and(is_same)
    }

    /// `None` if it failed in a way that some row may be to blame for.
    async fn evaluate_all(&self, rows: &RecordBatch) -> Result<Option<Vec<ArrayRef>>> {
        let mut results = Vec::with_capacity(self.guarded.len());
        for Guarded { expr, .. } in &self.guarded {
            match self.evaluate(expr, rows).await {
                Ok(result) => results.push(result),
                Err(error) if Diagnosis::may_be_a_row(&error) => return Ok(None),
                Err(error) => return Err(error),
            }
        }
        Ok(Some(results))
    }

    async fn evaluate(&self, expr: &Expr, rows: &RecordBatch) -> Result<ArrayRef> {
        let value = match expr.downcast_ref::<ScalarFunctionExpr>() {
            Some(call) if call.fun().inner().is::<AsyncScalarUDF>() => {
                let call = AsyncFuncExpr::try_new(call.name(), Arc::clone(expr), &rows.schema())?;
                call.invoke_with_args(rows, Arc::clone(&self.config)).await?
            }
            _ => expr.evaluate(rows)?,
        };
        value.into_array_of_size(rows.num_rows())
    }

    fn append(&self, rows: &RecordBatch, results: Vec<ArrayRef>) -> Result<RecordBatch> {
        let columns = rows.columns().iter().cloned().chain(results).collect();
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), columns)?)
    }
}
