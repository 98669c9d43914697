//! A file as a source. One thread splits it, others decode a batch each, and the loop takes the
//! batches in order.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use remand::{Engine, Filter, Mark, Status};
use xxhash_rust::xxh3::xxh3_64;

use super::resume::{Checkpoint, Place, SoFar, Start};
use super::{InputFile, Watcher};
use crate::batch::{Batch, MAX_BYTES, Provenance, State};
use crate::deliver::{Counts, Source, check_shutdown};
use crate::error::{Error, Result};
use crate::pipeline::Pipeline;
use crate::read::{HeldRecords, Opened, Records};
use crate::saved;

pub(crate) const BATCH_SIZE: usize = 25_000;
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
    so_far: SoFar,
    failure: Option<io::Error>,
}

struct Chunk {
    decoding: JoinHandle<Batch>,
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
        // Opening a pipe waits for its first lines, and a signal must not wait for those.
        let (sender, opened) = mpsc::channel();
        let (same_file, settings) = (file.clone(), Arc::clone(&pipeline.settings));
        spawn(&file, move || _ = sender.send(same_file.open(&settings)))?;
        let Opened { records, layout, notes } = receive(engine, &opened, &file)??;
        notes.iter().for_each(|note| watcher.note(&format!("{}: found {note}", file.name)));
        let store = pipeline.store();
        let reading = saved::new_reading(&store, &layout)?;
        let decoder = pipeline.decoder(layout).map_err(Error::Mismatch)?;
        let from = Provenance {
            decoder,
            source: file.name.clone(),
            is_stream: false,
            reading: Some(reading),
        };

        let (batch_size, is_pipe) =
            (pipeline.settings.batch_size.unwrap_or(BATCH_SIZE), file.size.is_none());
        let (sender, chunks) = mpsc::sync_channel(if is_pipe { PIPED_BATCHES_AHEAD } else { 1 });
        let from = Arc::new(from);
        let reader = Reader { records, from, first_line: start.line, batch_size, is_pipe, sender };
        spawn(&file, move || reader.run())?;
        let mark = engine.sync()?;
        Ok(FileSource {
            key: Checkpoint::key(pipeline, &file.name),
            content: start.content.clone(),
            marks: Marks::default(),
            so_far: SoFar { began: start.so_far.began.or(Some(mark)), ..start.so_far },
            mark,
            failure: None,
            engine,
            watcher,
            file,
            batch_size,
            chunks,
        })
    }

    /// Dismisses the file's open rows since `began`. A replay would send them beside the new ones.
    pub(super) fn supersede(&mut self, table: &str, began: Mark) -> Result<()> {
        let (errors, name) = (self.engine.errors(), &self.file.name);
        let mut earlier = Vec::new();
        for row in errors.rows(&Filter::new().table(table).status(Status::Open).source(name)) {
            earlier.extend(Some(row?.id).filter(|id| !began.covers(*id)));
        }
        if let count @ 1.. = errors.dismiss(earlier, "its file was loaded again")? {
            self.watcher.note(&format!("{name}: dismissed {count} open rows of its last load"));
        }
        Ok(())
    }

    pub(super) fn name(&self) -> &str {
        &self.file.name
    }
}

fn spawn(file: &InputFile, read: impl FnOnce() + Send + 'static) -> Result<()> {
    let thread = thread::Builder::new().name("remand-read".into());
    thread.spawn(read).map(drop).map_err(|cause| file.unreadable(cause))
}

fn receive<T>(engine: &Engine, from: &Receiver<T>, file: &InputFile) -> Result<T> {
    loop {
        check_shutdown(engine)?;
        match from.recv_timeout(CHECK_SHUTDOWN) {
            Ok(value) => return Ok(value),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Err(died(file)),
        }
    }
}

fn died(file: &InputFile) -> Error {
    Error::environment(&file.name, "its reader died")
}

