//! A topic to write to: as a sink, for the retries of dead letters, and for `dead_letters`.

mod checkpoints;
mod dead_letters;
mod producer;
mod topic;

use remand::Engine;
use remand_formats::{Changes, Messages, Settings};
use schemars::JsonSchema;
use serde::Deserialize;

use self::dead_letters::DeadLetterTopic;
use self::producer::Producer;
use self::topic::TopicSink;
use super::client::describe;
use super::cluster::{Access, Cluster, Properties};
use crate::delivery::{DeadLetterSettings, DeadLetters, Mode, Sink, SinkSettings};
use crate::error::Result;
use crate::section::{Section, Upsert};
use crate::url::UrlVariable;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TopicSettings {
    pub(super) url_env: UrlVariable,
    pub(super) topic: String,
    #[serde(default)]
    pub(super) properties: Properties,
    /// More properties, each with the name of the environment variable that holds it.
    #[serde(default)]
    pub(super) properties_env: Properties,
}

impl TopicSettings {
    fn access(&self, section: &Section, key: &str) -> Result<Access> {
        let Self { url_env, properties, properties_env, .. } = self;
        Cluster { url_env, properties, properties_env }.access(section, key)
    }

    fn check_under(&self, section: &Section, key: &str) -> Result<String> {
        let access = self.access(section, key)?;
        describe(&access, &self.topic, None).map_err(|it| it.into_error(section, &access))?;
        Ok(format!("Kafka topic {}", self.topic))
    }
}

/// A retry topic stands in the section's `source`.
fn key_of_sink(section: &Section) -> &'static str {
    if section.format.messages == Messages::Opaque { "source" } else { "sink" }
}

impl SinkSettings for TopicSettings {
    fn fit(&self, format: &mut Settings) -> Result<Option<Upsert>, (String, String)> {
        // A tombstone is sent on as one, whatever its key is.
        format.changes = (format.messages == Messages::Kafka).then(Changes::default);
        Ok(None)
    }

    fn check(&self, section: &Section) -> Result<String> {
        self.check_under(section, key_of_sink(section))
    }

    fn open(&self, section: &Section, mode: Mode, engine: &Engine) -> Result<Box<dyn Sink>> {
        let producer =
            Producer::new(self.access(section, key_of_sink(section))?, &self.topic, engine);
        Ok(Box::new(TopicSink::new(producer, section, mode)))
    }
}

impl DeadLetterSettings for TopicSettings {
    fn check(&self, section: &Section) -> Result<String> {
        self.check_under(section, "dead_letters")
    }

    fn open(&self, section: &Section, engine: &Engine) -> Result<Box<dyn DeadLetters>> {
        let producer = Producer::new(self.access(section, "dead_letters")?, &self.topic, engine);
        Ok(Box::new(DeadLetterTopic(producer)))
    }
}
