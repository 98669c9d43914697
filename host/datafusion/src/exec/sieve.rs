//! One partition's work: evaluate a batch, and if that fails, find the rows and settle each.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, BooleanArray, BooleanBufferBuilder, RecordBatch, new_null_array,
};
use datafusion::arrow::compute::{concat, filter_record_batch, nullif};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::config::ConfigOptions;
use datafusion::physical_plan::metrics::{BaselineMetrics, Count};
use remand::{Attempts, BatchSearch, Mark, Table};
use tokio::task::coop::consume_budget;

use super::describe::Description;
use super::diagnosis::Diagnosis;
use super::guarded::{Guarded, Job, Role, evaluate};
use super::screen::{Finding, Screened, screen};
use super::settle::{Settler, ask_policy};

pub(super) struct Sieve {
    pub(super) guarded: Vec<Guarded>,
    pub(super) tables_to_count: Vec<Table>,
    pub(super) job: Arc<Job>,
    pub(super) schema: SchemaRef,
    pub(super) config: Arc<ConfigOptions>,
    pub(super) metrics: BaselineMetrics,
    pub(super) removed_rows: Count,
}

pub(super) struct Sieved {
    /// The rows that stay, with the results appended.
    pub(super) rows: Result<RecordBatch>,
    /// What must be durable before they move on.
    pub(super) error_rows: Option<Mark>,
}

/// What has become of a batch that failed.
struct Settled {
    /// Each guarded expression's results, for one run of rows after another.
    runs: Vec<Vec<ArrayRef>>,
    /// The rows that leave the query, whose results mean nothing.
    leaving: Vec<usize>,
}

/// A row that the screen has found, and the `nth` of its `finding`.
#[derive(Clone, Copy)]
struct BadRow {
    index: usize,
    finding: usize,
    nth: usize,
}

impl Sieve {
    pub(super) async fn pass(&self, batch: RecordBatch) -> Sieved {
        let _timer = self.metrics.elapsed_compute().timer();
        self.tables_to_count.iter().for_each(|table| table.count_records(batch.num_rows() as u64));

        let (rows, error_rows) = match self.evaluate_all(&batch).await.transpose() {
            Some(results) => (results.and_then(|results| self.append(&batch, results)), None),
            None => (self.without_bad_rows(&batch).await, Some(self.job.engine.mark())),
        };
        self.metrics.record_output(rows.as_ref().map_or(0, RecordBatch::num_rows));
        Sieved { rows, error_rows }
    }

    async fn without_bad_rows(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let settler = Settler::new(&self.guarded, &self.job.name, &self.config)?;
        let Settled { runs, leaving } = match self.by_screening(batch, &settler).await? {
            Some(settled) => settled,
            None => self.by_halving(batch, &settler).await?,
        };
        self.removed_rows.add(leaving.len());

        let column = |index: usize| {
            concat(&runs.iter().map(|run| run[index].as_ref()).collect::<Vec<&dyn Array>>())
        };
        let results: Vec<_> = (0..self.guarded.len()).map(column).collect::<Result<_, _>>()?;
        let mut leaves = BooleanBufferBuilder::new(batch.num_rows());
        leaves.append_n(batch.num_rows(), false);
        leaving.into_iter().for_each(|row| leaves.set_bit(row, true));
        let leaves = leaves.finish();
        match (&self.guarded[..], &results[..]) {
            // The filter above takes the rows out, which saves copying the batch twice.
            ([Guarded { role: Role::Condition, .. }], [holds]) => {
                self.append(batch, vec![nullif(holds, &leaves.into())?])
            }
            _ => {
                let stays = BooleanArray::from(!&leaves);
                Ok(filter_record_batch(&self.append(batch, results)?, &stays)?)
            }
        }
    }

