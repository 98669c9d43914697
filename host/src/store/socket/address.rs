//! Where a writer's socket is.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::PathBuf;

use crate::store::directory::WriterDir;

const NAME: &str = "socket";

pub(super) fn path(dir: &WriterDir) -> PathBuf {
    dir.path.join(NAME)
}

pub(super) fn listen(dir: &WriterDir) -> io::Result<UnixListener> {
    with_address(dir, UnixListener::bind_addr)
}

pub(super) fn connect(dir: &WriterDir) -> io::Result<UnixStream> {
    with_address(dir, UnixStream::connect_addr)
}

/// A socket's address holds about 100 bytes. A longer path is reached through its open directory.
fn with_address<T>(dir: &WriterDir, call: fn(&SocketAddr) -> io::Result<T>) -> io::Result<T> {
    if let Ok(address) = SocketAddr::from_pathname(path(dir)) {
        return call(&address);
    }
    let dir = File::open(&dir.path)?;
    call(&SocketAddr::from_pathname(format!("/proc/self/fd/{}/{NAME}", dir.as_raw_fd()))?)
}
