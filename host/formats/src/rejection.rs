//! Why records have no row.

use std::ops::Range;

use crate::column::Column;

/// Why one record has no row.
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
    /// Each one's code, its message in `texts`, and its place in `columns`.
    kept: Vec<(&'static str, Range<usize>, Range<usize>)>,
    columns: Vec<(usize, Range<usize>)>,
    texts: String,
}

/// Why a record of a batch has no row.
pub struct Rejected<'a> {
    /// Such as `cast.invalid`.
    pub code: &'static str,
    /// It may quote the record.
    pub message: &'a str,
    at_fault: &'a [(usize, Range<usize>)],
    texts: &'a str,
    declared: &'a [Column],
}

impl Rejections {
    /// Returns the index to [`get`](Self::get) it by.
    pub(crate) fn push(&mut self, Rejection { code, message, columns }: &Rejection) -> usize {
        let mut keep = |text: &str| {
            self.texts.push_str(text);
            self.texts.len() - text.len()..self.texts.len()
        };
        let (message, first) = (keep(message), self.columns.len());
        self.columns.extend(columns.iter().map(|(column, value)| (*column, keep(value))));
        self.kept.push((code, message, first..self.columns.len()));
        self.kept.len() - 1
    }

    /// Returns what to add to their indexes.
    pub(crate) fn append(&mut self, later: Rejections) -> usize {
        let (first, columns, texts) = (self.kept.len(), self.columns.len(), self.texts.len());
        let shift = |range: Range<usize>, by| range.start + by..range.end + by;
        let kept = later.kept.into_iter();
        self.kept.extend(kept.map(|(code, at, bad)| (code, shift(at, texts), shift(bad, columns))));
        self.columns.extend(later.columns.into_iter().map(|(bad, at)| (bad, shift(at, texts))));
        self.texts += &later.texts;
        first
    }

    pub(crate) fn get<'a>(&'a self, index: usize, declared: &'a [Column]) -> Rejected<'a> {
        let ((code, message, columns), texts) = (self.kept[index].clone(), &*self.texts);
        let (message, at_fault) = (&texts[message], &self.columns[columns]);
        Rejected { code, message, at_fault, texts, declared }
    }
}

impl<'a> Rejected<'a> {
    /// The name of each column at fault, and its raw value.
    pub fn columns(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let Rejected { at_fault, texts, declared, .. } = self;
        at_fault.iter().map(|(column, value)| (&*declared[*column].name, &texts[value.clone()]))
    }
}
