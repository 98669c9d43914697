//! A deputy on a thread of its own, so that its job's shutdown can stop it.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use remand::Engine;

use super::deputy::Deputy;
use crate::error::{Error, Result};
use crate::supervisor::Stopper;

const PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(30);
/// A job that has ended waits no longer for a deputy that comes to no row.
const PATIENCE: Duration = Duration::from_secs(20);
const TIME_TO_STOP: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(5);

/// Dropping it stops the deputy after the round under way, or at once if the job was told to stop.
pub(crate) struct OnDuty {
    end: Option<mpsc::Sender<()>>,
    thread: Option<JoinHandle<Result<bool>>>,
    job: Engine,
    stopper: Arc<Stopper>,
}

impl OnDuty {
    /// It makes a round every second, and logs what goes wrong.
    pub(crate) fn start(mut deputy: Deputy, job: &Engine) -> Result<OnDuty> {
        OnDuty::spawn(job, move |mut stopper, ended| {
            let mut pause = PAUSE;
            loop {
                pause = match deputy.make_a_round(&mut stopper) {
                    Ok(_) => PAUSE,
                    stopped @ Err(_) if stopper.has_stopped() => return stopped,
                    Err(error) => {
                        let error = error.to_string();
                        tracing::warn!(
                            ?error,
                            "cannot carry out the fleet's actions; they stay pending"
                        );
                        MAX_PAUSE.min(2 * pause)
                    }
                };
                if ended.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
                    return Ok(true);
                }
            }
        })
    }

    /// The result of [one round](Deputy::make_a_round).
    pub(crate) fn one_round(mut deputy: Deputy, job: &Engine) -> Result<bool> {
        OnDuty::spawn(job, move |mut stopper, _| deputy.make_a_round(&mut stopper))?.finish()
    }

    fn spawn(
        job: &Engine,
        work: impl FnOnce(&Stopper, Receiver<()>) -> Result<bool> + Send + 'static,
    ) -> Result<OnDuty> {
        let ((end, ended), stopper) = (mpsc::channel(), Arc::new(Stopper::default()));
        let shared = Arc::clone(&stopper);
        let thread =
            thread::Builder::new().name("remand-deputy".into()).spawn(move || work(&shared, ended));
        let thread = thread
            .map_err(|cause| Error::Environment(format!("cannot start a thread: {cause}")))?;
        Ok(OnDuty { end: Some(end), thread: Some(thread), job: job.clone(), stopper })
    }

    fn finish(&mut self) -> Result<bool> {
        self.end = None;
        let Some(thread) = self.thread.take() else { return Ok(false) };
        let stuck =
            || Error::Environment("the fleet's actions made no progress, and stay pending".into());
        let (mut rows, mut since) = (self.stopper.rows(), Instant::now());
        while !thread.is_finished() {
            if rows < self.stopper.rows() {
                (rows, since) = (self.stopper.rows(), Instant::now());
            }
            if self.job.is_shutting_down() || since.elapsed() > PATIENCE {
                self.stopper.stop();
            }
            // It hangs on the server, which will free what it has claimed.
            if since.elapsed() > PATIENCE + TIME_TO_STOP {
                return Err(stuck());
            }
            thread::sleep(POLL);
        }
        match thread.join() {
            Ok(Err(Error::Engine(remand::Error::Shutdown))) if !self.job.is_shutting_down() => {
                Err(stuck())
            }
            ended => ended.unwrap_or_else(|_| Err(stuck())),
        }
    }
}

impl Drop for OnDuty {
    fn drop(&mut self) {
        let _what_is_left_stays_asked = self.finish();
    }
}
