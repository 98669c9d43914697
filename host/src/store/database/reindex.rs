//! Adding causes to the digests that release 0.1.0 wrote, so that its rows are read only once for
//! that. No row changes, and that release passes over the addition.

use super::read::STEP;
use super::{DIGESTS, Database};
use crate::error::Result;
use crate::store::entry::encode;
use crate::store::{Digest, IdRange, Query};

impl Database {
    /// One step through the packs among `ids`. Returns the ids that are left.
    pub(in crate::store) fn index_causes(&mut self, ids: IdRange) -> Result<IdRange> {
        // Without the index, a count reads the rows.
        if self.has_all_causes || self.dir.store.check_room(STEP).is_err() || self.kv.has_failed() {
            return Ok(IdRange::EMPTY);
        }
        let (query, mut transaction) = (Query::default().within(ids), self.begin());
        let is_done = |digest: &Digest| digest.causes.is_some();
        let left = self.walk(&query, STEP, is_done, |key, digest| {
            if is_done(digest) {
                return Ok(false);
            }
            let digest = self.decoded(Digest::of(&self.pack(key)?))?;
            self.kv.remove(&mut transaction.batch, (DIGESTS, key))?;
            transaction.batch.insert((DIGESTS, key), &encode(&digest));
            transaction.rewritten.insert(key, digest);
            Ok(true)
        })?;
        if !transaction.rewritten.is_empty() {
            self.commit(transaction)?;
        }
        self.has_all_causes = left.is_empty();
        Ok(left)
    }
}
