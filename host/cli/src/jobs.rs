//! The commands that move records: `load`, `consume` and `replay`.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use remand::{RowId, Status};
use remand_service::{
    ConsumeRequest, Correction, Ended, IfLoaded, LoadOptions, LoadRequest, ReplayOptions,
};
use remand_terminal::command::{Exit, Result};

use crate::context::Context;
use crate::filters::Filters;
use crate::output::Output;
use crate::progress::Progress;
use crate::supervisor::Process;
use crate::tally::{report_replay, report_tally};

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
    /// Stay until none of the table's parked records waits any more
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    job: JobArgs,
}

/// Work on a table's Kafka topic or JetStream stream until stopped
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
    /// Stop once it has caught up and nothing has come for this long, such as 5s
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    until_idle: Option<Duration>,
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
    /// Send the waiting rows that are due, and no open ones
    #[arg(long, conflicts_with_all = ["Filters", "limit", "dry_run", "rate", "edited", "keep_existing", "resend"])]
    due: bool,
}

fn positive(text: &str) -> std::result::Result<f64, &'static str> {
    text.parse().ok().filter(|rate: &f64| *rate > 0.0).ok_or("expected a number above 0")
}

impl Load {
    pub(crate) fn run(self, context: &Context, out: &mut Output) -> Result {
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
            wait: self.wait,
        };
        let request = LoadRequest {
            table: &self.table,
            files: &files,
            options,
            with_causes: !out.wants_json,
        };
        let mut process = Process::new(self.job.metrics_listen);
        let ended = context.service()?.load(request, Progress::new(), &mut process);
        finish(process, ended, |tally| report_tally(context, out, &self.table, tally))
    }
}

impl Consume {
    pub(crate) fn run(self, context: &Context, out: &mut Output) -> Result {
        let request = ConsumeRequest {
            table: &self.table,
            worker: self.worker.as_deref(),
            until_idle: self.until_idle,
            job: self.job.name.as_deref().unwrap_or_default(),
            with_causes: !out.wants_json,
        };
        let mut process = Process::new(self.job.metrics_listen);
        let ended = context.service()?.consume(request, &mut process);
        finish(process, ended, |tally| report_tally(context, out, &self.table, tally))
    }
}

impl Replay {
    pub(crate) fn run(self, context: &Context, out: &mut Output) -> Result {
        let edited = self.edited.as_deref().map(read_edited).transpose()?;
        if self.filters.status.is_some_and(|status| status != Status::Open) {
            return Err(Exit::Usage(
                "only open rows can be replayed; leave --status out, or say --due for waiting ones"
                    .into(),
            ));
        }
        let options = ReplayOptions {
            keep_existing: self.keep_existing,
            resend: self.resend,
            filter: self.filters.filter(),
            limit: self.limit,
            dry_run: self.dry_run,
            rate: self.rate,
            edited,
        };
        let mut process = Process::default();
        let ended = match self.due {
            true => context.service()?.send_due(&self.table, &mut process),
            false => context.service()?.replay(&self.table, options, &mut process),
        };
        finish(process, ended, |report| report_replay(out, &self.table, &report, self.dry_run))
    }
}

fn read_edited(path: &Path) -> Result<HashMap<RowId, Correction>> {
    let export = std::fs::read(path).map_err(|cause| Exit::failed(path.display(), cause))?;
    remand_service::read_edited(&export).map_err(|problem| {
        let path = path.display();
        Exit::Usage(format!("{path}: {problem}; expected a corrected `remand errors export`"))
    })
}

/// Prints what a job has done, and then fails if it stopped early.
fn finish<T>(
    process: Process,
    ended: remand_service::Result<Ended<T>>,
    print: impl FnOnce(T) -> Result,
) -> Result {
    let Ended { report, error } = ended.map_err(|error| process.exit(error))?;
    let printed = print(report);
    error.map_or(printed, |error| Err(process.exit(error)))
}
