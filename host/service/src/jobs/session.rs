//! What surrounds every call that writes: the engine, its socket, forwarding, and the caller.

use std::time::Duration;

use remand::{Config, Engine, Forwarder};

use crate::error::{Error, Result};

const FORWARD_PATIENCE: Duration = Duration::from_secs(30);

/// Why a [`Supervisor`] cannot do its part. The call ends with [`Error::Supervisor`].
pub type SupervisorError = Box<dyn std::error::Error + Send + Sync>;

/// The caller's part in a job. Its methods are called in this order for each engine that the job
/// opens, on the caller's thread.
pub trait Supervisor {
    /// The request fits the config, and the engine is about to open. A metrics recorder must be
    /// installed by now.
    fn opening(&mut self) -> std::result::Result<(), SupervisorError>;

    /// The engine is open, and no other process can reach it yet. Keep a clone of it to stop the
    /// job with [`Engine::shutdown`], or to reload its config, from any thread.
    fn opened(&mut self, engine: &Engine) -> std::result::Result<(), SupervisorError>;

    /// Follows every `opened`, however the job ends. Drop the clone, which keeps the store open.
    /// If rows are left for the next run to forward, `unsent` says why.
    fn closing(&mut self, unsent: Option<remand::Error>);
}

pub(super) struct Session<'a> {
    pub(super) engine: Engine,
    forwarder: Option<Forwarder>,
    supervisor: &'a mut dyn Supervisor,
}

impl<'a> Session<'a> {
    pub(super) fn open(config: &Config, supervisor: &'a mut dyn Supervisor) -> Result<Session<'a>> {
        supervisor.opening().map_err(Error::Supervisor)?;
        let engine = Engine::open(config.clone())?;
        let mut session = Session { engine, forwarder: None, supervisor };
        session.supervisor.opened(&session.engine).map_err(Error::Supervisor)?;
        session.engine.serve()?;
        session.forwarder = remand_executors::forward(&session.engine, config)?;
        Ok(session)
    }

    pub(super) fn finish_forwarding(
        &mut self,
        patience: Duration,
    ) -> std::result::Result<(), remand::Error> {
        self.forwarder.take().map_or(Ok(()), |forwarder| forwarder.finish(patience))
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        let unsent = self.finish_forwarding(FORWARD_PATIENCE).err();
        self.supervisor.closing(unsent);
    }
}
