//! A module that is named on the command line, and the settings that it is tried with.

use clap::Args;
use remand::{Config, FaultKind, Policy, Trial};
use serde_json::{Map, Value};

use crate::exit::{Exit, Result};

#[derive(Args)]
pub(super) struct CandidateSettings {
    /// The policy's settings, as in the config: 'keep_bytes = 100' [default: the table's]
    #[arg(long, value_parser = settings)]
    settings: Option<Map<String, Value>>,
    /// One more setting, from this environment variable; its value is never shown
    #[arg(long, value_name = "SETTING=VARIABLE", value_parser = setting_and_variable)]
    settings_env: Vec<(String, String)>,
}

impl CandidateSettings {
    /// Loads `module` under the limits of `table`.
    pub(super) fn open(&self, config: &Config, table: &str, module: &str) -> Result<Policy> {
        let (mut config, module) = (config.clone(), located(module));
        let section = config.tables.entry(table.to_owned()).or_default();
        if let Some(settings) = &self.settings {
            // A section that names a policy inherits no settings.
            section.policy = Some(module.clone());
            section.settings.clone_from(settings);
            section.settings_env.clear();
        }
        for (setting, variable) in &self.settings_env {
            section.settings.remove(setting);
            section.settings_env.insert(setting.clone(), variable.clone());
        }
        Ok(Policy::candidate(&config, table, &module, None)?)
    }
}

/// Stops at a trial that says nothing of the policy, because the host could not run it.
pub(super) fn conclusive(trial: Trial) -> Result<Trial> {
    match &trial.decision {
        Err(fault) if fault.kind() == FaultKind::Host => Err(Exit::Failed(fault.to_string())),
        _ => Ok(trial),
    }
}

/// A path on the command line starts here, where one in the config starts at its file.
pub(super) fn located(module: &str) -> String {
    let absolute = std::path::absolute(module).ok().filter(|_| !module.starts_with("builtin:"));
    absolute.map_or_else(|| module.to_owned(), |path| path.to_string_lossy().into_owned())
}

/// Settings as the config writes them, with or without their braces, or as JSON.
fn settings(text: &str) -> std::result::Result<Map<String, Value>, String> {
    let inline =
        if text.trim_start().starts_with('{') { text.to_owned() } else { format!("{{ {text} }}") };
    let toml = || {
        toml::de::ValueDeserializer::parse(inline.trim()).and_then(serde::Deserialize::deserialize)
    };
    serde_json::from_str(text).or_else(|_| toml()).map_err(|error| error.message().to_owned())
}

fn setting_and_variable(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (setting, variable) = text.split_once('=').ok_or("expected such as hmac_key=HMAC_KEY")?;
    Ok((setting.trim().to_owned(), variable.trim().to_owned()))
}
