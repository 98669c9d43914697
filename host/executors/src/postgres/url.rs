//! A server, from a URL as libpq reads it. No error here repeats the URL, which holds the password.

use std::collections::HashMap;
use std::time::Duration;

use tokio_postgres::config::SslMode;
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::{self, Verify};

/// The driver knows only some of libpq's TLS parameters, so all of them are taken out first.
const TLS_PARAMETERS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];

pub(crate) struct Server {
    config: Config,
    tls: MakeRustlsConnect,
}

impl Server {
    pub(crate) fn parse(url: &str) -> Result<Server, String> {
        let (url, mut given) = take_tls_parameters(url.trim());
        let not_a_url = |_| {
            "holds no PostgreSQL URL; expected postgres://USER:PASSWORD@HOST:PORT/DATABASE, with \
                             special characters percent-encoded"
        };
        let mut config: Config = url.parse().map_err(not_a_url)?;
        let mut parameter = |name: &str| {
            given.remove(name).or_else(|| std::env::var(format!("PG{}", name.to_uppercase())).ok())
        };
        let roots = parameter("sslrootcert");
        let (mode, verify) = match parameter("sslmode").as_deref() {
            None if roots.as_deref() == Some("system") => (SslMode::Require, Verify::Name),
            Some("disable") => (SslMode::Disable, Verify::Nothing),
            None | Some("allow" | "prefer") => (SslMode::Prefer, Verify::Nothing),
            Some("require") if roots.is_none() => (SslMode::Require, Verify::Nothing),
            Some("require" | "verify-ca") => (SslMode::Require, Verify::Chain),
            Some("verify-full") => (SslMode::Require, Verify::Name),
            Some(_) => return Err("has an unknown sslmode; expected disable, prefer, require, verify-ca or verify-full".into()),
        };
        let identity = parameter("sslcert").zip(parameter("sslkey"));
        let tls = MakeRustlsConnect::new(tls::client_config(
            verify,
            roots.filter(|it| it != "system"),
            identity,
        )?);

        config.ssl_mode(mode);
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name("remand");
        }
        // Without these, a server that vanishes is waited for for hours.
        config.connect_timeout(
            config.get_connect_timeout().copied().unwrap_or(Duration::from_secs(10)),
        );
        config.keepalives_idle(config.get_keepalives_idle().min(Duration::from_secs(30)));
        config.keepalives_interval(
            config.get_keepalives_interval().unwrap_or(Duration::from_secs(10)),
        );
        Ok(Server { config, tls })
    }

    /// Runs `work`, which talks to this server.
    pub(crate) async fn watch<T>(
        &self,
        _engine: Option<&remand::Engine>,
        work: impl Future<Output = Result<T, crate::sink::SinkError>>,
    ) -> Result<T, crate::sink::SinkError> {
        work.await
    }

    pub(crate) async fn connect(&self) -> Result<Client, tokio_postgres::Error> {
        let (client, connection) = self.config.connect(self.tls.clone()).await?;
        // Its errors reach the client too.
        tokio::spawn(connection);
        // A commit lets a source move on, so it must be on the server's disk.
        let durable = "SELECT set_config('synchronous_commit', 'on', false) \
                       WHERE current_setting('synchronous_commit') = 'off'";
        client.batch_execute(durable).await?;
        Ok(client)
    }
}

fn take_tls_parameters(url: &str) -> (String, HashMap<String, String>) {
    let is_url = url.starts_with("postgres://") || url.starts_with("postgresql://");
    let (head, parameters, separator) = match url.rsplit_once('?') {
        Some((head, query)) if is_url => (format!("{head}?"), query, "&"),
        _ if is_url => return (url.to_owned(), HashMap::new()),
        _ => (String::new(), url, " "),
    };
    let (mut ours, mut others) = (HashMap::new(), Vec::new());
    for parameter in parameters.split(separator) {
        match parameter.split_once('=').filter(|(name, _)| TLS_PARAMETERS.contains(name)) {
            Some((name, value)) if is_url => {
                _ = ours.insert(name.to_owned(), percent_decoded(value))
            }
            Some((name, value)) => {
                _ = ours.insert(name.to_owned(), value.trim_matches('\'').to_owned())
            }
            None => others.push(parameter),
        }
    }
    (head + &others.join(separator), ours)
}

fn percent_decoded(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}
