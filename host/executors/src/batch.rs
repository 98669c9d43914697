//! The records that commit together, decoded ahead of the loop.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use remand::{Class, Edit, Failure, Origin, RowId, Size};

use crate::decode::{Decoder, Rejection, Rejections, borrowed};
use crate::read::{Flaw, HeldRecords, Record};
use crate::saved::READING;

/// A batch ends here even if it is short of its number of records.
pub(crate) const MAX_BYTES: usize = 8 << 20;

/// What all records of a batch share.
#[derive(Debug)]
pub(crate) struct Provenance {
    pub(crate) decoder: Decoder,
    /// The file or stream.
    pub(crate) source: String,
    pub(crate) is_stream: bool,
    pub(crate) reading: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Batch {
    pub(crate) from: Arc<Provenance>,
    pub(crate) items: Vec<Item>,
    /// In a replay, each record's row.
    pub(crate) replayed: Vec<RowId>,
    /// Whether its source cannot give a record again.
    pub(crate) is_only_copy: bool,
    /// All that policies have changed in each record.
    edits: BTreeMap<usize, Vec<Edit>>,
    originals: Vec<u8>,
    rows: Vec<u8>,
    rejections: Rejections,
    scratch: String,
}

#[derive(Debug)]
pub(crate) struct Item {
    /// The line or sequence number.
    pub(crate) position: u64,
    pub(crate) state: State,
    original: Range<usize>,
    /// The true length and hash, where `original` is only the start.
    oversized: Option<Box<(u64, [u8; 32])>>,
}

#[derive(Debug)]
pub(crate) enum State {
    /// Encoded for the sink, at this place in the batch's rows.
    Ready(Range<usize>),
    /// Waiting for its policy, at this place in the batch's rejections.
    Rejected(usize),
    Recorded(RowId),
    Dropped,
    /// Left out by its source, and not counted.
    Passed,
}

/// What like failures are counted under. It holds nothing of the record.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Cause {
    pub(crate) code: &'static str,
    /// The index of the first column at fault.
    pub(crate) column: Option<usize>,
}

impl Batch {
    pub(crate) fn new(from: Arc<Provenance>) -> Batch {
        Batch {
            is_only_copy: from.is_stream,
            replayed: Vec::new(),
            edits: BTreeMap::new(),
            from,
            items: Vec::new(),
            originals: Vec::new(),
            rows: Vec::new(),
            rejections: Rejections::default(),
            scratch: String::new(),
        }
    }

    /// An empty batch with room for `records`.
    pub(crate) fn with_room(from: Arc<Provenance>, records: &HeldRecords) -> Batch {
        Batch {
            items: Vec::with_capacity(records.len()),
            originals: Vec::with_capacity(records.text_bytes()),
            rows: Vec::with_capacity(from.decoder.row_bytes(records)),
            ..Batch::new(from)
        }
    }

    pub(crate) fn is_full(&self, max_records: usize) -> bool {
        self.items.len() >= max_records || self.originals.len() + self.rows.len() >= MAX_BYTES
    }

    /// Adds a record that the splitter has cut.
    #[inline]
    pub(crate) fn push_split(&mut self, record: &Record<'_>) {
        let start = self.rows.len();
        let decoded = match record.flaw {
            None => self.from.decoder.decode_split(
                record.bytes,
                record.fields,
                &mut self.scratch,
                &mut self.rows,
            ),
            Some(Flaw::Malformed(why)) => Err(Rejection::new("parse.syntax", why)),
            Some(Flaw::TooLarge { len, .. }) => Err(self.too_large(len)),
        };
        let oversized = match record.flaw {
            Some(Flaw::TooLarge { len, sha256 }) => Some(Box::new((len, sha256))),
            _ => None,
        };
        let state = self.state(start, decoded);
        self.add(record.bytes, record.line, state, oversized);
    }

    /// Adds a record that came by itself.
    pub(crate) fn push_whole(&mut self, record: &[u8], position: u64) {
        let (start, len) = (self.rows.len(), record.len() as u64);
        let decoded = match len <= self.from.decoder.settings.max_record.bytes() {
            true => self.from.decoder.decode(record, &[], &mut self.rows),
            false => Err(self.too_large(len)),
        };
        let state = self.state(start, decoded);
        self.add(record, position, state, None);
    }

    /// Moves the records of a later batch to the end of this one.
    pub(crate) fn absorb(&mut self, later: Batch) {
        let shift = |range: Range<usize>, by: usize| range.start + by..range.end + by;
        self.items.extend(later.items.into_iter().map(|item| Item {
            original: shift(item.original, self.originals.len()),
            state: match item.state {
                State::Ready(row) => State::Ready(shift(row, self.rows.len())),
                State::Rejected(at) => {
                    let (code, message, columns) = later.rejections.get(at);
                    State::Rejected(self.rejections.push(code, message, columns))
                }
                other => other,
            },
            ..item
        }));
        self.originals.extend_from_slice(&later.originals);
        self.rows.extend_from_slice(&later.rows);
    }

