//! A file as a source: its batches in order, and the checkpoint of each commit.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use remand::{Engine, EscalationKind, Mark, Table};
use remand_formats::{Opened, Records};

use super::checkpoint::{Attempt, Checkpoint, Load, Place};
use super::input::{Content, InputFile};
use super::options::Watcher;
use super::reader::{BATCH_SIZE, Chunk, Marks, Reader, spawn};
use super::resume::Start;
use crate::delivery::{
    Batch, Counts, Job, MAX_BYTES, Next, Part, Progress, Provenance, Set, Source, TakeUpDue,
    check_shutdown,
};
use crate::error::{Error, Result};
use crate::feed::Feed;

/// A pipe's records are sent on as they come, in small chunks that are joined here.
const PIPED_CHUNKS_AHEAD: usize = 16;
const CHECK_SHUTDOWN: Duration = Duration::from_millis(50);

type Decoded = (remand_formats::Batch, Marks);

/// A file whose header fits the config.
pub(super) struct OpenFile {
    pub(super) file: InputFile,
    pub(super) content: Content,
    records: Records,
    pub(super) from: Arc<Provenance>,
    pub(super) second_header: Option<u64>,
}

impl OpenFile {
    pub(super) fn new(
        job: &mut Job<'_>,
        file: InputFile,
        content: Content,
        load: &Load,
        watcher: &mut dyn Watcher,
        due: TakeUpDue<'_>,
    ) -> Result<OpenFile> {
        // A pipe waits for its first lines and a checksum for the last, and a signal must not.
        let (sender, opened) = mpsc::channel();
        let (same_file, format) = (file.clone(), Arc::clone(&job.section.format));
        let open = move || same_file.verify(&format).and_then(|()| same_file.open(&format));
        spawn("remand-read", move || _ = sender.send(open())).map_err(|it| file.unreadable(it))?;
        let Opened { records, layout, notes, second_header } = loop {
            match receive(job.engine, &opened, &file)? {
                Some(opened) => break opened?,
                None if file.size.is_none() => due(job, None)?,
                None => {}
            }
        };
        notes.iter().for_each(|note| watcher.note(&format!("{}: found {note}", file.name)));
        let reading = Some(job.layouts.save(&job.errors, &layout, &load.id)?);
        let decoder = job.section.decoder(layout, &file.name, Some(&load.id))?;
        let from = Provenance {
            decoder,
            source: file.name.clone(),
            is_stream: false,
            reading,
            group: None,
            tenure: None,
        };
        Ok(OpenFile { file, content, records, from: Arc::new(from), second_header })
    }
}

pub(super) struct FileSource<'a> {
    engine: &'a Engine,
    watcher: &'a mut dyn Watcher,
    file: InputFile,
    from: Arc<Provenance>,
    table: Table,
    feed: &'a Feed,
    key: String,
    content: Content,
    batch_size: usize,
    chunks: Receiver<io::Result<Chunk>>,
    /// A chunk that was taken before its turn.
    ahead: Option<Decoded>,
    /// About the batch under way.
    marks: Marks,
    mark: Mark,
    pub(super) load: Load,
    /// What `load` becomes if the last checkpoint commits.
    proposed: Load,
    /// The checkpoint that holds until an all-or-nothing file commits.
    standing: Option<Checkpoint>,
    /// The rows that its commit takes the place of.
    pub(super) superseded: Set,
    failure: Option<io::Error>,
    has_committed: bool,
    /// Whether the last record so far could not be split or parsed.
    ends_malformed: bool,
}

