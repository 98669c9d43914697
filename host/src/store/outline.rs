//! What a closed database holds, in a small file beside it.
//!
//! sled writes and syncs a whole segment as it opens, which a reader of many small writers cannot
//! afford. The outline is never synced, and counts only while the database is as it was closed.

use std::fs;

use serde::{Deserialize, Serialize};

use super::directory::WriterDir;
use super::witness::Witness;
use super::{Digest, Pack, Query};
use crate::WriterStatus;

const NAME: &str = "outline";

#[derive(Serialize, Deserialize)]
pub(super) struct Outline {
    pub(super) witness: Witness,
    pub(super) status: WriterStatus,
    pub(super) digest: Digest,
    /// All the rows, unless they are many, or some wait: what is said of those changes with the time.
    pub(super) rows: Option<Pack>,
}

impl Outline {
    pub(super) const MAX_ROW_BYTES: u64 = 128 << 10;

    /// Failing only makes readers open the database.
    pub(super) fn write(&self, dir: &WriterDir) {
        if let Ok(mut bytes) = rmp_serde::to_vec_named(self) {
            bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
            let _ = fs::write(dir.path.join(NAME), bytes);
        }
    }

    /// The outline of the database that `witness` has sealed.
    pub(super) fn read(dir: &WriterDir, witness: Witness) -> Option<Outline> {
        let bytes = fs::read(dir.path.join(NAME)).ok()?;
        let (body, checksum) = bytes.split_last_chunk()?;
        (crc32fast::hash(body).to_le_bytes() == *checksum).then_some(())?;
        let mut outline: Outline = rmp_serde::from_slice(body).ok()?;
        // The directory may have been given another name.
        outline.status.writer.clone_from(&dir.name);
        (outline.witness == witness).then_some(outline)
    }

    /// So that it keeps no row that is purged.
    pub(super) fn remove(dir: &WriterDir) {
        let _ = fs::remove_file(dir.path.join(NAME));
    }

    pub(super) fn count(&self, query: &Query) -> Option<Digest> {
        query.count(&self.digest).or_else(|| Digest::of(&self.page(query)?).ok())
    }

    /// All the matching rows, in the query's order.
    pub(super) fn page(&self, query: &Query) -> Option<Pack> {
        let mut page = Pack::default();
        if query.may_match(&self.digest) {
            let mut frames = self.rows.as_ref()?.frames().collect::<Result<Vec<_>, _>>().ok()?;
            if query.newest_first {
                frames.reverse();
            }
            for frame in frames {
                if query.matches(&frame).ok()? {
                    page.push(frame.id, frame.bytes);
                }
            }
        }
        Some(page)
    }
}
