//! The `[load]` sections of the config, each checked and joined to its connectors.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, LazyLock};

use remand::{Config, Engine, Row, Setting, Size};
use remand_formats::{Messages, Settings};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::{self, DeserializeOwned, IgnoredAny};
use serde_aux::serde_introspection::serde_introspect;

use crate::connector::{AnyDeadLetters, AnySink, AnyStream};
use crate::delivery::{DeadLetterSettings, Job, Mode, SinkSettings, StreamSettings};
use crate::error::{Error, Result};
use crate::feed::Feed;
use crate::section::{RegistrySettings, Section};
use crate::slips::{self, nearest};

const MAX_RECORD: u64 = 256 << 20;
const MAX_BATCH: usize = 1_000_000;

/// How one table's records are read, and where they go.
#[derive(Debug)]
pub struct Pipeline {
    pub(crate) section: Section,
    pub(crate) sink: Box<dyn SinkSettings>,
    pub(crate) stream: Option<Box<dyn StreamSettings>>,
    dead_letters: Option<Box<dyn DeadLetterSettings>>,
}

/// The keys of a section that are not its format's.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Ends {
    /// The size past which a record fails; 1 MiB by default.
    max_record: Option<Size>,
    /// How many records go in one commit.
    batch_size: Option<usize>,
    /// The columns by which parked records keep their order; the sink's `key` by default.
    order_key: Option<Vec<String>>,
    #[schemars(skip)]
    format: Option<String>,
    /// The Schema Registry of a Kafka source.
    schema_registry: Option<RegistrySettings>,
    /// Where the good records go.
    sink: Option<AnySink>,
    /// The stream that `remand consume` reads.
    source: Option<AnyStream>,
    /// A dead-letter topic that also gets each recorded row.
    dead_letters: Option<AnyDeadLetters>,
}

impl Pipeline {
    /// The pipeline of every `[load]` section.
    pub fn all(config: &Config) -> Result<Vec<Pipeline>> {
        // `#[serde(flatten)]` would take one pass, and lose the line and the key of each error.
        sections::<BTreeMap<KnownKey, IgnoredAny>>(config)?;
        let all = sections::<Settings>(config)?.into_iter().zip(sections::<Ends>(config)?);
        let all = all.zip(sections::<Feed>(config)?.into_values());
        let join = |(((table, format), (_, ends)), feed): (((String, _), (_, _)), _)| {
            let wrong = |(key, problem)| config.error(&format!("load.{table}.{key}"), problem);
            Ok(Pipeline::new(config, &table, format, ends, feed).map_err(wrong)?)
        };
        all.map(join).collect()
    }

    /// The pipeline of `[load.TABLE]`.
    pub fn open(config: &Config, table: &str) -> Result<Pipeline> {
        let mut all = Pipeline::all(config)?;
        if let Some(found) = all.iter().position(|it| it.table() == table) {
            return Ok(all.swap_remove(found));
        }
        let others = all.iter().map(Pipeline::table).collect::<Vec<_>>().join(", ");
        let advice = match others.is_empty() {
            true => "`remand init` writes one from a file".to_owned(),
            false if Path::new(table).is_file() => {
                format!("name one of these tables before the file: {others}")
            }
            false => format!("the tables that can be loaded are: {others}"),
        };
        let problem = format!("there is no such section; {advice}");
        Err(config.error(&format!("load.{table}"), problem).into())
    }

