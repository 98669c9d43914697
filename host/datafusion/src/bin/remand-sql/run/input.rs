//! Files as tables.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use clap::Args;
use datafusion::arrow::error::ArrowError;
use datafusion::common::{DataFusionError, TableReference, exec_datafusion_err};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::{CsvReadOptions, ParquetReadOptions, SessionContext};
use futures_util::TryStreamExt;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use remand_terminal::command::{Exit, Result};

use crate::sql::SqlError;

#[derive(Args)]
pub(super) struct Inputs {
    /// A table and its file: .parquet, or else CSV, which may be .gz or .zst. Once for each table
    #[arg(long, short, value_name = "TABLE=FILE", required = true, value_parser = input)]
    input: Vec<Input>,
    /// What separates the fields of CSV input; `\t` is a tab
    #[arg(long, value_name = "CHAR", default_value = ",", value_parser = delimiter)]
    delimiter: u8,
    /// CSV input has no header, and its columns are column_1, column_2, …
    #[arg(long)]
    no_header: bool,
}

#[derive(Clone)]
struct Input {
    table: String,
    path: PathBuf,
}

impl Inputs {
    pub(super) fn has_csv(&self) -> bool {
        self.input.iter().any(|input| extension(&input.path) != "parquet")
    }

    pub(super) async fn register(&self, session: &SessionContext) -> Result {
        for Input { table, path } in &self.input {
            let name = TableReference::bare(table.as_str());
            if session.table_exist(name.clone()).map_err(SqlError::from)? {
                return Err(Exit::Usage(format!(
                    "--input names `{table}` twice; give each file a table, and use UNION ALL"
                )));
            }
            let registered = match &*extension(path) {
                "parquet" => {
                    let options = ParquetReadOptions::new().file_extension("");
                    session.register_parquet(name, url(path)?, options).await
                }
                other => session.register_csv(name, url(path)?, self.csv_options(other)).await,
            };
            registered
                .map_err(|cause| Exit::failed(path.display(), cause.find_root().message()))?;
        }
        Ok(())
    }

    fn csv_options(&self, extension: &str) -> CsvReadOptions<'static> {
        let compression = match extension {
            "gz" => FileCompressionType::GZIP,
            "zst" => FileCompressionType::ZSTD,
            _ => FileCompressionType::UNCOMPRESSED,
        };
        CsvReadOptions::new()
            .file_extension("")
            .file_compression_type(compression)
            .delimiter(self.delimiter)
            .has_header(!self.no_header)
            .newlines_in_values(true)
            // All text: a guessed type would turn 007 into 7, and fail in the scan, where no
            // policy can catch the row.
            .schema_infer_max_records(0)
    }
}

/// A line that is no CSV record fails in the scan, before it is a row that a policy could be given.
pub(super) fn explaining_bad_csv(rows: SendableRecordBatchStream) -> SendableRecordBatchStream {
    let explain = |error: DataFusionError| match error.find_root() {
        DataFusionError::ArrowError(cause, _) if matches!(**cause, ArrowError::CsvError(_)) => {
            exec_datafusion_err!("{cause}; `remand load` can set malformed lines aside")
        }
        _ => error,
    };
    Box::pin(RecordBatchStreamAdapter::new(rows.schema(), rows.map_err(explain)))
}

pub(super) fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// DataFusion would take a plain path for a pattern, and a missing file for an empty table.
fn url(path: &Path) -> Result<String> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.');
    let absolute = path.canonicalize().map_err(|cause| Exit::failed(path.display(), cause))?;
    if !absolute.is_file() {
        return Err(Exit::Usage(format!("{}: expected a regular file", path.display())));
    }
    Ok(format!("file://{}", percent_encode(absolute.as_os_str().as_bytes(), ESCAPED)))
}

fn input(text: &str) -> std::result::Result<Input, &'static str> {
    let parts = text.split_once('=').filter(|(table, path)| !table.is_empty() && !path.is_empty());
    let (table, path) = parts.ok_or("expected a table and a file, as in orders=orders.csv")?;
    Ok(Input { table: table.to_owned(), path: path.into() })
}

fn delimiter(text: &str) -> std::result::Result<u8, &'static str> {
    match text.as_bytes() {
        br"\t" => Ok(b'\t'),
        [byte] => Ok(*byte),
        _ => Err("expected one ASCII character"),
    }
}
