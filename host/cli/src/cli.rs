//! The command line's top level.

use std::io::Write;

use clap::{CommandFactory, Parser, Subcommand};
use remand_terminal::command::{Exit, GlobalFlags, Result, log_to_standard_error};

use crate::context::{Context, FleetFlag};
use crate::output::Output;
use crate::{check, errors, init, jobs, policy, replay, sql, status, ui};

/// Loads records under error-handling policies, and works with the records that failed.
#[derive(Parser)]
#[command(
    name = "remand",
    version,
    max_term_width = 100,
    after_help = "\
Example:
  remand init --table orders --from orders.csv
  remand load orders orders.csv
  remand errors causes
  remand ui

Exit codes: 0 done; 1 the store, a file or a service failed; 2 wrong usage or config; 3 escalated"
)]
pub(crate) struct Cli {
    #[command(flatten)]
    flags: GlobalFlags,
    /// Also log recorded rows, repairs and policies' own lines
    #[arg(short, long, global = true, display_order = 100)]
    verbose: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Init),
    Check(check::Check),
    Load(jobs::Load),
    Consume(jobs::Consume),
    Replay(replay::Replay),
    /// Read and tidy the error table
    #[command(after_help = "Example:\n  remand errors causes --since 2h")]
    Errors {
        #[command(subcommand)]
        command: errors::Command,
        #[command(flatten)]
        fleet: FleetFlag,
    },
    Ui(ui::Ui),
    /// Write, build and try policies
    #[command(subcommand, after_help = "Example:\n  remand policy new orders-policy")]
    Policy(policy::Command),
    /// Show each writer's use of the store, each table's recent runs, and the counters of running jobs
    #[command(after_help = "Example:\n  remand status --json")]
    Status {
        /// How many of each table's runs to show
        #[arg(long, value_name = "N", default_value_t = 5)]
        runs: usize,
    },
    /// Have every running writer read its config and policies again
    #[command(
        after_help = "Example:\n  remand policy build orders-policy --out orders.wasm && remand reload"
    )]
    Reload,
    Sql(sql::Sql),
    /// Print the config's JSON Schema, for an editor
    #[command(after_help = "Example:\n  remand schema > remand.schema.json")]
    Schema,
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(remand completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Cli {
    pub(crate) fn run(self) -> Result {
        log_to_standard_error(self.verbose);
        let out = &mut Output::new(self.flags.json);
        let context = &Context::new(self.flags);
        let result = match self.command {
            Command::Init(command) => command.run(context, out),
            Command::Check(command) => command.run(context, out),
            Command::Load(command) => command.run(context, out),
            Command::Consume(command) => command.run(context, out),
            Command::Replay(command) => command.run(context, out),
            Command::Errors { command, fleet } => command.run(context.service_of(fleet)?, out),
            Command::Ui(command) => command.run(context, out),
            Command::Policy(command) => command.run(context, out),
            Command::Status { runs } => status::status(context, out, runs),
            Command::Reload => status::reload(context, out),
            Command::Sql(command) => command.run(context),
            Command::Schema => out.json(&remand_service::config_schema()),
            Command::Completions { shell } => {
                // The generator panics if its output fails.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "remand", &mut script);
                out.raw().write_all(&script).map_err(Exit::of_standard_output)
            }
        };
        result.and(out.flush()).and_then(|()| context.require_whole())
    }
}
