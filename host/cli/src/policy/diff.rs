//! `remand policy diff`: a candidate beside today's policy, on the failures that were stored.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use clap::Args;
use remand::{Decision, Fault, Policy, Row, RowId};
use serde::Serialize;

use super::candidate::{CandidateSettings, conclusive};
use super::effect;
use crate::cli::Context;
use crate::errors::{Filters, place};
use crate::exit::Result;
use crate::output::{Output, shortened};

const EXAMPLES: usize = 3;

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
}

#[derive(Default, Serialize)]
struct Report {
    compared: u64,
    changed: u64,
    /// Rows whose payload was cut or redacted, so that both policies saw less than there was.
    incomplete: u64,
    changes: Vec<Change>,
}

#[derive(Serialize)]
struct Change {
    from: String,
    to: String,
    code: String,
    count: u64,
    examples: Vec<Example>,
}

#[derive(Serialize)]
struct Example {
    id: RowId,
    #[serde(rename = "where")]
    place: String,
    message: String,
}

impl Diff {
    pub(super) fn run(self, context: &mut Context) -> Result {
        let config = context.config()?;
        let current = Policy::open(&config, &self.table)?;
        let candidate = self.settings.open(&config, &self.table, &self.module)?;

        let (mut report, mut changes) = (Report::default(), BTreeMap::new());
        for row in context.errors()?.rows(&self.filters.filter().table(&self.table)) {
            let row = row?;
            let (before, after) = (decide(&current, &row)?, decide(&candidate, &row)?);
            report.compared += 1;
            report.incomplete += u64::from(row.truncated || row.redacted);
            if before == after {
                continue;
            }
            report.changed += 1;
            let (from, to, code) = (effect(&before), effect(&after), row.code.clone());
            let key = (from.clone(), to.clone(), code.clone());
            let change = changes.entry(key).or_insert(Change {
                from,
                to,
                code,
                count: 0,
                examples: Vec::new(),
            });
            change.count += 1;
            if change.examples.len() < EXAMPLES {
                change.examples.push(Example {
                    id: row.id,
                    place: place(&row),
                    message: row.message,
                });
            }
        }
        report.changes = changes.into_values().collect();
        report.changes.sort_by_key(|change| Reverse(change.count));
        if context.out.wants_json {
            context.out.json(&report)
        } else {
            print(&mut context.out, &report)
        }
    }
}

/// Without its reason, which changes nothing that the host does.
fn decide(policy: &Policy, row: &Row) -> Result<std::result::Result<Decision, Fault>> {
    let trial = conclusive(policy.trial(&row.failure(), &row.context()))?;
    Ok(trial.decision.map(|decision| decision.because("")))
}

fn print(out: &mut Output, report: &Report) -> Result {
    out.line(format_args!(
        "{} of {} stored failures would be decided differently.",
        report.changed, report.compared
    ))?;
    for Change { from, to, code, count, examples } in &report.changes {
        out.line("")?;
        out.line(format_args!("{count} × {code}: {from} → {to}"))?;
        out.table(
            &[],
            examples.iter().map(|it| [format!("  {}", it.place), shortened(&it.message, 80)]),
        )?;
    }
    out.line("")?;
    out.line("History holds no dropped records, and no failures that a retry overcame; a `shadow` sees those.")?;
    match report.incomplete {
        0 => Ok(()),
        rows => out.line(format_args!(
            "{rows} payloads were cut or redacted, so both policies saw less than there was."
        )),
    }
}
