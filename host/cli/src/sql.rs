//! `remand sql`, which is another program because its query engine takes long to build.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::Command;

use clap::Args;
use remand_terminal::command::{Exit, Result};

use crate::context::Context;

const PROGRAM: &str = "remand-sql";

/// Query the error table, serve it to psql, or run SQL under policies, through remand-sql
#[derive(Args)]
#[command(
    after_help = "Example:\n  remand sql query 'SELECT code, count(*) FROM errors GROUP BY code'"
)]
pub(crate) struct Sql {
    /// Passed on: `query`, `serve`, `run` or `help`, and its arguments
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

impl Sql {
    pub(crate) fn run(self, context: &Context) -> Result {
        let beside_us = std::env::current_exe()
            .ok()
            .map(|us| us.with_file_name(PROGRAM))
            .filter(|it| it.exists());
        let mut command = Command::new(beside_us.unwrap_or(PROGRAM.into()));
        command.arg("--config").arg(&context.flags.config).args(self.arguments);
        let cause = command.args(context.flags.json.then_some("--json")).exec();
        Err(match cause.kind() {
            ErrorKind::NotFound => Exit::Usage(format!(
                "{PROGRAM} is not installed; in a checkout of Remand, run `cargo install --locked --path host/datafusion`"
            )),
            _ => Exit::failed(PROGRAM, cause),
        })
    }
}
