//! Calls that may block for long, such as on a server or on another process.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use pyo3::prelude::*;

use crate::error::Error;

const BETWEEN_SIGNALS: Duration = Duration::from_millis(50);

/// Does `work` on a thread of its own, and waits without the GIL. Ctrl-C ends the wait, and the work
/// then runs to its end alone.
pub(crate) fn interruptibly<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> T + Send + 'static,
) -> PyResult<T> {
    let (report, mut reported) = mpsc::channel();
    thread::Builder::new().name("remand-wait".into()).spawn(move || report.send(work()))?;
    loop {
        let reported = &mut reported;
        match py.detach(move || reported.recv_timeout(BETWEEN_SIGNALS)) {
            Ok(done) => return Ok(done),
            Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            Err(RecvTimeoutError::Disconnected) => {
                return Err(Error::new_err("a thread of Remand has panicked; please report it"));
            }
        }
    }
}
