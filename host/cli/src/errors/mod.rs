//! `remand errors`.

mod causes;
mod export;
mod history;
mod show;
mod summary;
mod tidy;
mod view;

use clap::Subcommand;
use remand_service::Service;
use remand_terminal::command::Result;

use crate::output::Output;

#[derive(Subcommand)]
pub(crate) enum Command {
    List(view::List),
    Show(show::Show),
    Causes(causes::Causes),
    /// Count the commonest bad values among the newest 100,000 rows that are chosen
    #[command(after_help = "Example:\n  remand errors values --code sink.foreign_key")]
    Values(causes::Commonest),
    /// Count the files and streams of the newest 100,000 rows that are chosen
    #[command(after_help = "Example:\n  remand errors sources --status open")]
    Sources(causes::Commonest),
    Summary(summary::Summary),
    Tail(view::Tail),
    Export(export::Export),
    History(history::History),
    Retry(tidy::Retry),
    Dismiss(tidy::Dismiss),
    Reopen(tidy::Reopen),
    Purge(tidy::Purge),
    /// For writers that are not running, forward their rows, and carry out the fleet's actions
    #[command(after_help = "Example:\n  remand errors forward")]
    Forward {
        /// Only this writer; no rows of others are taken over
        #[arg(long, value_name = "NAME")]
        writer: Option<String>,
    },
}

impl Command {
    pub(crate) fn run(self, service: &Service, out: &mut Output) -> Result {
        match self {
            Command::List(command) => command.run(service, out),
            Command::Show(command) => command.run(service, out),
            Command::Causes(command) => command.run(service, out),
            Command::Values(command) => command.run(service, out, "VALUE", |it| it.values),
            Command::Sources(command) => command.run(service, out, "SOURCE", |it| it.sources),
            Command::History(command) => command.run(service, out),
            Command::Summary(command) => command.run(service, out),
            Command::Tail(command) => command.run(service, out),
            Command::Export(command) => command.run(service, out),
            Command::Retry(command) => command.run(service, out),
            Command::Dismiss(command) => command.run(service, out),
            Command::Reopen(command) => command.run(service, out),
            Command::Purge(command) => command.run(service, out),
            Command::Forward { writer } => tidy::forward(service, writer.as_deref(), out),
        }
    }
}
