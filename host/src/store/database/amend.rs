//! Changing open rows in place: their status, their newest failure, their corrected payload.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Database;
use super::read::ENTER_CHAPTERS;
use crate::Status;
use crate::error::Result;
use crate::store::entry::Undecodable;
use crate::store::id::now_millis;
use crate::store::{Bytes, Entry, IdRange, Pack, Query, Record};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Change {
    Resolve {
        replayed: bool,
    },
    Dismiss {
        note: String,
    },
    Correct {
        #[serde(with = "serde_bytes")]
        payload: Vec<u8>,
    },
    /// `entry` is the row that the failure would have been; only its failure is taken.
    FailAgain {
        #[serde(with = "serde_bytes")]
        entry: Vec<u8>,
        dropped: bool,
    },
    /// Only a row's own writer does this, so it never crosses a socket.
    Repair,
}

impl Change {
    /// Returns whether the row changed. `sha256` is room for the hash of a payload that it loses.
    pub(crate) fn apply<'a>(
        &'a self,
        row: &mut Entry<'a>,
        sha256: &'a mut [u8; 32],
    ) -> std::result::Result<bool, Undecodable> {
        let state = &mut row.state;
        match self {
            _ if state.status != Status::Open => return Ok(false),
            // A correction holds what the redaction took out.
            Change::Correct { .. } if row.record.redacted => return Ok(false),
            Change::Correct { payload } => state.edited_payload = Some(Bytes(payload)),
            Change::Dismiss { note } => (state.status, state.note) = (Status::Dismissed, note),
            Change::Resolve { replayed } => {
                state.status = Status::Resolved;
                state.replays = state.replays.saturating_add(u32::from(*replayed));
            }
            Change::Repair => {
                state.status = Status::Repaired;
                return Ok(true);
            }
            Change::FailAgain { entry, dropped } => {
                let again = Entry::decode(entry)?;
                if again.record.redacted {
                    redact(&mut row.record, again.record.payload, sha256);
                    state.edited_payload = None;
                }
                row.failure = again.failure;
                state.replays = state.replays.saturating_add(1);
                if *dropped {
                    (state.status, state.note) =
                        (Status::Dismissed, "dropped by the policy in a replay");
                }
            }
        }
        state.updated_ms = Some(now_millis());
        Ok(true)
    }
}

/// The original's hash stays, so that its record can still be read again from its source.
fn redact<'a>(record: &mut Record<'a>, replacement: Option<Bytes<'a>>, sha256: &'a mut [u8; 32]) {
    if let Some(Bytes(whole)) = record.payload.filter(|_| !record.truncated && !record.redacted) {
        *sha256 = Sha256::digest(whole).into();
        record.sha256 = Some(Bytes(sha256));
    }
    (record.payload, record.truncated, record.redacted) = (replacement, false, true);
}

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
        let query = Query {
            ids: IdRange { first, last },
            statuses: vec![Status::Open],
            ..Query::default()
        };
        let untouched = |ids: IdRange| changes.range(ids.first..=ids.last).next().is_none();
        let step = self.find_room_for_a_step()?;
        let mut transaction = self.begin();
        let left = self.walk(&query, step, ENTER_CHAPTERS, |key, digest| {
            if untouched(digest.ids()) {
                return Ok(true);
            }
            let pack = self.pack(key)?;
            let (pack, ids) = self.decoded(amended(&pack, changes, table, &mut total.stranger))?;
            if !ids.is_empty() {
                self.rewrite(&mut transaction, key, digest, &pack)?;
            }
            total.rows += ids.len() as u64;
            ids.into_iter().for_each(|id| transaction.post(id, false));
            Ok(true)
        })?;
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
    stranger: &mut Option<(u128, String)>,
) -> std::result::Result<(Pack, Vec<u128>), Undecodable> {
    let (mut new, mut changed) = (Pack::default(), Vec::new());
    for frame in pack.frames() {
        let frame = frame?;
        if let Some(change) = changes.get(&frame.id) {
            let (mut sha256, mut entry) = ([0; 32], frame.entry()?);
            if table.is_some_and(|table| table != entry.record.table) {
                stranger.get_or_insert_with(|| (frame.id, entry.record.table.to_owned()));
            } else if change.apply(&mut entry, &mut sha256)? {
                new.push(frame.id, &entry.encode());
                changed.push(frame.id);
                continue;
            }
        }
        new.push(frame.id, frame.bytes);
    }
    Ok((new, changed))
}
