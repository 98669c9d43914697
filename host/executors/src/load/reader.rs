//! A file as a source. A thread of its own reads and decodes, while the loop writes the batch before.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::Duration;

use remand::{Engine, Mark};

use super::resume::{Checkpoint, Place, Start};
use super::{InputFile, Watcher};
use crate::batch::{Batch, Provenance, State};
use crate::deliver::{Counts, Source};
use crate::error::{Error, Result};
use crate::pipeline::Pipeline;
use crate::read::{Opened, Records};

const BATCH_SIZE: usize = 25_000;
/// A pipe's records are sent on as they come, in small batches that the loop joins.
const PIPED_BATCHES_AHEAD: usize = 16;
const CHECK_SHUTDOWN: Duration = Duration::from_millis(50);

pub(super) struct FileSource<'a> {
    engine: &'a Engine,
    watcher: &'a mut dyn Watcher,
    file: InputFile,
    key: String,
    content: String,
    batch_size: usize,
    chunks: Receiver<io::Result<Chunk>>,
    /// About the batch under way.
    marks: Marks,
    mark: Mark,
    has_written: bool,
    failure: Option<io::Error>,
}

struct Chunk {
    batch: Batch,
    marks: Marks,
}

#[derive(Default)]
struct Marks {
    /// The place before each record, and after the last.
    places: Vec<Place>,
    /// The lines of the blank rows.
    blanks: Vec<u64>,
    is_last: bool,
}

impl<'a> FileSource<'a> {
    pub(super) fn start(
        engine: &'a Engine,
        pipeline: &Pipeline,
        file: InputFile,
        start: &Start,
        watcher: &'a mut dyn Watcher,
    ) -> Result<FileSource<'a>> {
        let Opened { records, layout, notes } = file.open(&pipeline.settings)?;
        notes.iter().for_each(|note| watcher.note(&format!("{}: found {note}", file.name)));
        let store = pipeline.store();
        let layout_name =
            layout.save(&store).map_err(|cause| Error::environment(store.display(), cause))?;
        let decoder = pipeline.decoder(layout).map_err(Error::Mismatch)?;
        let from = Provenance {
            decoder,
            source: file.name.clone(),
            is_stream: false,
            layout_name: Some(layout_name),
        };

        let (batch_size, is_pipe) =
            (pipeline.settings.batch_size.unwrap_or(BATCH_SIZE), file.size.is_none());
        let (sender, chunks) = mpsc::sync_channel(if is_pipe { PIPED_BATCHES_AHEAD } else { 1 });
        let reader = Reader { records, first_line: start.line, batch_size, is_pipe, sender };
        let thread = std::thread::Builder::new().name("remand-read".into());
        thread.spawn(move || reader.run(Arc::new(from))).map_err(|cause| file.unreadable(cause))?;
        Ok(FileSource {
            key: Checkpoint::key(pipeline, &file.name),
            content: start.content.clone(),
            marks: Marks::default(),
            mark: engine.sync()?,
            has_written: start.has_written,
            failure: None,
            engine,
            watcher,
            file,
            batch_size,
            chunks,
        })
    }

    pub(super) fn name(&self) -> &str {
        &self.file.name
    }

    fn receive(&mut self) -> Result<Chunk> {
        loop {
            if self.engine.is_shutting_down() {
                return Err(remand::Error::Shutdown.into());
            }
            match self
                .failure
                .take()
                .map_or_else(|| self.chunks.recv_timeout(CHECK_SHUTDOWN), |cause| Ok(Err(cause)))
            {
                Ok(chunk) => return chunk.map_err(|cause| self.file.unreadable(cause)),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::environment(self.name(), "its reader died"));
                }
            }
        }
    }
}

