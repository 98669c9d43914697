//! The sources and sinks, one folder each.

pub(crate) mod file;
pub(crate) mod jetstream;
pub(crate) mod jsonl;
pub(crate) mod postgres;
