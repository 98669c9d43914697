//! `remand check`.

use clap::Args;
use remand_service::Checked;
use remand_terminal::command::Result;

use crate::context::Context;
use crate::exit::exit;
use crate::output::Output;

/// Check the config, its policies and its sinks, and show where each table's settings come from
#[derive(Args)]
#[command(after_help = "Example:\n  remand check staging_eu --all")]
pub(crate) struct Check {
    /// Only these tables, which need not be named in the config [default: all that are]
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
    /// Show the built-in defaults too
    #[arg(long)]
    all: bool,
}

impl Check {
    pub(crate) fn run(self, context: &Context, out: &mut Output) -> Result {
        let tables = context.service()?.check(self.tables).map_err(exit)?;
        if out.wants_json {
            return out.json(&serde_json::json!({ "tables": tables }));
        }
        for Checked { table, source, sink, settings, is_stray } in tables {
            let from = source.map(|source| format!(", from {source}")).unwrap_or_default();
            out.line(match sink {
                Some(sink) => format!("{table}{from}, into {sink}"),
                None if is_stray => format!("{table}, which no `[load]` section names"),
                None => table,
            })?;
            let shown = settings
                .into_iter()
                .filter(|it| self.all || it.key == "policy" || !it.is_default());
            out.table(
                &[],
                shown.map(|it| [format!("  {}", it.key), it.value, format!("from {}", it.from)]),
            )?;
        }
        out.line(format_args!("{} is sound.", context.flags.config.display()))
    }
}
