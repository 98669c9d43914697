//! What the PostgreSQL sink and the fleet's error table share: connecting, naming and classifying.
//!
//! A URL becomes `parameters`, and those become `options`. `connect` tries each host with a
//! `handshake`, and `watch` limits each wait after that. `server` joins them.

mod authentication;
mod connect;
mod handshake;
mod names;
mod options;
mod parameters;
mod server;
mod socket;
mod sqlstate;
mod tls;
mod watch;
mod wire;

pub(crate) use names::{MAX_IDENTIFIER, TableName, quoted};
pub(crate) use server::Server;
pub use sqlstate::sqlstate_class;
pub(crate) use sqlstate::{failure, reported};
use tokio_postgres::types::Type;

use crate::error::{Error, Result};

/// Each connection is driven by the one thread that uses it.
pub(crate) fn runtime() -> Result<tokio::runtime::Runtime> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|cause| Error::environment("cannot start a runtime", cause))
}

/// Creates a table that several workers may all be about to create.
pub(crate) async fn create_table(
    client: &tokio_postgres::Client,
    table: &TableName,
    statements: &str,
) -> std::result::Result<(), tokio_postgres::Error> {
    // Asked first, because even IF NOT EXISTS needs the right to create.
    let exists = "SELECT to_regclass($1) IS NOT NULL";
    if client.query_typed_one(exists, &[(&table.to_string(), Type::TEXT)]).await?.try_get(0)? {
        return Ok(());
    }
    let lock = "SELECT pg_advisory_xact_lock(hashtext('remand: create'))";
    client.batch_execute(&format!("BEGIN; {lock}; {statements}; COMMIT")).await
}
