//! A dead letter as a record that has failed already, perhaps not for the first time.

use std::sync::Once;

use remand::{Attempts, Row, Status};

use crate::connector::kafka::letters::Letter;
use crate::delivery::{Batch, Disposition, Envelope, Job};
use crate::error::Result;

/// The attribute that says where in the topic of dead letters a row's letter lies.
const LETTER: &str = "letter";

/// A row gives the place of the original, so this is how it is found again after a kill.
pub(super) fn place_of_letter(row: &Row, topic: &str) -> Option<(u32, u64)> {
    let place = row.attributes.get(LETTER)?.strip_prefix(topic)?.strip_prefix('/')?;
    let (partition, offset) = place.split_once('#')?;
    partition.parse().ok().zip(offset.parse().ok())
}

pub(super) fn add_letter(
    job: &Job<'_>,
    batch: &mut Batch,
    value: &[u8],
    mut envelope: Envelope,
) -> Result<()> {
    let Some(message) = &mut envelope.message else { return Ok(()) };
    let Letter { fault, first_place, stamp } =
        Letter::take_from(&mut message.parts.headers, job.table.name());
    let mut fault = fault.unwrap_or_else(|| {
        static SAID: Once = Once::new();
        SAID.call_once(|| {
            tracing::warn!(
                "a letter has no headers that say why it failed; in Kafka Connect, set \
                 errors.deadletterqueue.context.headers.enable=true"
            );
        });
        Letter::unexplained()
    });
    fault.attributes.push((
        LETTER,
        format!("{}/{}#{}", batch.from.source, message.partition, envelope.position),
    ));
    message.first_place = first_place;

    let (mut attempts, mut is_repeat) = (Attempts::new(), false);
    if let Some(stamp) = stamp {
        let rows = job.own_rows();
        let row = stamp.row.map(|id| rows.get(id)).transpose()?.flatten();
        if let Some(mut row) = row.filter(|row| row.table == job.table.name()) {
            // The retry was sent twice, or this letter is read twice.
            is_repeat = row.attempts > stamp.attempts || row.status == Status::Dismissed;
            if !is_repeat && row.status != Status::Resolved {
                // The letter proves that it was sent.
                rows.resolve([row.id])?;
                row = rows.get(row.id)?.unwrap_or(row);
            }
            (attempts, envelope.row) = (Attempts::of(&row), Some(row.id));
        }
        (message.failures, message.first_failed) = (stamp.attempts, stamp.first_failed());
        let elapsed = message.first_failed.and_then(|since| since.elapsed().ok());
        attempts = attempts.after(stamp.attempts, elapsed.unwrap_or_default());
    }
    let index = batch.len();
    batch.push(value, envelope);
    batch.faults.insert(index, fault);
    batch.attempts.insert(index, attempts.refusing_edits());
    if is_repeat {
        batch.dispositions[index] = Disposition::Passed;
    }
    Ok(())
}
