//! The instances that an engine keeps between decisions. Each holds memory and a few of the
//! process's mappings, so their number is bounded, and idle ones go.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use super::instance::Instance;

const MAX_RESIDENTS: usize = 1000;
/// So few are not worth a thread that looks for idle ones.
const FEW: usize = 16;
const SWEEP_EVERY: Duration = Duration::from_secs(10);

/// A place for one instance, aligned so that two threads never write to one cache line.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Slot(pub(super) Mutex<Seat>);

#[derive(Default)]
pub(super) struct Seat {
    pub(super) instance: Option<Box<Instance>>,
    /// Since the residents last looked.
    pub(super) was_used: bool,
    is_listed: bool,
}

#[derive(Default)]
pub(crate) struct Residents(Mutex<List>);

#[derive(Default)]
struct List {
    /// The one that was looked at longest ago is first.
    slots: VecDeque<Weak<Slot>>,
    has_sweeper: bool,
}

impl Residents {
    /// Lists a slot that is about to get an instance, and makes room for that.
    #[cold]
    pub(super) fn admit(self: &Arc<Self>, slot: &Arc<Slot>, seat: &mut MutexGuard<'_, Seat>) {
        if std::mem::replace(&mut seat.is_listed, true) {
            return;
        }
        let mut list = self.0.lock();
        // Twice round, as the first look may find that all were used.
        for _ in 0..2 * list.slots.len() {
            if list.slots.len() < MAX_RESIDENTS {
                break;
            }
            list.look_at_next();
        }
        list.slots.push_back(Arc::downgrade(slot));
        if list.slots.len() > FEW && !list.has_sweeper {
            let (residents, thread) = (Arc::downgrade(self), std::thread::Builder::new());
            let sweeper = thread.name("remand-idle".into()).spawn(move || sweep(&residents));
            list.has_sweeper = sweeper.is_ok();
        }
    }
}

impl List {
    /// Ends the first slot's instance, unless it was used since the last look.
    fn look_at_next(&mut self) {
        let Some(slot) = self.slots.pop_front().and_then(|slot| slot.upgrade()) else { return };
        match slot.0.try_lock() {
            Some(mut seat) if !seat.was_used => return *seat = Seat::default(),
            Some(mut seat) => seat.was_used = false,
            None => {}
        }
        self.slots.push_back(Arc::downgrade(&slot));
    }
}

fn sweep(residents: &Weak<Residents>) {
    loop {
        std::thread::sleep(SWEEP_EVERY);
        let Some(residents) = residents.upgrade() else { return };
        let listed = residents.0.lock().slots.len();
        // One at a time, so that a table that needs an instance does not wait for them all.
        (0..listed).for_each(|_| residents.0.lock().look_at_next());
        let mut list = residents.0.lock();
        if list.slots.len() <= FEW {
            return list.has_sweeper = false;
        }
    }
}
