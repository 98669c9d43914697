//! A session with Remand attached, over a scratch store.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, Int64Array, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::Result;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::prelude::{SessionConfig, SessionContext};
use remand::{Config, Counts, Engine, Filter, Row};
use remand_datafusion::{Options, attach};
use remand_tests::Project;

pub(crate) struct Guarded {
    pub(crate) session: SessionContext,
    pub(crate) engine: Engine,
    pub(crate) project: Project,
}

impl Guarded {
    /// With the table `orders`, whose row 2 has no units and whose row 3 has no amount.
    pub(crate) async fn orders(config: &str) -> Guarded {
        Guarded::orders_with(config, Options::new().job("nightly")).await
    }

    pub(crate) async fn orders_with(config: &str, options: Options) -> Guarded {
        let guarded = Guarded::new(config, SessionConfig::new(), options);
        let create = "CREATE TABLE orders (id BIGINT, total BIGINT, units BIGINT, amount TEXT) \
                      AS VALUES (1, 6, 2, '10'), (2, 5, 0, '0'), (3, 9, 3, 'n/a'), (4, 8, 8, '4')";
        guarded.session.sql(create).await.unwrap();
        guarded
    }

    pub(crate) fn new(config: &str, session: SessionConfig, options: Options) -> Guarded {
        let project = Project::new(config);
        let engine = Engine::open(Config::load(project.path("remand.toml")).unwrap()).unwrap();
        let session = SessionContext::new_with_config(session);
        attach(&session, &engine, options).unwrap();
        Guarded { session, engine, project }
    }

    pub(crate) async fn answer(&self, sql: &str) -> Result<Vec<String>> {
        answer(&self.session, sql).await
    }

    pub(crate) fn errors(&self) -> Vec<Row> {
        self.engine.sync().unwrap();
        self.engine.errors().rows(&Filter::new()).map(|row| row.unwrap()).collect()
    }

    #[track_caller]
    pub(crate) fn only_error(&self) -> Row {
        let [row] = self.errors().try_into().unwrap();
        row
    }

    pub(crate) fn counts(&self) -> Counts {
        self.engine.table("orders").unwrap().status().counts
    }

    /// Defines `lookup(BIGINT)`, which calls `each` for each row.
    pub(crate) fn define_lookup(&self, each: impl Fn(i64) -> Result<i64> + Send + Sync + 'static) {
        let call = move |args: &[ColumnarValue]| {
            let keys = args[0].to_array(1)?;
            let values = keys.as_primitive::<Int64Type>().values().iter().map(|key| each(*key));
            Ok(ColumnarValue::Array(Arc::new(Int64Array::from(
                values.collect::<Result<Vec<_>>>()?,
            ))))
        };
        let (input, output) = (vec![DataType::Int64], DataType::Int64);
        self.session.register_udf(create_udf(
            "lookup",
            input,
            output,
            Volatility::Volatile,
            Arc::new(call),
        ));
    }
}

/// The rows as text, sorted.
pub(crate) async fn answer(session: &SessionContext, sql: &str) -> Result<Vec<String>> {
    let batches = session.sql(sql).await?.collect().await?;
    let mut lines: Vec<_> = batches.iter().flat_map(lines).collect();
    lines.sort();
    Ok(lines)
}

fn lines(batch: &RecordBatch) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let columns = batch.columns().iter().map(|it| ArrayFormatter::try_new(it, &options).unwrap());
    let columns: Vec<_> = columns.collect();
    let cells = |row| columns.iter().map(|it| it.value(row).to_string()).collect::<Vec<_>>();
    (0..batch.num_rows()).map(|row| cells(row).join(",")).collect()
}

pub(crate) fn payload(row: &Row) -> &str {
    str::from_utf8(row.payload.as_deref().unwrap()).unwrap()
}
