//! From a message, or from an error row, to a record in a batch.

use remand::{Attempts, Row, Status};

use super::batch::{Batch, Kind};
use super::envelope::{Envelope, Message};
use super::framing::{Opened, Side};
use super::job::Job;
use super::readback::position;
use crate::error::Result;

/// Takes the value out of its frame, which may mean riding out an outage of the registry.
pub(crate) fn add_message(
    job: &mut Job<'_>,
    batch: &mut Batch,
    value: &[u8],
    mut envelope: Envelope,
) -> Result<()> {
    let Some(parts) =
        envelope.message.as_mut().map(|it| &mut it.parts).filter(|it| it.encoded.is_none())
    else {
        batch.push(value, envelope);
        return Ok(());
    };
    let key = parts.is_tombstone.then(|| parts.key.clone().unwrap_or_default());
    let (bytes, side) = key.as_deref().map_or((value, Side::Value), |key| (key, Side::Key));
    // Only an upsert reads a tombstone's key.
    let is_read = side == Side::Value || job.section.upsert.is_some();
    match if is_read { job.unframe(bytes, side, &parts.headers)? } else { Opened::AsItIs } {
        Opened::AsItIs => batch.push(bytes, envelope),
        Opened::Json(json) => {
            parts.encoded = (side == Side::Value).then(|| value.to_vec());
            batch.push(&json, envelope);
        }
        Opened::Failed(fault) => {
            batch.faults.insert(batch.len(), fault);
            batch.push(bytes, envelope);
        }
    }
    Ok(())
}

/// What is sent for a row.
pub(crate) enum Record<'a> {
    /// Its own payload.
    Original(&'a [u8]),
    /// With the parts that the row lacks, if its message was read again.
    Corrected(&'a [u8], Option<remand::Envelope>),
    /// From its source, with the parts that the row may lack.
    ReadAgain(&'a [u8], Option<remand::Envelope>),
}

impl<'a> Record<'a> {
    pub(crate) fn of(row: &'a Row) -> Option<Record<'a>> {
        row.edited_payload
            .as_deref()
            .map(|correction| Record::Corrected(correction, None))
            .or(row.whole_payload().map(Record::Original))
    }
}

/// Adds the record of an open or waiting row, with the attempts and edits that it has had.
pub(crate) fn add_row(
    job: &mut Job<'_>,
    batch: &mut Batch,
    record: Record<'_>,
    row: &Row,
) -> Result<()> {
    let is_corrected = matches!(record, Record::Corrected(..));
    let (bytes, mut parts) = match record {
        Record::Original(bytes) => (bytes, row.envelope.clone()),
        Record::Corrected(bytes, parts) => (bytes, parts.or_else(|| row.envelope.clone())),
        Record::ReadAgain(bytes, parts) => (bytes, parts),
    };
    parts.iter_mut().for_each(|parts| parts.is_tombstone &= !is_corrected);
    let message = row.partition.map(|partition| Message {
        partition,
        parts: parts.unwrap_or_default(),
        first_place: None,
        failures: row.attempts,
        first_failed: Some(row.id.time()),
    });
    let envelope = Envelope {
        position: position(row).unwrap_or(0),
        row: Some(row.id),
        message: message.map(Box::new),
    };
    let (index, attempts) = (batch.len(), Attempts::of(row));
    batch.kind = if row.status == Status::Waiting { Kind::Due } else { Kind::Replayed };
    match envelope.message.is_some() {
        true if !is_corrected => add_message(job, batch, bytes, envelope)?,
        true => batch.push(bytes, envelope),
        false => batch.push(&batch.from.decoder.as_text(bytes), envelope),
    }
    if attempts.edits().next().is_some() {
        batch.records.edit(index, attempts.edits());
    }
    batch.attempts.insert(index, attempts);
    Ok(())
}
