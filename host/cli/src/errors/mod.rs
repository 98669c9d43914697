//! `remand errors`.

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
    Summary(summary::Summary),
    Tail(view::Tail),
    Export(export::Export),
    Retry(tidy::Retry),
    Dismiss(tidy::Dismiss),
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
            Command::Summary(command) => command.run(context, out),
            Command::Tail(command) => command.run(context, out),
            Command::Export(command) => command.run(context, out),
            Command::Retry(command) => command.run(context, out),
            Command::Dismiss(command) => command.run(context, out),
            Command::Purge(command) => command.run(context, out),
            Command::Forward => tidy::forward(context, out),
        }
    }
}
