//! Keeping the index of waiting rows true to the packs.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use super::{DIGESTS, Database};
use crate::Status;
use crate::error::Result;
use crate::store::entry::Undecodable;
use crate::store::lines::{Lines, Slot};
use crate::store::presence::Presence;
use crate::store::{Digest, Query};

/// What one commit does to the packs that had or have waiting rows.
#[derive(Default)]
pub(super) struct Moves {
    pub(super) before: Vec<Slot>,
    pub(super) after: BTreeMap<u128, Vec<Slot>>,
}

pub(super) fn has_waiting(digest: &Digest) -> bool {
    digest.tallies.keys().any(|group| group.status == Status::Waiting)
}

impl Moves {
    /// The rows that have left their lines, and those that have joined one.
    fn net(&self) -> (Vec<&Slot>, Vec<&Slot>) {
        let (before, after) = (|| self.before.iter(), || self.after.values().flatten());
        let [was, is]: [HashSet<_>; 2] =
            [before().map(|it| it.id).collect(), after().map(|it| it.id).collect()];
        (
            before().filter(|it| !is.contains(&it.id)).collect(),
            after().filter(|it| !was.contains(&it.id)).collect(),
        )
    }
}

impl Database {
    /// A reader that never asks for it does not pay for it.
    pub(super) fn lines(&self) -> Result<&Lines> {
        match self.lines.get() {
            Some(lines) => Ok(lines),
            None => self.read_lines(|_| {}).map(|lines| self.lines.get_or_init(|| lines)),
        }
    }

    fn read_lines(&self, mut each: impl FnMut(&Slot)) -> Result<Lines> {
        let (mut lines, mut packs) = (Lines::default(), Vec::new());
        let waiting = Query { statuses: vec![Status::Waiting], ..Query::default() };
        self.walk(
            &waiting,
            u64::MAX,
            |_| false,
            |key, _| {
                packs.push(key);
                Ok(false)
            },
        )?;
        for key in &packs {
            for slot in self.slots(*key)? {
                each(&slot);
                lines.insert(&slot);
            }
        }
        // Only now is it known which are heads.
        for key in packs {
            lines.list(key, &self.slots(key)?);
        }
        Ok(lines)
    }

    pub(super) fn slots(&self, pack: u128) -> Result<Vec<Slot>> {
        self.decoded(Slot::all(&self.pack(pack)?))
    }

    pub(super) fn pack_of(&self, id: u128) -> Result<u128> {
        self.decoded(self.kv.last_key(DIGESTS, 0, id)?.ok_or(Undecodable))
    }

    pub(in crate::store) fn head_of(&self, line: u64) -> Result<Option<u128>> {
        Ok(self.lines()?.line(line).next())
    }

    /// Counts the waiting rows, and keeps the count from now on. Whoever appends one must count it.
    pub(in crate::store) fn watch_presence(&mut self) -> Result<Arc<Presence>> {
        let presence = Arc::new(Presence::default());
        self.lines = self.read_lines(|slot| presence.count(&slot.table, slot.place.0, 1))?.into();
        Ok(Arc::clone(self.presence.insert(presence)))
    }

    /// For a commit that has been applied, before which the last id was `last_id`. If it fails, the
    /// index is read afresh when it is next needed.
    pub(super) fn follow(&mut self, moves: &Moves, last_id: u128) -> Result<()> {
        let (left, joined) = moves.net();
        if let Some(presence) = &self.presence {
            // New rows were counted as they were queued.
            joined
                .iter()
                .filter(|it| it.id <= last_id)
                .for_each(|it| presence.count(&it.table, it.place.0, 1));
            left.iter().for_each(|it| presence.count(&it.table, it.place.0, -1));
        }
        let Some(mut lines) = self.lines.take() else { return Ok(()) };
        let moved: BTreeSet<_> = left.iter().chain(&joined).map(|slot| slot.place.0).collect();
        let heads = |lines: &Lines| {
            moved.iter().filter_map(|it| lines.line(*it).next()).collect::<BTreeSet<_>>()
        };
        let old_heads = heads(&lines);
        left.iter().for_each(|slot| lines.remove(slot));
        joined.iter().for_each(|slot| lines.insert(slot));

        // A row can become a head, or cease to be one, in a pack that has not changed.
        let written: HashSet<_> = moves.before.iter().chain(joined).map(|slot| slot.id).collect();
        let new_heads = heads(&lines);
        let others = old_heads.symmetric_difference(&new_heads).filter(|id| !written.contains(id));
        for pack in others.map(|id| self.pack_of(*id)).collect::<Result<BTreeSet<_>>>()? {
            lines.list(pack, &self.slots(pack)?);
        }
        moves.after.iter().for_each(|(pack, slots)| lines.list(*pack, slots));
        self.lines = lines.into();
        Ok(())
    }
}
