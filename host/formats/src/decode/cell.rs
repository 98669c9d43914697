//! A value before it is cast.

use std::borrow::Cow;

use crate::cast::Raw;

/// One column's value in a record.
#[derive(Debug, Clone)]
pub(super) enum Cell<'a> {
    Null,
    /// The record does not mention it.
    Absent,
    Text(Cow<'a, str>),
    /// Text that no null word can make null.
    Literal(Cow<'a, str>),
    Json(Cow<'a, str>),
}

/// What a record says.
#[derive(Default)]
pub(super) struct Cells<'a> {
    /// For each column.
    pub(super) values: Vec<Cell<'a>>,
    /// Whether it deletes their row.
    pub(super) deletes: bool,
    /// Its JSON keys that the settings do not know.
    pub(super) unknown: Vec<UnknownKey<'a>>,
}

pub(super) struct UnknownKey<'a> {
    /// A JSON Pointer, if it is nested.
    pub(super) name: Cow<'a, str>,
    pub(super) is_nested: bool,
    pub(super) json: &'a str,
}

impl Cell<'_> {
    pub(super) fn raw(&self) -> Option<Raw<'_>> {
        match self {
            Cell::Null | Cell::Absent => None,
            Cell::Text(text) => Some(Raw::Text(text)),
            Cell::Literal(text) => Some(Raw::Literal(text)),
            Cell::Json(json) => Some(Raw::Json(json)),
        }
    }
}
