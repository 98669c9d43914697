//! The commands that take new records: `load` and `consume`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use remand_service::{ConsumeRequest, IfLoaded, LoadOptions, LoadRequest};
use remand_terminal::command::Result;

use crate::context::Context;
use crate::output::Output;
use crate::progress::Progress;
use crate::supervisor::Process;
use crate::tally::report_tally;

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
    /// Say what the files would do, against the real sink, and change nothing
    #[arg(long, conflicts_with_all = ["recover", "wait"])]
    dry_run: bool,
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
    #[arg(long, value_name = "IP:PORT")]
    metrics_listen: Option<SocketAddr>,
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
            dry_run: self.dry_run,
        };
        let request = LoadRequest { table: &self.table, files: &files, options };
        let mut process = Process::new(self.job.metrics_listen);
        let ended = context.service()?.load(request, Progress::new(), &mut process);
        process.finish(ended, |tally| report_tally(context, out, &self.table, tally, self.dry_run))
    }
}

impl Consume {
    pub(crate) fn run(self, context: &Context, out: &mut Output) -> Result {
        let request = ConsumeRequest {
            table: &self.table,
            worker: self.worker.as_deref(),
            until_idle: self.until_idle,
            job: self.job.name.as_deref().unwrap_or_default(),
        };
        let mut process = Process::new(self.job.metrics_listen);
        let ended = context.service()?.consume(request, &mut process);
        process.finish(ended, |tally| report_tally(context, out, &self.table, tally, false))
    }
}
