//! Changing rows in place.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Database;
use crate::error::Result;
use crate::store::entry::Undecodable;
use crate::store::{Change, IdRange, Pack, Query};

/// What came of some changes.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Amended {
    pub(crate) rows: u64,
    /// A row that was passed over as another table's, with that table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) stranger: Option<(u128, String)>,
}

impl Amended {
    pub(crate) fn add(&mut self, Amended { rows, stranger }: Amended) {
        self.rows += rows;
        self.stranger = self.stranger.take().or(stranger);
    }
}

impl Database {
    /// One step through the changes among `left`, which adds to `total`. Returns the ids that are left.
    pub(in crate::store) fn amend(
        &mut self,
        changes: &BTreeMap<u128, Change>,
        table: Option<&str>,
        left: IdRange,
        total: &mut Amended,
    ) -> Result<IdRange> {
        let ends = changes.range(left.first..).next().zip(changes.last_key_value());
        let Some(((&first, _), (&last, _))) = ends else { return Ok(IdRange::EMPTY) };
        let query = Query::default().within(IdRange { first, last });
        let wall_lead_ms = self.now().wall_lead_ms;
        let untouched = |ids: IdRange| changes.range(ids.first..=ids.last).next().is_none();
        let step = self.find_room_for_a_step()?;
        let mut transaction = self.begin();
        let left = self.walk(
            &query,
            step,
            |chapter| untouched(chapter.ids()),
            |key, digest| {
                if untouched(digest.ids()) {
                    return Ok(false);
                }
                let pack = self.pack(key)?;
                let amended = amended(&pack, changes, table, wall_lead_ms, &mut total.stranger);
                let (pack, ids) = self.decoded(amended)?;
                if !ids.is_empty() {
                    self.rewrite(&mut transaction, key, digest, &pack)?;
                }
                total.rows += ids.len() as u64;
                ids.into_iter().for_each(|id| transaction.post(id, false));
                Ok(true)
            },
        )?;
        if !transaction.rewritten.is_empty() {
            self.commit(transaction)?;
        }
        Ok(left)
    }
}

fn amended(
    pack: &Pack,
    changes: &BTreeMap<u128, Change>,
    table: Option<&str>,
    wall_lead_ms: i64,
    stranger: &mut Option<(u128, String)>,
) -> std::result::Result<(Pack, Vec<u128>), Undecodable> {
    let (mut new, mut changed) = (Pack::default(), Vec::new());
    for frame in pack.frames() {
        let frame = frame?;
        if let Some(change) = changes.get(&frame.id) {
            let (mut sha256, mut entry) = ([0; 32], frame.entry()?);
            if table.is_some_and(|table| table != entry.record.table) {
                stranger.get_or_insert_with(|| (frame.id, entry.record.table.to_owned()));
            } else if change.apply(&mut entry, &mut sha256, wall_lead_ms)? {
                new.push(frame.id, &entry.encode());
                changed.push(frame.id);
                continue;
            }
        }
        new.push(frame.id, frame.bytes);
    }
    Ok((new, changed))
}
