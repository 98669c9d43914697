//! The commands that move records: `load`, `consume` and `replay`.

use std::cmp::Reverse;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use clap::Args;
use remand::Filter;
use remand_executors::{Counts, IfLoaded, LoadOptions, Loaded, Pipeline, ReplayOptions, Replayed};
use remand_terminal::tell;

use crate::cli::Context;
use crate::errors::{Filters, read_edited};
use crate::exit::{Exit, Result};
use crate::output::shell_word;
use crate::progress::Progress;
use crate::session::Session;

const TOP_CAUSES: usize = 5;
const OUTDATED: &str = "error rows dismissed, as later records of their keys were written";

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
    /// Take a file that has changed for a new one, even if it has records that were loaded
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
}

fn positive(text: &str) -> std::result::Result<f64, &'static str> {
    text.parse().ok().filter(|rate: &f64| *rate > 0.0).ok_or("expected a number above 0")
}

/// Opens the store under `writer`, which is what keeps two loads or replays of one table apart.
fn start(
    context: &Context,
    table: &str,
    writer: &str,
    metrics: Option<SocketAddr>,
) -> Result<(Session, Pipeline)> {
    let mut config = context.config()?;
    writer.clone_into(&mut config.store.writer);
    let pipeline = Pipeline::open(&config, table)?;
    Ok((Session::open(&config, metrics)?, pipeline))
}

/// A stream's worker may hold the table's name, and a replay makes no rows of its own.
fn start_beside_a_worker(context: &Context, table: &str) -> Result<(Session, Pipeline)> {
    let mut config = context.config()?;
    table.clone_into(&mut config.store.writer);
    let pipeline = Pipeline::open(&config, table)?;
    let is_taken = |writer: &remand::WriterStatus| writer.writer == table && writer.pid.is_some();
    if pipeline.has_stream() && context.errors()?.status()?.iter().any(is_taken) {
        config.store.writer = format!("{table}-replay");
    }
    Ok((Session::open(&config, None)?, pipeline))
}

impl Load {
    pub(crate) fn run(self, context: &mut Context) -> Result {
        let (session, pipeline) =
            start(context, &self.table, &self.table, self.job.metrics_listen)?;
        let started = SystemTime::now();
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
        let reported = if never_began {
            Ok(())
        } else {
            report(context, &session, &self.table, counts, started)
        };
        result.and(reported)
    }
}

impl Consume {
    pub(crate) fn run(self, context: &mut Context) -> Result {
        let worker = self.worker.as_ref().unwrap_or(&self.table);
        let (session, pipeline) = start(context, &self.table, worker, self.job.metrics_listen)?;
        let (started, job) = (SystemTime::now(), self.job.name.unwrap_or_default());
        let (counts, result) = remand_executors::consume(&session.engine, &pipeline, &job)?;
        let reported = report(context, &session, &self.table, counts, started);
        result.map_err(|error| session.exit(error)).and(reported)
    }
}

fn report(
    context: &mut Context,
    session: &Session,
    table: &str,
    counts: Counts,
    started: SystemTime,
) -> Result {
    if context.out.wants_json {
        return context.out.json(&counts);
    }
    let Counts { read, written, recorded, dropped, retried, repaired, blank, outdated } = counts;
    let others = [
        (retried, "retried"),
        (repaired, "repaired"),
        (blank, "blank, not counted"),
        (outdated, OUTDATED),
    ];
    let others: String = others
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("; {count} {what}"))
        .collect();
    context.out.line(format_args!(
        "{table}: {read} read, {written} written, {recorded} recorded, {dropped} dropped{others}"
    ))?;
    if recorded == 0 {
        return Ok(());
    }
    // A row's time is rounded down to its millisecond.
    let this_run = Filter::new()
        .table(table)
        .status(remand::Status::Open)
        .since(started - Duration::from_millis(1));
    let causes = session.engine.errors().summary(&this_run)?.causes;
    list_top_causes(context, causes.into_iter().map(|it| (it.rows, it.code, it.column)))?;
    let command = format!("{} errors list --table {}", context.remand(), shell_word(table));
    context.out.line(format_args!("See them with: {command}"))
}

/// Each cause is its rows, its code and its column.
fn list_top_causes(
    context: &mut Context,
    causes: impl Iterator<Item = (u64, String, Option<String>)>,
) -> Result {
    let mut causes: Vec<_> = causes.collect();
    causes.sort_by_key(|(rows, ..)| Reverse(*rows));
    causes.truncate(TOP_CAUSES);
    let line = |(rows, code, column): (u64, String, Option<String>)| {
        [format!("{rows:>8}"), code, column.unwrap_or_default()]
    };
    context.out.table(&[], causes.into_iter().map(line))
}

impl Replay {
    pub(crate) fn run(self, context: &mut Context) -> Result {
        let edited = self.edited.as_deref().map(read_edited).transpose()?;
        let filter = self.filters.filter();
        if self.filters.status.is_some_and(|status| status != remand::Status::Open) {
            return Err(Exit::Usage("only open rows can be replayed; leave --status out".into()));
        }
        let (session, pipeline) = start_beside_a_worker(context, &self.table)?;
        let options = ReplayOptions {
            keep_existing: self.keep_existing,
            filter,
            limit: self.limit,
            dry_run: self.dry_run,
            rate: self.rate,
            edited,
        };
        let mut report = remand_executors::replay(&session.engine, &pipeline, options)
            .map_err(|error| session.exit(error))?;

        let stopped = report.stopped.take().map_or(Ok(()), |error| Err(session.exit(error)));
        let Replayed { replayed, resolved, failed, skipped, .. } = report;
        let dry = if self.dry_run { " (dry run)" } else { "" };
        let text = format!(
            "{}{dry}: {replayed} replayed, {resolved} resolved, {failed} failed, {skipped} skipped",
            self.table
        );
        let mut reported = context.out.report(&report, text);
        if !context.out.wants_json && failed > 0 {
            let causes = report
                .failed_because
                .into_iter()
                .map(|((code, column), rows)| (rows, code.to_owned(), column));
            reported = reported.and_then(|()| list_top_causes(context, causes));
        }
        for (why, count) in &report.skipped_because {
            tell(format_args!("note: {count} skipped: {why}"));
        }
        let replaces = if self.dry_run { "would replace" } else { "replaced" };
        let notes = [
            (report.sent_before, "open rows are not sent, as the sink has had their records"),
            (report.outdated, OUTDATED),
            (
                report.replaced,
                &format!(
                    "resolved rows {replaces} a row with their key, which may be newer; --keep-existing \
                 skips such rows"
                ),
            ),
        ];
        for (count, what) in notes.iter().filter(|(count, _)| *count > 0) {
            tell(format_args!("note: {count} {what}"));
        }
        stopped.and(reported)
    }
}
