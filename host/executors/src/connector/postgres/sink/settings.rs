//! The keys of a PostgreSQL sink.

use remand::Engine;
use remand_formats::{Changes, Messages, Settings, Unkept};
use schemars::JsonSchema;
use serde::Deserialize;

use super::definition::create_table;
use super::plan::Plan;
use super::table::PostgresSink;
use crate::connector::postgres::connection::{Server, TableName};
use crate::delivery::{Mode, Sink, SinkSettings};
use crate::error::Result;
use crate::section::{Section, Upsert};
use crate::url::UrlVariable;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PostgresSettings {
    url_env: UrlVariable,
    /// `name` or `schema.name`.
    table: String,
    /// Columns with a unique index, which make the load an upsert.
    #[serde(default)]
    key: Vec<String>,
    /// A column of an upsert. A record never replaces a row that has a higher version.
    version: Option<String>,
    /// `remand_checkpoints` beside the table, by default.
    checkpoint_table: Option<String>,
    /// A row that a trigger or a rule keeps out of the table counts as written elsewhere.
    #[serde(default)]
    triggers_route: bool,
    #[serde(default)]
    absent: Absent,
}

/// What an upsert makes of a column that a JSON record does not mention.
#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Absent {
    #[default]
    Null,
    Keep,
}

impl PostgresSettings {
    fn sink(&self, section: &Section, mode: Mode, engine: Option<Engine>) -> Result<PostgresSink> {
        let url = self.url_env.read(&section.config, &section.key("sink"))?;
        let name = |key, text| TableName::parse(text).map_err(|why| section.error(key, why));
        let checkpoints = self.checkpoint_table.as_deref();
        let plan = Plan {
            table: name("sink.table", &self.table)?,
            checkpoints: checkpoints.map(|it| name("sink.checkpoint_table", it)).transpose()?,
            key: self.key.clone(),
            version: self.version.clone(),
            triggers_route: self.triggers_route,
            format: section.format.clone(),
        };
        let wrong_url = |why| section.error("sink.url_env", format!("{} {why}", self.url_env.0));
        PostgresSink::new(Server::parse(&url).map_err(wrong_url)?, plan, mode, engine)
    }
}

impl SinkSettings for PostgresSettings {
    fn fit(&self, format: &mut Settings) -> Result<Option<Upsert>, (String, String)> {
        format.unkept = Unkept {
            nul: Some("PostgreSQL cannot store a NUL character"),
            nanoseconds: Some(
                "PostgreSQL would round it to microseconds; the column's cut_to = \"microseconds\" cuts it",
            ),
        };
        let column = |name: &String| {
            let undeclared =
                format!("`{name}` is not among the declared columns; declare it, or name another");
            format.column(name).ok_or(("sink".to_owned(), undeclared))
        };
        let key: Vec<usize> = self.key.iter().map(column).collect::<Result<_, _>>()?;
        let (version, keeps_absent) =
            (self.version.as_ref().map(column).transpose()?, self.absent == Absent::Keep);
        if !key.is_empty()
            && (keeps_absent || format.messages == Messages::Kafka || format.has_change_events())
        {
            format.changes = Some(Changes { key: key.clone(), keeps_absent });
        }
        match (key.is_empty(), version) {
            (true, _) if keeps_absent => {
                Err(("sink.absent".into(), "needs a `key` to upsert on".into()))
            }
            (true, Some(_)) => Err(("sink.version".into(), "needs a `key` to upsert on".into())),
            (true, None) => Ok(None),
            (false, version) => Ok(Some(Upsert { key, version })),
        }
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn can_hold_a_file(&self) -> bool {
        true
    }

    fn create_table(&self, section: &Section) -> Result<Option<String>> {
        let table =
            TableName::parse(&self.table).map_err(|why| section.error("sink.table", why))?;
        Ok(Some(create_table(&table, &section.format.columns, &self.key)))
    }

    fn check(&self, section: &Section) -> Result<String> {
        let Err(error) = self.sink(section, Mode::DryRun, None)?.check() else {
            return Ok(format!("PostgreSQL table {}", self.table));
        };
        Err(error.into_failure()?.of_check(section, "sink"))
    }

    fn open(&self, section: &Section, mode: Mode, engine: &Engine) -> Result<Box<dyn Sink>> {
        Ok(Box::new(self.sink(section, mode, Some(engine.clone()))?))
    }
}
