//! Values that have been cast. Each is the one canonical spelling of its type, so no number passes
//! through a float, and a sink that writes text has nothing to format.

/// Stands for a length. No record is as long.
const NULL: u32 = u32::MAX;

/// The last value of each row, in a table that takes [`Changes`](crate::Changes). It is null for a
/// whole row. Otherwise it is [`DELETE`](shape::DELETE), or has one character for each column.
pub mod shape {
    /// The row with this key is to be deleted.
    pub const DELETE: &str = "delete";
    /// The record does not mention this column, which is to stay as it is.
    pub const ABSENT: char = '-';
    pub(crate) const PRESENT: char = '+';
}

/// Rows of values, end to end.
#[derive(Debug, Default)]
pub(crate) struct Values {
    pub(crate) text: String,
    pub(crate) lengths: Vec<u32>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct RowStart {
    text: usize,
    lengths: usize,
}

/// A record's values, in the order of the declared columns. `None` is null.
#[derive(Debug, Clone)]
pub struct Row<'a> {
    text: &'a str,
    lengths: std::slice::Iter<'a, u32>,
}

impl RowStart {
    pub(crate) fn after(self, start: RowStart) -> RowStart {
        RowStart { text: start.text + self.text, lengths: start.lengths + self.lengths }
    }
}

impl Values {
    #[inline]
    pub(crate) fn end(&self) -> RowStart {
        RowStart { text: self.text.len(), lengths: self.lengths.len() }
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, value: Option<&str>) {
        self.text.push_str(value.unwrap_or_default());
        self.lengths.push(value.map_or(NULL, |text| text.len() as u32));
    }

    /// Returns where they start.
    pub(crate) fn append(&mut self, later: Values) -> RowStart {
        let start = self.end();
        self.text += &later.text;
        self.lengths.extend(later.lengths);
        start
    }

    pub(crate) fn truncate(&mut self, start: RowStart) {
        self.text.truncate(start.text);
        self.lengths.truncate(start.lengths);
    }

    #[inline]
    pub(crate) fn row(&self, start: RowStart, columns: usize) -> Row<'_> {
        let lengths = self.lengths[start.lengths..][..columns].iter();
        Row { text: &self.text[start.text..], lengths }
    }
}

impl<'a> Iterator for Row<'a> {
    type Item = Option<&'a str>;

    #[inline(always)]
    fn next(&mut self) -> Option<Option<&'a str>> {
        let length = *self.lengths.next()?;
        let value;
        (value, self.text) = self.text.split_at(if length == NULL { 0 } else { length as usize });
        Some((length != NULL).then_some(value))
    }
}

/// Whether a value has no control character, double quote or backslash, and so nothing to escape.
/// Whole chunks become vector instructions, and the last overlaps the others so that no tail is left.
#[inline(always)]
pub fn is_plain(value: &str) -> bool {
    let is_special = |byte: &u8| (*byte < b' ') | (*byte == b'"') | (*byte == b'\\');
    let any_in = |chunk: &[u8; 8]| chunk.iter().fold(false, |any, byte| any | is_special(byte));
    match value.as_bytes().last_chunk() {
        Some(last) => !any_in(last) && !value.as_bytes().as_chunks().0.iter().any(any_in),
        None => !value.as_bytes().iter().any(is_special),
    }
}
