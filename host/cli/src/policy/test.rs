//! `remand policy test`: cases from a file, in the real sandbox.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use clap::Args;
use remand::Isolation;
use serde::Serialize;

use super::candidate::{CandidateSettings, conclusive};
use super::{Case, UnderTable, effect};
use crate::cli::Context;
use crate::exit::{Exit, Result};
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

#[derive(Serialize)]
struct Tested {
    line: usize,
    name: String,
    passed: bool,
    decision: String,
    problem: Option<String>,
    /// What a fresh instance said, where that differs from the reused one.
    fresh_decision: Option<String>,
    fuel: u64,
    logs: Vec<String>,
}

impl Test {
    pub(super) fn run(self, context: &mut Context) -> Result {
        let (mut config, table) = self.under.config(context)?;
        let mut open = |isolation| {
            config.tables.entry(table.to_owned()).or_default().isolation = Some(isolation);
            self.settings.open(&config, table, &self.module)
        };
        let (reused, fresh) = (open(Isolation::PerTable)?, open(Isolation::PerRecord)?);

        let unreadable = |cause| Exit::failed(self.cases.display(), cause);
        let (mut passed, mut failed) = (0, 0);
        for (line, text) in
            (1..).zip(BufReader::new(File::open(&self.cases).map_err(unreadable)?).lines())
        {
            let text = text.map_err(unreadable)?;
            let text = text.trim_start_matches('\u{feff}').trim();
            if text.is_empty() {
                continue;
            }
            let wrong = |problem: &dyn std::fmt::Display| {
                Exit::Usage(format!("{}:{line}: {problem}", self.cases.display()))
            };
            let case: Case = serde_json::from_str(text)
                .map_err(|error| wrong(&error.to_string().replace(" line 1 ", " ")))?;
            let [trial, on_fresh] =
                [&reused, &fresh].map(|policy| case.try_on(policy, table).map_err(|it| wrong(&it)));
            let (trial, on_fresh) = (conclusive(trial?)?, conclusive(on_fresh?)?);
            let problem = trial
                .decision
                .as_ref()
                .map_or_else(|fault| Some(fault.to_string()), |it| case.mismatch(it));
            *(if problem.is_none() { &mut passed } else { &mut failed }) += 1;
            let tested = Tested {
                line,
                name: case.name.unwrap_or(case.code),
                passed: problem.is_none(),
                decision: effect(&trial.decision),
                problem,
                fresh_decision: (on_fresh.decision != trial.decision)
                    .then(|| effect(&on_fresh.decision)),
                fuel: trial.fuel,
                logs: trial.logs,
            };
            print(&mut context.out, &tested)?;
        }
        if !context.out.wants_json {
            context.out.line(format_args!("{} of {} cases pass", passed, passed + failed))?;
        }
        match (passed, failed) {
            (0, 0) => Err(Exit::Usage(format!("{} has no cases", self.cases.display()))),
            (_, 0) => Ok(()),
            _ => Err(Exit::Failed(format!("{failed} case(s) failed"))),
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
    tested.problem.iter().try_for_each(|problem| out.line(format_args!("     {problem}")))?;
    tested.logs.iter().try_for_each(|line| out.line(format_args!("     log: {line}")))?;
    tested.fresh_decision.iter().try_for_each(|fresh| {
        out.line(format_args!("     warning: a fresh instance disagrees, with {fresh}; the policy keeps state between decisions"))
    })
}
