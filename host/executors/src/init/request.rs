//! What `init` is asked to describe.

use std::path::PathBuf;

/// A table to write a config for.
#[derive(Debug, Default)]
pub struct NewTable {
    /// Its name.
    pub name: String,
    /// Samples of it; `-` is standard input.
    pub files: Vec<PathBuf>,
    /// The stream that is its source and its sample.
    pub stream: Option<Stream>,
    /// How many records of each sample to read, if not all of a file.
    pub limit: Option<u64>,
    /// Its sink, if not a JSON Lines file.
    pub postgres: Option<PostgresTable>,
}

/// A topic or a stream.
#[derive(Debug)]
pub struct Stream {
    /// Whose it is.
    pub broker: Broker,
    /// Its name.
    pub name: String,
    /// The variable that holds the broker's address.
    pub url_env: String,
}

/// A kind of source.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are those of the products")]
pub enum Broker {
    Kafka,
    JetStream,
}

/// A table of PostgreSQL.
#[derive(Debug)]
pub struct PostgresTable {
    /// As a sink's `table`.
    pub name: String,
    /// The variable that holds the server's URL.
    pub url_env: String,
    /// If it exists, its columns are read.
    pub exists: bool,
    /// The columns to upsert on, if not its primary key.
    pub key: Vec<String>,
}
