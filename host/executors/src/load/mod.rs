//! `remand load`: files or standard input, exactly once across kills.

mod file;
mod reader;
mod resume;

use std::path::{Path, PathBuf};

use remand::Engine;

pub(crate) use file::InputFile;
pub(crate) use reader::BATCH_SIZE;
pub(crate) use resume::Checkpoint;

use self::reader::FileSource;
use crate::deliver::{Counts, Delivery};
use crate::error::Result;
use crate::pipeline::Pipeline;
use crate::sink::Mode;

/// How to run a load.
#[derive(Debug, Clone, Copy, Default)]
pub struct LoadOptions<'a> {
    /// The job that error rows name.
    pub job: &'a str,
    /// What to do with a file that was loaded before, wholly or in part.
    pub if_loaded: IfLoaded,
}

/// What to do with a file that was loaded before.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum IfLoaded {
    /// Go on where it stopped if it is unchanged, which for a finished file means nothing.
    #[default]
    Resume,
    /// Go on even if it has changed, as long as the records already loaded have not.
    Continue,
    /// Load it from its start.
    Force,
}

/// Told of a load's progress.
pub trait Watcher {
    /// A file's turn has come. A pipe has no size.
    fn started(&mut self, file: &str, size: Option<u64>);
    /// Something that the user should know.
    fn note(&mut self, note: &str);
    /// A batch has committed, and this much of the file is read.
    fn progress(&mut self, bytes: u64, counts: &Counts);
}

/// How a load went.
#[derive(Debug)]
pub struct Loaded {
    /// What this run settled.
    pub counts: Counts,
    /// Whether the files that this run read had records, and not one of them was ever written.
    pub nothing_written: bool,
    /// Why it stopped early, if it did.
    pub result: Result<()>,
}

/// Loads `files` in order; `-` is standard input.
pub fn load(
    engine: &Engine,
    pipeline: &Pipeline,
    files: &[PathBuf],
    options: LoadOptions<'_>,
    watcher: &mut dyn Watcher,
) -> Result<Loaded> {
    // A mistyped name is better found before the first file is loaded.
    files.iter().try_for_each(|path| InputFile::check(path, pipeline))?;
    let mut delivery = pipeline.delivery(engine, Mode::Write, options.job, "load")?;
    let mut written_before = false;
    let result = files.iter().try_for_each(|path| {
        written_before |=
            load_file(engine, pipeline, &mut delivery, path, options.if_loaded, watcher)?;
        Ok(())
    });
    let counts = delivery.counts;
    Ok(Loaded {
        counts,
        nothing_written: counts.read > 0 && counts.written == 0 && !written_before,
        result,
    })
}

/// Returns whether an earlier run had written some of the file.
fn load_file(
    engine: &Engine,
    pipeline: &Pipeline,
    delivery: &mut Delivery<'_>,
    path: &Path,
    if_loaded: IfLoaded,
    watcher: &mut dyn Watcher,
) -> Result<bool> {
    let file = InputFile::new(path, pipeline)?;
    let key = Checkpoint::key(pipeline, &file.name);
    let saved =
        if file.size.is_some() { delivery.with_sink(|sink| sink.saved(&key))? } else { None };
    let Some(start) = resume::plan(&file, saved, if_loaded, pipeline, watcher)? else {
        return Ok(false);
    };

    watcher.started(&file.name, file.size);
    let mut source = FileSource::start(engine, pipeline, file, &start, watcher)?;
    if let Some((mark, line)) = start.rewind {
        delivery.table.rewind(mark, Some(remand::Origin::line(source.name(), line)))?;
    }
    if let Some(began) = start.supersedes {
        source.supersede(&pipeline.table, began)?;
    }
    delivery.drain(&mut source)?;
    Ok(start.so_far.first_written.is_some())
}
