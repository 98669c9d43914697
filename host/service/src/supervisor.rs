//! What a job's caller does for it, and is told.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;
use remand::Engine;

use crate::error::Error;

/// Why a [`Supervisor`] cannot do its part. The call ends with [`Error::Supervisor`].
pub type SupervisorError = Box<dyn std::error::Error + Send + Sync>;

/// The caller's part in a job. Its methods are called in this order for each engine that the job
/// opens, on the caller's thread.
pub trait Supervisor {
    /// The request fits the config, and the engine is about to open. A metrics recorder must be
    /// installed by now.
    fn opening(&mut self) -> Result<(), SupervisorError>;

    /// The engine is open, and no other process can reach it yet. Keep a clone of it to stop the
    /// job with [`Engine::shutdown`], or to reload its config, from any thread.
    fn opened(&mut self, engine: &Engine) -> Result<(), SupervisorError>;

    /// A replay or another action has come to so many more rows.
    fn progress(&mut self, _rows: u64) {}

    /// Follows every `opened`, however the job ends. Drop the clone, which keeps the store open.
    /// If rows are left for the next run to forward, `unsent` says why.
    fn closing(&mut self, unsent: Option<remand::Error>);
}

/// How a job went, once it had begun. What it reports is done, even if it then failed.
#[derive(Debug, Default)]
#[must_use = "the job may have stopped early"]
pub struct Ended<T> {
    /// What it did.
    pub report: T,
    /// Why it stopped early, that every record failed, or else why the report lacks a part.
    pub error: Option<Error>,
}

/// A supervisor by which another thread can stop the job, and see how far it has come.
#[derive(Debug, Default)]
pub struct Stopper {
    engine: Mutex<Option<Engine>>,
    has_stopped: AtomicBool,
    rows: AtomicU64,
}

impl Stopper {
    /// Stops the job at its next checkpoint, and any later one as it starts.
    pub fn stop(&self) {
        self.has_stopped.store(true, SeqCst);
        self.engine.lock().iter().for_each(Engine::shutdown);
    }

    /// Whether [`stop`](Self::stop) was called.
    pub fn has_stopped(&self) -> bool {
        self.has_stopped.load(SeqCst)
    }

    /// How many rows its jobs have come to.
    pub fn rows(&self) -> u64 {
        self.rows.load(SeqCst)
    }
}

impl Supervisor for &Stopper {
    fn opening(&mut self) -> Result<(), SupervisorError> {
        Ok(())
    }

    fn opened(&mut self, engine: &Engine) -> Result<(), SupervisorError> {
        *self.engine.lock() = Some(engine.clone());
        if self.has_stopped() {
            engine.shutdown();
        }
        Ok(())
    }

    fn progress(&mut self, rows: u64) {
        self.rows.fetch_add(rows, SeqCst);
    }

    fn closing(&mut self, _unsent_goes_with_the_next_run: Option<remand::Error>) {
        *self.engine.lock() = None;
    }
}
