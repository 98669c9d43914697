//! The index of waiting rows. Rows of one key stand in a line, and each pack is listed by the time at
//! which the first of its heads is due.
//!
//! It follows from the packs, and is kept in memory at about 35 bytes for each row. As keys in sled,
//! the same took twenty times that memory, and most of a load's time.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::entry::{Parked, Undecodable};
use super::id::{id_of, id_tick};
use super::pack::Pack;

/// Marks the turn of a row that stands by its own age.
const BY_AGE: u64 = 1 << 63;

/// A line, and a turn in it.
pub(super) type Place = (u64, u64);

/// What the index needs to know of a waiting row.
#[derive(Debug, Clone)]
pub(super) struct Slot {
    pub(super) place: Place,
    pub(super) id: u128,
    pub(super) table: String,
    pub(super) due_ms: u64,
    pub(super) was_tried: bool,
}

#[derive(Default)]
pub(super) struct Lines {
    /// The last 64 bits of each row's id. Its turn gives the others.
    rows: BTreeMap<Place, u64>,
    /// The tick of each row whose turn is not its age.
    ticks: HashMap<Place, u64>,
    due: HashMap<String, Due>,
}

/// One table's packs that have heads.
#[derive(Default)]
struct Due {
    by_time: BTreeSet<(u64, u128)>,
    by_pack: BTreeMap<u128, u64>,
}

pub(super) fn place(id: u128, parked: &Parked) -> Place {
    (parked.line, parked.turn.unwrap_or(BY_AGE | id_tick(id)))
}

impl Slot {
    pub(super) fn all(pack: &Pack) -> Result<Vec<Slot>, Undecodable> {
        let mut slots = Vec::new();
        for frame in pack.frames() {
            let frame = frame?;
            let entry = frame.entry()?;
            slots.extend(entry.parked.map(|parked| Slot {
                place: place(frame.id, &parked),
                id: frame.id,
                table: entry.record.table.to_owned(),
                due_ms: parked.due_ms,
                was_tried: parked.since_ms.is_some(),
            }));
        }
        Ok(slots)
    }
}

impl Lines {
    pub(super) fn insert(&mut self, &Slot { place, id, .. }: &Slot) {
        self.rows.insert(place, id as u64);
        if place.1 & BY_AGE == 0 {
            self.ticks.insert(place, id_tick(id));
        }
    }

    pub(super) fn remove(&mut self, slot: &Slot) {
        self.rows.remove(&slot.place);
        self.ticks.remove(&slot.place);
    }

    /// The rows of a line, from its head on.
    pub(super) fn line(&self, line: u64) -> impl Iterator<Item = u128> {
        self.rows.range((line, 0)..=(line, u64::MAX)).map(|(place, low)| self.id(*place, *low))
    }

    /// The row just before this place in its line.
    pub(super) fn before(&self, place @ (line, _): Place) -> Option<u128> {
        self.rows.range((line, 0)..place).next_back().map(|(place, low)| self.id(*place, *low))
    }

    fn id(&self, place @ (_, turn): Place, low: u64) -> u128 {
        id_of(self.ticks.get(&place).copied().unwrap_or(turn & !BY_AGE), low)
    }

    /// Lists a pack anew, whose waiting rows are now these.
    pub(super) fn list(&mut self, pack: u128, slots: &[Slot]) {
        for Due { by_time, by_pack } in self.due.values_mut() {
            by_pack.remove(&pack).into_iter().for_each(|ms| _ = by_time.remove(&(ms, pack)));
        }
        let mut first = HashMap::<&str, u64>::new();
        for head in slots.iter().filter(|slot| self.before(slot.place).is_none()) {
            let ms = first.entry(&head.table).or_insert(u64::MAX);
            *ms = head.due_ms.min(*ms);
        }
        for (table, ms) in first {
            let Due { by_time, by_pack } = self.due.entry(table.to_owned()).or_default();
            by_time.insert((ms, pack));
            by_pack.insert(pack, ms);
        }
        self.due.retain(|_, due| !due.by_pack.is_empty());
    }

    /// The table's packs that have heads, each with the time at which its first is due, by that time.
    pub(super) fn packs(&self, table: &str) -> impl Iterator<Item = (u64, u128)> {
        self.due.get(table).into_iter().flat_map(|due| due.by_time.iter().copied())
    }
}
