//! What an operator needs to go on from a barrier.

use serde::{Deserialize, Serialize};

use super::share::SavedShare;
use crate::error::{Error, Result};
use crate::mark::Mark;
use crate::saved::Kind;
use crate::store::Writer;

/// An [`Operator`](crate::Operator) as it stood at a barrier: its counts, what it has spent of the
/// budget, and how far its rows went. It holds nothing of any record.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Checkpoint(pub(super) Contents);

/// The format of a saved checkpoint.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Contents {
    pub(super) table: String,
    pub(super) operator: String,
    pub(super) share: SavedShare,
    /// The id of the last row that went to the embedder.
    pub(super) last_handed: u128,
    pub(super) place: Option<Place>,
}

/// Where the rows are, in an engine with a store.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Place {
    pub(super) writer: String,
    /// Tells this writer from one of the same name on another disk.
    pub(super) identity: u128,
    pub(super) last_id: u128,
}

impl Checkpoint {
    /// Wait for this with [`Engine::sync_to`](crate::Engine::sync_to) before the epoch commits.
    pub fn mark(&self) -> Mark {
        Mark::at(self.0.place.as_ref().map_or(0, |place| place.last_id))
    }

    /// The same counts and budget, for an operator that moves to another writer. Its rows stay with
    /// the old one. If it stored any after the barrier, it will now make them a second time.
    #[must_use]
    pub fn without_mark(self) -> Checkpoint {
        Checkpoint(Contents { place: None, ..self.0 })
    }

    /// For saving with the epoch's state.
    pub fn to_bytes(&self) -> Vec<u8> {
        Kind::Checkpoint.save(&self.0)
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave, on any node and in any later release.
    pub fn from_bytes(bytes: &[u8]) -> Result<Checkpoint> {
        Kind::Checkpoint.restore(bytes).map(Checkpoint)
    }
}

impl Place {
    /// Returns the writer, if it has all the rows up to here.
    pub(super) fn find_in<'a>(&self, writer: Option<&'a Writer>) -> Result<&'a Writer> {
        let found = match writer {
            None => "this engine has no store".to_owned(),
            Some(writer) if writer.identity()? == self.identity => {
                if writer.knows(self.last_id)? {
                    return Ok(writer);
                }
                "its store ends before the checkpoint: it is an older backup, or the checkpoint was \
                 saved before its mark was durable"
                    .to_owned()
            }
            Some(writer) if writer.name() == self.writer => {
                "this writer of that name is on another disk, or on one that was emptied".to_owned()
            }
            Some(writer) => format!("this is writer `{}`", writer.name()),
        };
        Err(Error::mismatch(format!(
            "the checkpoint's error rows are with writer `{}`, and {found}; resume where they are, \
             or go on without them through `Checkpoint::without_mark`",
            self.writer
        )))
    }
}
