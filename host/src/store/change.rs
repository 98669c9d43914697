//! What can become of a row that is open or waiting.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::entry::{Bytes, Entry, Record, Undecodable};
use super::id::now_millis;
use crate::Repair;
use crate::Status::{Dismissed, Open, Repaired, Resolved, Waiting};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Change {
    Resolve {
        replayed: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        repair: Option<Box<Repair>>,
    },
    Dismiss {
        note: String,
    },
    Correct {
        #[serde(with = "serde_bytes")]
        payload: Vec<u8>,
    },
    /// `entry` is the row that the failure would have been; only its failure is taken. A waiting row
    /// stops waiting, and keeps as much of its record as `entry` does.
    FailAgain {
        #[serde(with = "serde_bytes")]
        entry: Vec<u8>,
        dropped: bool,
    },
    /// `entry` is the waiting row that the failure would have been. A row that waits already keeps
    /// its place in its line.
    Park {
        #[serde(with = "serde_bytes")]
        entry: Vec<u8>,
    },
    /// The record of a resolved row has failed after all. The row changes as a waiting one would.
    Return(Box<Change>),
    /// Makes a dismissed row open.
    Reopen {},
    /// Makes a waiting row open.
    GiveUp {},
    /// Makes a waiting row due.
    Hasten {},
    /// Only a row's own writer does this, so it never crosses a socket.
    Repair,
}

impl Change {
    /// Returns whether the row changed. `sha256` is room for the hash of a payload that it loses,
    /// and the wall clock is `wall_lead_ms` ahead of the one that the row's times are on.
    pub(crate) fn apply<'a>(
        &'a self,
        row: &mut Entry<'a>,
        sha256: &'a mut [u8; 32],
        wall_lead_ms: i64,
    ) -> Result<bool, Undecodable> {
        let (state, now) = (&mut row.state, now_millis());
        let is_replay = state.status == Open;
        match (self, state.status) {
            (Change::Return(change), Resolved) => {
                state.status = Waiting;
                return change.apply(row, sha256, wall_lead_ms);
            }
            (Change::Reopen {}, Dismissed) => (state.status, state.note) = (Open, ""),
            (Change::Return(_) | Change::Reopen {}, _)
            | (_, Repaired | Resolved | Dismissed)
            | (Change::Correct { .. } | Change::Repair, Waiting)
            | (Change::GiveUp {} | Change::Hasten {}, Open) => return Ok(false),
            // A correction, or a waiting record, holds what the redaction took out.
            (Change::Correct { .. } | Change::Park { .. }, _) if row.record.redacted => {
                return Ok(false);
            }
            (Change::Correct { payload }, _) => state.edited_payload = Some(Bytes(payload)),
            (Change::Dismiss { note }, _) => (state.status, state.note) = (Dismissed, note),
            (Change::Resolve { replayed, repair }, _) => {
                state.status = Resolved;
                row.repair = repair.clone().or(row.repair.take());
                if row.record.redacted {
                    row.repair.iter_mut().for_each(|repair| repair.withhold_values());
                }
                state.replays = state.replays.saturating_add(u32::from(*replayed && is_replay));
            }
            (Change::GiveUp {}, _) => state.status = Open,
            (Change::Repair, _) => {
                state.status = Repaired;
                return Ok(true);
            }
            (Change::FailAgain { entry, dropped }, _) => {
                let again = Entry::decode(entry)?;
                if again.record.redacted {
                    redact(&mut row.record, again.record.payload, sha256);
                    (state.edited_payload, row.message) = (None, again.message);
                } else if !is_replay && again.record.truncated && state.edited_payload.is_none() {
                    take_payload(&mut row.record, &again.record);
                    row.message = again.message;
                }
                row.failure = again.failure;
                state.replays = state.replays.saturating_add(is_replay.into());
                (state.status, state.note) = match (dropped, is_replay) {
                    (false, _) => (Open, state.note),
                    (true, true) => (Dismissed, "dropped by the policy in a replay"),
                    (true, false) => (Dismissed, "dropped by the policy after it had waited"),
                };
            }
            (Change::Park { entry }, _) => {
                let Entry { record, failure, parked, message, repair, .. } = Entry::decode(entry)?;
                let mut parked = parked.ok_or(Undecodable)?;
                parked.shift(wall_lead_ms.saturating_neg());
                if let Some(before) = &row.parked {
                    (parked.line, parked.turn) = (before.line, before.turn);
                }
                if row.record.truncated && state.edited_payload.is_none() {
                    take_payload(&mut row.record, &record);
                    row.message = message;
                }
                row.repair = repair;
                (row.failure, row.parked, state.status) = (failure, Some(parked), Waiting);
                state.replays = state.replays.saturating_add(is_replay.into());
            }
            (Change::Hasten {}, _) => {
                // The lead is known only to within 50 ms, and the row must be due on return.
                const MARGIN_MS: u64 = 100;
                let now = now.saturating_sub_signed(wall_lead_ms).saturating_sub(MARGIN_MS);
                row.parked.iter_mut().for_each(|parked| parked.due_ms = parked.due_ms.min(now));
            }
        }
        row.parked.take_if(|_| state.status != Waiting);
        row.repair.take_if(|_| matches!(state.status, Open | Dismissed));
        state.updated_ms = Some(now);
        Ok(true)
    }
}

fn take_payload<'a>(record: &mut Record<'a>, from: &Record<'a>) {
    (record.payload, record.payload_len) = (from.payload, from.payload_len);
    (record.sha256, record.truncated) = (from.sha256, from.truncated);
}

/// The original's hash stays, so that its record can still be read again from its source.
fn redact<'a>(record: &mut Record<'a>, replacement: Option<Bytes<'a>>, sha256: &'a mut [u8; 32]) {
    if let Some(Bytes(whole)) = record.payload.filter(|_| !record.truncated && !record.redacted) {
        *sha256 = Sha256::digest(whole).into();
        record.sha256 = Some(Bytes(sha256));
    }
    (record.payload, record.truncated, record.redacted) = (replacement, false, true);
}
