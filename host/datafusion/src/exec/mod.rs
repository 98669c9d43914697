//! The operator that computes fallible expressions, and takes out the rows on which they fail.
//!
//! It appends its results to its input's columns, and leaves projecting and filtering to
//! DataFusion's own operators above it.
//!
//! `sieve` evaluates a batch. If that fails, `screen` finds all its bad rows in one pass where it
//! can, and `settle` takes single rows where it cannot. `hold` keeps the good rows back until the
//! error rows are durable.

mod blame;
mod describe;
mod diagnosis;
mod edit;
mod guarded;
mod hold;
mod screen;
mod settle;
mod sieve;

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::utils::take_function_args;
use datafusion::common::{ColumnStatistics, Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::projection::ProjectionMapping;
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricBuilder, MetricsSet,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs,
    apply_expression_roots,
};
use remand::Table;

pub(crate) use self::guarded::{Guarded, Job, Role};
use self::hold::held_until_durable;
use self::sieve::Sieve;

#[derive(Debug)]
pub(crate) struct GuardExec {
    input: Arc<dyn ExecutionPlan>,
    guarded: Vec<Guarded>,
    job: Arc<Job>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl GuardExec {
    pub(crate) fn try_new(
        input: Arc<dyn ExecutionPlan>,
        guarded: Vec<Guarded>,
        job: Arc<Job>,
    ) -> Result<GuardExec> {
        let input_schema = input.schema();
        let mut fields = input_schema.fields().to_vec();
        let passed_on: Vec<usize> = (0..fields.len()).collect();
        for Guarded { expr, name, .. } in &guarded {
            let field = Arc::unwrap_or_clone(expr.return_field(&input_schema)?);
            fields.push(Arc::new(field.with_name(name).with_nullable(true)));
        }
        let schema = Arc::new(Schema::new_with_metadata(fields, input_schema.metadata().clone()));

        let below = input.properties();
        let mapping = ProjectionMapping::from_indices(&passed_on, &input_schema)?;
        let properties = Arc::new(PlanProperties::new(
            below.eq_properties.project(&mapping, schema),
            below.partitioning.clone(),
            below.emission_type,
            below.boundedness,
        ));
        Ok(GuardExec { input, guarded, job, properties, metrics: ExecutionPlanMetricsSet::new() })
    }

    /// The tables whose rows no guard below has seen. Counting a row twice would halve the share
    /// that `budget.max_ratio` measures.
    fn tables_to_count(&self) -> Result<Vec<Table>> {
        let mut tables: Vec<Table> = Vec::new();
        for Guarded { table, .. } in &self.guarded {
            let is_same = |other: &Table| other.name() == table.name();
            let counts_it = |guard: &GuardExec| guard.guarded.iter().any(|it| is_same(&it.table));
            if !tables.iter().any(is_same)
                && !self.input.exists(|node| Ok(node.downcast_ref().is_some_and(counts_it)))?
            {
                tables.push(table.clone());
            }
        }
        Ok(tables)
    }
}

impl DisplayAs for GuardExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |it: &Guarded| format!("{} as {} for {}", it.expr, it.name, it.table.name());
        let exprs: Vec<_> = self.guarded.iter().map(show).collect();
        write!(f, "GuardExec: expr=[{}]", exprs.join(", "))
    }
}

impl ExecutionPlan for GuardExec {
    fn name(&self) -> &str {
        "GuardExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        CardinalityEffect::LowerEqual
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(self.guarded.iter().map(|it| &it.expr), visit)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let [input] = take_function_args(self.name(), children)?;
        Ok(Arc::new(GuardExec::try_new(input, self.guarded.clone(), Arc::clone(&self.job))?))
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let [input] = take_function_args(self.name(), inputs)?;
        // Inexact, or `count(*)` would be answered from them, failing rows and all.
        let mut statistics = input.as_ref().clone().to_inexact();
        let width = self.schema().fields().len();
        statistics.column_statistics.resize(width, ColumnStatistics::new_unknown());
        Ok(Arc::new(statistics))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let sieve = Sieve {
            guarded: self.guarded.clone(),
            tables_to_count: self.tables_to_count()?,
            job: Arc::clone(&self.job),
            schema: self.schema(),
            config: Arc::clone(context.session_config().options()),
            metrics: BaselineMetrics::new(&self.metrics, partition),
            removed_rows: MetricBuilder::new(&self.metrics).counter("removed_rows", partition),
        };
        let batches = held_until_durable(self.input.execute(partition, context)?, sieve);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
