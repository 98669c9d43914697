//! Trying each host and each of its addresses, until one is the server that was asked for.

use remand::Class::Transient;
use tokio::time::timeout;
use tokio_postgres::Client;

use super::handshake::{Link, Refusal, Route};
use super::options::{Options, Wanted};
use super::socket::{Address, Host};
use super::sqlstate;
use super::tls::Mode;
use crate::delivery::SinkFailure;

/// Why each try so far has failed.
#[derive(Default)]
struct Failures(Vec<SinkFailure>);

pub(super) async fn connect(options: &Options) -> Result<(Client, Link), Box<SinkFailure>> {
    let mut hosts: Vec<&Host> = options.hosts.iter().collect();
    if options.shuffles_hosts {
        fastrand::shuffle(&mut hosts);
    }
    let passes: &[Wanted] = match &options.wanted {
        Wanted::PreferStandby => &[Wanted::Standby, Wanted::Any],
        wanted => std::slice::from_ref(wanted),
    };
    let mut failures = Failures::default();
    for &wanted in passes {
        failures.0.clear();
        for host in &hosts {
            for address in addresses(options, host, &mut failures).await {
                let attempt = try_address(options, host, address, wanted, &mut failures);
                match timeout(options.connect_timeout, attempt).await {
                    Ok(Some(connected)) => return Ok(connected),
                    Ok(None) => {}
                    Err(_) => failures.add(host, timed_out(options, "the server")),
                }
            }
        }
    }
    Err(Box::new(failures.into_one()))
}

async fn addresses(options: &Options, host: &Host, failures: &mut Failures) -> Vec<Address> {
    match timeout(options.connect_timeout, host.resolve()).await {
        Ok(Ok(mut addresses)) => {
            if options.shuffles_hosts {
                fastrand::shuffle(&mut addresses);
            }
            return addresses;
        }
        Ok(Err(cause)) => failures.add(host, *Refusal::from(cause).failure),
        Err(_) => failures.add(host, timed_out(options, "DNS")),
    }
    Vec::new()
}

async fn try_address(
    options: &Options,
    host: &Host,
    address: Address,
    wanted: Wanted,
    failures: &mut Failures,
) -> Option<(Client, Link)> {
    let with_tls: &[bool] = match options.tls.mode {
        _ if host.is_socket() => &[false],
        Mode::Disable => &[false],
        Mode::Allow => &[false, true],
        Mode::Prefer => &[true, false],
        Mode::Require | Mode::VerifyCa | Mode::VerifyFull => &[true],
    };
    let mut tls_failure = None;
    for &asks_for_tls in with_tls {
        let route = Route { host: host.clone(), address: address.clone(), asks_for_tls };
        match route.connect(options).await {
            Ok((client, link)) => {
                if let Some(cause) = tls_failure {
                    tracing::warn!(?cause, "connected without TLS, as sslmode=prefer allows");
                }
                let suits = check_session(&client, &link, wanted).await;
                return suits.map_err(|it| failures.add(host, *it)).ok().map(|()| (client, link));
            }
            Err(Refusal { failure, may_be_for_tls }) => {
                // A server that turns TLS down for this user, as `hostnossl` does, is no news.
                let is_news = asks_for_tls && failure.code == "sink.connection";
                tls_failure = is_news.then(|| failure.message.clone());
                failures.add(host, *failure);
                if !may_be_for_tls {
                    break;
                }
            }
        }
    }
    None
}

async fn check_session(
    client: &Client,
    link: &Link,
    wanted: Wanted,
) -> Result<(), Box<SinkFailure>> {
    let (condition, otherwise) = match wanted {
        Wanted::Any | Wanted::PreferStandby => return Ok(()),
        Wanted::ReadWrite => ("current_setting('transaction_read_only') = 'off'", "read-only"),
        Wanted::ReadOnly => ("current_setting('transaction_read_only') = 'on'", "not read-only"),
        Wanted::Primary => ("NOT pg_is_in_recovery()", "a standby"),
        Wanted::Standby => ("pg_is_in_recovery()", "not a standby"),
    };
    let question = format!("SELECT WHERE {condition}");
    let rows = link.while_answering(client.query_typed(&question, &[])).await;
    if rows.map_err(|error| sqlstate::failure(&error))?.is_empty() {
        let message = format!("the server is {otherwise}, against target_session_attrs");
        return Err(Box::new(SinkFailure::new(Transient, "sink.unavailable", message)));
    }
    Ok(())
}

fn timed_out(options: &Options, silent: &str) -> SinkFailure {
    let limit = options.connect_timeout.as_secs();
    let message = format!("{silent} did not answer within the connect_timeout of {limit} s");
    SinkFailure::new(Transient, "sink.timeout", message)
}

impl Failures {
    fn add(&mut self, host: &Host, mut failure: SinkFailure) {
        failure.message = format!("{host}: {}", failure.message);
        if self.0.iter().all(|earlier| earlier.message != failure.message) {
            self.0.push(failure);
        }
    }

    /// It is transient if any of them is, as that server may yet take us.
    fn into_one(self) -> SinkFailure {
        let messages: Vec<&str> = self.0.iter().map(|it| it.message.as_str()).collect();
        let message = format!("cannot connect to {}", messages.join("; "));
        let chief = self.0.into_iter().max_by_key(|it| it.class == Transient);
        let chief = chief.unwrap_or_else(|| SinkFailure::new(Transient, "sink.unavailable", ""));
        // No record has been sent that it could quote.
        SinkFailure { message, is_safe_to_show: true, ..chief }
    }
}
