//! The stream under the driver, which notes what the driver keeps to itself: when bytes last moved,
//! how the server asks us to log in, and which backend it gave us.

use std::cell::Cell;
use std::convert::Infallible;
use std::future::{Ready, ready};
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};

use super::authentication::AllowedMethods;
use super::socket::Stream;

#[derive(Clone, Copy, Default)]
pub(super) struct Traffic {
    pub(super) last_moved: Option<Instant>,
    /// Whether the server got as far as saying how to log in.
    pub(super) was_asked_to_log_in: bool,
    /// The backend's process id, and the secret that cancels its work. A pooler makes both up.
    pub(super) backend_key: Option<[u8; 8]>,
}

pub(super) struct Wire {
    stream: Box<dyn Stream>,
    binding: Cell<Option<ChannelBinding>>,
    traffic: Arc<Mutex<Traffic>>,
    /// Until the server is ready for queries.
    greeting: Option<Greeting>,
}

struct Greeting {
    unread: Vec<u8>,
    methods: AllowedMethods,
    has_password: bool,
}

impl Wire {
    pub(super) fn new(
        stream: Box<dyn Stream>,
        binding: Option<ChannelBinding>,
        methods: AllowedMethods,
        has_password: bool,
        traffic: Arc<Mutex<Traffic>>,
    ) -> Wire {
        let greeting = Some(Greeting { unread: Vec::new(), methods, has_password });
        Wire { stream, binding: Cell::new(binding), traffic, greeting }
    }

    /// An error keeps these bytes from the driver, so it never answers them with a password.
    fn note_received(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut traffic = self.traffic.lock();
        traffic.last_moved = Some(Instant::now());
        let Some(greeting) = &mut self.greeting else { return Ok(()) };
        greeting.unread.extend_from_slice(bytes);
        while let Some((kind, body)) = take_message(&mut greeting.unread) {
            match kind {
                b'R' if !traffic.was_asked_to_log_in => {
                    traffic.was_asked_to_log_in = true;
                    let verdict = greeting.methods.judge(&body, greeting.has_password);
                    verdict.map_err(io::Error::other)?;
                }
                b'K' => traffic.backend_key = body.try_into().ok(),
                b'Z' => {
                    self.greeting = None;
                    break;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// A message is a byte for its kind, a length that counts itself, and a body.
fn take_message(unread: &mut Vec<u8>) -> Option<(u8, Vec<u8>)> {
    let (&[kind, length @ ..], rest) = unread.split_first_chunk::<5>()?;
    let body = rest.get(..(u32::from_be_bytes(length) as usize).saturating_sub(4))?.to_vec();
    unread.drain(..5 + body.len());
    Some((kind, body))
}

impl AsyncRead for Wire {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        Poll::Ready(self.note_received(&buffer.filled()[before..]))
    }
}

impl AsyncWrite for Wire {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.stream).poll_write(cx, bytes));
        self.traffic.lock().last_moved = Some(Instant::now());
        Poll::Ready(written)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

impl TlsStream for Wire {
    /// The driver asks once, as it logs in.
    fn channel_binding(&self) -> ChannelBinding {
        self.binding.take().unwrap_or_else(ChannelBinding::none)
    }
}

/// Stands in for the driver's TLS, since a wire's encryption is settled already.
pub(super) struct Settled;

impl TlsConnect<Wire> for Settled {
    type Stream = Wire;
    type Error = Infallible;
    type Future = Ready<Result<Wire, Infallible>>;

    fn connect(self, wire: Wire) -> Self::Future {
        ready(Ok(wire))
    }
}
