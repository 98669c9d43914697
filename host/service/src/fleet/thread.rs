//! A deputy at work beside a job.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::deputy::Deputy;
use crate::supervisor::Stopper;

const PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(30);
/// A job that has ended waits no longer for a deputy that comes to no row.
const PATIENCE: Duration = Duration::from_secs(20);
const TIME_TO_STOP: Duration = Duration::from_secs(10);

/// Dropping it stops the deputy after the round under way, or at once if the job was told to stop.
pub(crate) struct OnDuty {
    end: Option<mpsc::Sender<()>>,
    thread: Option<JoinHandle<()>>,
    job: remand::Engine,
    stopper: Arc<Stopper>,
}

impl OnDuty {
    pub(crate) fn start(mut deputy: Deputy, job: &remand::Engine) -> io::Result<OnDuty> {
        let ((end, ended), stopper) = (mpsc::channel(), Arc::new(Stopper::default()));
        let supervisor = Arc::clone(&stopper);
        let work = move || {
            let mut pause = PAUSE;
            loop {
                pause = match deputy.make_a_round(&mut &*supervisor) {
                    Ok(_) => PAUSE,
                    Err(_) if supervisor.has_stopped() => return,
                    Err(error) => {
                        let error = error.to_string();
                        tracing::warn!(
                            ?error,
                            "cannot see to the fleet's actions; they stay asked"
                        );
                        MAX_PAUSE.min(2 * pause)
                    }
                };
                if ended.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
            }
        };
        let thread = thread::Builder::new().name("remand-deputy".into()).spawn(work)?;
        Ok(OnDuty { end: Some(end), thread: Some(thread), job: job.clone(), stopper })
    }
}

impl Drop for OnDuty {
    fn drop(&mut self) {
        self.end = None;
        let Some(thread) = self.thread.take() else { return };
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
                return;
            }
            thread::sleep(Duration::from_millis(5));
        }
        let _a_panic_has_been_reported = thread.join();
    }
}
