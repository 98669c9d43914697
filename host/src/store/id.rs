//! Row ids as numbers: making them in order, and ranges of them.

use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

const MAX_MILLIS: u64 = (1 << 48) - 1;
const COUNTER_BITS: u32 = 12;
const COUNTER_MASK: u64 = (1 << COUNTER_BITS) - 1;

pub(crate) fn id_millis(id: u128) -> u64 {
    (id >> 80) as u64
}

/// An id's time and counter, which no other id of its writer has. It takes 60 bits.
pub(crate) fn id_tick(id: u128) -> u64 {
    id_millis(id) << COUNTER_BITS | (id >> 64) as u64 & COUNTER_MASK
}

/// The id with this tick and these last 64 bits.
pub(crate) fn id_of(tick: u64, low: u64) -> u128 {
    let high = (tick >> COUNTER_BITS) << 16 | 0x7000 | tick & COUNTER_MASK;
    u128::from(high) << 64 | u128::from(low)
}

pub(crate) fn now_millis() -> u64 {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    since_epoch.as_secs().saturating_mul(1000).saturating_add(since_epoch.subsec_millis().into())
}

/// Makes UUIDv7s that only ever grow, also when the clock steps back: the twelve bits after the
/// time are a counter, which carries into the time.
#[derive(Debug, Clone)]
pub(crate) struct Ids {
    pub(crate) last: u128,
    random: fastrand::Rng,
}

impl Ids {
    pub(crate) fn after(last: u128) -> Ids {
        // The system's randomness seeds it: the random bits are what keeps writers apart.
        Ids { last, random: fastrand::Rng::with_seed(uuid::Uuid::now_v7().as_u64_pair().1) }
    }

    pub(crate) fn next_now(&mut self) -> u128 {
        self.next(now_millis())
    }

    pub(super) fn next(&mut self, now_millis: u64) -> u128 {
        let tick = (now_millis.min(MAX_MILLIS) << COUNTER_BITS).max(id_tick(self.last) + 1);
        self.last = id_of(tick, 1 << 63 | self.random.u64(..) >> 2);
        self.last
    }
}

/// Both ends are included; it is empty when `first > last`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct IdRange {
    pub(crate) first: u128,
    pub(crate) last: u128,
}

impl Default for IdRange {
    fn default() -> IdRange {
        IdRange { first: 0, last: u128::MAX }
    }
}

impl IdRange {
    pub(crate) const EMPTY: IdRange = IdRange { first: u128::MAX, last: 0 };

    pub(crate) fn after(id: u128) -> IdRange {
        id.checked_add(1).map_or(IdRange::EMPTY, |first| IdRange { first, last: u128::MAX })
    }

    pub(crate) fn before(id: u128) -> IdRange {
        id.checked_sub(1).map_or(IdRange::EMPTY, |last| IdRange { first: 0, last })
    }

    pub(crate) fn since(time: SystemTime) -> IdRange {
        IdRange { first: first_id_at(time), last: u128::MAX }
    }

    pub(crate) fn until(time: SystemTime) -> IdRange {
        IdRange::before(first_id_at(time))
    }

    pub(crate) fn is_empty(self) -> bool {
        self.first > self.last
    }

    pub(crate) fn contains(self, id: u128) -> bool {
        (self.first..=self.last).contains(&id)
    }

    pub(crate) fn intersect(self, other: IdRange) -> IdRange {
        IdRange { first: self.first.max(other.first), last: self.last.min(other.last) }
    }

    pub(crate) fn span(self, other: IdRange) -> IdRange {
        IdRange { first: self.first.min(other.first), last: self.last.max(other.last) }
    }
}

/// A row's time is a whole millisecond, so the first row not before `time` is at the next one.
fn first_id_at(time: SystemTime) -> u128 {
    let nanos = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
    nanos.div_ceil(1_000_000).min(MAX_MILLIS.into()) << 80
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_uuid_v7_and_grow_while_the_clock_stands_or_steps_back() {
        let mut ids = Ids::after(0);
        assert_eq!(id_millis(ids.next(5000)), 5000);
        for now in [5000; 5000].into_iter().chain([10, 6000]) {
            let (last, next) = (ids.last, ids.next(now));
            let uuid = uuid::Uuid::from_u128(next);
            assert!(next > last);
            assert_eq!((uuid.get_version_num(), uuid.get_variant()), (7, uuid::Variant::RFC4122));
        }
        assert_eq!(id_millis(ids.last), 6000);
    }
}
