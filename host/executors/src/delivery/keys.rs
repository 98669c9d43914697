//! The keys of a table's open rows, for an upsert.
//!
//! A replay sends a record after all that followed it, and would put it over the newer ones of its
//! key. So whoever writes a key dismisses the rows of that key's earlier records. With `version`,
//! the sink keeps the higher one by itself, and only rows of the same version are at stake.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use remand::{ErrorTable, Filter, RowId, Status};
use uuid::Uuid;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::batch::{Batch, Disposition, Envelope, Provenance};
use super::readback::{Readback, position};
use super::reading::load_of;
use super::set::Set;
use crate::error::Result;
use crate::section::Section;

/// People dismiss and purge rows behind our back, so the keys are read afresh once this many, or as
/// many as there were, have been added.
const ADDED_BEFORE_REFRESH: usize = 250_000;

pub(super) struct OpenKeys<'a> {
    section: &'a Section,
    errors: ErrorTable,
    columns: Vec<usize>,
    rows: HashMap<u128, Vec<Standing>>,
    /// For the part under way: the keys that it writes, and the rows that it outdates or resolves.
    written: HashMap<u128, Standing>,
    closed: HashSet<RowId>,
    /// How many more may be added before a refresh.
    room: usize,
}

/// A record's place among those of its key.
#[derive(Clone, Copy)]
pub(crate) struct Standing {
    /// `None` for a record that has only now been read.
    row: Option<RowId>,
    /// Stands for the stream, or for one load of a file.
    input: u64,
    /// When its load began. Row ids tell less, as a lost row can be made again at any time.
    load: Option<Uuid>,
    position: u64,
}

impl Standing {
    pub(crate) fn new(row: Option<RowId>, from: &Provenance, position: u64) -> Standing {
        let load = from.reading.as_deref().map(load_of);
        let input = xxh3_64(load.unwrap_or(&from.source).as_bytes());
        Standing { row, input, load: load.and_then(|load| load.parse().ok()), position }
    }

    pub(crate) fn is_before(&self, other: &Standing) -> bool {
        match self.load.zip(other.load) {
            _ if self.input == other.input => self.position < other.position,
            _ if other.row.is_none() => true,
            Some((own_load, other_load)) => own_load < other_load,
            None => self.row < other.row,
        }
    }
}

pub(crate) fn key_hash(key: &[String]) -> u128 {
    key.iter().fold(0, |hash, value| xxh3_128(value.as_bytes()) ^ hash.rotate_left(7))
}

impl<'a> OpenKeys<'a> {
    /// `None` unless the sink is an upsert.
    pub(super) fn read(section: &'a Section, errors: ErrorTable) -> Result<Option<OpenKeys<'a>>> {
        let columns = section.versioned_key();
        if columns.is_empty() {
            return Ok(None);
        }
        let mut keys = OpenKeys {
            section,
            errors,
            columns,
            rows: HashMap::new(),
            written: HashMap::new(),
            closed: HashSet::new(),
            room: 0,
        };
        keys.refresh().map(|()| Some(keys))
    }

    /// A row that does not hold its whole record has no key to be told by.
    fn refresh(&mut self) -> Result<()> {
        let mut readback = Readback::new(self.section, &self.errors);
        self.rows.clear();
        let open = Filter::new().table(&self.section.table).status(Status::Open);
        for row in self.errors.rows(&open) {
            let row = row?;
            if let Some((from, key)) = readback.key(&row, &self.columns) {
                self.add(&key, Standing::new(Some(row.id), &from, position(&row).unwrap_or(0)));
            }
        }
        self.room = self.rows.len().max(ADDED_BEFORE_REFRESH);
        Ok(())
    }

    fn add(&mut self, key: &[String], standing: Standing) {
        self.rows.entry(key_hash(key)).or_insert_with(|| Vec::with_capacity(1)).push(standing);
        self.room = self.room.saturating_sub(1);
    }

    /// The rows that these records outdate once they commit.
    pub(super) fn outdated_by(&mut self, batch: &Batch, part: Range<usize>) -> Result<Set> {
        if self.room == 0 {
            self.refresh()?;
        }
        self.written.clear();
        self.closed.clear();
        for index in part {
            let Envelope { position, row } = batch.envelopes[index];
            let key = || batch.records.key(index, &self.columns);
            match batch.dispositions[index] {
                Disposition::Recorded(row) => {
                    if let Some(key) = key() {
                        self.add(&key, Standing::new(Some(row), &batch.from, position));
                    }
                }
                Disposition::NotReached if !self.rows.is_empty() => {
                    let key = key().map(|key| key_hash(&key));
                    if let Some(key) = key.filter(|key| self.rows.contains_key(key)) {
                        let last = Standing::new(row, &batch.from, position);
                        self.written.insert(key, last);
                        self.closed.extend(last.row);
                    }
                }
                _ => {}
            }
        }
        let earlier = self.written.iter().flat_map(|(key, last)| {
            self.rows[key].iter().filter(|row| row.is_before(last)).filter_map(|it| it.row)
        });
        Ok(earlier.filter(|row| self.closed.insert(*row)).collect())
    }

    /// Forgets the rows that the records of the last call have outdated or resolved.
    pub(super) fn committed(&mut self) {
        for (key, _) in self.written.drain() {
            if let Entry::Occupied(mut rows) = self.rows.entry(key) {
                rows.get_mut().retain(|it| it.row.is_some_and(|row| !self.closed.contains(&row)));
                if rows.get().is_empty() {
                    rows.remove();
                }
            }
        }
    }
}
