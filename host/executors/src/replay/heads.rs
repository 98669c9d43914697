//! The first waiting record of each key, which a replay must not let a later one pass.
//!
//! An open row is mostly older than all that waits under its key, and is sent at once. One that a
//! replay parks goes before those that a load has parked, for the same reason.

use std::collections::HashMap;

use remand::{Filter, Status};

use super::report::Replayed;
use crate::delivery::{Batch, Disposition, Job, Mode, Readback, Standing, key_hash, position};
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
        for row in
            (!section.order_key.is_empty()).then(|| errors.rows(&waiting)).into_iter().flatten()
        {
            let row = row?;
            if row.behind.is_none()
                && let Some((from, key)) = readback.key(&row, &section.order_key)
            {
                let standing = Standing::new(Some(row.id), &from, position(&row).unwrap_or(0));
                by_key.insert(key_hash(&key), Head { standing, is_replayed: row.replays > 0 });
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
        let (columns, envelope) = (&self.section.order_key, &batch.envelopes[index]);
        let key = batch.records.key(index, columns).filter(|key| !key.is_empty())?;
        Some((key_hash(&key), Standing::new(envelope.row, &batch.from, envelope.position)))
    }
}
