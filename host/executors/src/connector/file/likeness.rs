//! How a file compares with the one that was loaded under its name.

use remand_formats::Opened;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::checkpoint::{Checkpoint, Place};
use super::input::InputFile;
use super::sample::loose_hash;
use crate::error::Result;
use crate::section::Section;

pub(super) enum Likeness {
    Same,
    /// It differs only after this place, up to which it was loaded.
    SameUntil(Place),
    /// As [`SameUntil`](Self::SameUntil), but the start of the record on `line` was loaded as if it
    /// were all of it.
    Cut {
        place: Place,
        line: u64,
        has_same_key: bool,
    },
    /// What was loaded has changed, and most of the records in the sink are still in it.
    Mended,
    /// Some of the records in the sink are in it.
    Overlapping,
    Other,
}

impl Likeness {
    pub(super) fn of(
        file: &InputFile,
        content: &str,
        last: &Checkpoint,
        section: &Section,
    ) -> Result<Likeness> {
        if content == last.content {
            return Ok(Likeness::Same);
        } else if last.place.records == 0 {
            return Ok(Likeness::SameUntil(Place::default()));
        }
        let Opened { mut records, layout, .. } = file.open(&section.format)?;
        let mut unseen = last.load.sample.hashes.clone();
        unseen.sort_unstable();
        unseen.dedup();
        let (sampled, mut has_first, mut place) = (unseen.len(), false, Place::default());
        while let Some(record) = records.read().map_err(|cause| file.unreadable(cause))? {
            if record.is_blank() && section.format.skip_blank_rows {
                continue;
            }
            let before = place;
            place.pass(&record);
            if place.records == last.place.records {
                if place.prefix == last.place.prefix {
                    return Ok(Likeness::SameUntil(place));
                } else if let Some(cut) = loaded_start(record.bytes, before, last) {
                    let decoder = section.decoder(layout, &file.name, Some(&last.load.id))?;
                    let key = |record| decoder.key(record, &section.upsert.as_ref()?.key);
                    let has_same_key = key(cut).is_some_and(|cut| Some(cut) == key(record.bytes));
                    return Ok(Likeness::Cut { place, line: record.line, has_same_key });
                }
            }
            has_first |= Some(xxh3_64(record.bytes)) == last.load.first_written;
            if !unseen.is_empty()
                && let Ok(found) = unseen.binary_search(&loose_hash(record.bytes))
            {
                unseen.remove(found);
            }
        }
        let seen = sampled - unseen.len();
        Ok(if seen > unseen.len() {
            Likeness::Mended
        } else if seen > 0 || has_first {
            Likeness::Overlapping
        } else {
            Likeness::Other
        })
    }
}

/// The start of `record` with which the loaded file ended, if it did.
fn loaded_start<'a>(record: &'a [u8], before: Place, last: &Checkpoint) -> Option<&'a [u8]> {
    let mut hash = Xxh3Default::new();
    let ends_there = |byte: &u8| {
        hash.update(&[*byte]);
        before.prefix_after(hash.digest()) == last.place.prefix
    };
    let end = (last.finished && !last.ends_line).then(|| record.iter().position(ends_there))??;
    Some(&record[..=end])
}
