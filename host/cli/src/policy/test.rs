//! `remand policy test`: cases from a file, in the real sandbox.

use std::path::PathBuf;

use clap::Args;
use remand_service::Tested;
use remand_terminal::command::{Exit, Result};
use remand_terminal::counted;

use super::flags::{CandidateSettings, UnderTable};
use crate::context::Context;
use crate::exit::exit;
use crate::output::Output;

/// Run a policy on a file of failures, each with the decision that it should get
#[derive(Args)]
#[command(
    after_help = "Example:\n  remand errors export --as-cases > cases.jsonl\n  remand policy test orders.wasm cases.jsonl"
)]
pub(crate) struct Test {
    /// A .wasm file, or builtin:NAME
    module: String,
    /// JSON Lines, a case on each
    cases: PathBuf,
    #[command(flatten)]
    settings: CandidateSettings,
    #[command(flatten)]
    under: UnderTable,
}

impl Test {
    pub(super) fn run(self, context: &Context, out: &mut Output) -> Result {
        let (service, table) = self.under.service(context)?;
        let candidate = self.settings.of(&self.module);
        let results = service.test_policy(table, &candidate, &self.cases);
        let (mut passed, mut failed) = (0, 0);
        for tested in results.map_err(exit)? {
            let tested = tested.map_err(exit)?;
            *(if tested.passed { &mut passed } else { &mut failed }) += 1;
            print(out, &tested)?;
        }
        if !out.wants_json {
            out.line(format_args!("{} of {} cases pass", passed, passed + failed))?;
        }
        match (passed, failed) {
            (0, 0) => Err(Exit::Usage(format!(
                "{} has no cases; `remand errors export --as-cases` writes some",
                self.cases.display()
            ))),
            (_, 0) => Ok(()),
            _ => Err(Exit::Failed(format!(
                "{} failed; mend the policy, or what the case expects",
                counted(failed, "case")
            ))),
        }
    }
}

fn print(out: &mut Output, tested: &Tested) -> Result {
    let Tested { line, name, decision, fuel, .. } = tested;
    let verdict = if tested.passed { "ok  " } else { "FAIL" };
    out.report(tested, format_args!("{verdict} line {line}, {name}: {decision}, {fuel} fuel"))?;
    if out.wants_json {
        return Ok(());
    }
    tested.edits.iter().try_for_each(|edit| out.line(format_args!("     {edit}")))?;
    tested.problem.iter().try_for_each(|problem| out.line(format_args!("     {problem}")))?;
    tested.logs.iter().try_for_each(|line| out.line(format_args!("     log: {line}")))?;
    tested.fresh_decision.iter().try_for_each(|fresh| {
        out.line(format_args!("     warning: a fresh instance disagrees, with {fresh}; the policy keeps state between decisions"))
    })
}
