//! The command line's top level.

use clap::{Parser, Subcommand};
use remand::ErrorTable;
use remand_terminal::command::{Exit, GlobalFlags, Result, log_to_standard_error};
use tokio::runtime;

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
    #[command(flatten)]
    flags: GlobalFlags,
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
        log_to_standard_error(false);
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
        let (config, json) = (self.flags.load_config()?, self.flags.json);
        let errors = || ErrorTable::open(config.resolve(&config.store.path));
        match self.command {
            Command::Query(command) => command.run(errors()?, json).await,
            Command::Serve(command) => command.run(errors()?, json).await,
            Command::Run(command) => command.run(config, json).await,
        }
    }
}
