//! The contract of a source.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use remand::Engine;

use super::batch::{Batch, Disposition, Provenance};
use super::counts::Counts;
use super::followup::Followup;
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
    fn next_batch(&mut self) -> Result<Next>;

    /// Finishes what [`committed`](Progress::committed) began, and gives back what was not reached.
    fn close(self: Box<Self>) -> Result<()> {
        Ok(())
    }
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

    /// Connects, or gives `None` if the engine shuts down first. Batches are to be made `from` this.
    fn open(
        &self,
        section: &Section,
        engine: &Engine,
        from: Arc<Provenance>,
    ) -> Result<Option<Box<dyn Source>>>;

    fn archive(&self, section: &Section) -> Result<Box<dyn Archive>>;
}

/// A stream's past messages, for a replay whose row does not hold the whole record. It changes
/// nothing on the broker, and fails if the broker falls silent.
pub(crate) trait Archive {
    /// The message at `position`, or `None` if the broker no longer has it. A stream that was made
    /// anew has other messages under the old numbers.
    fn message(&mut self, position: u64) -> Result<Option<Vec<u8>>>;
}
