//! A message on the socket, the same in every protocol: the protocol's number, a length and a body.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;

const MAX_BODY: usize = 1 << 30;

pub(super) fn send(stream: &mut UnixStream, protocol: u8, body: &[u8]) -> io::Result<()> {
    let len = checked(body.len())? as u32;
    stream.write_all(&[&[protocol][..], &len.to_le_bytes(), body].concat())
}

/// The protocol's number, and the body.
pub(super) fn receive(stream: &mut UnixStream) -> io::Result<(u8, Vec<u8>)> {
    let mut head = [0; 5];
    stream.read_exact(&mut head)?;
    let [protocol, len @ ..] = head;
    let mut body = vec![0; checked(u32::from_le_bytes(len) as usize)?];
    stream.read_exact(&mut body)?;
    Ok((protocol, body))
}

fn checked(len: usize) -> io::Result<usize> {
    let problem = "a message between processes may take at most 1 GiB; change fewer rows at once";
    if len <= MAX_BODY { Ok(len) } else { Err(io::Error::new(ErrorKind::InvalidData, problem)) }
}
