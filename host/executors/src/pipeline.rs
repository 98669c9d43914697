//! The `[load]` sections of the config, each checked and joined to its connectors.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use remand::{Config, Size};
use remand_formats::Settings;
use serde::Deserialize;
use serde::de::{self, DeserializeOwned, IgnoredAny};
use serde_aux::serde_introspection::serde_introspect;

use crate::connector::{AnySink, AnyStream};
use crate::delivery::{SinkSettings, StreamSettings};
use crate::error::Result;
use crate::section::Section;

const MAX_RECORD: u64 = 256 << 20;
const MAX_BATCH: usize = 1_000_000;

/// How one table's records are read, and where they go.
#[derive(Debug)]
pub struct Pipeline {
    pub(crate) section: Section,
    pub(crate) sink: Box<dyn SinkSettings>,
    pub(crate) stream: Option<Box<dyn StreamSettings>>,
}

/// The keys of a section that are not its format's.
#[derive(Deserialize)]
struct Ends {
    max_record: Option<Size>,
    batch_size: Option<usize>,
    order_key: Option<Vec<String>>,
    sink: AnySink,
    source: Option<AnyStream>,
}

impl Pipeline {
    /// The pipeline of every `[load]` section.
    pub fn all(config: &Config) -> Result<Vec<Pipeline>> {
        // `#[serde(flatten)]` would take one pass, and lose the line and the key of each error.
        sections::<BTreeMap<KnownKey, IgnoredAny>>(config)?;
        let all = sections::<Settings>(config)?.into_iter().zip(sections::<Ends>(config)?);
        let join = |((table, format), (_, ends)): ((String, _), (_, _))| {
            let wrong = |(key, problem)| config.error(&format!("load.{table}.{key}"), problem);
            Ok(Pipeline::new(config, &table, format, ends).map_err(wrong)?)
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
            false => format!("the tables that can be loaded are: {others}"),
        };
        let problem = format!("there is no such section; {advice}");
        Err(config.error(&format!("load.{table}"), problem).into())
    }

    /// Fails with a key of the section, and what is wrong with it.
    fn new(
        config: &Config,
        table: &str,
        mut format: Settings,
        Ends { max_record, batch_size, order_key, sink, source }: Ends,
    ) -> Result<Pipeline, (String, String)> {
        let (sink, stream) = (sink.settings(), source.map(AnyStream::settings));
        format.max_record = max_record.map_or(format.max_record, Size::bytes);
        if !(1..=MAX_RECORD).contains(&format.max_record) {
            return Err(("max_record".into(), "expected 1 B to 256 MiB".into()));
        } else if batch_size.is_some_and(|it| !(1..=MAX_BATCH).contains(&it)) {
            return Err(("batch_size".into(), "expected 1 to 1,000,000".into()));
        }
        format.complete(stream.is_some())?;
        let upsert = sink.fit(&mut format)?;
        let column = |name: &String| {
            let problem = || ("order_key".into(), format!("`{name}` is not among the columns"));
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
            batch_size,
            has_stream: stream.is_some(),
        };
        Ok(Pipeline { section, sink, stream })
    }

    /// The table's name.
    pub fn table(&self) -> &str {
        &self.section.table
    }

    /// Whether the table has a stream to consume.
    pub fn has_stream(&self) -> bool {
        self.stream.is_some()
    }

    /// Verifies the sink as far as that changes nothing, and describes it.
    pub fn check_sink(&self) -> Result<String> {
        self.sink.check(&self.section)
    }
}

fn sections<T: DeserializeOwned>(config: &Config) -> Result<BTreeMap<String, T>> {
    #[derive(Deserialize)]
    struct File<T> {
        load: Option<BTreeMap<String, T>>,
    }
    Ok(config.executor_settings::<File<T>>()?.load.unwrap_or_default())
}

/// A key of [`Settings`] or of [`Ends`].
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct KnownKey;

impl<'de> Deserialize<'de> for KnownKey {
    fn deserialize<D: de::Deserializer<'de>>(from: D) -> Result<KnownKey, D::Error> {
        static KEYS: LazyLock<Vec<&str>> =
            LazyLock::new(|| [serde_introspect::<Settings>(), serde_introspect::<Ends>()].concat());
        let key = String::deserialize(from)?;
        KEYS.contains(&&*key).then_some(KnownKey).ok_or(de::Error::unknown_field(&key, &KEYS))
    }
}
