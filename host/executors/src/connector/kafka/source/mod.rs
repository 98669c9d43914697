//! A topic as a source, shared by the workers of one consumer group.
//!
//! A worker has two clients. `group` only keeps its place in the group, on a thread of its own, so no
//! backoff or outage can cause a rebalance. `fetcher` is in no group, and reads the partitions that
//! are claimed in the sink, each from the offset that it found there. A batch is of one
//! partition, and commits under that partition's `checkpoint`, which also fences the last owner.

mod archive;
mod checkpoint;
mod claim;
mod custody;
mod fetcher;
mod group;
mod partitions;
mod returned;
mod worker;

use remand::Row;
use remand_formats::Messages;
use schemars::JsonSchema;
use serde::Deserialize;

use self::archive::TopicArchive;
use self::checkpoint::Names;
use self::worker::Worker;
use super::client::{Trouble, describe};
use super::cluster::{Access, Cluster, Properties};
use super::registry::Frames;
use super::sink::TopicSettings;
use crate::delivery::{Archive, Framing, Job, Provenance, SinkSettings, Source, StreamSettings};
use crate::error::{Error, Result};
use crate::section::Section;
use crate::url::UrlVariable;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SourceSettings {
    url_env: UrlVariable,
    topic: String,
    /// The consumer group; `remand-TABLE` by default.
    group: Option<String>,
    #[serde(default)]
    properties: Properties,
    /// More properties, each with the name of the environment variable that holds it.
    #[serde(default)]
    properties_env: Properties,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LettersSettings {
    url_env: UrlVariable,
    /// The dead-letter topic of Kafka Connect, Kafka Streams or Spring Kafka.
    topic: String,
    /// Where a letter goes when it is retried.
    retry_topic: String,
    /// The consumer group; `remand-TABLE` by default.
    group: Option<String>,
    #[serde(default)]
    properties: Properties,
    /// More properties, each with the name of the environment variable that holds it.
    #[serde(default)]
    properties_env: Properties,
}

impl SourceSettings {
    fn group(&self, section: &Section) -> String {
        self.group.clone().unwrap_or_else(|| format!("remand-{}", section.table))
    }

    fn access(&self, section: &Section) -> Result<Access> {
        let Self { url_env, properties, properties_env, .. } = self;
        Cluster { url_env, properties, properties_env }.access(section, "source")
    }
}

impl StreamSettings for SourceSettings {
    fn name(&self) -> &str {
        &self.topic
    }

    fn messages(&self) -> Messages {
        Messages::Kafka
    }

    fn framing(&self, section: &Section) -> Result<Option<Box<dyn Framing>>> {
        Ok(Some(Box::new(Frames::new(section)?)))
    }

    fn check(&self, section: &Section) -> Result<Option<String>> {
        let access = self.access(section)?;
        let topic =
            describe(&access, &self.topic, None).map_err(|it| it.into_error(section, &access))?;
        if let Err(error) = Frames::new(section)?.check() {
            return Err(error.into_failure()?.of_check(section, "schema_registry"));
        }
        Ok(Some(format!("Kafka topic {} (partitions: {})", self.topic, topic.partitions)))
    }

    fn open(&self, job: &mut Job<'_>, from: Provenance) -> Result<Option<Box<dyn Source>>> {
        let (section, access) = (job.section, self.access(job.section)?);
        let cluster_id = match describe(&access, &self.topic, Some(job.engine)) {
            Ok(topic) => topic.cluster_id,
            Err(Trouble::Shutdown) => return Ok(None),
            Err(trouble) => return Err(trouble.into_error(section, &access)),
        };
        match Worker::start(job, &access, from, self.group(section), cluster_id) {
            Err(Error::Engine(remand::Error::Shutdown)) => Ok(None),
            worker => Ok(Some(Box::new(worker?))),
        }
    }

    fn uncommitted(&self, job: &mut Job<'_>) -> Result<Vec<Row>> {
        let names = Names::new(&job.section.table, &self.group(job.section), &self.topic);
        claim::uncommitted_in_store(job, &names, &self.topic)
    }

    fn archive(&self, section: &Section) -> Result<Box<dyn Archive>> {
        Ok(Box::new(TopicArchive::open(
            section,
            &self.access(section)?,
            &self.topic,
            &self.group(section),
        )?))
    }
}

impl LettersSettings {
    fn source(&self) -> SourceSettings {
        SourceSettings {
            url_env: self.url_env.clone(),
            topic: self.topic.clone(),
            group: self.group.clone(),
            properties: self.properties.clone(),
            properties_env: self.properties_env.clone(),
        }
    }

    fn refuse_circle(&self, section: &Section) -> Result<()> {
        let problem = "is the topic of the dead letters; name the one that their product reads";
        if self.retry_topic == self.topic {
            Err(section.error("source.retry_topic", problem))
        } else {
            Ok(())
        }
    }
}

impl StreamSettings for LettersSettings {
    fn name(&self) -> &str {
        &self.topic
    }

    fn messages(&self) -> Messages {
        Messages::Opaque
    }

    fn own_sink(&self) -> Option<Box<dyn SinkSettings>> {
        let SourceSettings { url_env, properties, properties_env, .. } = self.source();
        Some(Box::new(TopicSettings {
            url_env,
            topic: self.retry_topic.clone(),
            properties,
            properties_env,
        }))
    }

    fn check(&self, section: &Section) -> Result<Option<String>> {
        self.refuse_circle(section).and_then(|()| self.source().check(section))
    }

    fn open(&self, job: &mut Job<'_>, from: Provenance) -> Result<Option<Box<dyn Source>>> {
        self.refuse_circle(job.section).and_then(|()| self.source().open(job, from))
    }

    fn uncommitted(&self, job: &mut Job<'_>) -> Result<Vec<Row>> {
        self.source().uncommitted(job)
    }

    fn archive(&self, _: &Section) -> Result<Box<dyn Archive>> {
        Err(Error::Mismatch("a dead letter is not read a second time".into()))
    }
}
