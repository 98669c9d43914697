//! The command line's top level.

use std::io;
use std::path::PathBuf;

use clap::{Parser, Subcommand};
use remand::{Config, ErrorTable};
use tokio::runtime;

use crate::exit::{Exit, Result};
use crate::sql::STACK_SIZE;
use crate::{query, run, serve};

/// Reads Remand's error table with SQL, and runs SQL over files under Remand's policies.
#[derive(Parser)]
#[command(
    name = "remand-sql",
    version,
    max_term_width = 100,
    args_override_self = true,
    after_help = "\
Example:
  remand-sql query 'SELECT code, count(*) FROM errors GROUP BY code'

Exit codes: 0 done; 1 the store, a file or the query failed; 2 wrong usage, SQL or config; 3 escalated"
)]
pub(crate) struct Cli {
    /// The config file
    #[arg(long, global = true, value_name = "FILE", default_value = "remand.toml")]
    #[arg(display_order = 100)]
    config: PathBuf,
    /// Print results as JSON
    #[arg(long, global = true, display_order = 100)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Query(query::Query),
    Serve(serve::Serve),
    Run(run::Run),
}

impl Cli {
    pub(crate) fn run(self) -> Result {
        log_to_standard_error();
        let runtime =
            runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_SIZE).build();
        let runtime = runtime.map_err(|cause| Exit::failed("starting threads", cause))?;
        // On a thread of the runtime, for the sake of its stack.
        let result = runtime.block_on(runtime.spawn(self.dispatch()));
        // A scan that was cut short may still be looking for its next row.
        runtime.shutdown_background();
        result.map_err(|cause| Exit::failed("the query engine broke down", cause))?
    }

    async fn dispatch(self) -> Result {
        if self.config.try_exists().is_ok_and(|exists| !exists) {
            return Err(Exit::Usage(format!(
                "{} does not exist; `remand init` writes one, and --config names another",
                self.config.display()
            )));
        }
        let config = Config::load(&self.config)?;
        let errors = || ErrorTable::open(config.resolve(&config.store.path));
        match self.command {
            Command::Query(command) => command.run(errors()?, self.json).await,
            Command::Serve(command) => command.run(errors()?, self.json).await,
            Command::Run(command) => command.run(config, self.json).await,
        }
    }
}

fn log_to_standard_error() {
    use tracing_subscriber::filter::{LevelFilter, Targets};
    use tracing_subscriber::prelude::*;

    // Only our own events: DataFusion's may quote records.
    let ours = Targets::new().with_target("remand", LevelFilter::WARN);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_target(false)
        .with_ansi(false)
        .log_internal_errors(false);
    tracing_subscriber::registry().with(lines).with(ours).init();
}
