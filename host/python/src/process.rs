//! Keeping a forked child away from a store. It has none of its parent's threads, and any lock may
//! have been held at the fork, so it must not even drop what it has inherited.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use pyo3::PyResult;

use crate::error::Error;

/// The process that first used a store, or 0.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Comes before each use of a store.
pub(crate) fn claim() -> PyResult<()> {
    let own = std::process::id();
    match OWNER.compare_exchange(0, own, Relaxed, Relaxed) {
        Err(owner) if owner != own => Err(forked()),
        _ => Ok(()),
    }
}

fn forked() -> pyo3::PyErr {
    Error::new_err(
        "this process was forked after its parent had used an error table, and lacks the threads \
         for one; start it with multiprocessing.get_context(\"spawn\"), and open an Engine in it",
    )
}

/// A value that only the process which [claimed](claim) the stores may use or drop.
pub(crate) struct Owned<T>(Option<T>);

impl<T> Owned<T> {
    pub(crate) fn new(value: T) -> Owned<T> {
        Owned(Some(value))
    }

    pub(crate) fn get(&self) -> PyResult<&T> {
        claim()?;
        self.0.as_ref().ok_or_else(forked)
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if claim().is_err() {
            std::mem::forget(self.0.take());
        }
    }
}
