//! `remand errors`.

mod exchange;
mod filters;
mod summary;
mod tidy;
mod view;

use clap::Subcommand;

pub(crate) use exchange::read_edited;
pub(crate) use filters::{Filters, Selection};
pub(crate) use view::place;

use crate::cli::Context;
use crate::exit::Result;

#[derive(Subcommand)]
pub(crate) enum Command {
    List(view::List),
    Show(view::Show),
    Summary(summary::Summary),
    Tail(view::Tail),
    Export(exchange::Export),
    Dismiss(tidy::Dismiss),
    Purge(tidy::Purge),
    /// Send the unforwarded rows of writers that are not running to the target of store.forward
    #[command(after_help = "Example:\n  remand errors forward")]
    Forward,
}

impl Command {
    pub(crate) fn run(self, context: &mut Context) -> Result {
        match self {
            Command::List(command) => command.run(context),
            Command::Show(command) => command.run(context),
            Command::Summary(command) => command.run(context),
            Command::Tail(command) => command.run(context),
            Command::Export(command) => command.run(context),
            Command::Dismiss(command) => command.run(context),
            Command::Purge(command) => command.run(context),
            Command::Forward => tidy::forward(context),
        }
    }
}
