//! What every command is given.

use std::cell::OnceCell;
use std::path::Path;

use clap::Args;
use remand_service::Service;
use remand_terminal::command::{DEFAULT_CONFIG, GlobalFlags, Result};

use crate::exit::exit;
use crate::output::shell_word;

#[derive(Args, Clone, Copy, Default)]
pub(crate) struct FleetFlag {
    /// Work on the fleet's table of store.forward; its workers carry out what changes rows
    #[arg(long, global = true, display_order = 99)]
    fleet: bool,
}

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
        self.service_of(FleetFlag::default())
    }

    pub(crate) fn service_of(&self, FleetFlag { fleet }: FleetFlag) -> Result<&Service> {
        if let Some(service) = self.service.get() {
            return Ok(service);
        }
        let service = Service::new(self.flags.load_config()?).read_from(self.flags.config.clone());
        let service = if fleet { service.of_fleet().map_err(exit)? } else { service };
        Ok(self.service.get_or_init(|| service))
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