    /// Fails with a key of the section, and what is wrong with it.
    pub(crate) fn new(
        config: &Config,
        table: &str,
        mut format: Settings,
        ends: Ends,
        feed: Feed,
    ) -> Result<Pipeline, (String, String)> {
        let Ends { max_record, batch_size, order_key, schema_registry: registry, .. } = ends;
        let wrong = |key: &str, problem: &str| Err((key.to_owned(), problem.to_owned()));
        let stream = ends.source.map(AnyStream::settings);
        let sink = match (ends.sink, stream.as_ref().and_then(|it| it.own_sink())) {
            (Some(sink), None) => sink.settings(),
            (None, Some(own)) => own,
            (None, None) => {
                return wrong(
                    "sink",
                    "is not set; write one, such as { type = \"jsonl\", path = \"out.jsonl\" }",
                );
            }
            (Some(_), Some(_)) => {
                return wrong("sink", "dead letters go to their `retry_topic`; leave the sink out");
            }
        };
        format.messages = stream.as_ref().map_or(Messages::None, |it| it.messages());
        if registry.is_some() && format.messages != Messages::Kafka {
            return wrong("schema_registry", "is for a source of type \"kafka\"");
        } else if registry.is_none() && ends.format.as_deref() == Some("avro") {
            return wrong(
                "format",
                "Avro needs a Kafka source, and schema_registry = { url_env = \"…\" }",
            );
        }
        let unless_set =
            if format.messages == Messages::Opaque { MAX_RECORD } else { format.max_record };
        format.max_record = max_record.map_or(unless_set, Size::bytes);
        if !(1..=MAX_RECORD).contains(&format.max_record) {
            return wrong("max_record", "expected 1 B to 256 MiB");
        } else if batch_size.is_some_and(|it| !(1..=MAX_BATCH).contains(&it)) {
            return wrong("batch_size", "expected 1 to 1,000,000");
        }
        let parks = |it: &Setting| it.key == "retry.park" && it.value == "true";
        if feed.final_line_break.is_some() && !feed.all_or_nothing {
            return wrong("final_line_break", "is for a table with all_or_nothing = true");
        } else if feed.all_or_nothing && !sink.can_hold_a_file() {
            return wrong("all_or_nothing", "this sink cannot take rows back; leave the key out");
        } else if feed.all_or_nothing && config.explain(table).iter().flatten().any(parks) {
            let problem =
                "a parked record would reach the sink without its file; turn retry.park off";
            return wrong("all_or_nothing", problem);
        }
        format.complete()?;
        let upsert = sink.fit(&mut format)?;
        if format.has_change_events() && upsert.is_none() {
            return wrong(
                "envelope",
                "change events update and delete rows, so the sink needs a `key`",
            );
        }
        let column = |name: &String| {
            let problem = || {
                (
                    "order_key".into(),
                    format!("`{name}` is not among the columns; declare it, or name another"),
                )
            };
            format.columns.iter().position(|column| column.name == *name).ok_or_else(problem)
        };
        let section = Section {
            config: config.clone(),
            table: table.to_owned(),
            demands_order: order_key.as_ref().is_some_and(|names| !names.is_empty()),
            order_key: match order_key {
                Some(names) => names.iter().map(column).collect::<Result<_, _>>()?,
                None => upsert.as_ref().map(|upsert| upsert.key.clone()).unwrap_or_default(),
            },
            upsert,
            format: Arc::new(format),
            feed,
            batch_size,
            is_sink_shared: sink.is_shared(),
            registry,
        };
        let dead_letters = ends.dead_letters.map(AnyDeadLetters::settings);
        Ok(Pipeline { section, sink, stream, dead_letters })
    }

