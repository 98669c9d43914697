//! An engine for an executor that is not ours, with all that surrounds a job's.

use std::sync::Arc;

use parking_lot::Mutex;
use remand::{Engine, Forwarder};
use remand_executors::{Fleet, forward};

use super::session::FORWARD_PATIENCE;
use crate::error::Result;
use crate::fleet::{Deputy, OnDuty};
use crate::service::Service;

/// An engine that other processes can reach. In a fleet, it forwards its rows and carries out the
/// actions on them.
pub struct Embedded {
    on_duty: Option<OnDuty>,
    forwarder: Option<Forwarder>,
    engine: Engine,
}

impl Service {
    /// Opens an engine under the config's own `store.writer`.
    pub fn embed(&self) -> Result<Embedded> {
        let (config, engine) = (&self.config, Engine::open(self.config.clone())?);
        engine.serve()?;
        let fleet = Fleet::new(config, Some(&engine))?.map(Mutex::new).map(Arc::new);
        let forwarder = fleet.clone().map(|fleet| forward(&engine, config, fleet)).transpose()?;
        let deputy = Deputy::new(self, &engine, fleet, Some(&config.store.writer), Vec::new())?;
        let on_duty = deputy.map(|deputy| OnDuty::start(deputy, &engine)).transpose()?;
        Ok(Embedded { on_duty, forwarder, engine })
    }
}

impl Embedded {
    /// The engine.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Makes every row durable, and then waits up to 30 s for the fleet's table to have them. If only
    /// that fails, the error is [`remand::Error::NotForwarded`].
    pub fn close(self) -> std::result::Result<(), remand::Error> {
        self.engine.sync()?;
        drop(self.on_duty);
        self.forwarder.map_or(Ok(()), |forwarder| forwarder.finish(FORWARD_PATIENCE))
    }
}
