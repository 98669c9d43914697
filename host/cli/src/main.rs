//! The `remand` command. It parses, calls `remand_service` and prints.

mod check;
mod cli;
mod context;
mod errors;
mod exit;
mod filters;
mod fixes;
mod init;
mod jobs;
mod output;
mod policy;
mod progress;
mod replay;
mod sql;
mod status;
mod supervisor;
mod tally;
mod ui;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    remand_terminal::command::report(cli::Cli::parse().run())
}
