//! An input: its name in rows and checkpoints, and its bytes.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use remand_formats::{Input, Layout, Opened, Records, Settings};

use crate::error::{Error, Result};
use crate::section::Section;

const STANDARD_INPUT: &str = "-";
/// Ctrl-C also kills whatever feeds a pipe. So the end of a pipe is believed only once our own
/// signal has had this long to stop the load.
const SIGNAL_GRACE: Duration = Duration::from_millis(100);
/// More is at stake if the pipe ends within a line, as half a record may be loaded.
const SIGNAL_GRACE_IN_MID_LINE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct InputFile {
    path: PathBuf,
    /// Relative to the config where it lies below it, so that a project can move.
    pub(crate) name: String,
    /// `None` for a pipe, which cannot be read twice.
    pub(crate) size: Option<u64>,
    pub(super) bytes_read: Arc<AtomicU64>,
}

#[derive(Clone, Default)]
pub(super) struct Content {
    /// Empty for a pipe.
    pub(super) hash: String,
    pub(super) ends_line: bool,
}

impl InputFile {
    pub(crate) fn check(path: &Path, sink: Option<&Path>) -> Result<()> {
        if path == STANDARD_INPUT {
            return Ok(());
        }
        let found = fs::metadata(path).map_err(|cause| Error::unreadable(path.display(), cause))?;
        let sink = sink.and_then(|sink| fs::metadata(sink).ok());
        if found.is_dir() {
            Err(Error::Mismatch(format!("{} is a directory; name the files in it", path.display())))
        } else if sink.is_some_and(|sink| (sink.dev(), sink.ino()) == (found.dev(), found.ino())) {
            Err(Error::Mismatch(format!(
                "{} is this table's own sink; name another file, or change the sink's path",
                path.display()
            )))
        } else {
            Ok(())
        }
    }

    pub(super) fn new(path: &Path, section: &Section) -> Result<InputFile> {
        let mut file = InputFile::unplaced(path)?;
        if file.size.is_some() {
            let failed = |cause| Error::environment(path.display(), cause);
            let (whole, base) =
                (fs::canonicalize(path), fs::canonicalize(section.config.resolve(".")));
            let (whole, base) = (whole.map_err(failed)?, base.map_err(failed)?);
            file.name = whole.strip_prefix(base).unwrap_or(&whole).to_string_lossy().into_owned();
        }
        Ok(file)
    }

    /// Named as it was given.
    pub(crate) fn unplaced(path: &Path) -> Result<InputFile> {
        let found = (path != STANDARD_INPUT).then(|| fs::metadata(path)).transpose();
        let found = found.map_err(|cause| Error::environment(path.display(), cause))?;
        Ok(InputFile {
            path: path.to_owned(),
            name: if found.is_some() {
                path.display().to_string()
            } else {
                "(standard input)".into()
            },
            size: found.filter(fs::Metadata::is_file).map(|found| found.len()),
            bytes_read: Arc::default(),
        })
    }

    /// Detects the layout, and reads up to the first record.
    pub(super) fn open(&self, settings: &Settings) -> Result<Opened> {
        let text = self.text(settings).map_err(|cause| self.unreadable(cause))?;
        remand_formats::open(text, &self.name, settings)
            .map_err(|it| Error::of_input(&self.name, it))
    }

    /// Its records, title and header included, in a layout that is known.
    pub(crate) fn reopen(&self, layout: &Layout, settings: &Settings) -> io::Result<Records> {
        Records::in_layout(Box::new(File::open(&self.path)?), layout, settings)
    }

    pub(crate) fn text(&self, settings: &Settings) -> io::Result<Input> {
        let bytes: Box<dyn Read + Send> = match self.path == Path::new(STANDARD_INPUT) {
            true => Box::new(io::stdin()),
            false => Box::new(File::open(&self.path)?),
        };
        self.bytes_read.store(0, Relaxed);
        let is_pipe = self.size.is_none();
        let watched = Watched {
            bytes,
            count: Arc::clone(&self.bytes_read),
            grace: is_pipe.then_some(SIGNAL_GRACE),
        };
        Input::open(Box::new(watched), is_pipe, settings)
    }

    /// Refuses a file with fewer than `min_records`. Of a pipe, only its end can tell.
    pub(super) fn require_records(&self, Section { feed, format, .. }: &Section) -> Result<()> {
        if feed.min_records == 0 || self.size.is_none() {
            return Ok(());
        }
        // The load has its own count of the bytes read.
        let apart = InputFile { bytes_read: Arc::default(), ..self.clone() };
        let (mut records, mut count) = (apart.open(format)?.records, 0);
        while count < feed.min_records
            && let Some(record) = records.read().map_err(|cause| self.unreadable(cause))?
        {
            count += u64::from(!(format.skip_blank_rows && record.is_blank()));
        }
        feed.too_few(count)
            .map_or(Ok(()), |why| Err(Error::Verdict(format!("{}: {why}", self.name))))
    }

    /// Reads a compressed file to its end, as its checksum comes only after its last record.
    pub(super) fn verify(&self, settings: &Settings) -> Result<()> {
        match self.size {
            Some(_) => {
                self.text(settings).and_then(Input::verify).map_err(|cause| self.unreadable(cause))
            }
            None => Ok(()),
        }
    }

    /// Reads all of it, as times and sizes miss too many changes.
    pub(super) fn content(&self) -> Result<Content> {
        let mut content = Content::default();
        if self.size.is_none() {
            return Ok(content);
        }
        let (mut hash, mut buffer) = (xxhash_rust::xxh3::Xxh3Default::new(), vec![0; 256 << 10]);
        let mut file = File::open(&self.path).map_err(|cause| self.unreadable(cause))?;
        while let count @ 1.. = file.read(&mut buffer).map_err(|cause| self.unreadable(cause))? {
            hash.update(&buffer[..count]);
            content.ends_line = buffer[count - 1] == b'\n';
        }
        Ok(Content { hash: format!("{:032x}", hash.digest128()), ..content })
    }

    pub(super) fn unreadable(&self, cause: io::Error) -> Error {
        Error::unreadable(&self.name, cause)
    }
}

struct Watched {
    bytes: Box<dyn Read + Send>,
    count: Arc<AtomicU64>,
    /// How long to doubt the end, if it comes now.
    grace: Option<Duration>,
}

impl Read for Watched {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(out)?;
        match (out[..count].last(), &mut self.grace) {
            (Some(b'\n'), Some(grace)) => *grace = SIGNAL_GRACE,
            (Some(_), Some(grace)) => *grace = SIGNAL_GRACE_IN_MID_LINE,
            (None, grace) => grace.take().into_iter().for_each(std::thread::sleep),
            (Some(_), None) => {}
        }
        self.count.fetch_add(count as u64, Relaxed);
        Ok(count)
    }
}
