//! Where a cluster is, and the properties with which to connect to it.

use std::collections::BTreeMap;

use rdkafka::ClientConfig;
use rdkafka::ClientContext;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::error::KafkaError;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::error::Result;
use crate::section::Section;
use crate::url::UrlVariable;

/// Properties on which a guarantee rests, or that another key sets.
const OURS: [&str; 11] = [
    "bootstrap.servers",
    "metadata.broker.list",
    "group.id",
    "enable.auto.commit",
    "enable.auto.offset.store",
    "enable.partition.eof",
    "enable.idempotence",
    "acks",
    "request.required.acks",
    "transactional.id",
    "delivery.report.only.error",
];

const PROTOCOLS: [&str; 4] = ["plaintext", "ssl", "sasl_plaintext", "sasl_ssl"];

/// librdkafka's properties. A name without quotes is a nested table in TOML, and means the same.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(from = "BTreeMap<String, Value>")]
#[schemars(with = "BTreeMap<String, Value>")]
pub(super) struct Properties(BTreeMap<String, String>);

impl From<BTreeMap<String, Value>> for Properties {
    fn from(table: BTreeMap<String, Value>) -> Properties {
        let (mut flat, mut left) = (BTreeMap::new(), Vec::from_iter(table));
        while let Some((name, value)) = left.pop() {
            match value {
                Value::Object(inner) => {
                    left.extend(inner.into_iter().map(|(key, it)| (format!("{name}.{key}"), it)))
                }
                Value::String(text) => _ = flat.insert(name, text),
                other => _ = flat.insert(name, other.to_string()),
            }
        }
        Properties(flat)
    }
}

/// The keys of a source, a sink or `dead_letters` that say how to connect.
pub(super) struct Cluster<'a> {
    pub(super) url_env: &'a UrlVariable,
    pub(super) properties: &'a Properties,
    pub(super) properties_env: &'a Properties,
}

/// A cluster's settings, with the environment read.
#[derive(Clone)]
pub(super) struct Access {
    /// The config key that they are under.
    pub(super) key: String,
    properties: BTreeMap<String, String>,
}

impl Cluster<'_> {
    /// `key` is that of the section under which it stands.
    pub(super) fn access(&self, section: &Section, key: &str) -> Result<Access> {
        let mut properties = BTreeMap::new();
        for (name, value) in &self.properties.0 {
            if ["password", "secret", "ssl.key.pem"].iter().any(|word| name.ends_with(word)) {
                let problem = format!("`{name}` is a secret; name its variable in properties_env");
                return Err(section.error(&format!("{key}.properties"), problem));
            }
            properties.insert(name.clone(), value.clone());
        }
        for (name, variable) in &self.properties_env.0 {
            // It may be the secret itself, so it is not shown.
            let unset = || {
                section.error(
                    &format!("{key}.properties_env"),
                    format!("the variable that is named for `{name}` is not set"),
                )
            };
            properties.insert(name.clone(), std::env::var(variable).map_err(|_| unset())?);
        }
        if let Some(name) = OURS.iter().find(|name| properties.contains_key(**name)) {
            let advice = match *name {
                "group.id" => "use the source's key `group`",
                "bootstrap.servers" | "metadata.broker.list" => "use the key `url_env`",
                _ => "leave it out",
            };
            let problem = format!("Remand sets `{name}` itself; {advice}");
            return Err(section.error(&format!("{key}.properties"), problem));
        }
        let brokers = self.url_env.read(&section.config, &section.key(key))?;
        if brokers.contains('@') {
            let problem = "expected host:port,host:port; a user and password go in properties and properties_env";
            return Err(section.error(&format!("{key}.url_env"), problem));
        }
        // The client takes a security protocol there, and silently skips a broker with anything else.
        let mut schemes = brokers.split(',').filter_map(|broker| broker.trim().split_once("://"));
        if schemes.any(|(it, _)| !PROTOCOLS.contains(&&*it.to_lowercase())) {
            let problem =
                format!("{} must hold host:port,host:port, without a scheme", self.url_env.0);
            return Err(section.error(&format!("{key}.url_env"), problem));
        }
        properties.insert("bootstrap.servers".into(), brokers);
        let access = Access { key: key.to_owned(), properties };
        match access.config(&[]).create_native_config() {
            Err(KafkaError::ClientConfig(_, why, name, _)) => {
                let why = if self.properties_env.0.contains_key(&name) {
                    "its value is refused"
                } else {
                    &why
                };
                Err(section.error(&format!("{key}.properties"), format!("`{name}`: {why}")))
            }
            _ => Ok(access),
        }
    }
}

impl Access {
    pub(super) fn property(&self, name: &str) -> Option<&str> {
        self.properties.get(name).map(String::as_str)
    }

    pub(super) fn without(&self, name: &str) -> Access {
        let mut access = self.clone();
        access.properties.remove(name);
        access
    }

    /// The user's properties go over `defaults`.
    pub(super) fn config(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        let shared = [
            ("client.id", "remand"),
            ("socket.keepalive.enable", "true"),
            ("reconnect.backoff.max.ms", "2000"),
        ];
        let users = self.properties.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let mut config = ClientConfig::new();
        for (name, value) in shared.into_iter().chain(defaults.iter().copied()).chain(users) {
            config.set(name, value);
        }
        config.set_log_level(if self.property("debug").is_some() {
            RDKafkaLogLevel::Debug
        } else {
            RDKafkaLogLevel::Warning
        });
        config
    }

    /// Fails with what is wrong with the properties, such as a certificate that cannot be read.
    pub(super) fn client<C: ClientContext, T: FromClientConfigAndContext<C>>(
        &self,
        defaults: &[(&str, &str)],
        context: C,
    ) -> Result<T, String> {
        self.config(defaults).create_with_context(context).map_err(|cause| cause.to_string())
    }
}
