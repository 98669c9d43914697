//! A JSON Lines file as a sink.

mod journal;
mod sink;

use std::path::PathBuf;

use remand::Engine;
use schemars::JsonSchema;
use serde::Deserialize;

use self::sink::JsonLinesSink;
use crate::delivery::{Mode, Sink, SinkSettings};
use crate::error::Result;
use crate::section::Section;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct JsonLinesSettings {
    /// The file to append to. With `{worker}` in it, each worker has its own.
    path: String,
}

impl JsonLinesSettings {
    fn path(&self, Section { config, .. }: &Section) -> PathBuf {
        config.resolve(self.path.replace("{worker}", &config.store.writer.replace('/', "_")))
    }
}

impl SinkSettings for JsonLinesSettings {
    fn can_hold_a_file(&self) -> bool {
        true
    }

    fn file(&self, section: &Section) -> Option<PathBuf> {
        Some(self.path(section))
    }

    fn check(&self, section: &Section) -> Result<String> {
        JsonLinesSink::open(&self.path(section), &[], Mode::DryRun, None).map(|_| self.path.clone())
    }

    fn open(&self, section: &Section, mode: Mode, engine: &Engine) -> Result<Box<dyn Sink>> {
        let (path, columns) = (self.path(section), &section.format.columns);
        Ok(Box::new(JsonLinesSink::open(&path, columns, mode, Some(engine.clone()))?))
    }
}
