//! The flags that say how a module on the command line is tried.

use clap::Args;
use remand::Config;
use remand_service::{Candidate, Service};
use remand_terminal::command::Result;
use serde_json::{Map, Value};

use crate::context::Context;

#[derive(Args)]
pub(super) struct UnderTable {
    /// Use this table's limits and settings from the config [default: the built-in limits]
    #[arg(long)]
    table: Option<String>,
}

impl UnderTable {
    pub(super) fn service(&self, context: &Context) -> Result<(Service, &str)> {
        match &self.table {
            Some(table) => Ok((Service::new(context.flags.load_config()?), table)),
            None => Ok((Service::new(Config::default()), "")),
        }
    }
}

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
    pub(super) fn of(self, module: &str) -> Candidate {
        let CandidateSettings { settings, settings_env } = self;
        Candidate { module: located(module), settings, settings_env }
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
    let (setting, variable) =
        text.split_once('=').ok_or("expected SETTING=VARIABLE, such as hmac_key=HMAC_KEY")?;
    Ok((setting.trim().to_owned(), variable.trim().to_owned()))
}
