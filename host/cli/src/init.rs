//! `remand init`.

use std::path::PathBuf;

use clap::Args;
use remand_service::Sample;
use remand_terminal::command::Result;
use remand_terminal::tell;

use crate::context::Context;
use crate::exit::exit;
use crate::output::{Output, shell_word};

/// Write a commented remand.toml, with the dialect and column types of a file
#[derive(Args)]
#[command(after_help = "Example:\n  remand init --table orders --from orders.csv")]
pub(crate) struct Init {
    /// The table's name [default: the file's]
    #[arg(long, value_name = "NAME", requires = "from", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    table: Option<String>,
    /// A CSV or JSON Lines file to infer from
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
}

impl Init {
    pub(crate) fn run(self, context: &Context, out: &mut Output) -> Result {
        let (path, remand) = (&context.flags.config, context.remand());
        let sample = self.from.map(|file| Sample::new(file, self.table));
        let warn = |warning: &str| tell(format_args!("note: {warning}"));
        remand_service::init(path, sample.as_ref(), warn).map_err(exit)?;
        let next = match sample {
            None => format!("Describe your columns in it, then: {remand} check"),
            Some(Sample { table, file }) => {
                let (table, file) = (shell_word(&table), shell_word(&file.to_string_lossy()));
                format!("Look over its types, then: {remand} load {table} {file}")
            }
        };
        let written = serde_json::json!({ "config": path.to_string_lossy() });
        out.report(&written, format_args!("Wrote {}. {next}", path.display()))
    }
}
