//! The reader's end of the socket.

use std::io::{self, ErrorKind};
use std::os::unix::net::UnixStream;

use super::protocol::Protocol;
use super::{address, message};
use crate::error::{Error, Result};
use crate::store::digest::Digest;
use crate::store::directory::WriterDir;
use crate::store::id::IdRange;
use crate::store::lock::{self, PATIENCE};
use crate::store::pack::Pack;
use crate::store::query::Query;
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
        match request {
            Request::Page { query, allowance } if self.cannot_apply(query) => {
                let sifted = self.sift(dir, query, *allowance)?;
                Some(sifted.map(|(rows, rest)| Response::Page { rows, rest }))
            }
            Request::Count { query } if self.cannot_apply(query) => {
                Some(self.sift(dir, query, u64::MAX)?.and_then(|(rows, rest)| {
                    let digest = Digest::of(&rows).map_err(|it| Error::damaged(&dir.path, it))?;
                    Ok(Response::Count { digest, rest })
                }))
            }
            _ => self.relay(dir, request),
        }
    }

    /// Release 0.1.0 knows neither causes nor search.
    fn cannot_apply(&self, query: &Query) -> bool {
        self.protocol == Protocol::V1
            && (query.by_cause || !query.fingerprints.is_empty() || !query.texts.is_empty())
    }

    /// Asks for a page under the other conditions, and applies those two here.
    fn sift(
        &mut self,
        dir: &WriterDir,
        query: &Query,
        allowance: u64,
    ) -> Option<Result<(Pack, IdRange)>> {
        let (fingerprints, texts, by_cause) = Default::default();
        let wider = Query { fingerprints, texts, by_cause, ..query.clone() };
        Some(self.relay(dir, &Request::Page { query: wider, allowance })?.and_then(|response| {
            let Response::Page { rows, rest } = response else {
                return Err(Error::damaged(
                    &dir.path,
                    "the process that holds it gave a wrong answer; restart that process",
                ));
            };
            let (matching, _) = query.split(&rows).map_err(|it| Error::damaged(&dir.path, it))?;
            Ok((matching, rest))
        }))
    }

    fn relay(&mut self, dir: &WriterDir, request: &Request) -> Option<Result<Response>> {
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
