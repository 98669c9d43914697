//! What becomes of a file's open rows when a file is loaded under its name again. A replay would send
//! them beside the new records, but a row whose record is not read again is its only copy.

use std::collections::HashMap;

use remand::{ErrorTable, Filter, Row, RowId, Status};
use xxhash_rust::xxh3::xxh3_128;

use super::checkpoint::Load;
use crate::batch::Provenance;
use crate::deliver::key_hash;
use crate::error::Result;
use crate::finder::Finder;
use crate::input_file::InputFile;
use crate::pipeline::Pipeline;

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
    pub(super) pipeline: &'a Pipeline,
    pub(super) errors: &'a ErrorTable,
    pub(super) file: &'a InputFile,
    pub(super) load: &'a Load,
}

impl EarlierRows<'_> {
    /// Returns how many rows were dismissed, and how many stay open.
    pub(super) fn dismiss(&self, which: Superseded, from: &Provenance) -> Result<(u64, u64)> {
        let open = Filter::new().table(&self.pipeline.table).status(Status::Open);
        let rows = self.errors.rows(&open.source(&self.file.name).newest_first());
        let (mut superseded, mut by_hash, mut all) = (Vec::new(), HashMap::<_, Vec<_>>::new(), 0);
        let (mut finder, columns) = (Finder::new(self.pipeline), self.pipeline.versioned_key());
        for row in rows {
            let row: Row = row?;
            if !self.load.has_row(&row) {
                break;
            }
            all += 1;
            match which {
                Superseded::FromLine(line) if row.line >= Some(line) => superseded.push(row.id),
                Superseded::None | Superseded::FromLine(_) => {}
                Superseded::ByKey { keyless } => match finder.key(&row, &columns) {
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
        let dismissed = self.errors.dismiss(superseded, "its file was loaded again")?;
        Ok((dismissed, all - dismissed))
    }

    fn found_in_file(
        &self,
        mut by_hash: HashMap<u128, Vec<RowId>>,
        columns: &[String],
        from: &Provenance,
    ) -> Result<Vec<RowId>> {
        let (mut records, mut found) =
            (self.file.open(&self.pipeline.settings)?.records, Vec::new());
        while !by_hash.is_empty()
            && let Some(record) = records.next().map_err(|cause| self.file.unreadable(cause))?
        {
            let key = from.decoder.key(record.bytes, &[], columns);
            let hash = key.map_or_else(|| xxh3_128(record.bytes), |key| key_hash(&key));
            found.extend(by_hash.remove(&hash).unwrap_or_default());
        }
        Ok(found)
    }
}
