//! Copying a writer's rows to somewhere else, such as one table for a whole fleet.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::Duration;

use crate::error::{AtPath, BoxError, Error, Result};
use crate::error_table::decode_rows;
use crate::services::Services;
use crate::store::{Wait, Writer};
use crate::{Row, RowId};

const IDLE: Duration = Duration::from_millis(200);
const MAX_BACKOFF: Duration = Duration::from_secs(5);

/// Where [`Engine::forward`](crate::Engine::forward) sends rows.
pub trait ForwardTarget: Send + 'static {
    /// Durably stores `rows`, each replacing any with its id, and removes the `retracted` ones,
    /// which [`Table::rewind`](crate::Table::rewind) took back.
    ///
    /// After an error, a panic or a crash the same rows come again. It runs on a thread of its own,
    /// and may block. The error is logged, so keep records' data out of it.
    fn send(&mut self, rows: &[Row], retracted: &[RowId]) -> std::result::Result<(), BoxError>;
}

/// A running forwarder. Dropping it stops it after the delivery under way; what is left goes out
/// when the writer next forwards.
#[derive(Debug)]
#[must_use = "forwarding stops when this is dropped"]
pub struct Forwarder {
    finish: mpsc::Sender<()>,
    finished: mpsc::Receiver<Result<()>>,
    alive: Arc<()>,
}

impl Forwarder {
    pub(crate) fn start(
        services: Arc<Services>,
        mut target: impl ForwardTarget,
    ) -> Result<Forwarder> {
        let ((finish, asked), (report, finished)) = (mpsc::channel(), mpsc::channel());
        let path = services.writer()?.dir().path.clone();
        let run = move || {
            let caught_up = forward(&services, &mut target, &asked);
            // The store may close only now, and should have by the time that `finish` returns.
            drop((target, services));
            let _ = report.send(caught_up);
        };
        std::thread::Builder::new().name("remand-forward".into()).spawn(run).at(&path)?;
        Ok(Forwarder { finish, finished, alive: Arc::new(()) })
    }

    pub(crate) fn alive(&self) -> Weak<()> {
        Arc::downgrade(&self.alive)
    }

    /// Sends what is left, and stops.
    ///
    /// # Errors
    ///
    /// [`Error::NotForwarded`], at the target's first failure or after `timeout`.
    pub fn finish(self, timeout: Duration) -> Result<()> {
        let _a_dead_thread_shows_below = self.finish.send(());
        self.finished.recv_timeout(timeout).unwrap_or_else(|error| match error {
            RecvTimeoutError::Timeout => Err(not_forwarded("the time ran out")),
            RecvTimeoutError::Disconnected => Err(not_forwarded("the target panicked")),
        })
    }
}

fn not_forwarded(cause: impl ToString) -> Error {
    Error::NotForwarded { cause: cause.to_string() }
}

fn forward(
    services: &Services,
    target: &mut dyn ForwardTarget,
    finish: &mpsc::Receiver<()>,
) -> Result<()> {
    let (_one_at_a_time, writer) = (services.forwarding.lock(), services.writer()?);
    let failures = || metrics::counter!("remand_forward_failures_total");
    failures().increment(0);
    let (mut pause, mut finishing) = (Duration::ZERO, false);
    loop {
        match finish.recv_timeout(pause) {
            Ok(()) => {
                finishing = true;
                let _shows_as_a_failure_below =
                    writer.wait_blocking(Wait::Durable(writer.last_id()));
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Err(not_forwarded("it was stopped")),
        }
        let delivered = deliver(writer, target);
        if let Ok(rows) = writer.unforwarded() {
            metrics::gauge!("remand_forward_lag_rows").set(rows as f64);
        }
        if let Err(error) = &delivered {
            failures().increment(1);
            tracing::warn!(error = ?error.to_string(), "cannot forward error rows; they stay in the store");
        }
        pause = match delivered {
            Ok(true) => Duration::ZERO,
            done if finishing => return done.map(drop).map_err(not_forwarded),
            Ok(false) => IDLE,
            Err(_) => (pause * 2).clamp(IDLE, MAX_BACKOFF),
        };
    }
}

/// Returns whether there was anything to send.
fn deliver(writer: &Writer, target: &mut dyn ForwardTarget) -> std::result::Result<bool, BoxError> {
    let outbox = writer.outbox()?;
    if outbox.is_empty() {
        return Ok(false);
    }
    let rows = decode_rows(&outbox.rows, &writer.dir().path)?;
    let retracted: Vec<_> = outbox.retracted.iter().copied().map(RowId::from_key).collect();
    // The panic's own words may quote a record, so they are left to the process's hook.
    let sent = catch_unwind(AssertUnwindSafe(|| target.send(&rows, &retracted)));
    sent.map_err(|_| "the target panicked")??;
    writer.delivered(&outbox)?;
    Ok(true)
}
