//! `remand policy shadow`.

use clap::Args;
use remand::Disagreement;
use remand_terminal::command::Result;

use crate::context::{Context, FleetFlag};
use crate::exit::exit;
use crate::output::Output;

/// Show the failures on which shadow policies disagree with their tables' own
#[derive(Args)]
#[command(after_help = "Example:\n  remand policy shadow orders")]
pub(crate) struct Shadow {
    /// Only this table's
    table: Option<String>,
    #[command(flatten)]
    fleet: FleetFlag,
}

impl Shadow {
    pub(super) fn run(self, context: &Context, out: &mut Output) -> Result {
        let mut all = context.service_of(self.fleet)?.disagreements().map_err(exit)?;
        all.retain(|it| self.table.as_ref().is_none_or(|table| *table == it.table));
        if out.wants_json {
            return all.iter().try_for_each(|disagreement| out.json(disagreement));
        } else if all.is_empty() {
            return out.line(
                "No shadow has disagreed. A table gets one with `shadow = \"candidate.wasm\"`.",
            );
        }
        for Disagreement {
            table,
            code,
            shadow,
            policy_said,
            shadow_said,
            failures,
            examples,
            ..
        } in all
        {
            out.line(format_args!(
                "{table}: {failures} × {code}: {policy_said} → {shadow_said}, by {shadow}"
            ))?;
            let cells = |it: &remand::DisagreementExample| {
                [
                    format!("  {}", it.place),
                    out.fitted(&it.message, 80),
                    out.fitted(&it.shadow_said, 80),
                ]
            };
            let rows: Vec<_> = examples.iter().map(cells).collect();
            out.table(&[], rows)?;
        }
        Ok(())
    }
}
