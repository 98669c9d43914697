//! One table's instances of one policy.
//!
//! Starting an instance costs a hundred decisions, so instances are reused. Each thread prefers a
//! slot of its own, and there are only as many as can run at once.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, OnceLock};

use parking_lot::MutexGuard;
use remand_abi::{Decision, Input};

use super::gauge::out_of_fuel;
use super::residents::{Residents, Seat, Slot};
use super::{Fault, FaultKind, Instance, Program};

/// After this many faults in a row, a policy is asked about only one failure in [`PROBE_EVERY`],
/// until it answers. A fault costs all its fuel and a new instance; this bounds the sum.
const FAULTS_TO_SUSPEND: u32 = 32;
const PROBE_EVERY: u32 = 64;

static SLOTS: LazyLock<usize> = LazyLock::new(|| {
    std::thread::available_parallelism().map_or(1, usize::from).clamp(4, 64).next_power_of_two()
});

thread_local! {
    static PREFERRED_SLOT: usize = {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        THREADS.fetch_add(1, Relaxed)
    };
}

pub(crate) struct Pool {
    program: Arc<Program>,
    reuse: bool,
    residents: Arc<Residents>,
    /// Made at the first failure, so that an idle table costs next to nothing.
    first: OnceLock<Arc<Slot>>,
    /// Made when two threads first decide at once.
    all: OnceLock<Box<[Arc<Slot>]>>,
    faults_in_a_row: AtomicU32,
}

impl Pool {
    pub(crate) fn new(program: Arc<Program>, reuse: bool, residents: Arc<Residents>) -> Pool {
        let (first, all, faults_in_a_row) = Default::default();
        Pool { program, reuse, residents, first, all, faults_in_a_row }
    }

    /// Decides, unless the policy is suspended. `observe` sees the instance after the call.
    #[inline]
    pub(crate) fn decide(
        &self,
        input: &Input<'_>,
        observe: impl FnOnce(&Instance),
    ) -> Result<Decision, Fault> {
        let faults = self.faults_in_a_row.load(Relaxed);
        let decided = if faults < FAULTS_TO_SUSPEND || faults.is_multiple_of(PROBE_EVERY) {
            self.ask(input, observe)
        } else {
            let detail = "not asked, after 32 faults in a row; one failure in 64 tests it again";
            Err(Fault::new(FaultKind::Suspended, detail))
        };
        match decided {
            Ok(_) if faults == 0 => {}
            Ok(_) => self.faults_in_a_row.store(0, Relaxed),
            Err(ref fault) if fault.kind() == FaultKind::Host => {}
            Err(_) => _ = self.faults_in_a_row.fetch_add(1, Relaxed),
        }
        decided
    }

    #[inline(always)]
    pub(crate) fn ask(
        &self,
        input: &Input<'_>,
        observe: impl FnOnce(&Instance),
    ) -> Result<Decision, Fault> {
        let (slot, mut seat) = self.slot();
        if self.reuse && seat.instance.is_none() {
            self.residents.admit(slot, &mut seat);
        }
        seat.was_used = true;
        let instance = match &mut seat.instance {
            Some(instance) => instance,
            empty => empty.insert(Box::new(Instance::start(&self.program)?)),
        };
        let decided = instance.decide(input);
        observe(instance);
        if !self.reuse || decided.is_err() {
            seat.instance = None;
        }
        match decided {
            Err(fault) if fault.kind() == FaultKind::Fuel => Err(out_of_fuel(&self.program, input)),
            decided => decided,
        }
    }

    #[inline]
    fn slot(&self) -> (&Arc<Slot>, MutexGuard<'_, Seat>) {
        let first = self.first.get_or_init(Arc::default);
        if self.all.get().is_none()
            && let Some(seat) = first.0.try_lock()
        {
            return (first, seat);
        }
        let others = (1..*SLOTS).map(|_| Arc::default());
        let all = self.all.get_or_init(|| [Arc::clone(first)].into_iter().chain(others).collect());
        let preferred = PREFERRED_SLOT.with(|slot| *slot);
        let nth = |offset: usize| &all[preferred.wrapping_add(offset) & (all.len() - 1)];
        let free = (0..all.len()).map(nth).find_map(|slot| Some((slot, slot.0.try_lock()?)));
        free.unwrap_or_else(|| (nth(0), nth(0).0.lock()))
    }
}
