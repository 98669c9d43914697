//! A relay on loopback that passes PostgreSQL's messages on, and holds one COMMIT or its answer.

use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::conformance::sink::{Point, Side};

const LOOPBACK: &str = "127.0.0.1";

pub(super) struct Relay {
    pub(super) port: u16,
    shared: Arc<Shared>,
}

struct Shared {
    point: Point,
    /// On the point's side, over all connections.
    commits: AtomicU32,
    /// The messages that are held, and whom they are for.
    held: Mutex<Option<(Vec<u8>, TcpStream)>>,
    is_closed: AtomicBool,
}

impl Relay {
    pub(super) fn start(server_port: u16, point: Point) -> Relay {
        let listener = TcpListener::bind((LOOPBACK, 0)).unwrap();
        let shared = Arc::new(Shared {
            point,
            commits: 0.into(),
            held: None.into(),
            is_closed: false.into(),
        });
        let relay = Relay { port: listener.local_addr().unwrap().port(), shared: shared.clone() };
        thread::spawn(move || {
            let clients = listener.incoming().flatten();
            for client in clients.take_while(|_| !shared.is_closed.load(SeqCst)) {
                // While the server is down, the client is hung up on.
                if let Ok(server) = TcpStream::connect((LOOPBACK, server_port)) {
                    let shared = shared.clone();
                    thread::spawn(move || shared.join(&client, &server));
                }
            }
        });
        relay
    }

    pub(super) fn is_holding(&self) -> bool {
        self.shared.held.lock().unwrap().is_some()
    }

    pub(super) fn let_go(&self) {
        let mut held = self.shared.held.lock().unwrap();
        let (messages, mut to) = held.take().unwrap();
        to.write_all(&messages).unwrap();
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, SeqCst);
        let _wakes_the_listener = TcpStream::connect((LOOPBACK, self.port));
    }
}

impl Shared {
    /// Relays both ways until either end hangs up.
    fn join(&self, client: &TcpStream, server: &TcpStream) {
        let hang_up = |_: io::Result<()>| [client, server].map(|end| end.shutdown(Shutdown::Both));
        thread::scope(|scope| {
            scope.spawn(|| hang_up(self.pass(server, client, Side::After)));
            let greeted = read_message(client, 0).and_then(|hello| { server }.write_all(&hello));
            let _ = hang_up(greeted.and_then(|()| self.pass(client, server, Side::Before)));
        });
    }

    fn pass(&self, from: &TcpStream, mut to: &TcpStream, side: Side) -> io::Result<()> {
        let (mut from, mut is_chosen) = (BufReader::new(from), false);
        to.set_nodelay(true)?;
        loop {
            let message = read_message(&mut from, 1)?;
            let mut held = self.held.lock().unwrap();
            let counts = side == self.point.side && is_commit(&message, side);
            if counts && self.commits.fetch_add(1, SeqCst) + 1 == self.point.nth {
                (*held, is_chosen) = (Some((Vec::new(), to.try_clone()?)), true);
            }
            match held.as_mut().filter(|_| is_chosen) {
                Some((messages, _)) => messages.extend(message),
                None => to.write_all(&message)?,
            }
        }
    }
}

/// A query whose last statement is COMMIT, or the server's word that it has done one.
fn is_commit(message: &[u8], side: Side) -> bool {
    let tag = if side == Side::Before { b'Q' } else { b'C' };
    message[0] == tag && message.ends_with(b"COMMIT\0")
}

/// A message is a tag, which a client's first one lacks, and a length that counts itself.
fn read_message(mut from: impl Read, tag_len: usize) -> io::Result<Vec<u8>> {
    let mut message = vec![0; tag_len + 4];
    from.read_exact(&mut message)?;
    let len = u32::from_be_bytes(message[tag_len..].try_into().unwrap());
    message.resize(tag_len + len as usize, 0);
    from.read_exact(&mut message[tag_len + 4..])?;
    Ok(message)
}
