//! Where each key was last deleted, kept in the sink with the delete.
//!
//! A deleted row leaves nothing by which to tell that a replayed record is older, and the worker that
//! deleted it may not be the one that has the record's row.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::SystemTime;

use remand_formats::shape;
use serde::{Deserialize, Serialize};

use super::batch::Batch;
use super::keys::key_hash;
use super::reading::load_of;
use super::sink::Entry;
use crate::section::Section;

/// A message's place among those of its key.
#[derive(Serialize, Deserialize)]
struct Moment {
    /// The topic, or one load of a file.
    input: String,
    partition: Option<u32>,
    position: u64,
    timestamp_ms: Option<i64>,
    /// When a job first read it.
    read: SystemTime,
}

impl Moment {
    fn of(batch: &Batch, index: usize) -> Moment {
        let envelope = &batch.envelopes[index];
        Moment {
            input: batch.from.reading.as_deref().map_or(&*batch.from.source, load_of).to_owned(),
            read: envelope.row.map_or_else(SystemTime::now, |row| row.time()),
            partition: envelope.partition(),
            position: envelope.position,
            timestamp_ms: envelope.parts().and_then(|parts| parts.timestamp_ms),
        }
    }
}

/// The name of the entry for a record's key, if the table has any.
pub(crate) fn name(section: &Section, batch: &Batch, index: usize) -> Option<String> {
    let upsert = section.upsert.as_ref().filter(|_| section.can_delete())?;
    Some(format!("deleted {:032x}", key_hash(&batch.records.key(index, &upsert.key)?)))
}

/// Those for the deletes among these records.
pub(super) fn entries(section: &Section, batch: &Batch, records: Range<usize>) -> Vec<Entry> {
    let deletes = records.filter(|at| {
        section.can_delete()
            && batch.is_ready(*at)
            && batch.records.shape(*at) == Some(shape::DELETE)
    });
    let last: BTreeMap<_, _> =
        deletes.filter_map(|at| Some((name(section, batch, at)?, at))).collect();
    let entry = |(name, at)| (name, Some(serde_json::json!(Moment::of(batch, at)).to_string()));
    last.into_iter().map(entry).collect()
}

/// Whether the delete of this entry came after the record. Between partitions, only time can tell.
pub(crate) fn came_after(entry: &str, batch: &Batch, index: usize) -> bool {
    let record = Moment::of(batch, index);
    serde_json::from_str::<Moment>(entry).is_ok_and(|delete| {
        match delete.timestamp_ms.zip(record.timestamp_ms) {
            _ if (&delete.input, delete.partition) == (&record.input, record.partition) => {
                delete.position > record.position
            }
            Some((deleted, written)) => deleted > written,
            None => delete.read > record.read,
        }
    })
}