impl Source for FileSource<'_> {
    fn checkpoint_key(&self) -> &str {
        &self.key
    }

    fn next_batch(&mut self) -> Result<Option<Batch>> {
        if self.marks.is_last {
            return Ok(None);
        }
        let next = match self.failure.take() {
            Some(cause) => Err(cause),
            None => receive(self.engine, &self.chunks, &self.file)?,
        };
        let Chunk { decoding, mut marks } = next.map_err(|cause| self.file.unreadable(cause))?;
        let mut batch = decoding.join().map_err(|_| died(&self.file))?;
        while self.file.size.is_none() && !batch.is_full(self.batch_size) && self.failure.is_none()
        {
            match self.chunks.try_recv() {
                Ok(Ok(later)) => {
                    batch.absorb(later.decoding.join().map_err(|_| died(&self.file))?);
                    marks.places.extend(&later.marks.places[1..]);
                    marks.blanks.extend(later.marks.blanks);
                    marks.is_last = later.marks.is_last;
                }
                Ok(Err(cause)) => self.failure = Some(cause),
                Err(_) => break,
            }
        }
        check_shutdown(self.engine)?;
        (self.marks, self.mark) = (marks, self.engine.sync()?);
        Ok(Some(batch))
    }

    fn checkpoint(&mut self, batch: &Batch, done: usize) -> Result<String> {
        let written = |index: &usize| matches!(batch.items[*index].state, State::Ready(_));
        let first_written = || (0..done).find(written).map(|index| xxh3_64(batch.original(index)));
        self.so_far.first_written = self.so_far.first_written.or_else(first_written);
        let mut place = self.marks.places[done];
        place.line = batch.items.get(done).map_or(place.line, |next| next.position);
        let checkpoint = Checkpoint {
            content: self.content.clone(),
            place,
            so_far: self.so_far,
            finished: self.marks.is_last && done == batch.items.len(),
            mark: self.mark,
        };
        serde_json::to_string(&checkpoint).map_err(|cause| Error::environment(self.name(), cause))
    }

    fn committed(
        &mut self,
        batch: &Batch,
        part: std::ops::Range<usize>,
        counts: &mut Counts,
    ) -> Result<()> {
        let done = part.end;
        let stop = batch.items.get(done).map_or(u64::MAX, |next| next.position);
        counts.blank += self.marks.blanks.partition_point(|line| *line < stop) as u64;
        self.watcher.progress(self.file.bytes_read.load(Relaxed), counts);
        Ok(())
    }
}

struct Reader {
    records: Records,
    from: Arc<Provenance>,
    first_line: u64,
    batch_size: usize,
    is_pipe: bool,
    sender: SyncSender<io::Result<Chunk>>,
}

impl Reader {
    /// Ends with the input, or when the loop has gone.
    fn run(mut self) {
        let skips_blanks = self.from.decoder.settings.skip_blank_rows;
        let mut place = Place::default();
        let mut next = Gathered {
            records: HeldRecords::default(),
            marks: Marks { places: vec![place], ..Marks::default() },
        };
        let mut is_first = true;
        let ended = loop {
            match self.records.next() {
                Ok(None) => break Ok(()),
                Err(cause) => break Err(cause),
                Ok(Some(record)) if skips_blanks && record.is_blank() => {
                    next.marks
                        .blanks
                        .extend((record.line >= self.first_line).then_some(record.line));
                }
                Ok(Some(record)) if record.line < self.first_line => {
                    place.pass(&record);
                    next.marks.places[0] = place;
                }
                Ok(Some(record)) => {
                    // An empty batch first: its checkpoint must be there before any error row is.
                    if std::mem::take(&mut is_first) && !next.send(&self.from, &self.sender) {
                        return;
                    }
                    place.pass(&record);
                    next.marks.places.push(place);
                    next.records.push(&record);
                }
            }
            let would_wait = self.is_pipe && next.records.len() > 0 && self.records.is_drained();
            if (self.is_full(&next) || would_wait) && !next.send(&self.from, &self.sender) {
                return;
            }
        };
        next.marks.is_last = ended.is_ok();
        if let (true, Err(cause)) = (next.send(&self.from, &self.sender), ended) {
            let _ = self.sender.send(Err(cause));
        }
    }

    #[inline]
    fn is_full(&self, Gathered { records, marks }: &Gathered) -> bool {
        let batch_bytes = records.text_bytes() + self.from.decoder.row_bytes(records);
        records.len() >= self.batch_size
            || batch_bytes.max(records.field_bytes()) >= MAX_BYTES
            || marks.blanks.len() >= BATCH_SIZE
    }
}

/// A batch before it is decoded.
struct Gathered {
    records: HeldRecords,
    marks: Marks,
}

impl Gathered {
    /// Starts decoding it, and leaves the next, empty one in its place. Returns whether to go on.
    fn send(&mut self, from: &Arc<Provenance>, to: &SyncSender<io::Result<Chunk>>) -> bool {
        let mut places = Vec::with_capacity(self.marks.places.len());
        places.extend(self.marks.places.last());
        let marks = Marks { places, ..Marks::default() };
        let next = Gathered { records: self.records.successor(), marks };
        let Gathered { records, marks } = std::mem::replace(self, next);
        // Allocated here, as a short-lived thread's memory would be mapped afresh for each batch.
        let mut batch = Batch::with_room(Arc::clone(from), &records);
        let thread = thread::Builder::new().name("remand-decode".into());
        let decoding = thread.spawn(move || {
            records.iter().for_each(|record| batch.push_split(&record));
            batch
        });
        let started = decoding.is_ok();
        to.send(decoding.map(|decoding| Chunk { decoding, marks })).is_ok() && started
    }
}
