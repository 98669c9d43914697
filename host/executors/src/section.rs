//! What the loop and every connector may know of a table's `[load]` section.

use std::sync::Arc;

use remand::{Config, Engine, ErrorTable};
use remand_formats::{Decoder, Layout, Messages, Settings, Source};
use schemars::JsonSchema;
use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Error, Result};
use crate::feed::Feed;
use crate::url::UrlVariable;

#[derive(Debug)]
pub(crate) struct Section {
    pub(crate) config: Config,
    pub(crate) table: String,
    pub(crate) format: Arc<Settings>,
    pub(crate) feed: Feed,
    pub(crate) batch_size: Option<usize>,
    pub(crate) upsert: Option<Upsert>,
    /// The columns that records must share to keep their order when one of them is parked.
    pub(crate) order_key: Vec<usize>,
    /// Whether the config names them, and so counts on that order.
    pub(crate) demands_order: bool,
    /// Whether all workers see the same checkpoints and entries in the sink.
    pub(crate) is_sink_shared: bool,
    pub(crate) registry: Option<RegistrySettings>,
}

/// The `schema_registry` of a section.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RegistrySettings {
    pub(crate) url_env: UrlVariable,
}

/// The columns, by their index, by which a record takes the place of a row in the sink.
#[derive(Debug)]
pub(crate) struct Upsert {
    pub(crate) key: Vec<usize>,
    pub(crate) version: Option<usize>,
}

impl Section {
    /// An upsert's key with its version: the columns in which two records must agree for the later
    /// to take the place of the earlier.
    pub(crate) fn versioned_key(&self) -> Vec<usize> {
        self.upsert.iter().flat_map(|it| it.key.iter().chain(&it.version)).copied().collect()
    }

    /// Whether a record can delete a row of the sink.
    pub(crate) fn can_delete(&self) -> bool {
        self.upsert.is_some()
            && (self.format.messages == Messages::Kafka || self.format.has_change_events())
    }

    /// Dead letters have each failed already, and each is put to the policy.
    pub(crate) fn orders_by_message_key(&self) -> bool {
        self.order_key.is_empty() && self.format.messages == Messages::Kafka
    }

    /// The writers that can have the table's rows. To open all the others would take seconds.
    pub(crate) fn errors(&self, engine: &Engine) -> ErrorTable {
        if self.format.messages != Messages::None {
            engine.errors()
        } else {
            engine.errors().of_writer(&self.table)
        }
    }

    /// Stands for the table where its name would not do as a file's.
    pub(crate) fn name_on_shelf(&self) -> String {
        name_on_shelf(&self.table)
    }

    /// The index of a column that a user has named.
    pub(crate) fn column(&self, name: &str) -> Result<usize> {
        let names = || self.format.columns.iter().map(|column| column.name.as_str());
        names().position(|it| it == name).ok_or_else(|| {
            let (table, all) = (&self.table, names().collect::<Vec<_>>().join(", "));
            Error::Mismatch(match all.is_empty() {
                true => {
                    format!("`{table}` has no columns; correct its records whole, with --edited")
                }
                false => format!("`{table}` has no column `{name}`; it has {all}"),
            })
        })
    }

    /// For the records of the file or stream called `source`. A file's load has an id, with its time.
    pub(crate) fn decoder(
        &self,
        layout: Layout,
        source: &str,
        load: Option<&str>,
    ) -> Result<Arc<Decoder>> {
        let began = load.and_then(|id| uuid::Uuid::try_parse(id).ok()?.get_timestamp());
        let load_time = began.map(|it| it.to_unix()).and_then(|(seconds, nanos)| {
            jiff::Timestamp::new(seconds.try_into().ok()?, nanos.try_into().ok()?).ok()
        });
        Decoder::new(Arc::clone(&self.format), layout, Source { name: source.into(), load_time })
            .map_err(Error::Mismatch)
    }

    /// The config key of one of this section's settings.
    pub(crate) fn key(&self, setting: &str) -> String {
        format!("load.{}.{setting}", self.table)
    }

    /// What is wrong with one of this section's settings.
    pub(crate) fn error(&self, setting: &str, problem: impl Into<String>) -> Error {
        self.config.error(&self.key(setting), problem).into()
    }
}

/// A table's own name may be too long for a shelf.
pub(crate) fn name_on_shelf(table: &str) -> String {
    format!("{:016x}", xxh3_64(table.as_bytes()))
}
