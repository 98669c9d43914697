//! Reading the store a batch at a time, and only when the batch is asked for.

use std::fmt;
use std::iter::Take;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::{
    EquivalenceProperties, PhysicalExpr, PhysicalSortExpr, expressions,
};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
    SortOrderPushdownResult,
};
use futures_util::stream;
use remand::{ErrorTable, Field, Row, Rows};

use super::columns::{self, is_in_id_order};
use super::pushdown;

const BATCH_ROWS: usize = 1024;
const BATCH_PAYLOAD_BYTES: usize = 4 << 20;

#[derive(Debug, Clone)]
pub(super) struct ErrorsExec {
    table: ErrorTable,
    columns: Vec<Field>,
    filters: Vec<Expr>,
    limit: Option<usize>,
    newest_first: bool,
    properties: Arc<PlanProperties>,
}

impl ErrorsExec {
    pub(super) fn new(
        table: ErrorTable,
        columns: Vec<Field>,
        filters: Vec<Expr>,
        limit: Option<usize>,
    ) -> ErrorsExec {
        let properties = properties(columns::schema(&columns), false);
        ErrorsExec { table, columns, filters, limit, newest_first: false, properties }
    }
}

fn properties(schema: SchemaRef, descending: bool) -> Arc<PlanProperties> {
    let sorted = schema.fields().iter().enumerate().filter(|(_, it)| is_in_id_order(it.name()));
    let orderings = sorted.map(|(index, field)| {
        let column = Arc::new(expressions::Column::new(field.name(), index));
        [PhysicalSortExpr::new(column, SortOptions { descending, nulls_first: descending })]
    });
    Arc::new(PlanProperties::new(
        EquivalenceProperties::new_with_orderings(Arc::clone(&schema), orderings),
        Partitioning::UnknownPartitioning(1),
        EmissionType::Incremental,
        Boundedness::Bounded,
    ))
}

impl DisplayAs for ErrorsExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let filters: Vec<_> = self.filters.iter().map(Expr::to_string).collect();
        let order = if self.newest_first { "newest" } else { "oldest" };
        write!(f, "ErrorsExec: filters=[{}], {order} first", filters.join(", "))?;
        self.limit.map_or(Ok(()), |limit| write!(f, ", limit={limit}"))
    }
}

impl ExecutionPlan for ErrorsExec {
    fn name(&self) -> &str {
        "ErrorsExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn fetch(&self) -> Option<usize> {
        self.limit
    }

    fn with_fetch(&self, limit: Option<usize>) -> Option<Arc<dyn ExecutionPlan>> {
        Some(Arc::new(ErrorsExec { limit, ..self.clone() }))
    }

    /// Makes `ORDER BY time DESC LIMIT 10` read ten rows.
    fn try_pushdown_sort(
        &self,
        order: &[PhysicalSortExpr],
    ) -> Result<SortOrderPushdownResult<Arc<dyn ExecutionPlan>>> {
        let newest_first = order.iter().all(|key| key.options.descending);
        let follows_ids = |key: &PhysicalSortExpr| {
            let column = key.expr.downcast_ref::<expressions::Column>();
            key.options.descending == newest_first
                && column.is_some_and(|column| is_in_id_order(column.name()))
        };
        // A limit that is there already has chosen its rows from one end.
        if self.limit.is_some() || !order.iter().all(follows_ids) {
            return Ok(SortOrderPushdownResult::Unsupported);
        }
        let properties = properties(self.schema(), newest_first);
        let inner = Arc::new(ErrorsExec { newest_first, properties, ..self.clone() });
        Ok(SortOrderPushdownResult::Exact { inner })
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let filter = pushdown::filter(&self.filters);
        let filter = if self.newest_first { filter.newest_first() } else { filter };
        let reader = Reader {
            rows: self.table.rows(&filter).take(self.limit.unwrap_or(usize::MAX)),
            columns: self.columns.clone(),
            schema: self.schema(),
        };
        // A task for each batch, so that a client that stops reading holds no thread.
        let batches = stream::try_unfold(reader, |mut reader| async {
            let next = move || Ok(reader.next_batch()?.map(|batch| (batch, reader)));
            SpawnedTask::spawn_blocking(next).join_unwind().await.map_err(external)?
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

struct Reader {
    rows: Take<Rows>,
    columns: Vec<Field>,
    schema: SchemaRef,
}

impl Reader {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let (mut rows, mut bytes) = (Vec::<Row>::new(), 0);
        while rows.len() < BATCH_ROWS && bytes < BATCH_PAYLOAD_BYTES {
            let Some(row) = self.rows.next().transpose().map_err(external)? else { break };
            bytes += row.payload.iter().chain(&row.edited_payload).map(Vec::len).sum::<usize>();
            rows.push(row);
        }
        if rows.is_empty() {
            return Ok(None);
        }
        let arrays = self.columns.iter().map(|field| columns::read(*field, &rows)).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        Ok(Some(RecordBatch::try_new_with_options(Arc::clone(&self.schema), arrays, &options)?))
    }
}

fn external(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
