//! One connection to one address: the socket, TLS, and the login. Callers set the time limit.

use std::error::Error as _;
use std::fmt::Display;
use std::io;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use remand::Class::{Fatal, Transient};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::AbortHandle;
use tokio_postgres::Client;
use tokio_postgres::config::{SslMode, SslNegotiation};
use tokio_postgres::tls::{ChannelBinding, MakeTlsConnect, TlsConnect, TlsStream};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::authentication::Declined;
use super::options::Options;
use super::socket::{Address, Host, Stream};
use super::sqlstate;
use super::tls::{self, Mode};
use super::wire::{Settled, Traffic, Wire};
use crate::delivery::SinkFailure;

/// Each is a length and a code, from the protocol's "Message Formats".
const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];
const CANCEL_REQUEST: [u8; 8] = [0, 0, 0, 16, 4, 210, 22, 46];

/// How to reach one server.
#[derive(Clone)]
pub(super) struct Route {
    pub(super) host: Host,
    pub(super) address: Address,
    pub(super) asks_for_tls: bool,
}

/// What is known of a connection, apart from its client.
#[derive(Clone)]
pub(super) struct Link {
    pub(super) route: Route,
    traffic: Arc<Mutex<Traffic>>,
    driver: AbortHandle,
}

pub(super) struct Refusal {
    pub(super) failure: Box<SinkFailure>,
    /// Whether the same address might take us with TLS turned the other way.
    pub(super) may_be_for_tls: bool,
}

struct Channel {
    stream: Box<dyn Stream>,
    /// Set if the stream is encrypted.
    binding: Option<ChannelBinding>,
}

impl Route {
    pub(super) async fn connect(&self, options: &Options) -> Result<(Client, Link), Refusal> {
        let Channel { stream, binding } = self.open(options).await?;
        let was_tls_as_asked = binding.is_some() == self.asks_for_tls;
        let (mut login, traffic) = (options.login(&self.host), Arc::<Mutex<Traffic>>::default());
        let (methods, has_password) = (options.methods.clone(), login.get_password().is_some());
        let wire = Wire::new(stream, binding, methods, has_password, Arc::clone(&traffic));
        // With these, the driver hands the wire to `Settled` and negotiates nothing.
        login.ssl_mode(SslMode::Require).ssl_negotiation(SslNegotiation::Direct);
        let (client, connection) = login.connect_raw(wire, Settled).await.map_err(|error| {
            let may_be_for_tls = was_tls_as_asked && !traffic.lock().was_asked_to_log_in;
            Refusal { failure: Box::new(login_failure(&error)), may_be_for_tls }
        })?;
        // Its errors reach the client too.
        let driver = tokio::spawn(connection).abort_handle();
        Ok((client, Link { route: self.clone(), traffic, driver }))
    }

    async fn open(&self, options: &Options) -> Result<Channel, Refusal> {
        let mut stream = options.tcp.open(&self.address).await?;
        if !self.asks_for_tls {
            return Ok(Channel { stream, binding: None });
        }
        if !options.tls.is_direct {
            stream.write_all(&SSL_REQUEST).await?;
            match stream.read_u8().await? {
                b'S' => {}
                b'N' if options.tls.mode == Mode::Prefer => {
                    return Ok(Channel { stream, binding: None });
                }
                b'N' => return Err(tls_refusal("the server does not offer it")),
                // Its text is not to be trusted before the handshake.
                b'E' => return Err(io::Error::other("the server cannot take a connection").into()),
                _ => {
                    return Err(tls_refusal(
                        "what answers is not PostgreSQL; check the host and the port",
                    ));
                }
            }
        }
        let config = options.tls.client_config();
        let config = config.map_err(|problem| tls_refusal(format_args!("the URL {problem}")))?;
        let Ok(connector) = MakeTlsConnect::<Box<dyn Stream>>::make_tls_connect(
            &mut MakeRustlsConnect::new(config),
            &self.host.name,
        );
        let stream = connector.connect(stream).await.map_err(|cause| {
            match cause.get_ref().and_then(|cause| cause.downcast_ref()) {
                Some(cause) => tls_refusal(tls::explain(cause)),
                None if cause.kind() == io::ErrorKind::InvalidInput => tls_refusal(cause),
                None => Refusal { may_be_for_tls: true, ..cause.into() },
            }
        })?;
        Ok(Channel { binding: Some(stream.channel_binding()), stream: Box::new(stream) })
    }
}

impl Link {
    pub(super) fn last_moved(&self) -> Option<Instant> {
        self.traffic.lock().last_moved
    }

    /// The process id that the server announced, which is not the backend's behind a pooler.
    pub(super) fn announced_pid(&self) -> Option<i32> {
        self.traffic.lock().backend_key?.first_chunk().copied().map(i32::from_be_bytes)
    }

    /// Asks the server to give up the statement under way.
    pub(super) async fn cancel(&self, options: &Options) -> Result<(), Refusal> {
        let Some(key) = self.traffic.lock().backend_key else { return Ok(()) };
        let mut stream = self.route.open(options).await?.stream;
        stream.write_all(&[CANCEL_REQUEST, key].concat()).await?;
        stream.flush().await?;
        // A pooler forgets the request if we hang up first.
        let _closed = stream.read_u8().await;
        Ok(())
    }

    /// Awaits an answer on this connection, and closes it if the wait is given up.
    pub(super) async fn while_answering<T>(&self, answer: impl Future<Output = T>) -> T {
        struct Guard<'a>(Option<&'a Link>);
        impl Drop for Guard<'_> {
            fn drop(&mut self) {
                self.0.into_iter().for_each(Link::close);
            }
        }
        let mut guard = Guard(Some(self));
        let answer = answer.await;
        guard.0.take();
        answer
    }

    /// Dropping the client is not enough: the driver would wait for the answers that it is owed.
    pub(super) fn close(&self) {
        self.driver.abort();
    }
}

impl From<io::Error> for Refusal {
    fn from(cause: io::Error) -> Refusal {
        let failure = SinkFailure::new(Transient, "sink.unavailable", cause.to_string());
        Refusal { failure: Box::new(failure), may_be_for_tls: false }
    }
}

fn tls_refusal(cause: impl Display) -> Refusal {
    let failure = SinkFailure::new(Fatal, "sink.connection", format!("TLS failed: {cause}"));
    Refusal { failure: Box::new(failure), may_be_for_tls: true }
}

fn login_failure(error: &tokio_postgres::Error) -> SinkFailure {
    let io = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
    match io.and_then(io::Error::get_ref).and_then(|cause| cause.downcast_ref::<Declined>()) {
        Some(declined) => SinkFailure::new(Fatal, "sink.connection", declined.to_string()),
        None => sqlstate::failure(error),
    }
}