impl Source for FileSource<'_> {
    fn checkpoint_key(&self) -> &str {
        &self.key
    }

    fn next_batch(&mut self) -> Result<Option<Batch>> {
        if self.marks.is_last {
            return Ok(None);
        }
        let Chunk { mut batch, mut marks } = self.receive()?;
        while self.file.size.is_none() && !batch.is_full(self.batch_size) && self.failure.is_none()
        {
            match self.chunks.try_recv() {
                Ok(Ok(later)) => {
                    batch.absorb(later.batch);
                    marks.places.extend(&later.marks.places[1..]);
                    marks.blanks.extend(later.marks.blanks);
                    marks.is_last = later.marks.is_last;
                }
                Ok(Err(cause)) => self.failure = Some(cause),
                Err(_) => break,
            }
        }
        (self.marks, self.mark) = (marks, self.engine.sync()?);
        Ok(Some(batch))
    }

    fn checkpoint(&mut self, batch: &Batch, done: usize) -> Result<String> {
        self.has_written |=
            batch.items[..done].iter().any(|item| matches!(item.state, State::Ready(_)));
        let mut place = self.marks.places[done];
        place.line = batch.items.get(done).map_or(place.line, |next| next.position);
        let checkpoint = Checkpoint {
            content: self.content.clone(),
            place,
            has_written: self.has_written,
            finished: self.marks.is_last && done == batch.items.len(),
            mark: self.mark,
        };
        serde_json::to_string(&checkpoint).map_err(|cause| Error::environment(self.name(), cause))
    }

    fn committed(&mut self, batch: &Batch, done: usize, counts: &mut Counts) -> Result<()> {
        let stop = batch.items.get(done).map_or(u64::MAX, |next| next.position);
        counts.blank += self.marks.blanks.partition_point(|line| *line < stop) as u64;
        self.watcher.progress(self.file.bytes_read.load(Relaxed), counts);
        Ok(())
    }
}

struct Reader {
    records: Records,
    first_line: u64,
    batch_size: usize,
    is_pipe: bool,
    sender: SyncSender<io::Result<Chunk>>,
}

impl Reader {
    /// Ends with the input, or when the loop has gone.
    fn run(mut self, from: Arc<Provenance>) {
        let skips_blanks = from.decoder.settings.skip_blank_rows;
        let mut place = Place::default();
        let mut chunk = Chunk {
            batch: Batch::new(from),
            marks: Marks { places: vec![place], ..Marks::default() },
        };
        // An empty batch first: its checkpoint must be there before the file's first error row is.
        if self.first_line == 0 && !self.send(&mut chunk) {
            return;
        }
        let ended = loop {
            match self.records.next() {
                Ok(None) => break Ok(()),
                Err(cause) => break Err(cause),
                Ok(Some(record)) if skips_blanks && record.is_blank() => {
                    chunk
                        .marks
                        .blanks
                        .extend((record.line >= self.first_line).then_some(record.line));
                }
                Ok(Some(record)) if record.line < self.first_line => {
                    place.pass(&record);
                    chunk.marks.places[0] = place;
                }
                Ok(Some(record)) => {
                    place.pass(&record);
                    chunk.marks.places.push(place);
                    chunk.batch.push_split(&record);
                }
            }
            let would_wait =
                self.is_pipe && !chunk.batch.items.is_empty() && self.records.is_drained();
            let is_full =
                chunk.batch.is_full(self.batch_size) || chunk.marks.blanks.len() >= BATCH_SIZE;
            if (is_full || would_wait) && !self.send(&mut chunk) {
                return;
            }
        };
        chunk.marks.is_last = ended.is_ok();
        if let (true, Err(cause)) = (self.send(&mut chunk), ended) {
            let _ = self.sender.send(Err(cause));
        }
    }

    fn send(&self, chunk: &mut Chunk) -> bool {
        let mut places = Vec::with_capacity(chunk.marks.places.len());
        places.extend(chunk.marks.places.last());
        let next =
            Chunk { batch: chunk.batch.successor(), marks: Marks { places, ..Marks::default() } };
        self.sender.send(Ok(std::mem::replace(chunk, next))).is_ok()
    }
}
