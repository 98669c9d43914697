//! The index: counts of a run of rows, by all that they are usually filtered or grouped on.
//!
//! One type serves a pack, a chapter of packs and the answer to a summary. It says which packs a
//! scan can skip, and counts rows without reading them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::entry::{Entry, Undecodable, unless_at_end};
use super::{IdRange, Pack};
use crate::Status;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Digest {
    pub(crate) tallies: BTreeMap<Group, Tally>,
    /// The rows' size before compression.
    pub(super) bytes: u64,
    /// Each group's rows by fingerprint. `None` if release 0.1.0 has written any of them.
    #[serde(default, deserialize_with = "unless_at_end")]
    pub(crate) causes: Option<BTreeMap<Group, Causes>>,
}

pub(crate) type Causes = BTreeMap<u64, CauseTally>;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct CauseTally {
    pub(crate) tally: Tally,
    /// When one of the rows last changed.
    pub(crate) updated_ms: Option<u64>,
}

impl Default for Digest {
    fn default() -> Digest {
        Digest { tallies: BTreeMap::new(), bytes: 0, causes: Some(BTreeMap::new()) }
    }
}

impl CauseTally {
    fn add_to(self, causes: &mut Causes, fingerprint: u64) {
        let add = |sum: &mut CauseTally| {
            self.tally.add_to(&mut sum.tally);
            sum.updated_ms = sum.updated_ms.max(self.updated_ms);
        };
        causes.entry(fingerprint).and_modify(add).or_insert(self);
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Group {
    pub(crate) table: String,
    pub(crate) code: String,
    pub(crate) columns: Vec<String>,
    pub(crate) status: Status,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(crate) rows: u64,
    pub(crate) ids: IdRange,
}

impl Tally {
    pub(crate) fn add_to(&self, sum: &mut Tally) {
        *sum = Tally { rows: sum.rows + self.rows, ids: sum.ids.span(self.ids) };
    }
}

impl Group {
    fn of(entry: &Entry<'_>) -> Group {
        Group {
            table: entry.record.table.to_owned(),
            code: entry.failure.code.to_owned(),
            columns: entry.failure.columns.iter().map(|column| column.name.to_string()).collect(),
            status: entry.state.status,
        }
    }

    fn holds(&self, entry: &Entry<'_>) -> bool {
        self.code == entry.failure.code
            && self.table == entry.record.table
            && self.status == entry.state.status
            && self.columns.iter().eq(entry.failure.columns.iter().map(|column| &column.name))
    }
}

/// The tallies of one pack. It has few groups, and to search them beats building a key for each row.
#[derive(Debug, Default)]
pub(super) struct Tallies(Vec<(Group, Tally, Causes)>);

impl Tallies {
    pub(super) fn count(&mut self, id: u128, entry: &Entry<'_>) {
        let one = Tally { rows: 1, ids: IdRange { first: id, last: id } };
        let known = self.0.iter().position(|(group, ..)| group.holds(entry));
        let (_, tally, causes) = match known {
            Some(index) => &mut self.0[index],
            None => self.0.push_mut((Group::of(entry), Tally { rows: 0, ..one }, Causes::new())),
        };
        one.add_to(tally);
        CauseTally { tally: one, updated_ms: entry.state.updated_ms }
            .add_to(causes, entry.traits().fingerprint().0);
    }

    pub(super) fn into_digest(self, pack: &Pack) -> Digest {
        let split =
            |(group, tally, causes): (Group, _, _)| ((group.clone(), tally), (group, causes));
        let (tallies, causes) = self.0.into_iter().map(split).unzip();
        Digest { tallies, bytes: pack.bytes(), causes: Some(causes) }
    }
}

impl Digest {
    pub(super) fn of(pack: &Pack) -> Result<Digest, Undecodable> {
        let mut tallies = Tallies::default();
        for frame in pack.frames() {
            let frame = frame?;
            tallies.count(frame.id, &frame.entry()?);
        }
        Ok(tallies.into_digest(pack))
    }

    pub(crate) fn merge(&mut self, other: Digest) {
        self.bytes += other.bytes;
        self.causes = self.causes.take().zip(other.causes).map(|(mut sums, others)| {
            for (group, causes) in others {
                let sums = sums.entry(group).or_default();
                causes.into_iter().for_each(|(fingerprint, it)| it.add_to(sums, fingerprint));
            }
            sums
        });
        for (group, tally) in other.tallies {
            self.tallies.entry(group).and_modify(|sum| tally.add_to(sum)).or_insert(tally);
        }
    }

    pub(crate) fn rows(&self) -> u64 {
        self.tallies.values().map(|tally| tally.rows).sum()
    }

    pub(super) fn ids(&self) -> IdRange {
        self.tallies.values().fold(IdRange::EMPTY, |all, tally| all.span(tally.ids))
    }
}
