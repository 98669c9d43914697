//! The contract of a source.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::ops::Range;
use std::time::Duration;

use remand::{Row, RowId};
use remand_formats::Messages;

use super::batch::{Batch, Disposition, Provenance};
use super::counts::Counts;
use super::followup::Followup;
use super::framing::Framing;
use super::job::Job;
use super::sink::{Entry, SinkSettings};
use crate::error::{Error, Result};
use crate::section::Section;

/// Where new records come from.
///
/// The loop has one batch at a time, and commits it in parts, in order. A record that no part has
/// [`committed`](Progress::committed) must come again in the next run, if the source can give it
/// again. Its error rows are taken back when the job stops; after a kill, that falls to the source.
///
/// No error from a source goes to a policy: it stops the job. A source rides out its own outages.
pub(crate) trait Source: Progress {
    /// The next records, in the order of their positions. It may wait a moment for them, and may mark
    /// some as [`Disposition::Passed`].
    fn next_batch(&mut self, job: &mut Job<'_>) -> Result<Next>;

    /// Whether a stream has no more for now. Nothing has come for `quiet`.
    fn has_caught_up(&mut self, _quiet: Duration) -> bool {
        false
    }

    /// Who commits a due row. If it is the source, its next calls as a [`Progress`] are for the row.
    fn keeper_of(&mut self, _row: &Row) -> Keeper {
        Keeper::Store
    }

    /// Finishes what [`committed`](Progress::committed) began, and gives back what was not reached.
    fn close(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keeper {
    Store,
    Source,
    /// It may be another worker's by now.
    Unknown,
}

pub(crate) enum Next {
    Batch(Box<Batch>),
    /// There are none for now, and the loop has other work.
    Idle,
    End,
}

/// Turns dispositions into a record of how far a job has got: in the sink, at a broker, or both.
pub(crate) trait Progress {
    /// The name under which the sink keeps the checkpoint.
    fn checkpoint_key(&self) -> &str;

    /// The text that becomes durable together with the part's rows, or not at all. After a failed
    /// commit it is asked for again, perhaps for fewer records, so it must not count on the commit.
    fn checkpoint(&mut self, part: &Part<'_>) -> Result<String>;

    /// Whether the part is to stay in the open transaction, and commit with a later one or never.
    /// [`committed`](Self::committed) is called for it all the same.
    fn holds_back(&self, _part: &Part<'_>) -> bool {
        false
    }

    /// Whether the sink has a copy of each waiting record, which is the truth about it.
    fn has_custody(&self) -> bool {
        false
    }

    /// The entries that commit with the last checkpoint.
    fn entries(&mut self, _part: &Part<'_>) -> Result<Vec<Entry>> {
        Ok(Vec::new())
    }

    /// Someone else has committed under its key, and the batch is over. Returns whether the job goes
    /// on. If so, it falls to the source to take back the batch's error rows.
    fn overtaken(&mut self) -> bool {
        false
    }

    /// Takes out what has grown too large for its checkpoint. It is committed by itself, under the
    /// key that comes with it, before the next part.
    fn take_page(&mut self) -> Option<(String, String)> {
        None
    }

    /// The part of the last [`checkpoint`](Self::checkpoint) is in the sink and the error table for
    /// good. It is called once for each part, unless the process dies first.
    fn committed(&mut self, part: &Part<'_>, counts: &mut Counts) -> Result<()>;
}

/// Records of a batch that commit together, perhaps none. Their error rows are durable already.
pub(crate) struct Part<'a> {
    pub(crate) batch: &'a Batch,
    pub(crate) records: Range<usize>,
    /// What stops the job at the record after them.
    pub(crate) stop: Option<&'a Error>,
    pub(crate) followup: &'a Followup,
    /// The row of each record that waits.
    pub(crate) waiting: &'a BTreeMap<usize, RowId>,
}

impl Part<'_> {
    /// Each record's index, and what the commit makes of it: anything but not reached.
    pub(crate) fn dispositions(&self) -> impl Iterator<Item = (usize, Disposition)> {
        self.records.clone().map(|index| match self.batch.dispositions[index] {
            Disposition::NotReached => (index, Disposition::Written),
            settled => (index, settled),
        })
    }

    pub(crate) fn written(&self) -> impl Iterator<Item = usize> {
        self.dispositions().filter(|(_, it)| *it == Disposition::Written).map(|(index, _)| index)
    }
}

/// The `source` of a `[load]` section.
pub(crate) trait StreamSettings: Debug + Send + Sync {
    /// What error rows give as their `source`.
    fn name(&self) -> &str;

    fn messages(&self) -> Messages {
        Messages::Plain
    }

    /// The sink that it has by its nature, in place of the section's.
    fn own_sink(&self) -> Option<Box<dyn SinkSettings>> {
        None
    }

    fn framing(&self, _section: &Section) -> Result<Option<Box<dyn Framing>>> {
        Ok(None)
    }

    /// Verifies it as far as that changes nothing, and describes it.
    fn check(&self, _section: &Section) -> Result<Option<String>> {
        Ok(None)
    }

    /// The store's rows whose messages no checkpoint has passed, and that a worker will read again.
    fn uncommitted(&self, _job: &mut Job<'_>) -> Result<Vec<Row>> {
        Ok(Vec::new())
    }

    /// Connects, or gives `None` if the engine shuts down first. Batches are to be made `from` this.
    fn open(&self, job: &mut Job<'_>, from: Provenance) -> Result<Option<Box<dyn Source>>>;

    fn archive(&self, section: &Section) -> Result<Box<dyn Archive>>;
}

/// A stream's past messages, for a replay whose row does not hold the whole record. It changes
/// nothing on the broker, and fails if the broker falls silent.
pub(crate) trait Archive {
    /// The message at this place, or `None` if the broker no longer has it. A stream that was made
    /// anew has other messages under the old numbers.
    fn message(&mut self, partition: Option<u32>, position: u64) -> Result<Option<Archived>>;

    /// The payloads of about `count` of the newest messages, if it has so many.
    fn newest(&mut self, count: u64) -> Result<Vec<Vec<u8>>>;
}

/// A message's payload, and its other parts if it has any.
pub(crate) type Archived = (Vec<u8>, Option<remand::Envelope>);
