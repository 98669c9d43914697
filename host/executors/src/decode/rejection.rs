//! Why records cannot be written.

use std::ops::Range;

/// Why one record cannot be written.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Rejection {
    pub(crate) code: &'static str,
    pub(crate) message: String,
    /// The index of each column at fault, and its raw value.
    pub(crate) columns: Vec<(usize, String)>,
}

impl Rejection {
    pub(crate) fn new(code: &'static str, message: impl Into<String>) -> Rejection {
        Rejection { code, message: message.into(), columns: Vec::new() }
    }
}

/// A batch's rejections, side by side. One thread makes them and another is done with them, and in
/// an error storm the two would otherwise fight over the allocator.
#[derive(Debug, Default)]
pub(crate) struct Rejections {
    kept: Vec<Kept>,
    columns: Vec<(usize, Range<usize>)>,
    texts: String,
}

#[derive(Debug)]
struct Kept {
    code: &'static str,
    message: Range<usize>,
    columns: Range<usize>,
}

impl Rejections {
    /// Returns the index to [`get`](Self::get) it by.
    pub(crate) fn push<'a>(
        &mut self,
        code: &'static str,
        message: &str,
        columns: impl Iterator<Item = (usize, &'a str)>,
    ) -> usize {
        let mut keep = |text: &str| {
            self.texts.push_str(text);
            self.texts.len() - text.len()..self.texts.len()
        };
        let (message, first) = (keep(message), self.columns.len());
        self.columns.extend(columns.map(|(column, value)| (column, keep(value))));
        self.kept.push(Kept { code, message, columns: first..self.columns.len() });
        self.kept.len() - 1
    }

    /// The code, the message and the columns.
    pub(crate) fn get(
        &self,
        index: usize,
    ) -> (&'static str, &str, impl Iterator<Item = (usize, &str)>) {
        let Kept { code, message, columns } = &self.kept[index];
        let text = |place: &Range<usize>| &self.texts[place.clone()];
        let columns = self.columns[columns.clone()].iter();
        (code, text(message), columns.map(move |(column, value)| (*column, text(value))))
    }
}

/// Bad columns, as [`Rejections`] takes and gives them.
pub(crate) fn borrowed(columns: &[(usize, String)]) -> impl Iterator<Item = (usize, &str)> {
    columns.iter().map(|(column, value)| (*column, value.as_str()))
}
