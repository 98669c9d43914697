//! The jobs that read new records: `load` and `consume`. Both take up due rows as they go.

use std::path::{Path, PathBuf};
use std::time::Duration;

use remand::Engine;
use remand_formats::{Layout, Messages, Unknown};

use crate::connector::file::{self, FileResult, InputFile, LoadOptions, Watcher};
use crate::delivery::{Counts, Job, Mode, Provenance, TakeUpDue, drain};
use crate::error::{Error, Result};
use crate::feed::OnBadFile;
use crate::pipeline::Pipeline;
use crate::replay::{DEAD_LETTERS, Due};

/// How a job went.
#[derive(Debug)]
pub struct Loaded {
    /// What this run settled.
    pub counts: Counts,
    /// Each file of a load.
    pub files: Vec<FileResult>,
    /// The columns and keys of its records that the config does not know.
    pub unknown: Vec<Unknown>,
    /// Why it stopped early, or that every record failed.
    pub result: Result<()>,
}

impl Loaded {
    /// What stopped the job matters more than counts that cannot be brought up to date.
    fn of(job: &Job<'_>, result: Result<()>) -> Loaded {
        let (counts, result) = match job.final_counts() {
            Ok(counts) => (counts, result),
            Err(error) => (job.counts, result.and(Err(error))),
        };
        Loaded {
            counts,
            files: Vec::new(),
            unknown: job.drift.unknown(&job.section.format),
            result,
        }
    }
}

/// Loads `files` in order; `-` is standard input.
pub fn load(
    engine: &Engine,
    pipeline @ Pipeline { section, sink, .. }: &Pipeline,
    files: &[PathBuf],
    options: LoadOptions<'_>,
    watcher: &mut dyn Watcher,
) -> Result<Loaded> {
    if section.format.messages == Messages::Opaque {
        return Err(
            section.error("source", "a table of dead letters loads no files; use `consume`")
        );
    }
    if pipeline.has_stream() && files == [Path::new("-")] {
        watcher.note("this reads standard input; to read the table's source, use `remand consume`");
    }
    let (sink, mut results) = (sink.file(section), Vec::new());
    if section.feed.on_bad_file == OnBadFile::Stop {
        // A mistyped name is better found before the first file is loaded.
        files.iter().try_for_each(|path| InputFile::check(path, sink.as_deref()))?;
    }
    let mode = if options.dry_run { Mode::DryRun } else { Mode::Write };
    let mut job = pipeline.job(engine, mode, options.job, "load")?;
    pipeline.follow_reloads(engine);
    let result = Due::start(&mut job).and_then(|mut due| {
        let take_up: TakeUpDue<'_> = &mut |job, source| due.take_up(job, source);
        file::load(&mut job, files, sink.as_deref(), options, watcher, take_up, &mut results)?;
        due.finish(&mut job)?;
        if options.wait && job.parking.waiting() > 0 {
            watcher.note(&format!("staying for the waiting rows ({})", job.parking.waiting()));
            due.wait_out(&mut job)?;
        }
        Ok(())
    });
    Ok(Loaded { files: results, ..Loaded::of(&job, result) })
}

/// Consumes the table's stream until the engine shuts down, which is no error, until it has been
/// idle for so long, or until something stops the worker.
pub fn consume(
    engine: &Engine,
    pipeline: &Pipeline,
    name: &str,
    until_idle: Option<Duration>,
) -> Result<Loaded> {
    let Pipeline { section, stream, .. } = pipeline;
    let unset =
        "is not set; give it type = \"kafka\" or \"jetstream\", or load files with `remand load`";
    let stream = stream.as_ref().ok_or_else(|| section.error("source", unset))?;
    let operator =
        if section.format.messages == Messages::Opaque { DEAD_LETTERS } else { "consume" };
    let mut job = pipeline.job(engine, Mode::Write, name, operator)?;
    pipeline.follow_reloads(engine);
    let decoder = section.decoder(Layout::of_messages(&section.format), stream.name(), None)?;
    let from = Provenance {
        decoder,
        source: stream.name().into(),
        is_stream: true,
        reading: None,
        group: None,
        tenure: None,
    };
    let Some(mut source) = stream.open(&mut job, from)? else {
        return Ok(Loaded::of(&job, Ok(())));
    };
    let ended = Due::start(&mut job).and_then(|mut due| {
        drain(&mut job, &mut *source, &mut |job, source| due.take_up(job, source), until_idle)
    });
    let ended = match ended {
        Err(Error::Engine(remand::Error::Shutdown)) => Ok(()),
        other => other,
    };
    Ok(Loaded::of(&job, ended.and(source.close())))
}