    /// Decodes a record afresh, after its earlier edits and these.
    pub(crate) fn decode_again(&mut self, index: usize, more: &[Edit]) {
        let edits = self.edits.entry(index).or_default();
        edits.retain(|old| more.iter().all(|new| new.field() != old.field()));
        edits.extend_from_slice(more);
        let (item, start) = (&self.items[index], self.rows.len());
        let len = item.oversized.as_ref().map_or(item.original.len() as u64, |whole| whole.0);
        let decoded = match len <= self.from.decoder.settings.max_record.bytes() {
            true => self.from.decoder.decode(
                &self.originals[item.original.clone()],
                edits,
                &mut self.rows,
            ),
            false => Err(self.too_large(len)),
        };
        self.items[index].state = self.state(start, decoded);
    }

    /// The rows of these records, joined. They are copied into `joined` only if they are not neighbours.
    pub(crate) fn rows<'a>(&'a self, indexes: &[usize], joined: &'a mut Vec<u8>) -> &'a [u8] {
        joined.clear();
        let mut run = 0..0;
        for index in indexes {
            let State::Ready(row) = &self.items[*index].state else { continue };
            if row.start != run.end {
                joined.extend_from_slice(&self.rows[run]);
                run = row.start..row.start;
            }
            run.end = row.end;
        }
        if joined.is_empty() {
            return &self.rows[run];
        }
        joined.extend_from_slice(&self.rows[run]);
        joined
    }

    pub(crate) fn is_ready(&self, index: usize) -> bool {
        matches!(self.items[index].state, State::Ready(_))
    }

    /// Those of these records that are ready after edits.
    pub(crate) fn repaired(&self, part: Range<usize>) -> impl Iterator<Item = usize> {
        let edited = self.edits.range(part).filter(|(_, edits)| !edits.is_empty());
        edited.map(|(index, _)| *index).filter(|index| self.is_ready(*index))
    }

    /// A record's values in these columns, if it has them all.
    pub(crate) fn key(&self, index: usize, columns: &[String]) -> Option<Vec<String>> {
        let edits = self.edits.get(&index).map_or(&[][..], Vec::as_slice);
        let is_whole = self.items[index].oversized.is_none();
        is_whole.then(|| self.from.decoder.key(self.original(index), edits, columns))?
    }

    /// The row that a record is replayed from.
    pub(crate) fn row(&self, index: usize) -> Option<RowId> {
        self.replayed.get(index).copied()
    }

    pub(crate) fn original(&self, index: usize) -> &[u8] {
        &self.originals[self.items[index].original.clone()]
    }

    pub(crate) fn origin(&self, index: usize) -> Option<Origin<'_>> {
        let origin = if self.from.is_stream { Origin::sequence } else { Origin::line };
        Some(origin(&self.from.source, self.items.get(index)?.position))
    }

    /// Adds a record's bytes, origin and bad columns to a failure.
    pub(crate) fn describe<'a>(
        &'a self,
        index: usize,
        failure: Failure<'a>,
        columns: impl Iterator<Item = (usize, &'a str)>,
    ) -> Failure<'a> {
        let mut failure = match self.items[index].oversized.as_deref() {
            Some((len, sha256)) => {
                failure.payload_prefix(self.original(index), *len, Some(*sha256))
            }
            None => failure.payload(self.original(index)),
        };
        if self.is_only_copy {
            failure = failure.only_copy();
        }
        for (column, value) in columns {
            failure = failure.column(&self.from.decoder.settings.columns[column].name, value);
        }
        if let Some(reading) = &self.from.reading {
            failure = failure.attribute(READING, reading);
        }
        self.origin(index).into_iter().fold(failure, Failure::origin)
    }

    /// The failure of a record that is [`State::Rejected`].
    pub(crate) fn rejection(&self, index: usize) -> Option<(Failure<'_>, Cause)> {
        let State::Rejected(at) = self.items[index].state else { return None };
        let (code, message, columns) = self.rejections.get(at);
        let mut columns = columns.peekable();
        let cause = Cause { code, column: columns.peek().map(|(column, _)| *column) };
        let failure = Failure::new(Class::Data, code, message).stage("parse");
        Some((self.describe(index, failure, columns), cause))
    }

    #[inline]
    fn state(&mut self, row_start: usize, decoded: Result<(), Rejection>) -> State {
        match decoded {
            Ok(()) => State::Ready(row_start..self.rows.len()),
            Err(Rejection { code, message, columns }) => {
                State::Rejected(self.rejections.push(code, &message, borrowed(&columns)))
            }
        }
    }

    #[inline]
    fn add(
        &mut self,
        record: &[u8],
        position: u64,
        state: State,
        oversized: Option<Box<(u64, [u8; 32])>>,
    ) {
        let start = self.originals.len();
        self.originals.extend_from_slice(record);
        self.items.push(Item { position, state, original: start..self.originals.len(), oversized });
    }

    fn too_large(&self, len: u64) -> Rejection {
        let (len, max) = (Size::from(len), self.from.decoder.settings.max_record);
        Rejection::new(
            "parse.too_large",
            format!("the record takes {len}, and max_record is {max}"),
        )
    }
}
