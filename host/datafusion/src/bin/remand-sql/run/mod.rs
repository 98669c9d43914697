//! `remand-sql run`: a query over files, whose failing rows go to their tables' policies.

mod forward;
mod input;
mod output;

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::Args;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use remand::{Config, Counts, Engine};
use remand_datafusion::{Options, attach};
use remand_terminal::command::{Exit, Result, StopSignals};
use remand_terminal::tell;
use serde_json::json;

pub(crate) use self::forward::forward;
use self::input::{Inputs, explaining_bad_csv};
use self::output::Output;
use crate::limits::Memory;
use crate::print::{Format, print, say};
use crate::sql::{self, SqlError};

/// Run a query over CSV or Parquet files; a row that fails goes to its table's policy
#[derive(Args)]
#[command(after_help = "\
Every column of a CSV file is text, so that a bad value fails in your CAST and costs one row.

Example:
  remand-sql run --input orders=orders.csv --output prices.parquet \\
    'SELECT id, total::decimal(10,2) / units::int AS price FROM orders'")]
pub(crate) struct Run {
    /// The query
    sql: String,
    #[command(flatten)]
    inputs: Inputs,
    /// Write the result to this .csv, .jsonl or .parquet file, and not to standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print results as CSV
    #[arg(long, conflicts_with = "output")]
    csv: bool,
    /// The job's name in error rows; runs at the same time need a name each
    #[arg(long, value_name = "NAME", default_value = "run")]
    job: String,
    #[command(flatten)]
    memory: Memory,
}

impl Run {
    /// The name under which its error rows are stored.
    pub(crate) fn writer(&self) -> String {
        format!("sql-{}", self.job)
    }

    pub(crate) async fn run(self, mut config: Config, json: bool) -> Result {
        let format = Format::from_flags(self.csv, json)?;
        let mut stop = StopSignals::listen().map_err(|cause| Exit::failed("signals", cause))?;
        let runtime = self.memory.runtime().build_arc().map_err(SqlError::from)?;
        let mut session = SessionContext::new_with_config_rt(SessionConfig::new(), runtime);
        datafusion_functions_json::register_all(&mut session).map_err(SqlError::from)?;
        self.inputs.register(&session).await?;
        let output = self.output.as_deref().map(Output::create).transpose()?;

        config.store.writer = self.writer();
        let engine = Engine::open(config)?;
        engine.serve()?;
        attach(&session, &engine, Options::new().job(&self.job).whole_rows(true))
            .map_err(SqlError::from)?;
        let query = sql::query(&session, &self.sql).await.map_err(|it| self.explained(it))?;
        let tables = tables_of(query.logical_plan())?;

        let written = tokio::select! {
            written = self.write(query, output, format, || counts(&engine, &tables)) => written,
            signal = stop.recv() => Err(Exit::Signalled(signal, "interrupted")),
        };
        engine.sync_async().await?;
        if let Ok(_) | Err(Exit::Escalated(_)) = written {
            self.report(written.as_ref().ok().copied(), &counts(&engine, &tables)?, json)?;
        }
        written.map(drop)
    }

    /// Returns how many rows the result has.
    async fn write(
        &self,
        query: DataFrame,
        mut output: Option<Output>,
        format: Format,
        counts: impl Fn() -> Result<Vec<Counts>>,
    ) -> Result<usize> {
        let rows = query.execute_stream().await.map_err(|it| self.explained(it.into()))?;
        let rows = explaining_bad_csv(rows);
        let written = match &mut output {
            Some(output) => output.write(rows).await?,
            None => print(rows, format).await?,
        };
        let all_failed = |it: &Counts| it.records > 0 && it.recorded + it.dropped >= it.records;
        if counts()?.iter().any(all_failed) {
            return Err(Exit::Escalated(
                "every row that it tried failed, so the query may be what is wrong; \
                 `remand errors summary` shows why"
                    .into(),
            ));
        }
        output.map(Output::keep).transpose()?;
        Ok(written)
    }

    fn report(&self, written: Option<usize>, counts: &[Counts], json: bool) -> Result {
        let total = |count: fn(&Counts) -> u64| counts.iter().map(count).sum::<u64>();
        let (written, recorded) = (written.unwrap_or(0), total(|it| it.recorded + it.escalated));
        let (dropped, retried) = (total(|it| it.dropped), total(|it| it.retried));
        let repaired = total(|it| it.repaired);
        let report = match json {
            true => json!({
                "written": written, "recorded": recorded, "dropped": dropped,
                "retried": retried, "repaired": repaired
            })
            .to_string(),
            false => format!(
                "{written} written, {recorded} recorded, {dropped} dropped, {retried} retried, \
                 {repaired} repaired"
            ),
        };
        // Without a file, standard output belongs to the rows.
        if self.output.is_some() {
            return say(report);
        }
        tell(report);
        Ok(())
    }

    fn explained(&self, error: SqlError) -> Exit {
        match error {
            SqlError::Invalid(_) if self.inputs.has_csv() => Exit::Usage(format!(
                "{error} (a CSV file's columns are text until you cast them, as in units::int, \
                 and a name with capitals needs double quotes)"
            )),
            _ => error.into(),
        }
    }
}

/// The tables under which `plan` can report failures.
fn tables_of(plan: &LogicalPlan) -> Result<BTreeSet<String>> {
    let mut tables = BTreeSet::from([remand_datafusion::NO_TABLE.to_owned()]);
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            tables.insert(scan.table_name.table().to_owned());
        }
        Ok(TreeNodeRecursion::Continue)
    })
    .map_err(SqlError::from)?;
    Ok(tables)
}

fn counts(engine: &Engine, tables: &BTreeSet<String>) -> Result<Vec<Counts>> {
    tables.iter().map(|name| Ok(engine.table(name)?.status().counts)).collect()
}
