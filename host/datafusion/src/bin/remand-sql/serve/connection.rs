//! One client, from its first byte to its last.
//!
//! This stands in for pgwire's own loop, which goes on reading queries after a failed login, takes
//! messages of up to 1 GiB, and cannot stop a query once its rows have begun.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use datafusion_postgres::pgwire::api::auth::StartupHandler;
use datafusion_postgres::pgwire::api::{
    ClientInfo, ConnectionManager, NoopHandler, PgWireConnectionState,
};
use datafusion_postgres::pgwire::error::{ErrorInfo, PgWireError, PgWireResult};
use datafusion_postgres::pgwire::messages::{PgWireBackendMessage, PgWireFrontendMessage};
use datafusion_postgres::pgwire::tokio::TlsAcceptor;
use datafusion_postgres::pgwire::tokio::server::{
    MaybeTls, PgWireMessageServerCodec, negotiate_tls, process_error, process_message,
};
use futures_util::{FutureExt, SinkExt, StreamExt};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tokio_util::codec::Framed;

use super::login::{Credentials, USER};
use super::statements::{Prepared, Statements};
use super::time_limit::own_time_limit;
use super::wire::fatal;
use crate::sql::SqlError;

const LOGIN_TIME: Duration = Duration::from_secs(10);
/// How long a client has to take an error off our hands.
const ERROR_TIME: Duration = Duration::from_secs(10);
const MAX_MESSAGE: usize = 1 << 20;

type Socket = Framed<MaybeTls, PgWireMessageServerCodec<Prepared>>;

/// What all connections share.
pub(super) struct Server {
    pub(super) statements: Arc<Statements>,
    pub(super) credentials: Arc<Credentials>,
    pub(super) tls: Option<TlsAcceptor>,
    pub(super) requires_tls: bool,
    /// One for each client that may be logged in.
    pub(super) seats: Arc<Semaphore>,
    pub(super) cancellations: Arc<ConnectionManager>,
    pub(super) timeout: Duration,
}

impl Server {
    pub(super) async fn serve(self: Arc<Self>, stream: TcpStream, login: OwnedSemaphorePermit) {
        let Ok(Some((mut socket, _seat))) = timeout(LOGIN_TIME, self.admit(stream)).await else {
            return;
        };
        drop(login);
        if let Err(error) = self.converse(&mut socket).await {
            let _ = timeout(ERROR_TIME, hang_up(&mut socket, error)).await;
        }
    }

    async fn admit(&self, stream: TcpStream) -> Option<(Socket, OwnedSemaphorePermit)> {
        let mut socket = negotiate_tls(stream, self.tls.clone()).await.ok()??;
        match self.log_in(&mut socket).await {
            Ok(seat) => Some((socket, seat?)),
            Err(error) => {
                hang_up(&mut socket, error).await;
                None
            }
        }
    }

    /// `None` if the client left, or came only to cancel a query.
    async fn log_in(&self, socket: &mut Socket) -> PgWireResult<Option<OwnedSemaphorePermit>> {
        let exchange = self.credentials.exchange();
        let mut seat = None;
        while !matches!(socket.state(), PgWireConnectionState::ReadyForQuery) {
            let Some(message) = receive(socket).await? else { return Ok(None) };
            match &message {
                PgWireFrontendMessage::CancelRequest(request) => {
                    self.cancellations.cancel(request.pid, &request.secret_key).await;
                    return Ok(None);
                }
                _ if self.requires_tls && !socket.is_secure() => {
                    return Err(fatal("28000", "this server needs TLS; use sslmode=require"));
                }
                PgWireFrontendMessage::PasswordMessageFamily(_) if seat.is_none() => {
                    let full = "too many connections; close one, or raise --max-connections";
                    let free = Arc::clone(&self.seats).try_acquire_owned();
                    seat = Some(free.map_err(|_| fatal("53300", full))?);
                }
                _ => {}
            }
            exchange.on_startup(socket, message).await.map_err(|error| match error {
                PgWireError::InvalidPassword(_) => PgWireError::InvalidPassword(USER.to_owned()),
                other => other,
            })?;
        }
        Ok(seat)
    }

    /// An error is one that ends the connection.
    async fn converse(&self, socket: &mut Socket) -> PgWireResult<()> {
        let (pid, key) = socket.pid_and_secret_key();
        let (cancellation, _registered) = self.cancellations.register(pid, key);
        while let Some(message) = receive(socket).await? {
            let awaits_sync = message.is_extended_query();
            let limit = own_time_limit(socket).map_or(self.timeout, |own| own.min(self.timeout));
            let cancelled = cancellation.start_query().await;
            let answered = tokio::select! {
                answered = self.answer(socket, message) => answered,
                () = tokio::time::sleep(limit) => Err(SqlError::TimedOut(limit).into()),
                _ = cancelled => Err(PgWireError::QueryCanceled),
            };
            match answered.map_err(ErrorInfo::from) {
                Ok(()) => {}
                Err(error) if error.is_fatal() => return Err(PgWireError::UserError(error.into())),
                Err(error) => {
                    let told =
                        process_error(socket, PgWireError::UserError(error.into()), awaits_sync);
                    let Ok(Ok(())) = timeout(ERROR_TIME, told).await else { break };
                }
            }
        }
        Ok(())
    }

    async fn answer(
        &self,
        socket: &mut Socket,
        message: PgWireFrontendMessage,
    ) -> PgWireResult<()> {
        let (ours, none) = (|| Arc::clone(&self.statements), || Arc::new(NoopHandler));
        let answer = process_message(message, socket, none(), ours(), ours(), none(), none());
        let answered = AssertUnwindSafe(answer).catch_unwind().await;
        answered.unwrap_or_else(|_| {
            Err(fatal("XX000", "the query engine broke down; please report it, with the query"))
        })
    }
}

/// The next message, or `None` when the client is done.
async fn receive(socket: &mut Socket) -> PgWireResult<Option<PgWireFrontendMessage>> {
    let next = poll_fn(|context| match socket.poll_next_unpin(context) {
        Poll::Pending if socket.read_buffer().len() > MAX_MESSAGE => {
            Poll::Ready(Some(Err(fatal("54000", "a message may take at most 1 MiB"))))
        }
        polled => polled,
    });
    let message = next.await.transpose()?;
    Ok(message.filter(|message| !matches!(message, PgWireFrontendMessage::Terminate(_))))
}

/// The client may be gone already, and then there is nobody to tell.
async fn hang_up(socket: &mut Socket, error: PgWireError) {
    let mut error = ErrorInfo::from(error);
    error.severity = "FATAL".to_owned();
    let _ = socket.send(PgWireBackendMessage::ErrorResponse(error.into())).await;
    let _ = socket.close().await;
}
