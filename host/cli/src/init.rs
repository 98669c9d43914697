//! `remand init`.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use clap::Args;
use remand_terminal::tell;

use crate::cli::Context;
use crate::exit::{Exit, Result};
use crate::output::shell_word;

const STARTER: &str = include_str!("../templates/remand.toml");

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
    pub(crate) fn run(self, context: &mut Context) -> Result {
        let (text, next) = match &self.from {
            None => (
                STARTER.to_owned(),
                format!("Describe your columns in it, then: {} check", context.remand()),
            ),
            Some(file) => {
                let table = self.table.unwrap_or_else(|| {
                    file.file_prefix().unwrap_or_default().to_string_lossy().into_owned()
                });
                let load = format!(
                    "{} load {} {}",
                    context.remand(),
                    shell_word(&table),
                    shell_word(&file.to_string_lossy())
                );
                let warn = |warning: &str| tell(format_args!("note: {warning}"));
                let text = remand_executors::infer_config(&table, file, warn)?;
                (text, format!("Look over its types, then: {load}"))
            }
        };
        let path = &context.config_path;
        File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes())).map_err(
            |cause| match cause.kind() {
                ErrorKind::AlreadyExists => Exit::Usage(format!(
                    "{} exists, and is left as it is; to add a table, name another file with --config, \
                     and copy the table's sections from there",
                    path.display()
                )),
                _ => Exit::failed(path.display(), cause),
            },
        )?;
        let written = serde_json::json!({ "config": path.to_string_lossy() });
        context.out.report(&written, format_args!("Wrote {}. {next}", path.display()))
    }
}
