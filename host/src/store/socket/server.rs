//! The owner's end of the socket: a thread that accepts readers, and one for each of them.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use super::protocol::Protocol;
use super::refusal::Refusal;
use super::{address, message};
use crate::error::{AtPath, Result};
use crate::store::directory::WriterDir;
use crate::store::lock::POLL;
use crate::store::request::{Request, Response};

pub(in crate::store) struct Server {
    dir: WriterDir,
    stopping: Arc<AtomicBool>,
    acceptor: Option<JoinHandle<()>>,
}

impl Server {
    /// `answer` returns `None` once the writer has closed.
    pub(in crate::store) fn start(
        dir: &WriterDir,
        answer: impl Fn(&Request) -> Option<Result<Response>> + Send + Sync + 'static,
    ) -> Result<Server> {
        let path = address::path(dir);
        let _left_by_a_killed_owner = fs::remove_file(&path);
        let listener = address::listen(dir).at(&path)?;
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
        let woken = address::connect(&self.dir).is_ok();
        if let Some(acceptor) = self.acceptor.take().filter(|_| woken) {
            let _ = acceptor.join();
        }
        let _ = fs::remove_file(address::path(&self.dir));
    }
}

/// Answers each request in the protocol that it came in.
fn serve(
    mut stream: UnixStream,
    answer: &dyn Fn(&Request) -> Option<Result<Response>>,
) -> io::Result<()> {
    loop {
        let (number, body) = message::receive(&mut stream)?;
        let Some(protocol) = Protocol::numbered(number).filter(|_| !body.is_empty()) else {
            // A greeting, or a later release's message: name the newest protocol that both speak.
            message::send(&mut stream, number.min(Protocol::NEWEST as u8), &[])?;
            continue;
        };
        let reply = match protocol.decode_request(&body).map(|request| answer(&request)) {
            Ok(Some(answered)) => answered.map_err(Refusal::from),
            Ok(None) => return Ok(()),
            Err(unknown) => Err(unknown),
        };
        message::send(&mut stream, number, &protocol.encode_reply(reply))?;
    }
}
