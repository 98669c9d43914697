//! A row's time and place, as people read them.

use std::time::SystemTime;

use remand::Row;
use serde::Serializer;

/// In UTC, to the second.
pub fn utc(time: SystemTime) -> String {
    jiff::Timestamp::try_from(time).map_or_else(|_| "?".into(), |time| format!("{time:.0}"))
}

pub(crate) fn in_utc<S: Serializer>(time: &SystemTime, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&utc(*time))
}

/// Where a row's record came from.
pub fn place(row: &Row) -> String {
    row.origin().filter(|_| row.source.is_some()).map_or("-".into(), |origin| origin.to_string())
}
