//! The command line's top level.

use std::cell::OnceCell;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::{CommandFactory, Parser, Subcommand};
use remand::{Config, ErrorTable};
use serde::Serialize;

use crate::exit::{Exit, Result};
use crate::output::{Output, shell_word};
use crate::{check, errors, init, jobs, policy, sql, status};

const DEFAULT_CONFIG: &str = "remand.toml";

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
  remand errors summary

Exit codes: 0 done; 1 the store, a file or a service failed; 2 wrong usage or config; 3 escalated"
)]
pub(crate) struct Cli {
    /// The config file
    #[arg(long, global = true, value_name = "FILE", default_value = DEFAULT_CONFIG, display_order = 100)]
    config: PathBuf,
    /// Print results as JSON
    #[arg(long, global = true, display_order = 100)]
    json: bool,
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
    Replay(jobs::Replay),
    /// Read and tidy the error table
    #[command(subcommand, after_help = "Example:\n  remand errors summary --since 2h")]
    Errors(errors::Command),
    /// Write, build and try policies
    #[command(subcommand, after_help = "Example:\n  remand policy new orders-policy")]
    Policy(policy::Command),
    /// Show each writer's use of the store, and the counters of those that are running
    #[command(after_help = "Example:\n  remand status --json")]
    Status,
    /// Have every running writer read its config and policies again
    #[command(
        after_help = "Example:\n  remand policy build orders-policy --out orders.wasm && remand reload"
    )]
    Reload,
    Sql(sql::Sql),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(remand completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// What every command is given.
pub(crate) struct Context {
    pub(crate) config_path: PathBuf,
    pub(crate) out: Output,
    errors: OnceCell<ErrorTable>,
}

/// A writer whose rows an answer lacks.
#[derive(Serialize)]
pub(crate) struct Missing {
    writer: String,
    problem: String,
}

impl Cli {
    pub(crate) fn run(self) -> Result {
        log_to_standard_error(self.verbose);
        let mut context = Context {
            config_path: self.config,
            out: Output::new(self.json),
            errors: OnceCell::new(),
        };
        let result = match self.command {
            Command::Init(command) => command.run(&mut context),
            Command::Check(command) => command.run(&mut context),
            Command::Load(command) => command.run(&mut context),
            Command::Consume(command) => command.run(&mut context),
            Command::Replay(command) => command.run(&mut context),
            Command::Errors(command) => command.run(&mut context),
            Command::Policy(command) => command.run(&mut context),
            Command::Status => status::status(&mut context),
            Command::Reload => status::reload(&mut context),
            Command::Sql(command) => command.run(&context),
            Command::Completions { shell } => {
                // The generator panics if its output fails.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "remand", &mut script);
                context.out.raw().write_all(&script).map_err(Exit::from)
            }
        };
        result
            .and(context.out.flush())
            .and_then(|()| context.errors.get().map_or(Ok(()), require_whole))
    }
}

impl Context {
    pub(crate) fn config(&self) -> Result<Config> {
        if self.config_path.try_exists().is_ok_and(|exists| !exists) {
            let path = self.config_path.display();
            return Err(Exit::Usage(format!(
                "{path} does not exist; `remand init` writes one, and --config names another"
            )));
        }
        Ok(Config::load(&self.config_path)?)
    }

    /// It gives what it can. If that is not all, the command fails once it has printed its answer.
    pub(crate) fn errors(&self) -> Result<ErrorTable> {
        let config = self.config()?;
        let errors = ErrorTable::open(config.resolve(&config.store.path))?;
        Ok(self.errors.get_or_init(|| errors.skipping_damage()).clone())
    }

    pub(crate) fn missing(&self) -> Vec<Missing> {
        let skipped = self.errors.get().into_iter().flat_map(ErrorTable::skipped);
        skipped.map(|(writer, error)| Missing { writer, problem: error.to_string() }).collect()
    }

    /// The start of a command to suggest, under the same config.
    pub(crate) fn remand(&self) -> String {
        match self.config_path == Path::new(DEFAULT_CONFIG) {
            true => "remand".into(),
            false => format!("remand --config {}", shell_word(&self.config_path.to_string_lossy())),
        }
    }
}

/// Fails if `errors` has gone on without a writer. The log has said why.
pub(crate) fn require_whole(errors: &ErrorTable) -> Result {
    let names: Vec<_> = errors.skipped().iter().map(|(name, _)| format!("`{name}`")).collect();
    match names.len() {
        0 => Ok(()),
        count => Err(Exit::Failed(format!(
            "incomplete: this leaves out the rows of {} {}, which cannot be read",
            if count == 1 { "writer" } else { "writers" },
            names.join(", ")
        ))),
    }
}

fn log_to_standard_error(verbose: bool) {
    use tracing_subscriber::filter::{LevelFilter, Targets};
    use tracing_subscriber::prelude::*;

    // Only our own events: a driver's may quote records.
    let ours = Targets::new()
        .with_target("remand", if verbose { LevelFilter::INFO } else { LevelFilter::WARN });
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_target(false)
        .with_ansi(false)
        .log_internal_errors(false);
    tracing_subscriber::registry().with(lines).with(ours).init();
}
