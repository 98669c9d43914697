//! `remand errors export`.

use clap::{Args, ValueEnum};
use remand_service::{ExportFormat, Service};
use remand_terminal::command::Result;

use crate::exit::exit;
use crate::filters::Rows;
use crate::output::Output;

/// Write rows to standard output, to keep, to correct for `replay --edited`, or as a policy's test cases
#[derive(Args)]
#[command(
    after_help = "Example:\n  remand errors export --table orders --status open --format csv > fix-me.csv"
)]
pub(crate) struct Export {
    #[command(flatten)]
    rows: Rows,
    /// At most this many rows
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// The format
    #[arg(long, default_value = "jsonl")]
    format: Format,
    /// Write cases for `remand policy test`, each expecting the decision that was made
    #[arg(long, conflicts_with = "format")]
    as_cases: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Every field, as `errors list --json` has it
    Jsonl,
    /// The main fields, safe to open in a spreadsheet
    Csv,
    /// The same for one table, with a cell for each column of the record
    Fields,
}

impl Export {
    pub(crate) fn run(self, service: &Service, out: &mut Output) -> Result {
        let format = match self.format {
            _ if self.as_cases => ExportFormat::Cases,
            Format::Jsonl => ExportFormat::Jsonl,
            Format::Csv => ExportFormat::Csv,
            Format::Fields => ExportFormat::Fields,
        };
        service.export(&self.rows.selection(), self.limit, format, out.raw()).map_err(exit)
    }
}
