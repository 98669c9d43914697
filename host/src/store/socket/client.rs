//! The reader's end of the socket.

use std::io::{self, ErrorKind};
use std::os::unix::net::UnixStream;

use super::protocol::Protocol;
use super::{address, message};
use crate::error::{Error, Result};
use crate::store::directory::WriterDir;
use crate::store::lock::{self, PATIENCE};
use crate::store::request::{Request, Response};

pub(in crate::store) struct Client {
    stream: UnixStream,
    protocol: Protocol,
}

impl Client {
    /// Greets the owner with an empty message, to agree on a protocol. `None` if no owner serves.
    pub(in crate::store) fn connect(dir: &WriterDir) -> Option<Result<Client>> {
        let mut client = Client::open(dir, Protocol::NEWEST)?;
        let (number, _) = match client.exchange(&[]) {
            Ok(greeting) => greeting,
            Err(cause) => return failure(dir, cause).map(Err),
        };
        match Protocol::numbered(number) {
            Some(Protocol::NEWEST) => Some(Ok(client)),
            // Such an owner has hung up after its answer.
            Some(older) => Client::open(dir, older).map(Ok),
            None => Some(Err(not_understood(dir, &format!("it speaks protocol {number}")))),
        }
    }

    /// `None` if the owner has gone.
    pub(in crate::store) fn ask(
        &mut self,
        dir: &WriterDir,
        request: &Request,
    ) -> Option<Result<Response>> {
        let body = match self.protocol.encode_request(request) {
            Ok(body) => body,
            Err(refusal) => return Some(Err(refusal.into_error(dir))),
        };
        match self.exchange(&body).map(|(_, body)| self.protocol.decode_reply(&body)) {
            Ok(Ok(reply)) => Some(reply.map_err(|refusal| refusal.into_error(dir))),
            Ok(Err(problem)) => Some(Err(not_understood(dir, &problem))),
            Err(cause) => failure(dir, cause).map(Err),
        }
    }

    fn open(dir: &WriterDir, protocol: Protocol) -> Option<Client> {
        let stream = address::connect(dir).ok()?;
        stream.set_read_timeout(Some(PATIENCE)).ok()?;
        Some(Client { stream, protocol })
    }

    fn exchange(&mut self, body: &[u8]) -> io::Result<(u8, Vec<u8>)> {
        message::send(&mut self.stream, self.protocol as u8, body)?;
        message::receive(&mut self.stream)
    }
}

/// `None` if `cause` only says that the owner has gone.
fn failure(dir: &WriterDir, cause: io::Error) -> Option<Error> {
    match cause.kind() {
        ErrorKind::WouldBlock => Some(lock::stuck(dir)),
        ErrorKind::InvalidData => Some(Error::io(&address::path(dir), cause)),
        _ => None,
    }
}

fn not_understood(dir: &WriterDir, problem: &str) -> Error {
    let problem = format!(
        "is held by a later release of Remand, whose answer this one cannot read ({problem}); \
         use that release"
    );
    lock::busy(dir, problem)
}
