//! The process's part in a job: signals and metrics.

mod metrics;
mod signals;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use indicatif::{HumanCount, ProgressBar};
use remand::Engine;
use remand_service::{Ended, Error, Supervisor, SupervisorError};
use remand_terminal::command::Exit;
use remand_terminal::tell;

use self::metrics::Endpoint;
use self::signals::Listener;
use crate::exit::exit;

const INTERRUPTED: &str = "interrupted; unless it reads a pipe, the same command goes on from here";

/// Dropping it may wait for a last scrape, so keep it until the job has said all that it has to.
#[derive(Default)]
pub(crate) struct Process {
    metrics_address: Option<SocketAddr>,
    metrics: Option<Endpoint>,
    /// The signal that asked us to stop, or 0.
    signal: Arc<AtomicU8>,
    listener: Option<Listener>,
    unsent: Option<remand::Error>,
    /// Shown on a terminal, once a replay has come to some rows.
    spinner: Option<ProgressBar>,
}

impl Process {
    pub(crate) fn new(metrics_address: Option<SocketAddr>) -> Process {
        let mut process = Process::default();
        process.metrics_address = metrics_address;
        process
    }

    /// Prints what a job has done, and then fails if it stopped early.
    pub(crate) fn finish<T>(
        self,
        ended: remand_service::Result<Ended<T>>,
        print: impl FnOnce(T) -> Result<(), Exit>,
    ) -> Result<(), Exit> {
        let Ended { report, error } = ended.map_err(|error| self.exit(error))?;
        let printed = print(report);
        error.map_or(printed, |error| Err(self.exit(error)))
    }

    /// The exit for a job's error.
    pub(crate) fn exit(&self, error: Error) -> Exit {
        match error {
            Error::Engine(remand::Error::Shutdown) => {
                Exit::Signalled(self.signal.load(Ordering::SeqCst), INTERRUPTED)
            }
            other => exit(other),
        }
    }
}

impl Supervisor for Process {
    fn opening(&mut self) -> Result<(), SupervisorError> {
        if let Some(address) = self.metrics_address.take() {
            let endpoint = Endpoint::open(address, Arc::clone(&self.signal));
            self.metrics = Some(endpoint.map_err(|cause| format!("--metrics-listen: {cause}"))?);
        }
        Ok(())
    }

    fn opened(&mut self, engine: &Engine) -> Result<(), SupervisorError> {
        self.signal.store(0, Ordering::SeqCst);
        let listener = Listener::start(engine.clone(), Arc::clone(&self.signal));
        self.listener = Some(listener.map_err(|cause| format!("signals: {cause}"))?);
        Ok(())
    }

    fn progress(&mut self, rows: u64) {
        if self.listener.is_some() {
            let spinner = self.spinner.get_or_insert_with(ProgressBar::new_spinner);
            spinner.inc(rows);
            spinner.set_message(format!("{} rows", HumanCount(spinner.position())));
        }
    }

    fn closing(&mut self, unsent: Option<remand::Error>) {
        self.spinner.take().iter().for_each(ProgressBar::finish_and_clear);
        self.unsent = unsent;
        if let Some(listener) = self.listener.take() {
            listener.stop();
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(unsent) = &self.unsent {
            tell(format_args!("note: {unsent}, as does `remand errors forward`"));
        }
    }
}
