//! Cuts a text into records, in bounded memory, so that a malformed one never harms its neighbours.

use std::io::{self, Read};
use std::ops::Range;

use sha2::{Digest, Sha256};

use super::input::Input;
use super::layout::Layout;
use super::split::{Dialect, Field, Split, UNCLOSED};
use crate::settings::{Charset, Format, Settings};

/// The fuzzer would spend its time clearing a large buffer, and never outgrow it.
const READ_SIZE: usize = if cfg!(fuzzing) { 64 } else { 256 << 10 };
/// How much of a record past the limit is kept.
const KEPT_OF_OVERSIZED: usize = 64 << 10;
/// How many lines after an opening quote are asked whether they are records of their own.
const WITNESS_LINES: usize = 8;

/// A text's records, one at a time.
pub struct Records {
    input: Box<dyn Read + Send>,
    buffer: Vec<u8>,
    unread: Range<usize>,
    at_end: bool,
    /// The physical line on which `unread` starts.
    line: u64,
    pub(super) dialect: Dialect,
    /// For CSV, how many fields a record has.
    width: Option<usize>,
    max_record: usize,
    ends_line: bool,
    fields: Vec<Field>,
    oversized: Vec<u8>,
}

/// One record, before it is decoded.
#[derive(Debug)]
pub struct Record<'a> {
    /// Without the line's ending.
    pub bytes: &'a [u8],
    /// The physical line on which it starts, from 1.
    pub line: u64,
    pub(crate) fields: &'a [Field],
    pub(crate) flaw: Option<Flaw>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flaw {
    Malformed(&'static str),
    TooLarge(Whole),
}

/// All of a record, of which only the start is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Whole {
    /// In bytes.
    pub len: u64,
    /// Of those bytes.
    pub sha256: [u8; 32],
}

impl Record<'_> {
    /// All of it, if it is past `max_record`.
    #[inline]
    pub fn whole(&self) -> Option<Whole> {
        if let Some(Flaw::TooLarge(whole)) = self.flaw { Some(whole) } else { None }
    }

    /// Empty, or nothing but spaces and delimiters.
    #[inline]
    pub fn is_blank(&self) -> bool {
        self.flaw.is_none()
            && match self.fields {
                [] => self.bytes.iter().all(|byte| b" \t\r".contains(byte)),
                fields => fields.iter().all(|field| field.is_blank(self.bytes)),
            }
    }
}

impl Records {
    pub(super) fn new(input: Box<dyn Read + Send>, max_record: usize) -> Records {
        Records {
            input,
            buffer: Vec::new(),
            unread: 0..0,
            at_end: false,
            line: 1,
            dialect: Dialect { delimiter: b',', quote: None, escape: None, cr: false },
            width: None,
            max_record,
            ends_line: true,
            fields: Vec::new(),
            oversized: Vec::new(),
        }
    }

    /// For a file whose layout is known. Its title and header come as records too.
    pub fn in_layout(
        bytes: Box<dyn Read + Send>,
        layout: &Layout,
        settings: &Settings,
    ) -> io::Result<Records> {
        let (mut as_then, encoding) =
            (settings.clone(), Charset::try_from(layout.encoding.clone()));
        (as_then.encoding, as_then.compression) = (encoding.ok(), None);
        let text = Input::open(bytes, false, &as_then)?.text;
        let mut records = Records::new(text, settings.max_record as usize);
        records.follow(layout, settings);
        Ok(records)
    }

    pub(super) fn follow(&mut self, layout: &Layout, settings: &Settings) {
        self.dialect = layout.dialect;
        self.width = (layout.format == Format::Csv).then(|| layout.width(settings.fields()));
    }

    /// The unread text, after reading until `enough` says so or the text ends; and whether it ended.
    pub(super) fn peek(&mut self, enough: impl Fn(&[u8]) -> bool) -> io::Result<(&[u8], bool)> {
        while !self.at_end && !enough(&self.buffer[self.unread.clone()]) {
            self.fill()?;
        }
        Ok((&self.buffer[self.unread.clone()], self.at_end))
    }

    pub(super) fn skip_lines(&mut self, count: u64) -> io::Result<()> {
        let (width, last) = (self.width.take(), self.line.saturating_add(count));
        while self.line < last && self.read()?.is_some() {}
        self.width = width;
        Ok(())
    }

    /// Whether the next record may have to wait for the input.
    pub fn is_drained(&self) -> bool {
        !self.at_end && self.dialect.find_break(&self.buffer[self.unread.clone()]).is_none()
    }

    /// Whether the last record that was read had a line break after it.
    pub fn ends_line(&self) -> bool {
        self.ends_line
    }

