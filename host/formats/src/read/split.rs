//! Where one CSV record and its fields end, as far as the bytes at hand can tell.

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::rejection::Rejection;

pub(super) const UNCLOSED: &str = "a quote is opened and never closed";
const AFTER_QUOTE: &str = "text follows a closing quote; write a quote within quotes twice, or set quote = \"\" \
                           if this file does not quote";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Dialect {
    pub(crate) delimiter: u8,
    pub(crate) quote: Option<u8>,
    /// Makes the next character plain text, as in MySQL's exports.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) escape: Option<u8>,
    /// Whether a CR alone ends a line.
    pub(crate) cr: bool,
}

/// A field's place in its record, without its quotes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Field {
    start: usize,
    end: usize,
    /// Doubled quotes count too.
    pub(crate) has_escapes: bool,
}

impl Field {
    #[inline]
    pub(crate) fn as_written(self, record: &str) -> &str {
        // Fields end at ASCII bytes, and so between characters.
        record.get(self.start..self.end).unwrap_or_default()
    }

    #[inline]
    pub(crate) fn text(self, record: &str, dialect: Dialect) -> Cow<'_, str> {
        let text = self.as_written(record);
        if self.has_escapes {
            self.unescaped(text, record.as_bytes(), dialect).into()
        } else {
            text.into()
        }
    }

    pub(crate) fn is_quoted(self, record: &str, quote: Option<u8>) -> bool {
        quote.is_some_and(|quote| record.as_bytes()[..self.start].ends_with(&[quote]))
    }

    pub(crate) fn with_quotes(self, record: &str, quote: Option<u8>) -> Range<usize> {
        let quotes = usize::from(self.is_quoted(record, quote));
        self.start - quotes..self.end + quotes
    }

    pub(super) fn lossy(self, record: &[u8], dialect: Dialect) -> String {
        let text = String::from_utf8_lossy(&record[self.start..self.end]);
        if self.has_escapes { self.unescaped(&text, record, dialect) } else { text.into_owned() }
    }

    /// `\N` stays as it is, for the null words to find.
    fn unescaped(
        self,
        text: &str,
        record: &[u8],
        Dialect { quote, escape, .. }: Dialect,
    ) -> String {
        let quote = quote.filter(|quote| record[..self.start].ends_with(&[*quote])).map(char::from);
        let (mut plain, mut chars) = (String::with_capacity(text.len()), text.chars());
        while let Some(next) = chars.next() {
            plain.push(match next {
                _ if Some(next) == quote => chars.next().unwrap_or(next),
                _ if Some(next) != escape.map(char::from)
                    || chars.as_str() == "N" && text.len() == 2 =>
                {
                    next
                }
                _ => match chars.next().unwrap_or(next) {
                    '0' => '\0',
                    'b' => '\x08',
                    'n' => '\n',
                    'r' => '\r',
                    't' => '\t',
                    'Z' => '\x1A',
                    other => other,
                },
            });
        }
        plain
    }

    #[inline]
    pub(super) fn is_blank(self, record: &[u8]) -> bool {
        record[self.start..self.end].iter().all(|byte| matches!(byte, b' ' | b'\t'))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Split {
    /// The record ends at `end`, and the next starts at `next`.
    Record {
        end: usize,
        next: usize,
    },
    Malformed(&'static str),
    /// The bytes end first.
    Incomplete,
}

impl Dialect {
    #[inline]
    pub(super) fn find_break(self, bytes: &[u8]) -> Option<usize> {
        if self.cr { memchr::memchr2(b'\n', b'\r', bytes) } else { memchr::memchr(b'\n', bytes) }
    }

    /// The physical line at the start of `bytes`, whatever quotes it has.
    #[inline]
    pub(super) fn line(self, bytes: &[u8], at_end: bool) -> Split {
        let Some(at) = self.find_break(bytes) else {
            let end = bytes.strip_suffix(b"\r").filter(|_| at_end).unwrap_or(bytes).len();
            return if at_end {
                Split::Record { end, next: bytes.len() }
            } else {
                Split::Incomplete
            };
        };
        match (bytes[at], bytes.get(at + 1)) {
            (b'\r', None) if !at_end => Split::Incomplete,
            (b'\r', Some(b'\n')) => Split::Record { end: at, next: at + 2 },
            _ => {
                Split::Record { end: at - usize::from(bytes[..at].ends_with(b"\r")), next: at + 1 }
            }
        }
    }

    pub(super) fn count_breaks(self, bytes: &[u8]) -> u64 {
        let lone_cr = |at: &usize| self.cr && bytes.get(at + 1) != Some(&b'\n');
        (memchr::memchr_iter(b'\n', bytes).count()
            + memchr::memchr_iter(b'\r', bytes).filter(lone_cr).count()) as u64
    }

    /// Splits the record at the start of `bytes`. One that runs over several lines and past
    /// `max_fields` is given up as unclosed, so that stray quotes cost linear time.
    #[inline]
    pub(super) fn record(
        self,
        bytes: &[u8],
        at_end: bool,
        max_fields: usize,
        fields: &mut Vec<Field>,
    ) -> Split {
        fields.clear();
        let Split::Record { mut end, mut next } = self.line(bytes, at_end) else {
            return Split::Incomplete;
        };
        let (first_end, mut at) = (end, 0);
        loop {
            let opening = at + self.padding(&bytes[at..end]);
            if opening < end && Some(bytes[opening]) == self.quote {
                let field = match quoted(bytes, opening, self.escape) {
                    Some(field) => field,
                    None if at_end => return Split::Malformed(UNCLOSED),
                    None => return Split::Incomplete,
                };
                at = field.end + 1;
                if at > end {
                    let Split::Record { end: rest, next: after } = self.line(&bytes[at..], at_end)
                    else {
                        return Split::Incomplete;
                    };
                    (end, next) = (at + rest, at + after);
                }
                fields.push(field);
                at += self.padding(&bytes[at..end]);
                if at < end && bytes[at] != self.delimiter {
                    return Split::Malformed(if end == first_end { AFTER_QUOTE } else { UNCLOSED });
                } else if end > first_end && fields.len() > max_fields {
                    return Split::Malformed(UNCLOSED);
                }
            } else if let Some(escape) = self.escape {
                let mut field = Field { start: at, end: at, has_escapes: false };
                while at < end && bytes[at] != self.delimiter {
                    let is_escape = bytes[at] == escape;
                    field.has_escapes |= is_escape;
                    if is_escape && at + 1 == end && next > end {
                        // The line break is a part of the value.
                        let Split::Record { end: rest, next: after } =
                            self.line(&bytes[next..], at_end)
                        else {
                            return Split::Incomplete;
                        };
                        (at, end, next) = (next, next + rest, next + after);
                    } else {
                        at = end.min(at + 1 + usize::from(is_escape));
                    }
                }
                fields.push(Field { end: at, ..field });
            } else {
                let len = field_len(&bytes[at..], self.delimiter, end - at);
                fields.push(Field { start: at, end: at + len, has_escapes: false });
                at += len;
            }
            if at == end {
                return Split::Record { end, next };
            }
            at += 1;
        }
    }

    /// Spaces around a quoted field are no part of it.
    #[inline]
    fn padding(self, bytes: &[u8]) -> usize {
        bytes.iter().take_while(|byte| **byte == b' ' && self.delimiter != b' ').count()
    }
}

/// Where `delimiter` first is, or `max`. Fields are too short for a call to `memchr` to pay, so this
/// looks at a word at a time.
#[inline]
fn field_len(bytes: &[u8], delimiter: u8, max: usize) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let mut len = 0;
    while let Some(word) = bytes[len..].first_chunk().filter(|_| len < max) {
        let differences = u64::from_le_bytes(*word) ^ (ONES * u64::from(delimiter));
        let zero_bytes = differences.wrapping_sub(ONES) & !differences & (ONES << 7);
        if zero_bytes != 0 {
            return max.min(len + zero_bytes.trailing_zeros() as usize / 8);
        }
        len += 8;
    }
    (len..max).find(|at| bytes[*at] == delimiter).unwrap_or(max)
}

fn quoted(bytes: &[u8], opening: usize, escape: Option<u8>) -> Option<Field> {
    let (quote, start) = (bytes[opening], opening + 1);
    let mut from = start;
    loop {
        let end = from + memchr::memchr2(quote, escape.unwrap_or(quote), bytes.get(from..)?)?;
        if bytes[end] == quote && bytes.get(end + 1) != Some(&quote) {
            return Some(Field { start, end, has_escapes: from > start });
        }
        from = end + 2;
    }
}

#[cold]
pub(crate) fn malformed(why: &str, record: &[u8], dialect: Dialect) -> Rejection {
    let may_escape = dialect.escape.is_none() && memchr::memmem::find(record, b"\\\"").is_some();
    let hint = if may_escape { "; if \\\" stands for a quote, set escape = '\\'" } else { "" };
    Rejection::new("parse.syntax", format!("{why}{hint}"))
}

/// The fields of bytes that are one whole record.
pub(crate) fn split_one(record: &[u8], dialect: Dialect) -> Result<Vec<Field>, Rejection> {
    let mut fields = Vec::new();
    match dialect.record(record, true, usize::MAX, &mut fields) {
        Split::Record { next, .. } if next == record.len() => Ok(fields),
        Split::Malformed(why) => Err(malformed(why, record, dialect)),
        Split::Record { .. } | Split::Incomplete => {
            Err(Rejection::new("parse.syntax", "it is more than one record"))
        }
    }
}
