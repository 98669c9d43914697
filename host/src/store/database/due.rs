//! Reading waiting rows: those that are due, and what only the index knows of each.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use super::Database;
use crate::error::Result;
use crate::store::Pack;
use crate::store::lines::place;
use crate::store::pack::Frame;

/// The rows of one call end here, even if fewer than were asked for.
const MAX_BYTES: u64 = 8 << 20;
/// Followers are read in vain if their head fails, so one call takes only so many of a line.
const MAX_FOLLOWERS: usize = 256;

impl Database {
    /// How long it is until one of the table's rows is due.
    pub(in crate::store) fn next_due(&self, table: &str) -> Result<Option<Duration>> {
        let first = self.lines()?.packs(table).next();
        Ok(first.map(|(ms, _)| Duration::from_millis(ms.saturating_sub(self.now().ms))))
    }

    /// Up to `max` of the rows that have been due longest, each line's in its order.
    pub(in crate::store) fn due(&self, table: &str, max: usize) -> Result<Pack> {
        let (heads, followers) = self.choose_due(table, max)?;
        let mut found = Pack::default();
        for ids in [heads, followers] {
            self.read_rows(ids, &mut found)?;
        }
        let mut rows = Vec::new();
        for frame in found.frames() {
            let frame = self.decoded(frame)?;
            rows.extend(
                self.decoded(frame.entry())?
                    .parked
                    .map(|parked| (place(frame.id, &parked).1, frame, parked)),
            );
        }
        rows.sort_unstable_by_key(|(turn, ..)| *turn);
        let (mut due, mut taken) = (Pack::default(), HashSet::new());
        for (_, frame, parked) in rows {
            // A follower that has failed before has a time of its own.
            if parked
                .behind
                .is_none_or(|before| taken.contains(&before) && parked.since_ms.is_none())
            {
                taken.insert(frame.id);
                due.push(frame.id, frame.bytes);
            }
        }
        Ok(due)
    }

    /// The heads that are due, and the rows that may be able to follow them at once.
    fn choose_due(&self, table: &str, max: usize) -> Result<(BTreeSet<u128>, BTreeSet<u128>)> {
        let (lines, now) = (self.lines()?, self.now().ms);
        let (mut heads, mut followers) = (BTreeSet::new(), BTreeSet::new());
        for (_, pack) in lines.packs(table).take_while(|(ms, _)| *ms <= now) {
            let due =
                self.slots(pack)?.into_iter().filter(|it| it.table == table && it.due_ms <= now);
            for head in due.filter(|slot| lines.before(slot.place).is_none()) {
                let Some(room) = max.checked_sub(heads.len() + followers.len() + 1) else {
                    return Ok((heads, followers));
                };
                heads.insert(head.id);
                // A row that has failed before is likely to fail again.
                if !head.was_tried {
                    followers
                        .extend(lines.line(head.place.0).skip(1).take(room.min(MAX_FOLLOWERS)));
                }
            }
        }
        Ok((heads, followers))
    }

    /// Adds these rows to `found`, until that is full. Each pack is read once.
    fn read_rows(&self, mut ids: BTreeSet<u128>, found: &mut Pack) -> Result<()> {
        while let Some(first) = ids.pop_first().filter(|_| found.bytes() < MAX_BYTES) {
            for frame in self.pack(self.pack_of(first)?)?.frames() {
                let frame = self.decoded(frame)?;
                if frame.id == first || ids.remove(&frame.id) {
                    self.hand_out(frame, found)?;
                }
            }
        }
        Ok(())
    }

    /// Adds a row to `page` as readers see it, with its times on the wall clock.
    pub(super) fn hand_out(&self, frame: Frame<'_>, page: &mut Pack) -> Result<()> {
        let mut entry = self.decoded(frame.entry())?;
        let Some(parked) = &mut entry.parked else {
            page.push(frame.id, frame.bytes);
            return Ok(());
        };
        parked.shift(self.now().wall_lead_ms);
        parked.behind = self.lines()?.before(place(frame.id, parked));
        page.push(frame.id, &entry.encode());
        Ok(())
    }
}
