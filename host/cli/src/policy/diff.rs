//! `remand policy diff`: a candidate beside today's policy, on the failures that were stored.

use clap::Args;
use remand_service::{Change, Example};
use remand_terminal::command::Result;
use remand_terminal::{counted, shortened};

use super::flags::CandidateSettings;
use crate::context::{Context, FleetFlag};
use crate::exit::exit;
use crate::filters::Filters;
use crate::output::Output;

/// Show which of a table's stored failures another policy would decide differently
#[derive(Args)]
#[command(after_help = "Example:\n  remand policy diff orders candidate.wasm --since 1d")]
pub(crate) struct Diff {
    /// The table, whose policy, settings and limits are the baseline
    table: String,
    /// The candidate: a .wasm file, or builtin:NAME
    module: String,
    #[command(flatten)]
    settings: CandidateSettings,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    fleet: FleetFlag,
}

impl Diff {
    pub(super) fn run(self, context: &Context, out: &mut Output) -> Result {
        let (candidate, selection) = (self.settings.of(&self.module), self.filters.selection());
        let diff = context
            .service_of(self.fleet)?
            .diff_policy(&self.table, &candidate, &selection)
            .map_err(exit)?;
        if out.wants_json { out.json(&diff) } else { print(out, &diff) }
    }
}

fn print(out: &mut Output, diff: &remand_service::Diff) -> Result {
    out.line(format_args!(
        "{} of {} would be decided differently.",
        diff.changed,
        counted(diff.compared, "stored failure")
    ))?;
    for Change { from, to, code, count, examples } in &diff.changes {
        out.line("")?;
        out.line(format_args!("{count} × {code}: {from} → {to}"))?;
        list_examples(out, examples)?;
    }
    out.line("")?;
    out.line("History holds no dropped records, and no failures that a retry overcame; a `shadow` sees those.")?;
    match diff.incomplete {
        0 => Ok(()),
        rows => out.line(format_args!(
            "Both policies saw less than there was of {}, which had been cut or redacted.",
            counted(rows, "payload")
        )),
    }
}

pub(super) fn list_examples(out: &mut Output, examples: &[Example]) -> Result {
    let lines = |example: &Example| {
        let edits =
            example.edits.iter().map(|edit| [String::new(), shortened(&edit.to_string(), 160)]);
        let failure = [format!("  {}", example.place), shortened(&example.message, 80)];
        [failure].into_iter().chain(edits).collect::<Vec<_>>()
    };
    out.table(&[], examples.iter().flat_map(lines))
}
