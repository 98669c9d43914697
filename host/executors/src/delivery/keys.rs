//! The keys of a table's open rows, for an upsert.
//!
//! A replay sends a record after all that followed it, and would put it over the newer ones of its
//! key. So whoever writes a key dismisses the rows of that key's earlier records. With `version`,
//! the sink keeps the higher one by itself, and only rows of the same version are at stake.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use remand::{ErrorTable, Filter, Row, RowId, Status};
use remand_formats::shape;
use uuid::Uuid;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::batch::{Batch, Disposition, Provenance};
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
    /// The key with its version. A delete has none, so after that comes the key alone.
    columns: Vec<Vec<usize>>,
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
    /// Stands for the stream or partition, or for one load of a file.
    input: u64,
    /// When its load began. Row ids tell less, as a lost row can be made again at any time.
    load: Option<Uuid>,
    position: u64,
}

impl Standing {
    pub(crate) fn of_row(row: &Row, from: &Provenance) -> Standing {
        Standing::new(Some(row.id), from, row.partition, position(row).unwrap_or(0))
    }

    pub(crate) fn of_record(batch: &Batch, index: usize) -> Standing {
        let envelope = &batch.envelopes[index];
        Standing::new(envelope.row, &batch.from, envelope.partition(), envelope.position)
    }

    fn new(
        row: Option<RowId>,
        from: &Provenance,
        partition: Option<u32>,
        position: u64,
    ) -> Standing {
        let load = from.reading.as_deref().map(load_of);
        let input =
            xxh3_64(load.unwrap_or(&from.source).as_bytes()) ^ u64::from(partition.unwrap_or(0));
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
        let Some(upsert) = &section.upsert else { return Ok(None) };
        let mut columns = vec![section.versioned_key()];
        columns
            .extend((section.can_delete() && upsert.version.is_some()).then(|| upsert.key.clone()));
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
            if let Some((from, key)) = self.columns.iter().find_map(|it| readback.key(&row, it)) {
                self.add(&key, Standing::of_row(&row, &from));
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
            // A part of a row does not take the place of what earlier records say of the rest.
            let is_whole = || batch.records.shape(index).is_none_or(|it| it == shape::DELETE);
            let mut keys =
                self.columns.iter().filter_map(|columns| batch.records.key(index, columns));
            match batch.dispositions[index] {
                Disposition::Recorded(row) => {
                    if let Some(key) = keys.next() {
                        self.add(
                            &key,
                            Standing { row: Some(row), ..Standing::of_record(batch, index) },
                        );
                    }
                }
                Disposition::NotReached if !self.rows.is_empty() && is_whole() => {
                    for key in
                        keys.map(|key| key_hash(&key)).filter(|key| self.rows.contains_key(key))
                    {
                        let last = Standing::of_record(batch, index);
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
