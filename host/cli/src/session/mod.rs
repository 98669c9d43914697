//! What surrounds every command that writes: the engine, its socket, signals, metrics and forwarding.

mod metrics;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use remand::{Config, Engine, Forwarder};
use remand_terminal::tell;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use self::metrics::Endpoint;
use crate::exit::{Exit, Result};

const FORWARD_PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Session {
    pub(crate) engine: Engine,
    forwarder: Option<Forwarder>,
    /// The signal that asked us to stop, or 0.
    signal: Arc<AtomicU8>,
    listener: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
    /// Dropped last, so that the store is closed while it waits for a last scrape.
    _metrics: Option<Endpoint>,
}

impl Session {
    pub(crate) fn open(config: &Config, metrics: Option<SocketAddr>) -> Result<Session> {
        let signal = Arc::new(AtomicU8::new(0));
        let metrics = metrics.map(|address| Endpoint::open(address, Arc::clone(&signal)));
        let _metrics =
            metrics.transpose().map_err(|cause| Exit::failed("--metrics-listen", cause))?;
        let engine = Engine::open(config.clone())?;
        let listener = listen(engine.clone(), Arc::clone(&signal))
            .map_err(|cause| Exit::failed("signals", cause))?;
        let mut session =
            Session { engine, forwarder: None, signal, listener: Some(listener), _metrics };
        session.engine.serve()?;
        session.forwarder = remand_executors::forward(&session.engine, config)?;
        Ok(session)
    }

    /// The exit for an executor's error.
    pub(crate) fn exit(&self, error: remand_executors::Error) -> Exit {
        match error {
            remand_executors::Error::Engine(remand::Error::Shutdown) => {
                Exit::Signalled(self.signal.load(Ordering::SeqCst))
            }
            other => other.into(),
        }
    }

    pub(crate) fn finish_forwarding(
        &mut self,
        patience: Duration,
    ) -> std::result::Result<(), remand::Error> {
        self.forwarder.take().map_or(Ok(()), |forwarder| forwarder.finish(patience))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Err(unsent) = self.finish_forwarding(FORWARD_PATIENCE) {
            tell(format_args!("note: {unsent}, as does `remand errors forward`"));
        }
        // The listener holds the engine, and with it the store, open.
        if let Some((stop, thread)) = self.listener.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

/// SIGHUP reloads. SIGINT or SIGTERM stops at the next checkpoint, and a second one at once, which
/// is as safe as any kill.
fn listen(
    engine: Engine,
    received: Arc<AtomicU8>,
) -> std::io::Result<(oneshot::Sender<()>, JoinHandle<()>)> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let [hangup, interrupt, terminate] =
        [SignalKind::hangup(), SignalKind::interrupt(), SignalKind::terminate()];
    let (mut hangups, mut interrupts, mut terminations) = {
        let _within_the_runtime = runtime.enter();
        (signal(hangup)?, signal(interrupt)?, signal(terminate)?)
    };
    let (stop, mut stopped) = oneshot::channel();
    let serve = async move {
        loop {
            let number = tokio::select! {
                _ = &mut stopped => return,
                _ = interrupts.recv() => interrupt.as_raw_value(),
                _ = terminations.recv() => terminate.as_raw_value(),
                _ = hangups.recv() => {
                    match engine.reload_file() {
                        Ok(()) => tell("reloaded"),
                        Err(error) => tell(format_args!("not reloaded, and the old config stands: {error}")),
                    }
                    continue;
                }
            };
            if received.swap(number as u8, Ordering::SeqCst) != 0 {
                std::process::exit(128 + number);
            }
            engine.shutdown();
        }
    };
    Ok((
        stop,
        std::thread::Builder::new()
            .name("remand-signals".into())
            .spawn(move || runtime.block_on(serve))?,
    ))
}
