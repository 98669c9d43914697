//! `remand init`.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args};
use remand_service::{Added, Broker, NewTable, PostgresTable, Stream};
use remand_terminal::command::{Exit, Result};
use remand_terminal::tell;
use serde_json::json;

use crate::context::Context;
use crate::exit::exit;
use crate::output::{Output, shell_word};

/// Write a commented remand.toml, or add a table to it, from samples or a PostgreSQL table
#[derive(Args)]
#[command(
    after_help = "Example:\n  remand init --table orders --from orders.csv",
    group = ArgGroup::new("about").multiple(true).args(["from", "topic", "stream", "postgres", "create_table"]),
    group = ArgGroup::new("broker").args(["topic", "stream"]),
    group = ArgGroup::new("sink").multiple(true).args(["postgres", "create_table"]),
)]
pub(crate) struct Init {
    /// The table's name [default: that of its sample or its sink]
    #[arg(long, value_name = "NAME", requires = "about", value_parser = NonEmptyStringValueParser::new())]
    table: Option<String>,
    /// CSV or JSON Lines files to infer from; `-` for standard input
    #[arg(long, value_name = "FILE", num_args = 1..)]
    from: Vec<PathBuf>,
    /// Read only so many records of each sample [default: all of a file, and 2,000 of a stream]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    sample: Option<u64>,
    /// The Kafka topic that is its source and its sample
    #[arg(long, value_name = "NAME")]
    topic: Option<String>,
    /// The JetStream stream that is its source and its sample
    #[arg(long, value_name = "NAME")]
    stream: Option<String>,
    /// The variable with the broker's address [default: KAFKA_BROKERS or NATS_URL]
    #[arg(long, value_name = "VARIABLE", requires = "broker")]
    broker_env: Option<String>,
    /// The PostgreSQL table that is its sink, and gives its columns, types and key
    #[arg(long, value_name = "TABLE")]
    postgres: Option<String>,
    /// Print the CREATE TABLE for a new PostgreSQL sink, or for a table of the config
    #[arg(long)]
    create_table: bool,
    /// The columns to upsert on, with commas between them
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', requires = "sink")]
    key: Vec<String>,
    /// The variable with PostgreSQL's URL
    #[arg(long, value_name = "VARIABLE", default_value = "DATABASE_URL", requires = "sink")]
    url_env: String,
}

impl Init {
    pub(crate) fn run(self, context: &Context, out: &mut Output) -> Result {
        let (path, remand, prints_sql) =
            (&context.flags.config, context.remand(), self.create_table);
        let config = path.to_string_lossy();
        let Some(table) = self.new_table()? else {
            remand_service::init(path).map_err(exit)?;
            let text =
                format_args!("Wrote {config}. Describe your columns in it, then: {remand} check");
            return out.report(&json!({ "config": config }), text);
        };
        let mut said = None;
        let mut report = json!({ "config": config, "table": table.name, "notes": [] });
        if !prints_sql || !table.files.is_empty() || table.stream.is_some() {
            let Added { is_new_config, notes } =
                remand_service::add_table(path, &table).map_err(exit)?;
            notes.iter().for_each(|note| tell(format_args!("note: {note}")));
            report["notes"] = notes.into();
            let did =
                if is_new_config { "Wrote".into() } else { format!("Added `{}` to", table.name) };
            said = Some(format!(
                "{did} {config}. Look over its types, then: {remand} {}",
                first_job(&table)
            ));
        }
        if !prints_sql {
            return out.report(&report, said.unwrap_or_default());
        }
        // Standard output is for psql.
        said.into_iter().for_each(tell);
        let sql = remand_service::create_table(path, &table.name).map_err(exit)?;
        report["create_table"] = sql.as_str().into();
        if out.wants_json {
            out.json(&report)
        } else {
            sql.lines().try_for_each(|line| out.line(line))
        }
    }

    /// `None` if it names none.
    fn new_table(self) -> Result<Option<NewTable>> {
        let of = |broker, variable: &str, name| Stream {
            broker,
            name,
            url_env: self.broker_env.clone().unwrap_or_else(|| variable.into()),
        };
        let topic = self.topic.map(|name| of(Broker::Kafka, "KAFKA_BROKERS", name));
        let stream = topic.or(self.stream.map(|name| of(Broker::JetStream, "NATS_URL", name)));
        let file = self.from.iter().find(|path| *path != "-").and_then(|path| path.file_prefix());
        let names = [
            self.postgres.as_ref().and_then(|name| name.rsplit('.').next()).map(str::to_owned),
            stream.as_ref().map(|stream| stream.name.clone()),
            file.map(|name| name.to_string_lossy().into_owned()),
        ];
        let Some(name) = self.table.or(names.into_iter().flatten().find(|name| !name.is_empty()))
        else {
            let is_bare = self.from.is_empty()
                && !self.create_table
                && self.postgres.is_none()
                && stream.is_none();
            return if is_bare {
                Ok(None)
            } else {
                Err(Exit::Usage("name the table with --table".into()))
            };
        };
        let sink = self.postgres.or(self.create_table.then(|| name.clone()));
        let (url_env, exists, key) = (self.url_env, !self.create_table, self.key);
        let postgres = sink.map(|name| PostgresTable { name, url_env, exists, key });
        Ok(Some(NewTable { name, files: self.from, stream, limit: self.sample, postgres }))
    }
}

fn first_job(NewTable { name, files, stream, .. }: &NewTable) -> String {
    let file = files.first().map_or("FILE".into(), |file| shell_word(&file.to_string_lossy()));
    match stream {
        Some(_) => format!("consume {}", shell_word(name)),
        None => format!("load {} {file}", shell_word(name)),
    }
}
