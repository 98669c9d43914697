//! Waiting that can be woken from any thread, with or without a runtime.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::error::{Error, Result};

#[derive(Debug, Default)]
pub(crate) struct Shutdown {
    begun: AtomicBool,
    sleepers: Mutex<()>,
    threads: Condvar,
    tasks: Notify,
}

impl Shutdown {
    pub(crate) fn begin(&self) {
        let _no_sleeper_is_between_check_and_wait = self.sleepers.lock();
        self.begun.store(true, Ordering::SeqCst);
        self.threads.notify_all();
        self.tasks.notify_waiters();
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.begun.load(Ordering::SeqCst)
    }

    pub(crate) fn sleep_blocking(&self, duration: Duration) -> Result<()> {
        self.threads.wait_while_for(&mut self.sleepers.lock(), |()| !self.has_begun(), duration);
        self.check()
    }

    pub(crate) async fn sleep(&self, duration: Duration) -> Result<()> {
        self.sleep_until(Instant::now() + duration).await
    }

    pub(crate) async fn sleep_until(&self, end: Instant) -> Result<()> {
        let begun = pin!(self.tasks.notified());
        self.check()?;
        let _either_way = tokio::time::timeout_at(end, begun).await;
        self.check()
    }

    fn check(&self) -> Result<()> {
        if self.has_begun() { Err(Error::Shutdown) } else { Ok(()) }
    }
}
