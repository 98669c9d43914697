//! The records that replays have put in the sink, as the sink itself remembers them.
//!
//! The sink and the error table cannot commit together, and a store can be restored from a backup.
//! So an open row does not prove that its record is unsent, and each commit lists the records that
//! it sends. A receipt names a record rather than a row: one message can have two rows, and a lost
//! row can be made again.

use remand::{Row, RowId};
use serde::{Deserialize, Serialize};
use serde_json::{json, to_writer};
use xxhash_rust::xxh3::xxh3_128;

use crate::delivery::{Followup, Job, Saved, Set, position, reading};
use crate::error::{Error, Result};

/// The operator of the rows of other products' dead letters.
pub(crate) const DEAD_LETTERS: &str = "dead-letters";
/// A hash keeps 96 bits, which a trillion records do not exhaust.
const SPARED_BITS: u32 = 32;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Receipts {
    pub(super) sent: Set,
    /// Those that were sent before the sink was emptied or replaced.
    #[serde(default, skip_serializing_if = "Set::is_empty")]
    pub(super) doubted: Set,
    #[serde(flatten)]
    pub(super) followup: Followup,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Stored {
    /// The first release kept the rows of its last batch.
    Rows(Vec<RowId>),
    Receipts(Receipts),
}

pub(super) fn receipt(row: &Row) -> u128 {
    let load = reading::of(row).map(reading::load_of);
    let is_ours = load.is_some() || row.operator.as_deref() == Some("consume");
    let (source, position, mut json) = (&row.source, position(row), Vec::with_capacity(256));
    let _a_vec_takes_any_write = match (row.payload_sha256().filter(|_| is_ours), row.partition) {
        // A letter can come back, and is then to be sent again.
        _ if row.operator.as_deref() == Some(DEAD_LETTERS) => {
            to_writer(&mut json, &(row.id, row.attempts))
        }
        (Some(sha256), None) => to_writer(&mut json, &(source, load, position, sha256)),
        (Some(sha256), Some(partition)) => {
            to_writer(&mut json, &(source, partition, position, sha256))
        }
        (None, _) => return Set::number_of(row.id),
    };
    xxh3_128(&json) >> SPARED_BITS
}

pub(super) fn has_receipt(receipts: &Set, row: &Row) -> bool {
    !receipts.is_empty() && (receipts.has_row(row.id) || receipts.contains(receipt(row)))
}

impl Receipts {
    /// Other stores may replay into the same sink, so each has a key of its own.
    pub(super) fn own_key(job: &Job<'_>) -> Result<String> {
        Ok(Receipts::key(job.table.name(), &job.store_id()?))
    }

    /// It waits for a commit that a killed process has left under way.
    pub(super) fn read_own(job: &mut Job<'_>, own_key: &str) -> Result<Receipts> {
        let own = job.with_sink(|sink| sink.saved(own_key))?;
        Ok(own.as_ref().map(Receipts::of).transpose()?.unwrap_or_default())
    }

    /// Those of all the table's replays, and those under `own_key` by themselves.
    pub(super) fn read(job: &mut Job<'_>, own_key: &str) -> Result<(Receipts, Receipts)> {
        let own = Receipts::read_own(job, own_key)?;
        let prefix = Receipts::key(job.table.name(), "");
        let pages = job.with_sink(|sink| sink.saved_under(&prefix))?;
        let pages =
            pages.iter().map(|(_, saved)| Receipts::of(saved)).collect::<Result<Vec<_>>>()?;
        let all =
            |part: fn(&Receipts) -> &Set| pages.iter().flat_map(|it| part(it).iter()).collect();
        let followup =
            Followup { outdated: all(|it| &it.followup.outdated), ..Followup::default() };
        Ok((Receipts { sent: all(|it| &it.sent), doubted: all(|it| &it.doubted), followup }, own))
    }

    fn of(saved: &Saved) -> Result<Receipts> {
        let mut receipts = Receipts::parse(&saved.checkpoint)?;
        if saved.is_detached {
            receipts.doubted.extend(std::mem::take(&mut receipts.sent).iter());
        }
        Ok(receipts)
    }

    fn parse(checkpoint: &str) -> Result<Receipts> {
        match serde_json::from_str(checkpoint) {
            Ok(Stored::Receipts(receipts)) => Ok(receipts),
            Ok(Stored::Rows(rows)) => {
                Ok(Receipts { sent: Set::from_iter(rows), ..Receipts::default() })
            }
            Err(_) => Err(Error::environment(
                "the checkpoint of a replay",
                "it is damaged or from a newer release",
            )),
        }
    }

    pub(super) fn to_json(&self) -> String {
        json!(self).to_string()
    }

    /// A key that no other page has.
    pub(super) fn page_key(table: &str) -> String {
        Receipts::key(table, &format!("page {}", reading::new_id()))
    }

    fn key(table: &str, name: &str) -> String {
        format!("replay {table} {name}")
    }
}
