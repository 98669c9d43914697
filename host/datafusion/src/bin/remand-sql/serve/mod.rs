//! `remand-sql serve`: the error table behind PostgreSQL's protocol.
//!
//! `connection` takes a client through `login`, then hands its messages to `statements`, whose
//! answers `wire` encodes.

mod connection;
mod login;
mod parameters;
mod statements;
mod time_limit;
mod tls;
mod wire;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use datafusion_postgres::pgwire::api::ConnectionManager;
use remand::ErrorTable;
use remand_terminal::command::{Exit, Result, StopSignals};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use self::connection::Server;
use self::login::{Credentials, PASSWORD_VARIABLE, USER};
use self::statements::Statements;
use crate::errors::{self, DATABASE};
use crate::limits::Limits;
use crate::print::say;
use crate::sql::SqlError;

/// Clients that have connected and not yet logged in. More wait in the kernel's queue.
const MAX_LOGINS: usize = 64;
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

/// Serve the table `errors` to psql and PostgreSQL drivers, read-only
#[derive(Args)]
#[command(after_help = "\
The user and the database are `remand`. The password is REMAND_SQL_PASSWORD, or else a new one that
is printed.

Example:
  remand-sql serve &
  psql -h 127.0.0.1 -p 5433 -U remand")]
pub(crate) struct Serve {
    /// The address and port; any but a loopback address needs TLS or --allow-plaintext
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:5433")]
    listen: SocketAddr,
    /// A certificate chain in PEM; clients must then use TLS
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Let rows cross the network unencrypted
    #[arg(long)]
    allow_plaintext: bool,
    /// How many clients may be logged in at once
    #[arg(long, value_name = "N", default_value_t = 16)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    max_connections: u16,
    #[command(flatten)]
    limits: Limits,
}

impl Serve {
    pub(crate) async fn run(self, table: ErrorTable, json: bool) -> Result {
        let files = self.tls_cert.as_ref().zip(self.tls_key.as_ref());
        let tls = files.map(|(cert, key)| tls::acceptor(cert, key)).transpose()?;
        if !self.listen.ip().is_loopback() && tls.is_none() && !self.allow_plaintext {
            return Err(Exit::Usage(format!(
                "{} is not a loopback address, and error rows hold your data; give --tls-cert and \
                 --tls-key, or --allow-plaintext",
                self.listen.ip()
            )));
        }
        let (credentials, new_password) = Credentials::from_environment()?;
        let session = errors::session(table, &self.limits.memory).map_err(SqlError::from)?;
        let server = Server {
            statements: Arc::new(Statements::new(session)?),
            credentials: Arc::new(credentials),
            requires_tls: tls.is_some() && !self.allow_plaintext,
            tls,
            seats: Arc::new(Semaphore::new(self.max_connections.into())),
            cancellations: Arc::new(ConnectionManager::new()),
            timeout: self.limits.timeout,
        };

        let mut stop = StopSignals::listen().map_err(|cause| Exit::failed("signals", cause))?;
        let cannot_listen = |cause| Exit::failed(format_args!("--listen {}", self.listen), cause);
        let listener = TcpListener::bind(self.listen).await.map_err(cannot_listen)?;
        announce(listener.local_addr().map_err(cannot_listen)?, new_password, json)?;
        tokio::select! {
            () = accept(listener, Arc::new(server)) => {}
            _ = stop.recv() => {}
        }
        Ok(())
    }
}

fn announce(address: SocketAddr, new_password: Option<String>, json: bool) -> Result {
    let (host, port) = (address.ip(), address.port());
    if json {
        return say(json!({
            "host": host, "port": port, "user": USER, "database": DATABASE, "password": new_password
        }));
    }
    say(format_args!("connect with: psql -h {host} -p {port} -U {USER}"))?;
    match new_password {
        Some(password) => say(format_args!("password: {password}")),
        None => say(format_args!("the password is that in {PASSWORD_VARIABLE}")),
    }
}

async fn accept(listener: TcpListener, server: Arc<Server>) {
    let logins = Arc::new(Semaphore::new(MAX_LOGINS));
    while let Ok(login) = Arc::clone(&logins).acquire_owned().await {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(Arc::clone(&server).serve(stream, login))),
            Err(cause) => {
                tracing::warn!("a connection was not accepted: {cause}");
                tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
            }
        }
    }
}
