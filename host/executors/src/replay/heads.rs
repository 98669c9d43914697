//! The first waiting record of each key, which a replay must not let a later one pass.
//!
//! An open row is mostly older than all that waits under its key, and is sent at once. One that a
//! replay parks goes before those that a load has parked, for the same reason.

use std::collections::HashMap;

use remand::{Filter, Status};
use xxhash_rust::xxh3::xxh3_128;

use super::report::Replayed;
use crate::delivery::{Batch, Disposition, Job, Mode, Readback, Standing, key_hash};
use crate::error::Result;
use crate::section::Section;

pub(super) struct Heads<'a> {
    section: &'a Section,
    mode: Mode,
    by_key: HashMap<u128, Head>,
}

struct Head {
    standing: Standing,
    is_replayed: bool,
}

impl<'a> Heads<'a> {
    pub(super) fn read(job: &Job<'a>) -> Result<Heads<'a>> {
        let Job { section, errors, .. } = job;
        let (mut readback, mut by_key) = (Readback::new(section, errors), HashMap::new());
        let waiting = Filter::new().table(&section.table).status(Status::Waiting);
        for row in errors.rows(&waiting) {
            let row = row?;
            if row.behind.is_none()
                && let Ok(from) = readback.provenance(&row)
                && let Some(key) = key(section, row.envelope.as_ref(), || {
                    Some(readback.key(&row, &section.order_key)?.1)
                })
            {
                let standing = Standing::of_row(&row, &from);
                by_key.insert(key, Head { standing, is_replayed: row.replays > 0 });
            }
        }
        Ok(Heads { section, mode: job.mode, by_key })
    }

    /// Keeps back the records that came after the head of their key.
    pub(super) fn hold_back(&self, batch: &mut Batch, report: &mut Replayed) {
        for index in (0..batch.len()).filter(|_| !self.by_key.is_empty()) {
            let Some((key, own)) = self.place_of(batch, index) else { continue };
            match self.by_key.get(&key).filter(|head| head.standing.is_before(&own)) {
                Some(Head { is_replayed: true, .. }) if self.mode == Mode::Write => {
                    batch.dispositions[index] = Disposition::Waiting;
                }
                Some(_) => {
                    batch.dispositions[index] = Disposition::Passed;
                    report.skip("an earlier record of their key is waiting".into());
                }
                None => {}
            }
        }
    }

    /// Takes in the records that a batch has parked.
    pub(super) fn add(&mut self, batch: &Batch) {
        for index in (0..batch.len()).filter(|at| batch.dispositions[*at] == Disposition::Waiting) {
            let Some((key, standing)) = self.place_of(batch, index) else { continue };
            if self.by_key.get(&key).is_none_or(|head| !head.is_replayed) {
                self.by_key.insert(key, Head { standing, is_replayed: true });
            }
        }
    }

    fn place_of(&self, batch: &Batch, index: usize) -> Option<(u128, Standing)> {
        let values = || batch.records.key(index, &self.section.order_key);
        let key = key(self.section, batch.envelopes[index].parts(), values)?;
        Some((key, Standing::of_record(batch, index)))
    }
}

fn key(
    section: &Section,
    message: Option<&remand::Envelope>,
    values: impl FnOnce() -> Option<Vec<String>>,
) -> Option<u128> {
    match section.orders_by_message_key() {
        true => Some(xxh3_128(message?.key.as_ref()?)),
        false => values().filter(|it| !it.is_empty()).map(|it| key_hash(&it)),
    }
}
