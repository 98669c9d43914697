//! The jobs that read new records: `load` and `consume`.

use std::path::PathBuf;
use std::sync::Arc;

use remand::Engine;
use remand_formats::Layout;

use crate::connector::file::{self, InputFile, LoadOptions, Loaded, Watcher};
use crate::delivery::{Counts, Job, Mode, Provenance, drain};
use crate::error::{Error, Result};
use crate::pipeline::Pipeline;

/// Loads `files` in order; `-` is standard input.
pub fn load(
    engine: &Engine,
    Pipeline { section, sink, .. }: &Pipeline,
    files: &[PathBuf],
    options: LoadOptions<'_>,
    watcher: &mut dyn Watcher,
) -> Result<Loaded> {
    // A mistyped name is better found before the first file is loaded.
    files.iter().try_for_each(|path| InputFile::check(path, sink.file(section)))?;
    let job = Job::start(engine, section, &**sink, Mode::Write, options.job, "load")?;
    file::load(job, files, options, watcher)
}

/// Consumes the table's stream until the engine shuts down or something stops the worker. Returns
/// what was settled, and why it ended; a shutdown is no error.
pub fn consume(engine: &Engine, pipeline: &Pipeline, name: &str) -> Result<(Counts, Result<()>)> {
    let Pipeline { section, sink, stream } = pipeline;
    let unset =
        "is not set; expected { type = \"jetstream\", url_env = \"NATS_URL\", stream = \"…\" }";
    let stream = stream.as_ref().ok_or_else(|| section.error("source", unset))?;
    let mut job = Job::start(engine, section, &**sink, Mode::Write, name, "consume")?;
    let decoder = section.decoder(Layout::of_messages(&section.format))?;
    let from = Provenance { decoder, source: stream.name().into(), is_stream: true, reading: None };
    let Some(mut source) = stream.open(section, engine, Arc::new(from))? else {
        return Ok((job.counts, Ok(())));
    };
    let ended = match drain(&mut job, &mut *source) {
        Err(Error::Engine(remand::Error::Shutdown)) => Ok(()),
        other => other,
    };
    Ok((job.counts, ended.and(source.close())))
}