    /// `None` if the screen cannot tell, and then no policy has been asked.
    async fn by_screening(
        &self,
        batch: &RecordBatch,
        settler: &Settler<'_>,
    ) -> Result<Option<Settled>> {
        let Some(Screened { results, findings }) = screen(&self.guarded, batch) else {
            return Ok(None);
        };
        let Some((bad_rows, descriptions)) = described(&findings, batch) else { return Ok(None) };
        let run = |start, end| results.iter().map(|it| it.slice(start, end - start)).collect();

        let (mut runs, mut leaving, mut run_start) = (Vec::new(), Vec::new(), 0);
        for BadRow { index, finding, nth } in bad_rows {
            consume_budget().await;
            let guarded = &self.guarded[findings[finding].guarded];
            let mended = if guarded.unshared.is_some() {
                // The screen knows the shared parts only by their made-up names.
                settler.settle(&batch.slice(index, 1)).await?
            } else {
                let failure = descriptions[finding].failure(nth, guarded, &self.job.name);
                let mut attempts = Attempts::accepting_edits();
                match ask_policy(&guarded.table, &failure, &mut attempts).await? {
                    None => None,
                    retry => settler.resume(&batch.slice(index, 1), attempts, retry).await?,
                }
            };
            match mended {
                Some(mended) => {
                    runs.extend([run(run_start, index), mended]);
                    run_start = index + 1;
                }
                None => leaving.push(index),
            }
        }
        runs.push(run(run_start, batch.num_rows()));
        Ok(Some(Settled { runs, leaving }))
    }

    async fn by_halving(&self, batch: &RecordBatch, settler: &Settler<'_>) -> Result<Settled> {
        let result_fields = &self.schema.fields()[batch.num_columns()..];
        let nulls: Vec<_> =
            result_fields.iter().map(|it| new_null_array(it.data_type(), 1)).collect();
        // An empty run first, or a batch of no rows would have none.
        let mut runs = vec![nulls.iter().map(|it| it.slice(0, 0)).collect()];
        let mut leaving = Vec::new();
        let mut search = BatchSearch::new(batch.num_rows());
        if batch.num_rows() > 1 {
            search.failed(None);
        }
        while let Some(range) = search.next_write() {
            consume_budget().await;
            let rows = batch.slice(range.start, range.len());
            let results = match range.len() {
                1 => settler.settle(&rows).await?,
                _ => self.evaluate_all(&rows).await?,
            };
            if let Some(results) = results {
                runs.push(results);
                search.succeeded();
            } else if let Some(index) = search.failed(None) {
                runs.push(nulls.clone());
                leaving.push(index);
                search.skip(index);
            }
        }
        Ok(Settled { runs, leaving })
    }

    /// `None` if it failed in a way that some row may be to blame for.
    async fn evaluate_all(&self, rows: &RecordBatch) -> Result<Option<Vec<ArrayRef>>> {
        let mut results = Vec::with_capacity(self.guarded.len());
        for Guarded { expr, .. } in &self.guarded {
            match evaluate(expr, rows, &self.config).await {
                Ok(result) => results.push(result),
                Err(error) if Diagnosis::may_be_a_row(&error) => return Ok(None),
                Err(error) => return Err(error),
            }
        }
        Ok(Some(results))
    }

    fn append(&self, rows: &RecordBatch, results: Vec<ArrayRef>) -> Result<RecordBatch> {
        let columns = rows.columns().iter().cloned().chain(results).collect();
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), columns)?)
    }
}

/// The rows of all `findings` in the batch's order, and a description of each finding.
fn described(findings: &[Finding], batch: &RecordBatch) -> Option<(Vec<BadRow>, Vec<Description>)> {
    let (mut bad_rows, mut descriptions) = (Vec::new(), Vec::new());
    for (finding, found) in findings.iter().enumerate() {
        let rows: Vec<_> = found.rows.set_indices().collect();
        descriptions.push(Description::of_finding(found, batch, &rows)?);
        bad_rows.extend(rows.into_iter().enumerate().map(|(nth, index)| BadRow {
            index,
            finding,
            nth,
        }));
    }
    bad_rows.sort_by_key(|row| row.index);
    Some((bad_rows, descriptions))
}