impl<'a> FileSource<'a> {
    pub(super) fn start(
        &Job { engine, section, ref table, .. }: &Job<'a>,
        OpenFile { file, content, records, from, .. }: OpenFile,
        start: Start,
        superseded: Set,
        watcher: &'a mut dyn Watcher,
    ) -> Result<FileSource<'a>> {
        let (batch_size, is_pipe) = (section.batch_size.unwrap_or(BATCH_SIZE), file.size.is_none());
        let (sender, chunks) = mpsc::sync_channel(if is_pipe { PIPED_CHUNKS_AHEAD } else { 1 });
        let (decoder, format) = (Arc::clone(&from.decoder), Arc::clone(&section.format));
        let reader = Reader { decoder, format, batch_size, is_pipe, sender };
        spawn("remand-read", move || reader.run(records, start.line))
            .map_err(|cause| file.unreadable(cause))?;
        let mark = engine.sync()?;
        Ok(FileSource {
            table: table.clone(),
            feed: &section.feed,
            has_committed: false,
            ends_malformed: false,
            key: Checkpoint::key(&section.table, &file.name),
            marks: Marks::default(),
            load: Load { began: start.load.began.or(Some(mark)), ..start.load },
            proposed: Load::default(),
            standing: start.standing,
            superseded,
            failure: None,
            ahead: None,
            content,
            mark,
            engine,
            watcher,
            file,
            from,
            batch_size,
            chunks,
        })
    }

    /// How many the file has, up to the end of the last batch.
    pub(super) fn records(&self) -> u64 {
        self.marks.places.last().map_or(0, |place| place.records)
    }

    fn begins_attempt(&self, part: &Part<'_>) -> bool {
        let is_file = self.file.size.is_some();
        self.feed.all_or_nothing && is_file && !self.has_committed && part.records.is_empty()
    }

    /// What is wrong with the file as a whole, once its last record is settled.
    pub(super) fn flaw(&self) -> Option<String> {
        let must_end_line =
            self.feed.final_line_break.unwrap_or(!self.from.decoder.layout().is_json());
        let cut_short = match (self.marks.has_open_end, self.ends_malformed, must_end_line) {
            (true, true, _) => Some("it is cut short within its last record"),
            (true, _, true) => Some(
                "it may be cut short, as it does not end with a line break (if its sender never \
                 writes one, set final_line_break = false)",
            ),
            _ => None,
        };
        let of_whole = || {
            let why = cut_short
                .map(str::to_owned)
                .or_else(|| Some(format!("it is {}", self.table.over_budget()?)))?;
            Some(format!("{why}; none of it is in the sink"))
        };
        self.feed.too_few(self.records()).or_else(|| self.feed.all_or_nothing.then(of_whole)?)
    }
}

/// Gives `None` if nothing has come within a moment.
fn receive<T>(engine: &Engine, from: &Receiver<T>, file: &InputFile) -> Result<Option<T>> {
    check_shutdown(engine)?;
    match from.recv_timeout(CHECK_SHUTDOWN) {
        Ok(value) => Ok(Some(value)),
        Err(RecvTimeoutError::Timeout) => Ok(None),
        Err(RecvTimeoutError::Disconnected) => Err(died(file)),
    }
}

fn died(file: &InputFile) -> Error {
    Error::environment(&file.name, "its reader died")
}

impl FileSource<'_> {
    /// `None` if none has come within a moment. Those of a pipe are joined as far as they have come.
    fn next_chunk(&mut self) -> Result<Option<Decoded>> {
        let next = match self.failure.take() {
            Some(cause) => Some(Err(cause)),
            None => receive(self.engine, &self.chunks, &self.file)?,
        };
        let Some(next) = next else { return Ok(None) };
        let Chunk { decoding, mut marks } = next.map_err(|cause| self.file.unreadable(cause))?;
        let mut records = decoding.finish().ok_or_else(|| died(&self.file))?;
        let is_pipe = self.file.size.is_none();
        while is_pipe && marks.places.len() <= self.batch_size && records.bytes() < MAX_BYTES {
            match self.chunks.try_recv() {
                Ok(Ok(later)) => {
                    records.append(later.decoding.finish().ok_or_else(|| died(&self.file))?);
                    marks.append(later.marks);
                }
                Ok(Err(cause)) => self.failure = Some(cause),
                Err(_) => break,
            }
        }
        Ok(Some((records, marks)))
    }

    /// A load opens with a checkpoint of no records, so that no error row is older than its first
    /// checkpoint. If the next chunk is sure to make no such row, one commit does for both.
    fn join_opening(&mut self, job: &Job<'_>, (records, marks): &mut Decoded) -> Result<()> {
        let is_opening = !self.has_committed && marks.places.len() == 1 && !marks.is_last;
        let is_plain_file = self.file.size.is_some() && !self.feed.all_or_nothing;
        if is_opening && is_plain_file && job.writes_every_decoded_record() {
            self.ahead = self.next_chunk()?;
            if let Some((later, its_marks)) = self.ahead.take_if(|(it, _)| !it.has_rejections()) {
                *records = later;
                marks.append(its_marks);
            }
        }
        Ok(())
    }
}

