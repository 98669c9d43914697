//! `remand errors`.

mod causes;
mod export;
mod summary;
mod tidy;
mod view;

use clap::Subcommand;
use remand_terminal::command::Result;

use crate::context::Context;
use crate::output::Output;

#[derive(Subcommand)]
pub(crate) enum Command {
    List(view::List),
    Show(view::Show),
    Causes(causes::Causes),
    Values(causes::Values),
    Summary(summary::Summary),
    Tail(view::Tail),
    Export(export::Export),
    Retry(tidy::Retry),
    Dismiss(tidy::Dismiss),
    Reopen(tidy::Reopen),
    Purge(tidy::Purge),
    /// Send the unforwarded rows of writers that are not running to the target of store.forward
    #[command(after_help = "Example:\n  remand errors forward")]
    Forward,
}

impl Command {
    pub(crate) fn run(self, context: &Context, out: &mut Output) -> Result {
        match self {
            Command::List(command) => command.run(context, out),
            Command::Show(command) => command.run(context, out),
            Command::Causes(command) => command.run(context, out),
            Command::Values(command) => command.run(context, out),
            Command::Summary(command) => command.run(context, out),
            Command::Tail(command) => command.run(context, out),
            Command::Export(command) => command.run(context, out),
            Command::Retry(command) => command.run(context, out),
            Command::Dismiss(command) => command.run(context, out),
            Command::Reopen(command) => command.run(context, out),
            Command::Purge(command) => command.run(context, out),
            Command::Forward => tidy::forward(context, out),
        }
    }
}
