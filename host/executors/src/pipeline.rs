//! One table's `[load]` section, ready to run.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use remand::{Config, Engine, ErrorTable};

use crate::connector::jsonl::JsonLinesSink;
use crate::connector::postgres::PostgresSink;
use crate::decode::{Decoder, Encoding};
use crate::error::Result;
use crate::read::Layout;
use crate::settings::{PostgresSettings, Settings, SinkSettings};
use crate::sink::{Mode, Sink};

/// How one table's records are read, and where they go.
#[derive(Debug)]
pub struct Pipeline {
    pub(crate) config: Config,
    pub(crate) table: String,
    pub(crate) settings: Arc<Settings>,
}

impl Pipeline {
    /// The pipeline of every `[load]` section.
    pub fn all(config: &Config) -> Result<Vec<Pipeline>> {
        let pipeline = |(table, settings)| Pipeline {
            config: config.clone(),
            table,
            settings: Arc::new(settings),
        };
        Ok(Settings::read_all(config)?.into_iter().map(pipeline).collect())
    }

    /// The pipeline of `[load.TABLE]`.
    pub fn open(config: &Config, table: &str) -> Result<Pipeline> {
        let mut all = Settings::read_all(config)?;
        let Some(settings) = all.remove(table) else {
            let others = all.into_keys().collect::<Vec<_>>().join(", ");
            let problem = match others.is_empty() {
                true => "there is no such section; `remand init` writes one from a file".to_owned(),
                false => {
                    format!("there is no such section; the tables that can be loaded are: {others}")
                }
            };
            return Err(config.error(&format!("load.{table}"), problem).into());
        };
        Ok(Pipeline {
            config: config.clone(),
            table: table.to_owned(),
            settings: Arc::new(settings),
        })
    }

    /// The table's name.
    pub fn table(&self) -> &str {
        &self.table
    }

    /// Verifies the sink as far as that changes nothing, and describes it.
    pub fn check_sink(&self) -> Result<String> {
        let (key, settings) = (self.key("sink"), Arc::clone(&self.settings));
        match &self.settings.sink {
            SinkSettings::Jsonl { path } => {
                self.sink(Mode::DryRun, None).map(|_| path.display().to_string())
            }
            SinkSettings::Postgres(sink) => {
                PostgresSink::new(&self.config, &key, sink, settings, Mode::DryRun, None)?
                    .check(&self.config, &key)?;
                Ok(format!("PostgreSQL table {}", sink.table))
            }
        }
    }

    /// The sink's keys, if it is an upsert.
    pub(crate) fn upsert(&self) -> Option<&PostgresSettings> {
        match &self.settings.sink {
            SinkSettings::Postgres(sink) if !sink.key.is_empty() => Some(sink),
            _ => None,
        }
    }

    /// An upsert's key with its version: the columns in which two records must agree for the later
    /// to take the place of the earlier.
    pub(crate) fn versioned_key(&self) -> Vec<String> {
        let upsert = self.upsert().into_iter();
        upsert.flat_map(|upsert| upsert.key.iter().chain(&upsert.version)).cloned().collect()
    }

    /// The writers that can have the table's rows. To open all the others would take seconds.
    pub(crate) fn errors(&self, engine: &Engine) -> ErrorTable {
        if self.has_stream() { engine.errors() } else { engine.errors().of_writer(&self.table) }
    }

    /// Whether the table has a stream to consume.
    pub fn has_stream(&self) -> bool {
        self.settings.source.is_some()
    }

    pub(crate) fn decoder(&self, layout: Layout) -> std::result::Result<Decoder, String> {
        let encoding = match self.settings.sink {
            SinkSettings::Jsonl { .. } => Encoding::JsonLines,
            SinkSettings::Postgres(_) => Encoding::CopyText,
        };
        Decoder::new(Arc::clone(&self.settings), layout, encoding)
    }

    pub(crate) fn store(&self) -> PathBuf {
        self.config.resolve(&self.config.store.path)
    }

    pub(crate) fn sink_file(&self) -> Option<PathBuf> {
        match &self.settings.sink {
            SinkSettings::Jsonl { path } => Some(self.own_file(path)),
            SinkSettings::Postgres(_) => None,
        }
    }

    /// The config key of one of this section's settings.
    pub(crate) fn key(&self, setting: &str) -> String {
        format!("load.{}.{setting}", self.table)
    }

    fn own_file(&self, path: &Path) -> PathBuf {
        let worker = self.config.store.writer.replace('/', "_");
        self.config.resolve(path.to_string_lossy().replace("{worker}", &worker))
    }

    pub(crate) fn sink(&self, mode: Mode, engine: Option<&Engine>) -> Result<Box<dyn Sink>> {
        Ok(match &self.settings.sink {
            SinkSettings::Jsonl { path } => {
                Box::new(JsonLinesSink::open(&self.own_file(path), mode, engine.cloned())?)
            }
            SinkSettings::Postgres(sink) => Box::new(PostgresSink::new(
                &self.config,
                &self.key("sink"),
                sink,
                Arc::clone(&self.settings),
                mode,
                engine.cloned(),
            )?),
        })
    }
}
