//! What every command is given.

use std::cell::OnceCell;
use std::path::Path;

use remand_service::Service;
use remand_terminal::command::{DEFAULT_CONFIG, GlobalFlags, Result};

use crate::exit::exit;
use crate::output::shell_word;

pub(crate) struct Context {
    pub(crate) flags: GlobalFlags,
    service: OnceCell<Service>,
}

impl Context {
    pub(crate) fn new(flags: GlobalFlags) -> Context {
        Context { flags, service: OnceCell::new() }
    }

    /// Reads the config, which not every command needs.
    pub(crate) fn service(&self) -> Result<&Service> {
        if let Some(service) = self.service.get() {
            return Ok(service);
        }
        let config = self.flags.load_config()?;
        Ok(self.service.get_or_init(|| Service::new(config)))
    }

    /// A command prints what it can. If that was not all, it then fails.
    pub(crate) fn require_whole(&self) -> Result {
        self.service.get().map_or(Ok(()), Service::require_whole).map_err(exit)
    }

    /// The start of a command to suggest, under the same config.
    pub(crate) fn remand(&self) -> String {
        match self.flags.config == Path::new(DEFAULT_CONFIG) {
            true => "remand".into(),
            false => {
                format!("remand --config {}", shell_word(&self.flags.config.to_string_lossy()))
            }
        }
    }
}
