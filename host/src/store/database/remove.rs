//! Removing rows: by a user's filter, by age, for room, or because their source is read again.

use std::time::{Duration, SystemTime};

use super::Database;
use super::read::ENTER_CHAPTERS;
use super::waiting::has_waiting;
use crate::Status;
use crate::error::Result;
use crate::store::pack::Frame;
use crate::store::{IdRange, Pack, Query};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::store) enum Removal {
    Purge,
    Expire,
    Evict,
    /// The rows were never committed, so a forwarding target loses them too.
    Rewind,
}

impl Database {
    /// One step of removal. Returns how many rows went, and the ids that are left to look at.
    pub(in crate::store) fn remove(
        &mut self,
        query: &Query,
        why: Removal,
    ) -> Result<(u64, IdRange)> {
        // A waiting row is the only copy of a record that is still on its way.
        let spares_waiting = why != Removal::Rewind && !query.statuses.contains(&Status::Waiting);
        let query = &Query { spares_waiting, ..query.clone() };
        let step = self.find_room_for_a_step()?;
        let mut transaction = self.begin();
        let rest = self.walk(query, step, ENTER_CHAPTERS, |key, digest| {
            let all_match =
                query.count(digest).is_some_and(|counts| counts.rows() == digest.rows());
            if all_match && why != Removal::Rewind {
                self.rewrite(&mut transaction, key, digest, &Pack::default())?;
                return Ok(true);
            }
            let (removed, kept) = self.decoded(query.split(&self.pack(key)?))?;
            if why == Removal::Rewind {
                removed.frames().flatten().for_each(|frame| transaction.post(frame.id, true));
            }
            if !removed.is_empty() {
                self.rewrite(&mut transaction, key, digest, &kept)?;
            }
            Ok(true)
        })?;
        let removed = self.meta.rows - transaction.meta.rows;
        match why {
            Removal::Expire => transaction.meta.expired += removed,
            Removal::Evict => transaction.meta.evicted += removed,
            Removal::Purge | Removal::Rewind => {}
        }
        if removed > 0 {
            self.commit(transaction)?;
            self.compacted_bytes = if why == Removal::Purge { 0 } else { self.compacted_bytes };
        }
        Ok((removed, rest))
    }

    fn remove_all(&mut self, mut query: Query, why: Removal) -> Result<u64> {
        let mut total = 0;
        while !query.ids.is_empty() {
            let (removed, rest) = self.remove(&query, why)?;
            (total, query.ids) = (total + removed, rest);
        }
        Ok(total)
    }

    /// One step of expiry. Returns how many rows went, and whether there may be more.
    pub(in crate::store) fn expire(&mut self, max_age: Duration) -> Result<(u64, bool)> {
        let Some(oldest) = SystemTime::now().checked_sub(max_age) else { return Ok((0, false)) };
        let query = Query::default().within(self.expendable()?).within(IdRange::until(oldest));
        if query.ids.is_empty() {
            return Ok((0, false));
        }
        self.remove(&query, Removal::Expire)
            .map(|(rows, rest)| (rows, rows > 0 && !rest.is_empty()))
    }

    /// Removes the oldest rows, until the rest take `bytes` at most.
    pub(in crate::store) fn evict_down_to(&mut self, bytes: u64) -> Result<u64> {
        let query = Query { spares_waiting: true, ..Query::default() }.within(self.expendable()?);
        let mut excess = self.meta.bytes.saturating_sub(bytes);
        let mut last = None;
        self.walk(&query, 1, ENTER_CHAPTERS, |key, digest| {
            if digest.bytes < excess && !has_waiting(digest) {
                (excess, last) = (excess - digest.bytes, Some(digest.ids().last));
                return Ok(false);
            }
            let (expendable, _) = self.decoded(query.split(&self.pack(key)?))?;
            for frame in expendable.frames().flatten() {
                last = if excess > 0 { Some(frame.id) } else { last };
                excess = excess.saturating_sub((frame.bytes.len() + Frame::OVERHEAD) as u64);
            }
            Ok(excess == 0)
        })?;
        let ids = last.map_or(IdRange::EMPTY, |last| IdRange { first: 0, last });
        self.remove_all(query.within(ids), Removal::Evict)
    }
}
