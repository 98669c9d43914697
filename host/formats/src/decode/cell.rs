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
    Json(Cow<'a, str>),
}

impl Cell<'_> {
    pub(super) fn raw(&self) -> Option<Raw<'_>> {
        match self {
            Cell::Null | Cell::Absent => None,
            Cell::Text(text) => Some(Raw::Text(text)),
            Cell::Json(json) => Some(Raw::Json(json)),
        }
    }
}
