//! SIGHUP reloads. SIGINT or SIGTERM stops at the next checkpoint, and a second one at once, which
//! is as safe as any kill.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::thread::{self, JoinHandle};

use remand::Engine;
use remand_terminal::command::StopSignals;
use remand_terminal::tell;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

/// It holds the engine, and with it the store, open until it is stopped.
pub(super) struct Listener {
    stop: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

impl Listener {
    /// Puts the number of a signal to stop in `received`.
    pub(super) fn start(engine: Engine, received: Arc<AtomicU8>) -> io::Result<Listener> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let (mut hangups, mut stops) = {
            let _within_the_runtime = runtime.enter();
            (signal(SignalKind::hangup())?, StopSignals::listen()?)
        };
        let (stop, mut stopped) = oneshot::channel();
        let listen = async move {
            loop {
                tokio::select! {
                    _ = &mut stopped => return,
                    _ = hangups.recv() => reload(&engine),
                    number = stops.recv() => match received.swap(number, Ordering::SeqCst) {
                        0 => engine.shutdown(),
                        _ => std::process::exit(128 + i32::from(number)),
                    },
                }
            }
        };
        let thread = thread::Builder::new().name("remand-signals".into());
        Ok(Listener { stop, thread: thread.spawn(move || runtime.block_on(listen))? })
    }

    pub(super) fn stop(self) {
        drop(self.stop);
        let _ = self.thread.join();
    }
}

fn reload(engine: &Engine) {
    match engine.reload_file() {
        Ok(()) => tell("reloaded"),
        Err(error) => tell(format_args!("not reloaded, and the old config stands: {error}")),
    }
}
