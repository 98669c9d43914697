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

pub(crate) use names::{TableName, quoted};
pub(crate) use server::Server;
pub(crate) use sqlstate::failure;

use crate::error::{Error, Result};

/// Each connection is driven by the one thread that uses it.
pub(crate) fn runtime() -> Result<tokio::runtime::Runtime> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|cause| Error::environment("cannot start a runtime", cause))
}
