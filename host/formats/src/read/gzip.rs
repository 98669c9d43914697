//! Reads gzip as `gzip -t` does: any number of members, and then nothing but zeros.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use flate2::bufread::GzDecoder;

pub(super) struct Gunzip<R> {
    /// `None` once the input has ended.
    member: Option<GzDecoder<BufReader<R>>>,
    is_first_member: bool,
    /// A pipe is loaded before its checksum arrives.
    is_pipe: bool,
}

impl<R: Read> Gunzip<R> {
    pub(super) fn new(compressed: R, is_pipe: bool) -> Gunzip<R> {
        let member = GzDecoder::new(BufReader::with_capacity(32 << 10, compressed));
        Gunzip { member: Some(member), is_first_member: true, is_pipe }
    }

    fn next_member(&mut self) -> io::Result<()> {
        let Some(mut rest) = self.member.take().map(GzDecoder::into_inner) else { return Ok(()) };
        self.is_first_member = false;
        match skip_zeros(&mut rest)? {
            (_, None) => {}
            (false, Some(0x1F)) => self.member = Some(GzDecoder::new(rest)),
            _ => return Err(self.trailing_bytes()),
        }
        Ok(())
    }

    fn explain(&self, cause: io::Error) -> io::Error {
        let has_header = self.member.as_ref().is_some_and(|member| member.header().is_some());
        let problem = match cause.kind() {
            _ if cause.raw_os_error().is_some() => return cause,
            ErrorKind::UnexpectedEof => "this gzip is cut short".to_owned(),
            _ if has_header => format!("this gzip is damaged ({cause})"),
            _ if self.is_first_member => {
                let problem = "this is not gzip; if it is plain text, set compression = \"none\"";
                return io::Error::new(ErrorKind::InvalidData, problem);
            }
            _ => return self.trailing_bytes(),
        };
        let suspect = ", so any rows already written from it are suspect";
        let suspect = if self.is_pipe { suspect } else { "" };
        io::Error::new(ErrorKind::InvalidData, format!("{problem}{suspect}; get a whole copy"))
    }

    fn trailing_bytes(&self) -> io::Error {
        let way_out = match self.is_pipe {
            true => "the rows already written passed its checksum, but records may be missing",
            false => "get a whole copy, or unpack it with `gzip -dc` if those bytes do not matter",
        };
        let problem = format!("this gzip is followed by bytes that are not gzip; {way_out}");
        io::Error::new(ErrorKind::InvalidData, problem)
    }
}

impl<R: Read> Read for Gunzip<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = self.member.as_mut().filter(|_| !out.is_empty()) {
            match member.read(out) {
                Ok(0) => self.next_member()?,
                Ok(count) => return Ok(count),
                Err(cause) => return Err(self.explain(cause)),
            }
        }
        Ok(0)
    }
}

/// Whether there were zeros, and the byte after them, which stays unread.
fn skip_zeros(bytes: &mut impl BufRead) -> io::Result<(bool, Option<u8>)> {
    let mut skipped = false;
    loop {
        let ready = match bytes.fill_buf() {
            Err(cause) if cause.kind() == ErrorKind::Interrupted => continue,
            ready => ready?,
        };
        match ready.iter().take_while(|byte| **byte == 0).count() {
            0 => return Ok((skipped, ready.first().copied())),
            zeros => bytes.consume(zeros),
        }
        skipped = true;
    }
}
