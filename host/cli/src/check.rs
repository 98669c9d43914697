//! `remand check`.

use std::collections::BTreeMap;

use clap::Args;
use remand::Setting;
use remand_executors::Pipeline;
use serde::Serialize;

use crate::cli::Context;
use crate::exit::Result;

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

#[derive(Serialize)]
struct Checked {
    table: String,
    sink: Option<String>,
    settings: Vec<Setting>,
}

impl Check {
    pub(crate) fn run(self, context: &mut Context) -> Result {
        let config = context.config()?;
        config.check()?;
        context.errors()?;
        remand_executors::check_forward(&config)?;

        let pipelines = Pipeline::all(&config)?;
        let pipelines: BTreeMap<&str, &Pipeline> =
            pipelines.iter().map(|it| (it.table(), it)).collect();
        let mut names = self.tables;
        if names.is_empty() {
            names = config
                .tables
                .keys()
                .cloned()
                .chain(pipelines.keys().map(|name| (*name).to_owned()))
                .collect();
            names.sort();
            names.dedup();
        }
        let check = |table: String| -> Result<Checked> {
            let sink = pipelines.get(&*table).map(|pipeline| pipeline.check_sink()).transpose()?;
            Ok(Checked { settings: config.explain(&table)?, table, sink })
        };
        let tables = names.into_iter().map(check).collect::<Result<Vec<_>>>()?;

        let out = &mut context.out;
        if out.wants_json {
            return out.json(&serde_json::json!({ "tables": tables }));
        }
        for Checked { table, sink, settings } in tables {
            out.line(match sink {
                Some(sink) => format!("{table}, into {sink}"),
                // It may be an embedder's, or a misspelling of one that is loaded.
                None if !pipelines.is_empty() && !table.contains('*') => {
                    format!("{table}, which no `[load]` section names")
                }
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
        out.line(format_args!("{} is sound.", context.config_path.display()))
    }
}
