//! The `remand` command. It uses the library's public API alone.

mod check;
mod cli;
mod errors;
mod exit;
mod init;
mod jobs;
mod output;
mod policy;
mod progress;
mod session;
mod sql;
mod status;
mod tally;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    exit::report(cli::Cli::parse().run())
}
