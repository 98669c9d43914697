//! What all of an engine's tables share. The store stays open until the last of them is gone.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::error_table::ErrorTable;
use crate::mark::Mark;
use crate::sandbox::Residents;
use crate::shadow::Disagreements;
use crate::shutdown::Shutdown;
use crate::store::{Wait, Writer};

pub(crate) struct Services {
    pub(crate) errors: ErrorTable,
    /// `None` in an engine without a store.
    pub(crate) writer: Option<Writer>,
    pub(crate) residents: Arc<Residents>,
    pub(crate) shutdown: Shutdown,
    pub(crate) disagreements: Arc<Disagreements>,
    /// Held by a forwarder's thread, so that a new one waits for the last one's delivery.
    pub(crate) forwarding: Mutex<()>,
}

impl Services {
    pub(crate) fn new(writer: Option<Writer>) -> Services {
        let (residents, shutdown, forwarding) = Default::default();
        let errors = ErrorTable::of_engine(writer.as_ref());
        let disagreements = writer.as_ref().map(Writer::disagreements).unwrap_or_default();
        Services { errors, writer, residents, shutdown, disagreements, forwarding }
    }

    #[inline]
    pub(crate) fn writer(&self) -> Result<&Writer> {
        self.writer.as_ref().ok_or(Error::NoStore)
    }

    pub(crate) fn mark(&self) -> Mark {
        Mark::at(self.writer.as_ref().map_or(0, Writer::last_id))
    }

    #[inline]
    pub(crate) fn wait_blocking(&self, wait: Wait) -> Result<()> {
        self.writer.as_ref().map_or(Ok(()), |writer| writer.wait_blocking(wait))
    }

    pub(crate) async fn wait(&self, wait: Wait) -> Result<()> {
        match &self.writer {
            Some(writer) => writer.wait(wait).await,
            None => Ok(()),
        }
    }

    /// A store that has failed says so when it is next given a row.
    pub(crate) async fn room(&self) {
        let _ = self.wait(Wait::Room).await;
    }
}
