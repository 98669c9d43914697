//! What ran: a small file in the store for each of a table's latest loads and workers.
//!
//! No guarantee rests on these, so they are not synced, and one that cannot be written stops no job.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use remand::WriterStatus;
use remand_executors::{Counts, FileOutcome, FileResult, Totals};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::error::Error;
use crate::text::utc;

const DIRECTORY: &str = "runs";
const KEPT_RUNS: usize = 200;
const KEPT_FILES: usize = 100;
/// So many earlier runs say what is usual.
const COMPARED_RUNS: usize = 20;

/// One table's latest runs.
#[derive(Debug, Serialize)]
pub struct TableRuns {
    /// The table.
    pub table: String,
    /// The newest first.
    pub runs: Vec<Run>,
}

/// One `load` or `consume`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run {
    /// Its table.
    pub table: String,
    /// Its writer.
    pub writer: String,
    /// Its process.
    pub pid: u32,
    /// When it started.
    pub started: String,
    /// When it ended, if it could say.
    pub ended: Option<String>,
    /// How it ended.
    pub outcome: RunOutcome,
    /// Why it failed.
    pub error: Option<String>,
    /// Its records, once it has ended.
    #[serde(flatten)]
    pub totals: Totals,
    /// The median share of failed records in the runs before it.
    pub usual_failed_ratio: Option<f64>,
    /// Up to 100 of its files, the failed ones first, without those that were loaded before. Until it
    /// has ended, they count as not reached.
    pub files: Vec<FileResult>,
    /// How many more files it had.
    pub more_files: usize,
    /// How many of its files were loaded before.
    pub already_loaded: usize,
}

/// How a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunOutcome {
    /// It has not.
    Running,
    /// It did all of its work, or a worker was told to stop.
    Finished,
    /// A load was told to stop.
    Interrupted,
    /// It ended with an error.
    Failed,
    /// Its process is gone, and said nothing.
    Killed,
}

impl Run {
    /// The share of its records that were recorded or dropped.
    pub fn failed_ratio(&self) -> Option<f64> {
        let Totals { read, recorded, dropped, .. } = self.totals;
        (read > 0).then(|| (recorded + dropped) as f64 / read as f64)
    }

    fn did_nothing(&self) -> bool {
        let has_no_news = self.files.iter().all(|it| it.outcome == FileOutcome::Repeat);
        self.outcome == RunOutcome::Finished && self.totals.read == 0 && has_no_news
    }

    fn set_files(&mut self, all: &[FileResult]) {
        self.files =
            all.iter().filter(|it| it.outcome != FileOutcome::AlreadyLoaded).cloned().collect();
        self.files.sort_by_key(|it| it.outcome != FileOutcome::Failed);
        self.already_loaded = all.len() - self.files.len();
        self.more_files = self.files.len().saturating_sub(KEPT_FILES);
        self.files.truncate(KEPT_FILES);
    }
}

/// A run under way.
pub(crate) struct Running {
    path: PathBuf,
    run: Run,
}

impl Running {
    /// `name` stands for the table in a path.
    pub(crate) fn start(
        store: &Path,
        name: &str,
        table: &str,
        writer: &str,
        files: &[PathBuf],
    ) -> Running {
        let mut run = Run {
            table: table.to_owned(),
            writer: writer.to_owned(),
            pid: std::process::id(),
            started: utc(SystemTime::now()),
            ended: None,
            outcome: RunOutcome::Running,
            error: None,
            totals: Totals::default(),
            usual_failed_ratio: None,
            files: Vec::new(),
            more_files: 0,
            already_loaded: 0,
        };
        let not_reached = |path: &PathBuf| FileResult {
            file: path.display().to_string(),
            outcome: FileOutcome::NotReached,
            totals: Totals::default(),
            error: None,
        };
        run.set_files(&Vec::from_iter(files.iter().map(not_reached)));
        let path = store.join(DIRECTORY).join(name).join(format!("{}.json", Uuid::now_v7()));
        let running = Running { path, run };
        running.write();
        running
    }

    /// Without `files`, it has come to none.
    pub(crate) fn end(mut self, counts: &Counts, files: &[FileResult], error: Option<&Error>) {
        let run = &mut self.run;
        (run.ended, run.totals) =
            (Some(utc(SystemTime::now())), Totals::between(&Counts::default(), counts));
        (run.outcome, run.error) = match error {
            None => (RunOutcome::Finished, None),
            Some(Error::Engine(remand::Error::Shutdown)) => (RunOutcome::Interrupted, None),
            Some(error) => (RunOutcome::Failed, Some(error.to_string())),
        };
        if !files.is_empty() {
            run.set_files(files);
        }
        let mut earlier = newest_first(&self.path.with_file_name(""));
        earlier.retain(|path| *path < self.path);
        let ratios = earlier.iter().filter_map(|path| read(path)?.failed_ratio());
        let mut ratios: Vec<_> = ratios.take(COMPARED_RUNS).collect();
        ratios.sort_by(f64::total_cmp);
        run.usual_failed_ratio = ratios.get(ratios.len().saturating_sub(1) / 2).copied();
        self.write();

        // Under a scheduler, runs that find nothing new would soon be all that is kept.
        let idle = |path: &&PathBuf| {
            self.run.did_nothing() && read(path).is_some_and(|it| it.did_nothing())
        };
        for path in
            earlier.first().filter(idle).into_iter().chain(earlier.iter().skip(KEPT_RUNS - 1))
        {
            let _goes_with_the_next_run = fs::remove_file(path);
        }
    }

    fn write(&self) {
        let write = || -> io::Result<()> {
            let draft = self.path.with_extension("new");
            fs::create_dir_all(self.path.with_file_name(""))?;
            fs::write(&draft, serde_json::to_vec(&self.run)?)?;
            fs::rename(draft, &self.path)
        };
        if let Err(cause) = write() {
            tracing::warn!(path = ?self.path, %cause, "this run cannot be noted for `remand status`");
        }
    }
}

/// The newest `limit` runs of each table.
pub(crate) fn latest(store: &Path, limit: usize, writers: &[WriterStatus]) -> Vec<TableRuns> {
    let of_table = |directory: PathBuf| {
        let mut runs: Vec<_> =
            newest_first(&directory).iter().filter_map(|it| read(it)).take(limit).collect();
        for run in runs.iter_mut().filter(|run| run.outcome == RunOutcome::Running) {
            if !writers.iter().any(|it| it.writer == run.writer && it.pid == Some(run.pid)) {
                run.outcome = RunOutcome::Killed;
            }
        }
        Some(TableRuns { table: runs.first()?.table.clone(), runs })
    };
    let mut tables: Vec<_> =
        newest_first(&store.join(DIRECTORY)).into_iter().filter_map(of_table).collect();
    tables.sort_by(|one, other| one.table.cmp(&other.table));
    tables
}

fn newest_first(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort_by(|one, other| other.cmp(one));
    paths
}

/// A power cut may have left it empty.
fn read(path: &Path) -> Option<Run> {
    let is_whole = path.extension().is_some_and(|it| it == "json");
    serde_json::from_slice(&fs::read(path).ok().filter(|_| is_whole)?).ok()
}
