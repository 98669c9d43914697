//! A policy on trial.

use remand::{Config, FaultKind, Policy, Trial};
use serde_json::{Map, Value};

use crate::error::{Error, Result};

/// A module that the config need not name, and the settings that it is tried with.
#[derive(Debug)]
pub struct Candidate {
    /// As in the config: `builtin:NAME`, or a path that starts at the config's file.
    pub module: String,
    /// By default, the table's.
    pub settings: Option<Map<String, Value>>,
    /// More settings, each with the environment variable that holds its value.
    pub settings_env: Vec<(String, String)>,
}

impl Candidate {
    /// Loads it under the limits of `table`.
    pub(super) fn open(&self, config: &Config, table: &str) -> Result<Policy> {
        let mut config = config.clone();
        let section = config.tables.entry(table.to_owned()).or_default();
        if let Some(settings) = &self.settings {
            // A section that names a policy inherits no settings.
            section.policy = Some(self.module.clone());
            section.settings.clone_from(settings);
            section.settings_env.clear();
        }
        for (setting, variable) in &self.settings_env {
            section.settings.remove(setting);
            section.settings_env.insert(setting.clone(), variable.clone());
        }
        Ok(Policy::candidate(&config, table, &self.module, None)?)
    }
}

/// Stops at a trial that says nothing of the policy, because the host could not run it.
pub(super) fn conclusive(trial: Trial) -> Result<Trial> {
    match trial.decision {
        Err(fault) if fault.kind() == FaultKind::Host => Err(Error::Inconclusive(fault)),
        _ => Ok(trial),
    }
}