impl Source for FileSource<'_> {
    fn next_batch(&mut self, job: &mut Job<'_>) -> Result<Next> {
        if self.marks.is_last {
            return Ok(Next::End);
        }
        let next = self.ahead.take().map_or_else(|| self.next_chunk(), |it| Ok(Some(it)))?;
        let Some(mut next) = next else { return Ok(Next::Idle) };
        self.join_opening(job, &mut next)?;
        let ((records, marks), is_pipe) = (next, self.file.size.is_none());
        check_shutdown(self.engine)?;
        if let Some(last) = marks.places.len().checked_sub(2) {
            let is_malformed =
                |code| ["parse.syntax", "parse.columns", "parse.encoding"].contains(&code);
            self.ends_malformed = records.rejection(last).is_some_and(|why| is_malformed(why.code));
        }
        let mut batch = Batch::of(&self.from, records, marks.lines());
        batch.is_only_copy = is_pipe;
        (self.marks, self.mark) = (marks, self.engine.sync()?);
        Ok(Next::Batch(batch.into()))
    }
}

impl Progress for FileSource<'_> {
    fn checkpoint_key(&self) -> &str {
        &self.key
    }

    fn checkpoint(&mut self, part: &Part<'_>) -> Result<String> {
        let next = part.batch.envelopes.get(part.records.end);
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
            attempt: None,
        };
        checkpoint.load.add(part);
        if checkpoint.finished {
            checkpoint.followup.superseded = self.superseded.clone();
        }
        let json = match self.begins_attempt(part) && !checkpoint.finished {
            true => {
                let (content, line) = (self.content.hash.clone(), checkpoint.place.line);
                let attempt = Some(Attempt { content, mark: self.mark, line });
                let standing = self.standing.as_ref().unwrap_or(&checkpoint).clone();
                Checkpoint { attempt, ..standing }.to_json(&self.file.name)
            }
            false => checkpoint.to_json(&self.file.name),
        };
        self.proposed = checkpoint.load;
        json
    }

    /// The first checkpoint, of no records, commits at once: by it the next run takes back the rows.
    fn holds_back(&self, part: &Part<'_>) -> bool {
        let is_last = self.marks.is_last && part.records.end == part.batch.len();
        let is_first = !self.has_committed && part.records.is_empty();
        self.feed.all_or_nothing && if is_last { self.flaw().is_some() } else { !is_first }
    }

    fn take_page(&mut self) -> Option<(String, String)> {
        let recorded = self.load.recorded.as_mut().filter(|_| !self.feed.all_or_nothing)?;
        let page = recorded.lines.as_page()?;
        let key = Checkpoint::page_key(self.table.name(), &self.file.name, recorded.pages);
        (recorded.pages, recorded.lines) = (recorded.pages + 1, Set::default());
        Some((key, page))
    }

    fn committed(&mut self, part: &Part<'_>, counts: &mut Counts) -> Result<()> {
        (self.load, self.has_committed) = (std::mem::take(&mut self.proposed), true);
        let stop =
            part.batch.envelopes.get(part.records.end).map_or(u64::MAX, |next| next.position);
        let blanks = self.marks.blanks.partition_point(|line| *line < stop);
        counts.blank += self.marks.blanks.drain(..blanks).len() as u64;
        self.watcher.progress(self.file.bytes_read.load(Relaxed), counts);
        Ok(())
    }
}
