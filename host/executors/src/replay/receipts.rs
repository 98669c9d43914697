//! The records that replays have put in the sink, as the sink itself remembers them.
//!
//! The sink and the error table cannot commit together, and a store can be restored from a backup.
//! So an open row does not prove that its record is unsent, and each commit lists the records that
//! it sends. A receipt names a record rather than a row: one message can have two rows, and a lost
//! row can be made again.

use remand::{Row, RowId};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::deliver::{Delivery, Followup};
use crate::error::{Error, Result};
use crate::saved::{READING, load_of, random_id};
use crate::set::Set;

/// A hash keeps 96 bits, which a trillion records do not exhaust.
const SPARED_BITS: u32 = 32;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Receipts {
    pub(super) sent: Set,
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
    let load = row.attributes.get(READING).map(|reading| load_of(reading));
    let is_ours = load.is_some() || row.operator.as_deref() == Some("consume");
    match row.payload_sha256().filter(|_| is_ours) {
        Some(sha256) => {
            let record = serde_json::json!([row.source, load, row.line.or(row.sequence), sha256]);
            xxh3_128(record.to_string().as_bytes()) >> SPARED_BITS
        }
        None => Set::number_of(row.id),
    }
}

impl Receipts {
    /// Those of all the table's replays, and those under `own_key` by themselves.
    pub(super) fn read(delivery: &mut Delivery<'_>, own_key: &str) -> Result<(Receipts, Set)> {
        // Read by itself first, which waits for a commit that a killed replay has left under way.
        let own = delivery.with_sink(|sink| sink.saved(own_key))?;
        let own = own.map(|saved| Receipts::parse(&saved.checkpoint)).transpose()?;
        let prefix = key_prefix(delivery.table.name());
        let (mut sent, mut outdated) = (Vec::new(), Vec::new());
        for (_, saved) in delivery.with_sink(|sink| sink.saved_under(&prefix))? {
            let page = Receipts::parse(&saved.checkpoint)?;
            sent.extend(page.sent.iter());
            outdated.extend(page.followup.outdated.iter());
        }
        let followup = Followup { outdated: Set::from_iter(outdated), ..Followup::default() };
        Ok((Receipts { sent: Set::from_iter(sent), followup }, own.unwrap_or_default().sent))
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

    pub(super) fn has(&self, row: &Row) -> bool {
        !self.sent.is_empty() && (self.sent.has_row(row.id) || self.sent.contains(receipt(row)))
    }

    pub(super) fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }

    /// A key that no other page has.
    pub(super) fn page_key(table: &str) -> String {
        key_prefix(table) + "page " + &random_id()
    }
}

fn key_prefix(table: &str) -> String {
    format!("replay {table} ")
}
