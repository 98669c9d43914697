//! Requests between processes, over a Unix socket in the writer's directory. The directory's mode
//! keeps other users out.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use serde::{Deserialize, Serialize};

use super::directory::WriterDir;
use super::entry::{decode, encode};
use super::lock::{self, PATIENCE, POLL};
use super::{Request, Response};
use crate::error::{AtPath, Error, Result};

const NAME: &str = "socket";
/// Changes whenever [`Request`] or [`Response`] does.
const PROTOCOL: u8 = 1;
const MAX_MESSAGE: u32 = 1 << 30;

/// An [`Error`] on its way to another process.
#[derive(Serialize, Deserialize)]
enum Refusal {
    Config { place: String, problem: String },
    Other(String),
}

pub(super) struct Server {
    dir: WriterDir,
    stopping: Arc<AtomicBool>,
    acceptor: Option<JoinHandle<()>>,
}

impl Server {
    /// `answer` returns `None` once the writer has closed.
    pub(super) fn start(
        dir: &WriterDir,
        answer: impl Fn(&Request) -> Option<Result<Response>> + Send + Sync + 'static,
    ) -> Result<Server> {
        let path = dir.path.join(NAME);
        let _left_by_a_killed_owner = fs::remove_file(&path);
        let listener = with_address(&dir.path, UnixListener::bind_addr).at(&path)?;
        fs::set_permissions(&path, Permissions::from_mode(0o600)).at(&path)?;

        let (stopping, answer) = (Arc::new(AtomicBool::new(false)), Arc::new(answer));
        let stop = Arc::clone(&stopping);
        let accept = move || {
            for stream in listener.incoming().take_while(|_| !stop.load(Ordering::SeqCst)) {
                let answer = Arc::clone(&answer);
                let thread = thread::Builder::new().name("remand-reader".into());
                // Out of descriptors or threads: the reader tries again.
                if stream.and_then(|stream| thread.spawn(move || serve(stream, &*answer))).is_err()
                {
                    thread::sleep(POLL);
                }
            }
        };
        let acceptor =
            thread::Builder::new().name("remand-socket".into()).spawn(accept).at(&path)?;
        Ok(Server { dir: dir.clone(), stopping, acceptor: Some(acceptor) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopping.store(true, Ordering::SeqCst);
        let woken = Client::connect(&self.dir).is_some();
        if let Some(acceptor) = self.acceptor.take().filter(|_| woken) {
            let _ = acceptor.join();
        }
        let _ = fs::remove_file(self.dir.path.join(NAME));
    }
}

fn serve(
    mut stream: UnixStream,
    answer: &dyn Fn(&Request) -> Option<Result<Response>>,
) -> io::Result<()> {
    loop {
        let Some(message) = receive(&mut stream)? else { return send(&mut stream, &()) };
        let Some(answered) = answer(&decode(&message).map_err(io::Error::other)?) else {
            return Ok(());
        };
        let reply = answered.map_err(|error| match error {
            Error::Config { place, problem } => Refusal::Config { place, problem },
            other => Refusal::Other(other.to_string()),
        });
        send(&mut stream, &reply)?;
    }
}

pub(super) struct Client(UnixStream);

impl Client {
    pub(super) fn connect(dir: &WriterDir) -> Option<Client> {
        let stream = with_address(&dir.path, UnixStream::connect_addr).ok()?;
        stream.set_read_timeout(Some(PATIENCE)).ok()?;
        Some(Client(stream))
    }

    /// `None` if the owner has gone.
    pub(super) fn ask(&mut self, dir: &WriterDir, request: &Request) -> Option<Result<Response>> {
        let message = match send(&mut self.0, request).and_then(|()| receive(&mut self.0)) {
            Ok(message) => message,
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                return Some(Err(lock::stuck(dir)));
            }
            Err(_) => return None,
        };
        let reply =
            message.and_then(|it| decode::<std::result::Result<Response, Refusal>>(&it).ok());
        Some(match reply {
            Some(Ok(response)) => Ok(response),
            Some(Err(Refusal::Config { place, problem })) => Err(Error::Config { place, problem }),
            Some(Err(Refusal::Other(problem))) => Err(Error::reported_damage(&dir.path, &problem)
                .unwrap_or_else(|| lock::busy(dir, format!("reports: {problem}")))),
            None => {
                Err(lock::busy(dir, "is held by another release of Remand; use that one".into()))
            }
        })
    }
}

fn send(stream: &mut UnixStream, message: &impl Serialize) -> io::Result<()> {
    let body = encode(message);
    let len = u32::try_from(body.len()).map_err(io::Error::other)?;
    stream.write_all(&[&[PROTOCOL][..], &len.to_le_bytes(), &body].concat())
}

/// `None` for a message in another protocol.
fn receive(stream: &mut UnixStream) -> io::Result<Option<Vec<u8>>> {
    let mut head = [0; 5];
    stream.read_exact(&mut head)?;
    let [protocol, len @ ..] = head;
    let len = u32::from_le_bytes(len);
    if protocol != PROTOCOL || len > MAX_MESSAGE {
        return Ok(None);
    }
    let mut body = vec![0; len as usize];
    stream.read_exact(&mut body)?;
    Ok(Some(body))
}

/// A socket's address holds about 100 bytes. A longer path is reached through its open directory.
fn with_address<T>(dir: &Path, call: impl FnOnce(&SocketAddr) -> io::Result<T>) -> io::Result<T> {
    if let Ok(address) = SocketAddr::from_pathname(dir.join(NAME)) {
        return call(&address);
    }
    let dir = File::open(dir)?;
    call(&SocketAddr::from_pathname(format!("/proc/self/fd/{}/{NAME}", dir.as_raw_fd()))?)
}
