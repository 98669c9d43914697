//! A policy's own settings: those that stand in the config, and those that it names a variable for.

use std::collections::BTreeMap;
use std::env::{self, VarError};

use serde_json::{Map, Value};

use crate::Config;
use crate::error::Result;
use crate::sandbox::Secrets;

/// Holds no variable's value, so it can be shown, and it can be made without the environment.
#[derive(Debug, Clone, Default)]
pub(crate) struct PolicySettings {
    pub(crate) plain: Map<String, Value>,
    /// These beat the plain ones.
    pub(super) from_env: BTreeMap<String, Variable>,
}

#[derive(Debug, Clone)]
pub(super) struct Variable {
    name: String,
    /// The config's key that names it.
    key: String,
}

impl Variable {
    pub(super) fn new(config: &Config, key: String, name: &str) -> Result<Variable> {
        let is_name = name.starts_with(|it: char| !it.is_ascii_digit())
            && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        if is_name {
            return Ok(Variable { name: name.to_owned(), key });
        }
        // It is not quoted, as it may be the secret itself.
        Err(config
            .error(&key, "expected the name of an environment variable, such as \"HMAC_KEY\""))
    }

    fn read(&self, config: &Config) -> Result<String> {
        let state = match env::var(&self.name) {
            Ok(value) if !value.is_empty() => return Ok(value),
            Ok(_) => "is empty",
            Err(VarError::NotPresent) => "is not set",
            Err(VarError::NotUnicode(_)) => "is not UTF-8",
        };
        let problem =
            format!("the variable {} {state}; start the process with the setting in it", self.name);
        Err(config.error(&self.key, problem))
    }
}

impl PolicySettings {
    pub(super) fn has(&self, name: &str) -> bool {
        self.plain.contains_key(name) || self.from_env.contains_key(name)
    }

    /// The JSON that the policy gets, and what of it must never be shown.
    pub(crate) fn resolve(&self, config: &Config) -> Result<(String, Secrets)> {
        let (mut all, mut secrets) = (self.plain.clone(), Secrets::default());
        for (name, variable) in &self.from_env {
            let value = variable.read(config)?;
            secrets.add(&value);
            all.insert(name.clone(), value.into());
        }
        Ok((Value::from(all).to_string(), secrets))
    }
}

impl From<Map<String, Value>> for PolicySettings {
    fn from(plain: Map<String, Value>) -> PolicySettings {
        PolicySettings { plain, from_env: BTreeMap::new() }
    }
}
