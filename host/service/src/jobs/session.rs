//! What surrounds every call that writes: the engine, its socket, forwarding, and the caller.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use remand::{Config, Engine, Forwarder};
use remand_executors::Fleet;

use crate::error::{Error, Result};
use crate::supervisor::Supervisor;

pub(super) const FORWARD_PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Session<'a> {
    pub(super) engine: Engine,
    /// The one connection that it keeps to the fleet's table.
    pub(super) fleet: Option<Arc<Mutex<Fleet>>>,
    forwarder: Option<Forwarder>,
    /// Why an earlier forwarder of this session left rows behind.
    pub(super) unsent: Option<remand::Error>,
    pub(super) supervisor: &'a mut dyn Supervisor,
}

impl<'a> Session<'a> {
    pub(super) fn open(config: &Config, supervisor: &'a mut dyn Supervisor) -> Result<Session<'a>> {
        supervisor.opening().map_err(Error::Supervisor)?;
        let engine = Engine::open(config.clone())?;
        let mut session =
            Session { engine, fleet: None, forwarder: None, unsent: None, supervisor };
        session.supervisor.opened(&session.engine).map_err(Error::Supervisor)?;
        session.engine.serve()?;
        session.fleet = Fleet::new(config, Some(&session.engine))?.map(Mutex::new).map(Arc::new);
        session.start_forwarding(config)?;
        Ok(session)
    }

    pub(super) fn start_forwarding(&mut self, config: &Config) -> Result<()> {
        let start = |fleet| remand_executors::forward(&self.engine, config, fleet);
        self.forwarder = self.fleet.clone().map(start).transpose()?;
        Ok(())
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
        let unsent = self.finish_forwarding(FORWARD_PATIENCE).err().or(self.unsent.take());
        self.supervisor.closing(unsent);
    }
}
