//! Apache Kafka: a topic as a source, other products' dead letters as one, and a topic to write to.
//!
//! `cluster` and `client` are what all of those need to connect.

mod client;
mod cluster;
mod letters;
mod registry;
mod sink;
mod source;

pub(crate) use sink::TopicSettings;
pub(crate) use source::{LettersSettings, SourceSettings};
