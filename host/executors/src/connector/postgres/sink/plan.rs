//! What the config asks for.

use std::sync::Arc;

use remand::Config;

use crate::connector::postgres::connection::{TableName, quoted};
use crate::error::Result;
use crate::settings::{PostgresSettings, Settings};

pub(super) struct Plan {
    pub(super) table: TableName,
    pub(super) checkpoints: Option<TableName>,
    pub(super) key: Vec<String>,
    pub(super) version: Option<String>,
    pub(super) triggers_route: bool,
    pub(super) settings: Arc<Settings>,
}

impl Plan {
    /// `key` is the sink's place in the config.
    pub(super) fn new(
        config: &Config,
        key: &str,
        sink: &PostgresSettings,
        settings: Arc<Settings>,
    ) -> Result<Plan> {
        let name = |field: &str, text| {
            TableName::parse(text)
                .map_err(|problem| config.error(&format!("{key}.{field}"), problem))
        };
        let checkpoints = sink.checkpoint_table.as_deref();
        Ok(Plan {
            table: name("table", &sink.table)?,
            checkpoints: checkpoints.map(|text| name("checkpoint_table", text)).transpose()?,
            key: sink.key.clone(),
            version: sink.version.clone(),
            triggers_route: sink.triggers_route,
            settings,
        })
    }

    pub(super) fn is_upsert(&self) -> bool {
        !self.key.is_empty()
    }

    /// The declared columns, in a row's order.
    pub(super) fn columns(&self) -> impl Iterator<Item = &String> {
        self.settings.columns.iter().map(|column| &column.name)
    }
}

/// A piece of SQL for each of these columns, made from its quoted name.
pub(super) fn for_each<'a>(
    columns: impl IntoIterator<Item = &'a String>,
    separator: &str,
    piece: impl Fn(String) -> String,
) -> String {
    columns.into_iter().map(|name| piece(quoted(name))).collect::<Vec<_>>().join(separator)
}

/// These columns, as a list in SQL.
pub(super) fn listed<'a>(columns: impl IntoIterator<Item = &'a String>) -> String {
    for_each(columns, ", ", |name| name)
}
