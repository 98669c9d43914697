//! Ending waits for a server that has stopped, and none for a server that is only slow.
//!
//! The two look alike on our own connection: no bytes move. So after a silence we `look` through a
//! second one at what our backend is doing, and what that shows sets our `patience`.

mod look;
mod patience;

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use remand::{Class, Engine};
use tokio::time::{sleep, timeout};

use self::look::Sign;
use self::patience::{Cut, Patience};
use super::handshake::Link;
use super::options::Options;
use crate::delivery::SinkFailure;

const SHUTDOWN_POLL: Duration = Duration::from_millis(100);
/// How long we wait in all after a shutdown, so that what is settled can commit.
const GRACE: Duration = Duration::from_secs(5);
const CANCEL_LIMIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Watch {
    link: Mutex<Option<Link>>,
    last_cut: Mutex<Option<Cut>>,
    /// The backends that we last gave up on. A wait for their locks is as hopeless.
    abandoned: Mutex<Vec<i32>>,
    polls_since_shutdown: AtomicU32,
}

impl Watch {
    /// With no link there is no silence to end: connecting has a limit of its own.
    pub(super) fn follow(&self, link: Option<Link>) {
        *self.link.lock() = link;
    }

    /// Returns when the engine has shut down and the grace is spent.
    pub(super) async fn shutdown(&self, engine: Option<&Engine>) {
        let Some(engine) = engine else { return std::future::pending().await };
        loop {
            sleep(SHUTDOWN_POLL).await;
            if engine.is_shutting_down()
                && SHUTDOWN_POLL * self.polls_since_shutdown.fetch_add(1, Ordering::Relaxed)
                    >= GRACE
            {
                return;
            }
        }
    }

    /// Returns when it is time to give up on the server.
    pub(super) async fn silence(&self, options: &Options) -> SinkFailure {
        let mut pause = options.connect_timeout;
        loop {
            sleep(pause).await;
            let link = self.link.lock().clone();
            let quiet = link.as_ref().and_then(Link::last_moved).map(|moved| moved.elapsed());
            pause = options.connect_timeout.saturating_sub(quiet.unwrap_or_default());
            if let Some(link) = link.filter(|_| pause.is_zero())
                && let Some(failure) = Box::pin(self.sit_out(options, &link)).await
            {
                return failure;
            }
        }
    }

    /// Looks once in each round, until bytes move again or our patience ends.
    async fn sit_out(&self, options: &Options, link: &Link) -> Option<SinkFailure> {
        let (round, last_moved) = (options.connect_timeout, link.last_moved());
        let mut patience = Patience::new(round, *self.last_cut.lock(), Instant::now());
        loop {
            let abandoned = self.abandoned.lock().clone();
            let (seen, ()) = tokio::join!(look::look(options, link, &abandoned), sleep(round));
            let is_followed = self.link.lock().as_ref().map(Link::last_moved) == Some(last_moved);
            if !is_followed {
                return None;
            }
            let cut = patience.spend(seen.sign, Instant::now());
            let (host, seconds) = (&link.route.host, patience.waited().as_secs());
            let message = format!("{host} has not answered for {seconds} s: {}", seen.account);
            if cut.is_some() {
                if seen.sign != Sign::Unreachable {
                    look::end_idle_backend(options, link).await;
                }
                *self.last_cut.lock() = cut;
                *self.abandoned.lock() = seen.suspects;
                return Some(SinkFailure::new(Class::Transient, "sink.timeout", message));
            }
            if patience.is_worth_a_word() {
                tracing::warn!(cause = ?message, "still waiting for PostgreSQL");
            }
        }
    }

    /// A backend does not notice a closed connection until its statement ends, and keeps its locks.
    pub(super) async fn hang_up(&self, options: &Options) {
        let Some(link) = self.link.lock().take() else { return };
        let _it_may_not_be_listening = timeout(CANCEL_LIMIT, link.cancel(options)).await;
        link.close();
        tokio::task::yield_now().await;
    }
}
