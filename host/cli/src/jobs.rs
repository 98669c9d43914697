//! The commands that move records: `load`, `consume` and `replay`.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::Args;
use remand::{Config, WriterStatus};
use remand_executors::{IfLoaded, LoadOptions, Loaded, Pipeline, ReplayOptions};

use crate::cli::Context;
use crate::errors::{Filters, read_edited};
use crate::exit::{Exit, Result};
use crate::progress::Progress;
use crate::session::Session;
use crate::tally::{Tally, report_replay};

/// Load CSV or JSON Lines into a table's sink, handing bad records to its policy
///
/// After a kill, an interrupt or an escalation, the same command goes on where it stopped.
#[derive(Args)]
#[command(after_help = "Example:\n  remand load orders january.csv february.csv.gz")]
pub(crate) struct Load {
    /// A table with a `load` section in the config
    table: String,
    /// The files, in order; `-` or none for standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Load each file from its start, even if it was loaded before
    #[arg(long, conflicts_with = "go_on")]
    force: bool,
    /// Go on with a file that has changed, if the part already loaded has not
    #[arg(long = "continue")]
    go_on: bool,
    /// Take a changed file for a new one, even if it has some of the records that were loaded
    #[arg(long, conflicts_with_all = ["force", "go_on"])]
    new: bool,
    /// Forget what earlier runs have spent of the error budget on these files
    #[arg(long)]
    new_budget: bool,
    /// Make again the error rows that the store has lost, as after restoring a backup
    #[arg(long, conflicts_with_all = ["force", "new"])]
    recover: bool,
    #[command(flatten)]
    job: JobArgs,
}

/// Work on a table's JetStream stream until stopped
#[derive(Args)]
#[command(
    after_help = "Example:\n  remand consume orders --worker a --metrics-listen 127.0.0.1:9464"
)]
pub(crate) struct Consume {
    /// A table with a `source` in its `load` section
    table: String,
    /// This worker's name; workers that share a store need one each [default: the table's]
    #[arg(long, value_name = "NAME")]
    worker: Option<String>,
    #[command(flatten)]
    job: JobArgs,
}

#[derive(Args)]
struct JobArgs {
    /// The job that error rows name
    #[arg(long = "job", value_name = "NAME")]
    name: Option<String>,
    /// Serve Prometheus metrics at /metrics, and a health check at /health
    #[arg(long, value_name = "ADDR")]
    metrics_listen: Option<SocketAddr>,
}

/// Send a table's open error rows through today's config and policy into its sink
#[derive(Args)]
#[command(after_help = "Example:\n  remand replay orders --code 'cast.*' --dry-run")]
pub(crate) struct Replay {
    /// A table with a `load` section in the config
    table: String,
    #[command(flatten)]
    filters: Filters,
    /// Take at most this many rows
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Send at most this many rows a second
    #[arg(long, value_name = "N", value_parser = positive)]
    rate: Option<f64>,
    /// Replay the rows of a corrected `errors export`, with its payloads
    #[arg(long, value_name = "FILE")]
    edited: Option<PathBuf>,
    /// In an upsert, skip the rows whose key is in the sink, instead of replacing what it has
    #[arg(long)]
    keep_existing: bool,
    /// Also send records that a replay had sent before the sink was emptied or replaced
    #[arg(long)]
    resend: bool,
}

fn positive(text: &str) -> std::result::Result<f64, &'static str> {
    text.parse().ok().filter(|rate: &f64| *rate > 0.0).ok_or("expected a number above 0")
}

/// The config for a job under `writer`, a name that keeps two loads or replays of one table apart.
fn configure(context: &Context, table: &str, writer: &str) -> Result<(Config, Pipeline)> {
    let mut config = context.config()?;
    writer.clone_into(&mut config.store.writer);
    let pipeline = Pipeline::open(&config, table)?;
    Ok((config, pipeline))
}

impl Load {
    pub(crate) fn run(self, context: &mut Context) -> Result {
        let (config, pipeline) = configure(context, &self.table, &self.table)?;
        let session = Session::open(&config, self.job.metrics_listen)?;
        let tally = Tally::start(&session.engine, &config, &self.table)?;
        let files = if self.files.is_empty() { vec!["-".into()] } else { self.files };
        let if_loaded = match (self.force, self.go_on, self.new) {
            (true, ..) => IfLoaded::Force,
            (_, true, _) => IfLoaded::Continue,
            (.., true) => IfLoaded::New,
            _ => IfLoaded::Resume,
        };
        let options = LoadOptions {
            job: self.job.name.as_deref().unwrap_or_default(),
            if_loaded,
            new_budget: self.new_budget,
            recover: self.recover,
        };
        let Loaded { counts, result } = remand_executors::load(
            &session.engine,
            &pipeline,
            &files,
            options,
            &mut Progress::new(),
        )?;

        let result = result.map_err(|error| session.exit(error));
        let never_began =
            counts.read == 0 && matches!(result, Err(Exit::Usage(_) | Exit::Failed(_)));
        let reported = if never_began { Ok(()) } else { tally.report(context, counts) };
        result.and(reported)
    }
}

impl Consume {
    pub(crate) fn run(self, context: &mut Context) -> Result {
        let worker = self.worker.as_ref().unwrap_or(&self.table);
        let (config, pipeline) = configure(context, &self.table, worker)?;
        let session = Session::open(&config, self.job.metrics_listen)?;
        let tally = Tally::start(&session.engine, &config, &self.table)?;
        let job = self.job.name.unwrap_or_default();
        let (counts, result) = remand_executors::consume(&session.engine, &pipeline, &job)?;
        let reported = tally.report(context, counts);
        result.map_err(|error| session.exit(error)).and(reported)
    }
}

impl Replay {
    pub(crate) fn run(self, context: &mut Context) -> Result {
        let edited = self.edited.as_deref().map(read_edited).transpose()?;
        let filter = self.filters.filter();
        if self.filters.status.is_some_and(|status| status != remand::Status::Open) {
            return Err(Exit::Usage("only open rows can be replayed; leave --status out".into()));
        }
        let (mut config, pipeline) = configure(context, &self.table, &self.table)?;
        // A stream's worker may have the table's name, and a replay makes no rows of its own.
        let is_running = |writers: Vec<WriterStatus>| writers.iter().any(|it| it.pid.is_some());
        if pipeline.has_stream() && is_running(context.errors()?.of_writer(&self.table).status()?) {
            config.store.writer += "-replay";
        }
        let session = Session::open(&config, None)?;
        let options = ReplayOptions {
            keep_existing: self.keep_existing,
            resend: self.resend,
            filter,
            limit: self.limit,
            dry_run: self.dry_run,
            rate: self.rate,
            edited,
        };
        let mut report = remand_executors::replay(&session.engine, &pipeline, options)
            .map_err(|error| session.exit(error))?;

        let stopped = report.stopped.take().map_or(Ok(()), |error| Err(session.exit(error)));
        stopped.and(report_replay(context, &self.table, &report, self.dry_run))
    }
}
