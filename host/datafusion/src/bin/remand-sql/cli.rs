//! The command line's top level.

use std::time::Duration;

use clap::{Parser, Subcommand};
use remand::{Config, ErrorTable};
use remand_terminal::command::{Exit, GlobalFlags, Result, log_to_standard_error};
use tokio::runtime;

use crate::sql::STACK_SIZE;
use crate::{query, run, serve};

/// How long the tasks of a query that has ended may take to let go of its writer.
const CLOSING_TIME: Duration = Duration::from_secs(5);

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
        let Cli { flags, command } = self;
        let config = flags.load_config()?;
        let writer_to_forward = match &command {
            Command::Run(run) if config.store.forward.is_some() => Some(run.writer()),
            _ => None,
        };
        let runtime =
            runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_SIZE).build();
        let runtime = runtime.map_err(|cause| Exit::failed("starting threads", cause))?;
        // On a thread of the runtime, for the sake of its stack.
        let result = runtime.block_on(runtime.spawn(command.run(config, flags.json)));
        let result = result.unwrap_or_else(|it| {
            Err(Exit::failed("the query engine broke down; please report it, with the query", it))
        });

        match (writer_to_forward, &result) {
            (None, _) | (_, Err(Exit::Usage(_) | Exit::Signalled(..))) => {
                // A scan that was cut short may still be looking for its next row.
                runtime.shutdown_background();
                result
            }
            (Some(writer), _) => {
                runtime.shutdown_timeout(CLOSING_TIME);
                let forwarded = run::forward(&flags.config, &writer);
                result.and(forwarded)
            }
        }
    }
}

impl Command {
    async fn run(self, config: Config, json: bool) -> Result {
        let errors = || ErrorTable::open(config.resolve(&config.store.path));
        match self {
            Command::Query(command) => command.run(errors()?, json).await,
            Command::Serve(command) => command.run(errors()?, json).await,
            Command::Run(command) => command.run(config, json).await,
        }
    }
}
