//! What becomes of a file's open and waiting rows when a file is loaded under its name again. A replay would send
//! them beside the new records, but a row whose record is not read again is its only copy.

use std::collections::HashMap;

use remand::{Filter, RowId, Status};
use xxhash_rust::xxh3::xxh3_128;

use super::checkpoint::Load;
use super::input::InputFile;
use crate::delivery::{Job, Provenance, Readback, Set, key_hash};
use crate::error::Result;

/// Which rows of the earlier load the new one takes the place of.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Superseded {
    None,
    FromLine(u64),
    /// In an upsert, those whose key or very record is in the file again. With `keyless`, also those
    /// whose key cannot be read, as it may be what was mended.
    ByKey {
        keyless: bool,
    },
}

pub(super) struct EarlierRows<'a> {
    pub(super) job: &'a Job<'a>,
    pub(super) file: &'a InputFile,
    pub(super) load: &'a Load,
}

impl EarlierRows<'_> {
    /// Returns the superseded rows, and how many others there are.
    pub(super) fn find(&self, which: Superseded, from: &Provenance) -> Result<(Set, usize)> {
        let Job { section, errors, .. } = self.job;
        let of_file = Filter::new().table(&section.table).source(&self.file.name).newest_first();
        let own = |status| {
            let rows = errors.rows(&of_file.clone().status(status));
            rows.take_while(|row| !row.as_ref().is_ok_and(|row| !self.load.has_row(row)))
        };
        let (mut superseded, mut by_hash, mut all) = (Vec::new(), HashMap::<_, Vec<_>>::new(), 0);
        let (mut readback, columns) = (Readback::new(section, errors), section.versioned_key());
        for row in own(Status::Open).chain(own(Status::Waiting)) {
            let row = row?;
            all += 1;
            match which {
                Superseded::FromLine(line) if row.line >= Some(line) => superseded.push(row.id),
                Superseded::None | Superseded::FromLine(_) => {}
                Superseded::ByKey { keyless } => match readback.key(&row, &columns) {
                    Some((_, key)) => by_hash.entry(key_hash(&key)).or_default().push(row.id),
                    None if keyless => superseded.push(row.id),
                    None => {
                        if let Some(record) = row.whole_payload() {
                            by_hash.entry(xxh3_128(record)).or_default().push(row.id);
                        }
                    }
                },
            }
        }
        superseded.extend(self.found_in_file(by_hash, &columns, from)?);
        let others = all - superseded.len();
        Ok((superseded.into_iter().collect(), others))
    }

    fn found_in_file(
        &self,
        mut by_hash: HashMap<u128, Vec<RowId>>,
        columns: &[usize],
        from: &Provenance,
    ) -> Result<Vec<RowId>> {
        let (mut records, mut found) =
            (self.file.open(&self.job.section.format)?.records, Vec::new());
        while !by_hash.is_empty()
            && let Some(record) = records.read().map_err(|cause| self.file.unreadable(cause))?
        {
            let key = from.decoder.key(record.bytes, columns);
            let hash = key.map_or_else(|| xxh3_128(record.bytes), |key| key_hash(&key));
            found.extend(by_hash.remove(&hash).unwrap_or_default());
        }
        Ok(found)
    }
}
