//! `remand policy`.

mod build;
mod diff;
mod flags;
mod inspect;
mod rule;
mod scaffold;
mod shadow;
mod test;

use clap::Subcommand;
use remand_terminal::command::Result;

use crate::context::Context;
use crate::output::Output;

#[derive(Subcommand)]
pub(crate) enum Command {
    New(scaffold::New),
    Build(build::Build),
    Inspect(inspect::Inspect),
    Test(test::Test),
    Diff(diff::Diff),
    Rule(rule::Rule),
    Shadow(shadow::Shadow),
}

impl Command {
    pub(crate) fn run(self, context: &Context, out: &mut Output) -> Result {
        match self {
            Command::New(command) => command.run(out),
            Command::Build(command) => command.run(context, out),
            Command::Inspect(command) => command.run(context, out),
            Command::Test(command) => command.run(context, out),
            Command::Diff(command) => command.run(context, out),
            Command::Rule(command) => command.run(context, out),
            Command::Shadow(command) => command.run(context, out),
        }
    }
}
