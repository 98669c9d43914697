//! The `remand-sql` command: the error table over SQL, and SQL over files under the policies.

mod cli;
mod errors;
mod exit;
mod limits;
mod print;
mod query;
mod run;
mod serve;
mod sql;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    exit::report(cli::Cli::parse().run())
}
