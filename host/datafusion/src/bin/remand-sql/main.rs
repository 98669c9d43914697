//! The `remand-sql` command: the error table over SQL, and SQL over files under the policies.

mod cli;
mod errors;
mod limits;
mod print;
mod query;
mod run;
mod serve;
mod sql;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    remand_terminal::command::report(cli::Cli::parse().run())
}
