//! The rows of an upsert that a replay would replace.
//!
//! A row is dismissed when a job on this store writes a later record of its key. What anyone else has
//! written cannot be told from what was there before the record failed.

use std::collections::HashSet;

use crate::delivery::{Batch, Disposition, Job, Mode, deletions, key_hash};
use crate::error::Result;
use crate::section::Upsert;

pub(super) struct ExistingKeys<'a> {
    /// `None` if there is nothing to look for.
    upsert: Option<&'a Upsert>,
    /// Keys that this replay has written, whose later records are meant to replace them.
    written: HashSet<u128>,
}

/// A record that has a key.
pub(super) struct Keyed {
    pub(super) index: usize,
    key: u128,
    pub(super) exists: bool,
}

impl<'a> ExistingKeys<'a> {
    pub(super) fn new(upsert: Option<&'a Upsert>) -> ExistingKeys<'a> {
        ExistingKeys { upsert, written: HashSet::new() }
    }

    pub(super) fn look_up(&self, job: &mut Job<'_>, batch: &Batch) -> Result<Vec<Keyed>> {
        let Some(Upsert { key, .. }) = self.upsert else { return Ok(Vec::new()) };
        let is_left = |at: &usize| batch.dispositions[*at] != Disposition::Passed;
        let keyed = (0..batch.len())
            .filter(is_left)
            .filter_map(|at| Some((at, batch.records.key(at, key)?)));
        let (indexes, keys): (Vec<usize>, Vec<Vec<String>>) = keyed.unzip();
        let found = job.with_sink(|sink| sink.has_keys(&keys))?;
        let keyed = |((index, key), found): ((usize, Vec<String>), bool)| {
            let key = key_hash(&key);
            Keyed { index, key, exists: found && !self.written.contains(&key) }
        };
        Ok(indexes.into_iter().zip(keys).zip(found).map(keyed).collect())
    }

    /// How many rows were replaced by a batch that has been delivered.
    pub(super) fn replaced(&mut self, keyed: &[Keyed], batch: &Batch) -> u64 {
        let written =
            keyed.iter().filter(|it| batch.dispositions[it.index] == Disposition::Written);
        written.filter(|record| self.written.insert(record.key) && record.exists).count() as u64
    }
}

/// Dismisses the rows whose keys have been deleted since, so that they do not bring those back.
pub(super) fn pass_over_deleted(job: &mut Job<'_>, batch: &mut Batch) -> Result<()> {
    let named =
        (0..batch.len()).filter_map(|at| Some((at, deletions::name(job.section, batch, at)?)));
    let (indexes, names): (Vec<_>, Vec<_>) = named.unzip();
    if names.is_empty() {
        return Ok(());
    }
    let (deleted, mut rows) = (job.with_sink(|sink| sink.kept(&names))?, Vec::new());
    for (index, name) in indexes.into_iter().zip(&names) {
        if deleted.get(name).is_some_and(|entry| deletions::came_after(entry, batch, index)) {
            batch.dispositions[index] = Disposition::Passed;
            rows.extend(batch.envelopes[index].row);
        }
    }
    job.counts.outdated += rows.len() as u64;
    if job.mode == Mode::Write {
        job.errors.dismiss(rows, "its key was deleted by a later record")?;
    }
    Ok(())
}
