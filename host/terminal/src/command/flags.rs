//! The flags that every command takes.

use std::path::PathBuf;

use clap::Args;
use remand::Config;

use super::exit::{Exit, Result};

/// The config file, unless `--config` names another.
pub const DEFAULT_CONFIG: &str = "remand.toml";

/// The flags that every command takes.
#[derive(Debug, Args)]
pub struct GlobalFlags {
    /// The config file
    #[arg(long, global = true, value_name = "FILE", default_value = DEFAULT_CONFIG, display_order = 100)]
    pub config: PathBuf,
    /// Print results as JSON
    #[arg(long, global = true, display_order = 100)]
    pub json: bool,
}

impl GlobalFlags {
    /// Reads the file that `--config` names.
    pub fn load_config(&self) -> Result<Config> {
        if self.config.try_exists().is_ok_and(|exists| !exists) {
            let path = self.config.display();
            return Err(Exit::Usage(format!(
                "{path} does not exist; `remand init` writes one, and --config names another"
            )));
        }
        Ok(Config::load(&self.config)?)
    }
}
