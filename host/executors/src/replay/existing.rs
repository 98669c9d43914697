//! The rows of an upsert that a replay would replace.
//!
//! A row is dismissed when a job on this store writes a later record of its key. What anyone else has
//! written cannot be told from what was there before the record failed.

use std::collections::HashSet;

use crate::batch::Batch;
use crate::deliver::{Delivery, key_hash};
use crate::error::Result;
use crate::settings::PostgresSettings;

pub(super) struct ExistingKeys<'a> {
    columns: &'a [String],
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
    pub(super) fn new(upsert: &'a PostgresSettings) -> ExistingKeys<'a> {
        ExistingKeys { columns: &upsert.key, written: HashSet::new() }
    }

    pub(super) fn look_up(&self, delivery: &mut Delivery<'_>, batch: &Batch) -> Result<Vec<Keyed>> {
        let keyed =
            (0..batch.items.len()).filter_map(|at| Some((at, batch.key(at, self.columns)?)));
        let (indexes, keys): (Vec<usize>, Vec<Vec<String>>) = keyed.unzip();
        let found = delivery.with_sink(|sink| sink.has_keys(&keys))?;
        let keyed = |((index, key), found): ((usize, Vec<String>), bool)| {
            let key = key_hash(&key);
            Keyed { index, key, exists: found && !self.written.contains(&key) }
        };
        Ok(indexes.into_iter().zip(keys).zip(found).map(keyed).collect())
    }

    /// How many rows were replaced, given the records that were written.
    pub(super) fn replaced(&mut self, keyed: &[Keyed], written: &[usize]) -> u64 {
        let written = keyed.iter().filter(|record| written.binary_search(&record.index).is_ok());
        written.filter(|record| self.written.insert(record.key) && record.exists).count() as u64
    }
}
