//! What the config asks for.

use std::sync::Arc;

use remand_formats::Settings;

use crate::connector::postgres::connection::{TableName, quoted};

pub(super) struct Plan {
    pub(super) table: TableName,
    pub(super) checkpoints: Option<TableName>,
    pub(super) key: Vec<String>,
    pub(super) version: Option<String>,
    pub(super) triggers_route: bool,
    pub(super) format: Arc<Settings>,
}

impl Plan {
    pub(super) fn is_upsert(&self) -> bool {
        !self.key.is_empty()
    }

    /// The declared columns, in a row's order.
    pub(super) fn columns(&self) -> impl Iterator<Item = &String> {
        self.format.columns.iter().map(|column| &column.name)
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
