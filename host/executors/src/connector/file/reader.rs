//! A file as a source. One thread splits it, others decode a batch each, and the loop takes the
//! batches in order.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use remand::{Engine, EscalationKind, Mark};

use super::checkpoint::{Checkpoint, Load, Place};
use super::options::Watcher;
use super::resume::Start;
use crate::batch::{Batch, MAX_BYTES, Provenance};
use crate::deliver::{Counts, Part, Source, check_shutdown};
use crate::error::{Error, Result};
use crate::input_file::{Content, InputFile};
use crate::pipeline::Pipeline;
use crate::read::{HeldRecords, Opened, Records};
use crate::saved;
use crate::set::Set;

pub(crate) const BATCH_SIZE: usize = 25_000;
/// A pipe's records are sent on as they come, in small batches that the loop joins.
const PIPED_BATCHES_AHEAD: usize = 16;
const CHECK_SHUTDOWN: Duration = Duration::from_millis(50);

pub(super) struct FileSource<'a> {
    engine: &'a Engine,
    watcher: &'a mut dyn Watcher,
    file: InputFile,
    table: &'a str,
    key: String,
    content: Content,
    batch_size: usize,
    chunks: Receiver<io::Result<Chunk>>,
    /// About the batch under way.
    marks: Marks,
    mark: Mark,
    load: Load,
    /// What `load` becomes if the last checkpoint commits.
    proposed: Load,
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
        pipeline: &'a Pipeline,
        OpenFile { file, content, records, from }: OpenFile,
        start: Start,
        watcher: &'a mut dyn Watcher,
    ) -> Result<FileSource<'a>> {
        let (batch_size, is_pipe) =
            (pipeline.settings.batch_size.unwrap_or(BATCH_SIZE), file.size.is_none());
        let (sender, chunks) = mpsc::sync_channel(if is_pipe { PIPED_BATCHES_AHEAD } else { 1 });
        let reader = Reader { records, from, first_line: start.line, batch_size, is_pipe, sender };
        spawn(&file, move || reader.run())?;
        let mark = engine.sync()?;
        Ok(FileSource {
            table: &pipeline.table,
            key: Checkpoint::key(&pipeline.table, &file.name),
            content,
            marks: Marks::default(),
            load: Load { began: start.load.began.or(Some(mark)), ..start.load },
            proposed: Load::default(),
            mark,
            failure: None,
            engine,
            watcher,
            file,
            batch_size,
            chunks,
        })
    }

    pub(super) fn load(&self) -> &Load {
        &self.load
    }
}

/// A file whose header fits the config.
pub(super) struct OpenFile {
    pub(super) file: InputFile,
    content: Content,
    records: Records,
    pub(super) from: Arc<Provenance>,
}

impl OpenFile {
    pub(super) fn new(
        engine: &Engine,
        pipeline: &Pipeline,
        (file, content): (InputFile, Content),
        load: &Load,
        watcher: &mut dyn Watcher,
    ) -> Result<OpenFile> {
        // A pipe waits for its first lines and a checksum for the last, and a signal must not.
        let (sender, opened) = mpsc::channel();
        let (same_file, settings) = (file.clone(), Arc::clone(&pipeline.settings));
        let open = move || same_file.verify(&settings).and_then(|()| same_file.open(&settings));
        spawn(&file, move || _ = sender.send(open()))?;
        let Opened { records, layout, notes } = receive(engine, &opened, &file)??;
        notes.iter().for_each(|note| watcher.note(&format!("{}: found {note}", file.name)));
        let reading = Some(saved::reading(&pipeline.store(), &layout, &load.id)?);
        let decoder = pipeline.decoder(layout).map_err(Error::Mismatch)?;
        let from = Provenance { decoder, source: file.name.clone(), is_stream: false, reading };
        Ok(OpenFile { file, content, records, from: Arc::new(from) })
    }
}

fn spawn(file: &InputFile, read: impl FnOnce() + Send + 'static) -> Result<()> {
    let thread = thread::Builder::new().name("remand-read".into());
    thread.spawn(read).map(drop).map_err(|cause| file.unreadable(no_thread(cause)))
}

fn no_thread(cause: io::Error) -> io::Error {
    io::Error::other(format!(
        "no thread could be started to read it ({cause}); raise `ulimit -v` or `-u`"
    ))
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
        batch.is_only_copy = self.file.size.is_none();
        (self.marks, self.mark) = (marks, self.engine.sync()?);
        Ok(Some(batch))
    }

    fn checkpoint(&mut self, part: &Part<'_>) -> Result<String> {
        let next = part.batch.items.get(part.records.end);
        let place = self.marks.places[part.records.end];
        let escalation = part.stop.and_then(Error::escalation);
        let over_budget = escalation.filter(|it| it.kind() == EscalationKind::OverBudget);
        let mut checkpoint = Checkpoint {
            content: self.content.hash.clone(),
            ends_line: self.content.ends_line,
            place: Place { line: next.map_or(place.line, |next| next.position), ..place },
            load: self.load.clone(),
            finished: self.marks.is_last && next.is_none(),
            over_budget: over_budget.map(|escalation| escalation.reason().to_owned()),
            mark: self.mark,
            synced: Some(self.engine.sync()?),
            followup: part.followup.clone(),
        };
        checkpoint.load.add(part);
        let json = serde_json::to_string(&checkpoint);
        self.proposed = checkpoint.load;
        json.map_err(|cause| Error::environment(&self.file.name, cause))
    }

    fn take_page(&mut self) -> Option<(String, String)> {
        let recorded = self.load.recorded.as_mut()?;
        let page = recorded.lines.as_page()?;
        let key = Checkpoint::page_key(self.table, &self.file.name, recorded.pages);
        (recorded.pages, recorded.lines) = (recorded.pages + 1, Set::default());
        Some((key, page))
    }

    fn committed(&mut self, batch: &Batch, part: Range<usize>, counts: &mut Counts) -> Result<()> {
        self.load = std::mem::take(&mut self.proposed);
        let stop = batch.items.get(part.end).map_or(u64::MAX, |next| next.position);
        let blanks = self.marks.blanks.partition_point(|line| *line < stop);
        counts.blank += self.marks.blanks.drain(..blanks).len() as u64;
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
        to.send(decoding.map(|decoding| Chunk { decoding, marks }).map_err(no_thread)).is_ok()
            && started
    }
}