    /// The next record, or `None` at the end.
    #[inline]
    pub fn read(&mut self) -> io::Result<Option<Record<'_>>> {
        let (end, next, malformed) = loop {
            if self.unread.is_empty() && self.at_end {
                return Ok(None);
            }
            // The verdict rests on this window alone, so it does not depend on where a read ended.
            let window =
                self.unread.start..self.unread.end.min(self.unread.start + self.max_record + 2);
            let (at_end, is_full) =
                (self.at_end && window == self.unread, window.len() == self.max_record + 2);
            match self.split(window, at_end && !is_full, is_full) {
                Some((end, ..)) if end > self.max_record => return self.pass_oversized().map(Some),
                Some(found) => break found,
                None if is_full => return self.pass_oversized().map(Some),
                None => self.fill()?,
            }
        };
        let (bytes, line) = (&self.buffer[self.unread.start..][..end], self.line);
        self.unread.start += next;
        self.ends_line = next > end;
        self.line += 1;
        if self.width.is_some() && self.dialect.find_break(bytes).is_some() {
            self.line += self.dialect.count_breaks(bytes);
        }
        Ok(Some(Record { bytes, line, fields: &self.fields, flaw: malformed.map(Flaw::Malformed) }))
    }

    /// The record's end, the next one's start, and why it is malformed; `None` if the window is too short.
    #[inline]
    fn split(
        &mut self,
        window: Range<usize>,
        at_end: bool,
        is_full: bool,
    ) -> Option<(usize, usize, Option<&'static str>)> {
        let (bytes, dialect) = (&self.buffer[window], self.dialect);
        let one_line = |why| match dialect.line(bytes, at_end) {
            Split::Record { end, next } => Some((end, next, why)),
            _ => None,
        };
        let Some(width) = self.width else {
            self.fields.clear();
            return one_line(None);
        };
        // A quote that runs over lines is a stray one if it spoils the record, and hides others. The
        // last line is no witness: the tail of a real multi-line record can look like a record too.
        let hides_records = |text: &[u8], witnesses: usize| {
            let (mut rest, mut fields) = (text, Vec::new());
            let mut lines = std::iter::from_fn(|| {
                let Split::Record { end, next } = dialect.line(rest, false) else {
                    return None;
                };
                let line = &rest[..end];
                rest = &rest[next..];
                Some(line)
            });
            lines.next();
            lines.filter(|line| !line.is_empty()).take(witnesses).any(|line| {
                matches!(dialect.record(line, true, width, &mut fields), Split::Record { .. })
                    && fields.len() == width
            })
        };
        match dialect.record(bytes, at_end, 2 * width + 8, &mut self.fields) {
            Split::Record { end, .. }
                if self.fields.len() != width && hides_records(&bytes[..end], WITNESS_LINES) =>
            {
                one_line(Some(UNCLOSED))
            }
            Split::Record { end, next } => Some((end, next, None)),
            Split::Malformed(why) => one_line(Some(why)),
            Split::Incomplete if is_full && hides_records(bytes, usize::MAX) => {
                one_line(Some(UNCLOSED))
            }
            Split::Incomplete => None,
        }
    }

    /// Reads past a record that is over the limit, keeping only its start, length and hash.
    #[cold]
    fn pass_oversized(&mut self) -> io::Result<Record<'_>> {
        let (line, dialect) = (self.line, self.dialect);
        // A first line that is too large by itself is the whole record, whatever its quotes say.
        let window = &self.buffer[self.unread.start..][..self.max_record + 1];
        let quote =
            dialect.quote.filter(|_| self.width.is_some() && dialect.find_break(window).is_some());
        self.oversized = window[..window.len().min(KEPT_OF_OVERSIZED)].to_vec();
        let dialect = Dialect { quote, ..dialect };
        let mut quotes = QuoteTracker { dialect, open: false, may_open: true, is_escaped: false };
        let (mut len, mut sha256) = (0, Sha256::new());
        loop {
            let unread = &self.buffer[self.unread.clone()];
            let (end, next, ended) = match dialect.line(unread, self.at_end) {
                Split::Record { end, next } => (end, next, true),
                // A last CR may be half of a line's ending.
                _ => (unread.len().saturating_sub(1), unread.len().saturating_sub(1), false),
            };
            quotes.feed(&unread[..end]);
            let is_over = ended && (!quotes.open || unread.is_empty());
            let taken = if is_over { end } else { next };
            sha256.update(&unread[..taken]);
            len += taken as u64;
            self.unread.start += next;
            self.line += u64::from(ended);
            if is_over {
                self.ends_line = next > end;
                break;
            } else if !ended {
                self.fill()?;
            }
        }
        self.oversized.truncate(len.try_into().unwrap_or(usize::MAX));
        let flaw = Some(Flaw::TooLarge(Whole { len, sha256: sha256.finalize().into() }));
        Ok(Record { bytes: &self.oversized, line, fields: &[], flaw })
    }

    /// Reads once; for a long record, until there is twice as much, as each fill means a new scan.
    fn fill(&mut self) -> io::Result<()> {
        let had = self.unread.len();
        if self.unread.start > 0 {
            self.buffer.copy_within(self.unread.clone(), 0);
        }
        self.unread = 0..had;
        self.buffer.resize(self.buffer.len().max(had + had.max(READ_SIZE)), 0);
        let wanted = if had < READ_SIZE { had + 1 } else { 2 * had };
        while self.unread.end < wanted && !self.at_end {
            match self.input.read(&mut self.buffer[self.unread.end..]) {
                Ok(0) => self.at_end = true,
                Ok(count) => self.unread.end += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

/// Follows the quoting of a record that is too large to split.
struct QuoteTracker {
    dialect: Dialect,
    open: bool,
    /// At a field's start, or just after a closing quote, where another makes it a doubled one.
    may_open: bool,
    is_escaped: bool,
}

impl QuoteTracker {
    fn feed(&mut self, bytes: &[u8]) {
        let Some(quote) = self.dialect.quote else { return };
        for &byte in bytes {
            let toggles = byte == quote && !self.is_escaped && (self.open || self.may_open);
            self.is_escaped = !self.is_escaped && Some(byte) == self.dialect.escape;
            self.open ^= toggles;
            self.may_open =
                toggles || byte == self.dialect.delimiter || (self.may_open && byte == b' ');
        }
    }
}

/// Checks that where the reads end changes nothing. The first two bytes choose the settings.
#[cfg(any(test, fuzzing))]
pub fn check_reads_agree(bytes: &[u8]) {
    struct Trickle(io::Cursor<Vec<u8>>, usize);

    impl Read for Trickle {
        fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
            let len = out.len().min(self.1);
            self.0.read(&mut out[..len])
        }
    }

    let [options, limit, text @ ..] = bytes else { return };
    let all = |read_size| {
        let mut records = Records::new(
            Box::new(Trickle(io::Cursor::new(text.to_vec()), read_size)),
            usize::from(*limit) + 1,
        );
        let escape = (options & 8 != 0).then_some(b'\\');
        records.dialect =
            Dialect { delimiter: b',', quote: Some(b'"'), escape, cr: options & 1 == 1 };
        records.width = Some(usize::from(options >> 1 & 3)).filter(|width| *width > 0);
        let mut all = Vec::new();
        while let Some(Record { bytes, line, fields, flaw }) =
            records.read().expect("memory can be read")
        {
            all.push((bytes.to_vec(), line, flaw, flaw.is_none().then(|| fields.to_vec())));
        }
        all
    };
    let whole = all(usize::MAX);
    assert_eq!(whole, all(1));
    assert_eq!(whole, all(7));
    assert!(whole.is_sorted_by(|a, b| a.1 < b.1), "each record starts on a line of its own");
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn lines_and_flaws(text: &str, max_record: usize) -> Vec<(u64, bool)> {
        let mut records = Records::new(Box::new(io::Cursor::new(text.to_owned())), max_record);
        (records.dialect.quote, records.width) = (Some(b'"'), Some(2));
        std::iter::from_fn(|| records.read().unwrap().map(|it| (it.line, it.flaw.is_some())))
            .collect()
    }

    #[test]
    fn a_stray_quote_costs_its_own_line() {
        let only_the_second = [(1, false), (2, true), (3, false), (4, false)];
        for text in ["1,a\n2,\"b\n3,c\n4,d", "1,a\n2,\"b\n3,c\n4,\"d\"", "1,a\n\"2,b\n3,c\n4,5\""] {
            assert_eq!(lines_and_flaws(text, 1000), only_the_second, "{text}");
            assert_eq!(lines_and_flaws(text, 9), only_the_second, "{text}");
        }
    }

    #[test]
    fn a_stray_quote_is_found_out_however_late_the_next_record_comes() {
        let text = format!("1,\"a\n{}{}", "ragged\n".repeat(20), "2,b\n".repeat(100));
        assert_eq!(lines_and_flaws(&text, 200).len(), 121);
    }

    #[test]
    fn a_quoted_field_past_the_limit_is_one_record() {
        let text = format!("1,\"{}\"\n2,b\n", "long line\n".repeat(10));
        assert_eq!(lines_and_flaws(&text, 40), [(1, true), (12, false)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn where_a_read_ends_changes_nothing(options: u8, limit in 0..30u8, text in "[a ,\"\r\n\\\\]{0,60}") {
            check_reads_agree(&[&[options, limit], text.as_bytes()].concat());
        }
    }
}
