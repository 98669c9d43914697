//! Our one header on a record that is sent for another attempt. It says all that the next worker
//! needs, so a poison record ends even where nobody has its row.

use std::time::{Duration, SystemTime};

use remand::{Header, RowId};
use serde::{Deserialize, Serialize};

use crate::delivery::{Batch, Place};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Stamp {
    /// The table that sent it. Another's means nothing here.
    pub(crate) table: String,
    pub(crate) row: Option<RowId>,
    /// How often it has failed.
    pub(crate) attempts: u32,
    first_failed_ms: u64,
    #[serde(flatten)]
    pub(crate) place: Place<'static>,
}

impl Stamp {
    const NAME: &str = "remand.retry";

    pub(super) fn read(header: &Header) -> Option<Stamp> {
        serde_json::from_slice(header.value.as_ref().filter(|_| header.name == Stamp::NAME)?).ok()
    }

    pub(crate) fn of(table: &str, batch: &Batch, index: usize) -> Option<Stamp> {
        let (envelope, Place { topic, partition, offset }) =
            (&batch.envelopes[index], batch.first_place(index)?);
        let message = envelope.message.as_ref()?;
        let first_failed = message
            .first_failed
            .unwrap_or_else(SystemTime::now)
            .duration_since(SystemTime::UNIX_EPOCH);
        Some(Stamp {
            table: table.to_owned(),
            row: envelope.row,
            attempts: batch.attempts.get(&index).map_or(0, |it| it.failed()).max(message.failures),
            first_failed_ms: first_failed.unwrap_or_default().as_millis() as u64,
            place: Place { topic: topic.into_owned().into(), partition, offset },
        })
    }

    pub(crate) fn first_failed(&self) -> Option<SystemTime> {
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(self.first_failed_ms))
    }

    pub(crate) fn header(&self) -> Header {
        Header { name: Stamp::NAME.into(), value: serde_json::to_vec(self).ok() }
    }
}