    /// Error rows give `name` as their job, and `operator` as their operator.
    pub(crate) fn job<'a>(
        &'a self,
        engine: &'a Engine,
        mode: Mode,
        name: &'a str,
        operator: &'static str,
    ) -> Result<Job<'a>> {
        let Pipeline { section, sink, stream, dead_letters } = self;
        let mut job = Job::start(engine, section, &**sink, mode, name, operator)?;
        job.framing = stream.as_ref().map_or(Ok(None), |it| it.framing(section))?;
        let dead_letters = dead_letters.as_ref().filter(|_| mode == Mode::Write);
        job.dead_letters = dead_letters.map(|it| it.open(section, engine)).transpose()?;
        Ok(job)
    }

    /// Has each reload of the engine change how this pipeline reads its values.
    pub(crate) fn follow_reloads(&self, engine: &Engine) {
        let (table, format) = (self.table().to_owned(), Arc::clone(&self.section.format));
        engine.on_reload(move |config| {
            let new = Pipeline::open(config, &table).map_err(|error| match error {
                Error::Engine(error) => error,
                other => config.error("load", other.to_string()),
            })?;
            let format = Arc::clone(&format);
            Ok(move || {
                if !format.reload(&new.section.format) {
                    let table = new.table();
                    tracing::warn!(?table, "new columns and types wait for the next start");
                }
            })
        });
    }

    /// The statement that creates the table of its sink.
    pub fn create_table(&self) -> Result<String> {
        let other = || {
            self.section.error("sink", "is not a PostgreSQL table, so there is none to create; give the sink type = \"postgres\"")
        };
        self.sink.create_table(&self.section)?.ok_or_else(other)
    }

    /// The rows whose messages a worker will read again.
    pub(crate) fn uncommitted(&self, job: &mut Job<'_>) -> Result<Vec<Row>> {
        self.stream.as_ref().map_or(Ok(Vec::new()), |stream| stream.uncommitted(job))
    }

    /// Warns of what is allowed in the table's config, but is probably misspelt.
    pub fn warn_of_slips(&self) {
        let loaded =
            LazyCell::new(|| sections::<IgnoredAny>(&self.section.config).unwrap_or_default());
        let is_loaded = |table: &str| loaded.contains_key(table);
        for slip in slips::of(&self.section, is_loaded) {
            tracing::warn!("{}", remand_terminal::escaped(&slip.to_string()));
        }
    }

    /// The table's name.
    pub fn table(&self) -> &str {
        &self.section.table
    }

    /// Stands for the table where its name would not do as a file's.
    pub fn name_on_shelf(&self) -> String {
        self.section.name_on_shelf()
    }

    /// Whether the table has a stream to consume.
    pub fn has_stream(&self) -> bool {
        self.stream.is_some()
    }

    /// Verifies the sink as far as that changes nothing, and describes it.
    pub fn check_sink(&self) -> Result<String> {
        let sink = self.sink.check(&self.section)?;
        let letters = self.dead_letters.as_ref().map(|it| it.check(&self.section)).transpose()?;
        Ok(letters
            .into_iter()
            .fold(sink, |sink, letters| format!("{sink}, with dead letters to {letters}")))
    }

    /// The same for the source, if it is one that can be checked.
    pub fn check_source(&self) -> Result<Option<String>> {
        self.stream.as_ref().map_or(Ok(None), |stream| stream.check(&self.section))
    }
}

fn sections<T: DeserializeOwned>(config: &Config) -> Result<BTreeMap<String, T>> {
    #[derive(Deserialize)]
    struct File<T> {
        load: Option<BTreeMap<String, T>>,
    }
    Ok(config.executor_settings::<File<T>>()?.load.unwrap_or_default())
}

/// A key of [`Settings`], of [`Feed`] or of [`Ends`].
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct KnownKey;

impl<'de> Deserialize<'de> for KnownKey {
    fn deserialize<D: de::Deserializer<'de>>(from: D) -> Result<KnownKey, D::Error> {
        static KEYS: LazyLock<BTreeSet<&str>> = LazyLock::new(|| {
            let all = [
                serde_introspect::<Settings>(),
                serde_introspect::<Feed>(),
                serde_introspect::<Ends>(),
            ];
            all.concat().into_iter().collect()
        });
        let key = String::deserialize(from)?;
        if KEYS.contains(&*key) {
            return Ok(KnownKey);
        }
        let advice = match nearest(&key, KEYS.iter().copied()) {
            Some(known) => format!("did you mean `{known}`?"),
            None => format!("expected one of `{}`", Vec::from_iter(KEYS.clone()).join("`, `")),
        };
        Err(de::Error::custom(format_args!("unknown field `{key}`, {advice}")))
    }
}
