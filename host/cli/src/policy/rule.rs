//! `remand policy rule`.

use clap::Args;
use remand::Fingerprint;
use remand_terminal::command::Result;
use remand_terminal::counted;

use super::diff::list_examples;
use crate::context::{Context, FleetFlag};
use crate::exit::exit;
use crate::fixes::Fixes;
use crate::output::Output;

/// Turn the fixes of a cause into a rule for builtin:rules, and show what it would have changed
#[derive(Args)]
#[command(after_help = "Example:\n  remand policy rule a8079e1aa119f109 --set-null amount")]
pub(crate) struct Rule {
    /// The cause, as `errors causes` names it
    #[arg(value_name = "FINGERPRINT")]
    cause: Fingerprint,
    #[command(flatten)]
    fleet: FleetFlag,
    #[command(flatten)]
    fixes: Fixes,
}

impl Rule {
    pub(super) fn run(self, context: &Context, out: &mut Output) -> Result {
        let rule = context.service_of(self.fleet)?.rule(self.cause, &self.fixes.0).map_err(exit)?;
        if out.wants_json {
            return out.json(&rule);
        }
        let tried = format!(
            "It would have edited {} of the table's {} with this code.",
            rule.changed,
            counted(rule.compared, "stored failure")
        );
        rule.toml.lines().chain(["", &rule.advice, &tried]).try_for_each(|line| out.line(line))?;
        list_examples(out, &rule.examples)
    }
}
