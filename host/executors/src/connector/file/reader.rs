//! The threads ahead of the loop. One splits a file, and others decode a chunk each.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::thread::{self, JoinHandle};

use remand_formats::{Batch, Decoder, HeldRecords, Records, Settings};

use super::checkpoint::Place;
use crate::delivery::MAX_BYTES;

pub(crate) const BATCH_SIZE: usize = 25_000;

pub(super) struct Chunk {
    pub(super) decoding: Decoding,
    pub(super) marks: Marks,
}

pub(super) enum Decoding {
    Done(Box<Batch>),
    OnThread(JoinHandle<Batch>),
}

impl Decoding {
    /// `None` if its thread has died.
    pub(super) fn finish(self) -> Option<Batch> {
        match self {
            Decoding::Done(batch) => Some(*batch),
            Decoding::OnThread(thread) => thread.join().ok(),
        }
    }
}

/// Where a chunk lies in its file.
#[derive(Default)]
pub(super) struct Marks {
    /// The place before each record, and after the last.
    pub(super) places: Vec<Place>,
    /// The lines of the blank rows.
    pub(super) blanks: Vec<u64>,
    pub(super) is_last: bool,
    /// Whether the file ends within a line.
    pub(super) has_open_end: bool,
}

impl Marks {
    /// The line on which each record starts.
    pub(super) fn lines(&self) -> impl Iterator<Item = u64> {
        self.places[1..].iter().map(|after| after.line - 1)
    }

    pub(super) fn append(&mut self, later: Marks) {
        self.places.extend(&later.places[1..]);
        self.blanks.extend(later.blanks);
        (self.is_last, self.has_open_end) = (later.is_last, later.has_open_end);
    }
}

pub(super) struct Reader {
    pub(super) decoder: Arc<Decoder>,
    pub(super) format: Arc<Settings>,
    pub(super) batch_size: usize,
    pub(super) is_pipe: bool,
    pub(super) sender: SyncSender<io::Result<Chunk>>,
}

impl Reader {
    /// Ends with the input, or when the loop has gone.
    pub(super) fn run(self, mut records: Records, first_line: u64) {
        let (mut place, mut held, mut is_first) = (Place::default(), HeldRecords::default(), true);
        let mut marks = Marks { places: vec![place], ..Marks::default() };
        let ended = loop {
            match records.read() {
                Ok(None) => break Ok(()),
                Err(cause) => break Err(cause),
                Ok(Some(record)) if self.format.skip_blank_rows && record.is_blank() => {
                    marks.blanks.extend((record.line >= first_line).then_some(record.line));
                }
                Ok(Some(record)) if record.line < first_line => {
                    place.pass(&record);
                    marks.places[0] = place;
                }
                Ok(Some(record)) => {
                    // An empty batch first: its checkpoint must be there before any error row is.
                    if std::mem::take(&mut is_first) && !self.send(&mut held, &mut marks) {
                        return;
                    }
                    place.pass(&record);
                    marks.places.push(place);
                    held.push(&record);
                }
            }
            let is_due = held.count() >= self.batch_size
                || held.bytes(self.format.columns.len()) >= MAX_BYTES
                || marks.blanks.len() >= BATCH_SIZE
                || (self.is_pipe && held.count() > 0 && records.is_drained());
            if is_due && !self.send(&mut held, &mut marks) {
                return;
            }
        };
        (marks.is_last, marks.has_open_end) = (ended.is_ok(), !records.ends_line());
        if let (true, Err(cause)) = (self.send(&mut held, &mut marks), ended) {
            let _ = self.sender.send(Err(cause));
        }
    }

    /// Starts decoding a chunk, and leaves the next, empty one in its place. Returns whether to go on.
    fn send(&self, held: &mut HeldRecords, marks: &mut Marks) -> bool {
        let mut places = Vec::with_capacity(marks.places.len());
        places.extend(marks.places.last());
        let marks = std::mem::replace(marks, Marks { places, ..Marks::default() });
        let held = std::mem::replace(held, held.successor());
        // After the last chunk, this thread has nothing else to do.
        let is_worth_a_thread = held.count() > 0 && !marks.is_last;
        let decode = Batch::decoding(Arc::clone(&self.decoder), held);
        let decoding = match is_worth_a_thread {
            true => spawn("remand-decode", decode).map(Decoding::OnThread),
            false => Ok(Decoding::Done(Box::new(decode()))),
        };
        let started = decoding.is_ok();
        self.sender.send(decoding.map(|decoding| Chunk { decoding, marks })).is_ok() && started
    }
}

pub(super) fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    thread::Builder::new().name(name.into()).spawn(work).map_err(|cause| {
        let advice = "raise `ulimit -v` or `-u`";
        io::Error::other(format!("no thread could be started to read it ({cause}); {advice}"))
    })
}
