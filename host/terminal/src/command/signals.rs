//! The signals that ask a command to stop.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

/// SIGINT and SIGTERM.
#[derive(Debug)]
pub struct StopSignals {
    interrupts: Signal,
    terminations: Signal,
}

impl StopSignals {
    /// From now on, neither ends the process. Call it within a tokio runtime.
    pub fn listen() -> io::Result<StopSignals> {
        let interrupts = signal(SignalKind::interrupt())?;
        Ok(StopSignals { interrupts, terminations: signal(SignalKind::terminate())? })
    }

    /// Waits for one, and gives its number.
    pub async fn recv(&mut self) -> u8 {
        let kind = tokio::select! {
            _ = self.interrupts.recv() => SignalKind::interrupt(),
            _ = self.terminations.recv() => SignalKind::terminate(),
        };
        kind.as_raw_value() as u8
    }
}
