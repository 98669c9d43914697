//! `remand-sql query`.

use clap::Args;
use remand::ErrorTable;
use remand_terminal::command::Result;

use crate::limits::Limits;
use crate::print::{Format, print};
use crate::sql::SqlError;
use crate::{errors, sql};

/// Run one query over the table `errors`, and print its rows
#[derive(Args)]
#[command(after_help = "\
Example:
  remand-sql query \"SELECT line, message FROM errors WHERE time > now() - interval '2 hours'\"")]
pub(crate) struct Query {
    /// The query; `DESCRIBE errors` lists the columns
    sql: String,
    /// Print results as CSV that is safe to open in a spreadsheet
    #[arg(long)]
    csv: bool,
    #[command(flatten)]
    limits: Limits,
}

impl Query {
    pub(crate) async fn run(self, table: ErrorTable, json: bool) -> Result {
        let format = match Format::from_flags(self.csv, json)? {
            Format::Csv => Format::Spreadsheet,
            other => other,
        };
        let session = errors::session(table, &self.limits.memory).map_err(SqlError::from)?;
        let answer = async {
            let rows = sql::query(&session, &self.sql).await?.execute_stream().await;
            print(rows.map_err(SqlError::from)?, format).await.map(drop)
        };
        let limit = self.limits.timeout;
        tokio::time::timeout(limit, answer).await.map_err(|_| SqlError::TimedOut(limit))?
    }
}
