//! The keys of a PostgreSQL sink.

use serde::Deserialize;

use super::url::UrlVariable;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PostgresSettings {
    pub(crate) url_env: UrlVariable,
    pub(crate) table: String,
    /// Makes it an upsert.
    #[serde(default)]
    pub(crate) key: Vec<String>,
    pub(crate) version: Option<String>,
    pub(crate) checkpoint_table: Option<String>,
    /// A row that a trigger or a rule keeps out of the table counts as written elsewhere.
    #[serde(default)]
    pub(crate) triggers_route: bool,
}
