//! The error table as the SQL table `errors`, in a session that can reach nothing else.

mod columns;
mod pushdown;
mod scan;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::{SessionConfig, SessionContext};
use remand::{ErrorTable, Field};

use self::columns::UTC;
use self::pushdown::Condition;
use self::scan::ErrorsExec;
use crate::limits::Memory;

pub(crate) const DATABASE: &str = "remand";
pub(crate) const TABLE: &str = "errors";

pub(crate) fn session(table: ErrorTable, memory: &Memory) -> Result<SessionContext> {
    let no_spills = DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled);
    let runtime = memory.runtime().with_disk_manager_builder(no_spills).build_arc()?;
    // Should a statement that names a file ever get past `sql::plan`, it finds no file system.
    runtime.deregister_object_store(ObjectStoreUrl::local_filesystem().as_ref())?;

    let config = SessionConfig::new()
        .with_default_catalog_and_schema(DATABASE, "public")
        .with_information_schema(true)
        // The scan is one stream, and this keeps its order and leaves the other cores to loads.
        .with_target_partitions(1)
        .set_str("datafusion.execution.time_zone", UTC);
    let mut session = SessionContext::new_with_config_rt(config, runtime);
    datafusion_functions_json::register_all(&mut session)?;
    session.register_table(TABLE, Arc::new(Errors(table)))?;
    Ok(session)
}

#[derive(Debug)]
struct Errors(ErrorTable);

#[async_trait]
impl TableProvider for Errors {
    fn schema(&self) -> SchemaRef {
        columns::schema(Field::all())
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match Condition::of(filter) {
            Some(_) => TableProviderFilterPushDown::Exact,
            None => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns = match projection {
            Some(indices) => indices.iter().map(|&index| Field::all()[index]).collect(),
            None => Field::all().to_vec(),
        };
        Ok(Arc::new(ErrorsExec::new(self.0.clone(), columns, filters.to_vec(), limit)))
    }
}
