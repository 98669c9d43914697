//! The contract of a place that gets a copy of each recorded row, and the loop's use of it.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::ops::Range;

use remand::{Engine, ErrorTable, Row};

use super::batch::{Batch, Disposition};
use super::readback::rows_by_id;
use super::sink_error::SinkError;
use crate::error::Result;
use crate::section::Section;

/// The `dead_letters` of a `[load]` section.
pub(crate) trait DeadLetterSettings: Debug + Send + Sync {
    /// Verifies it as far as that changes nothing, and describes it.
    fn check(&self, section: &Section) -> Result<String>;

    fn open(&self, section: &Section, engine: &Engine) -> Result<Box<dyn DeadLetters>>;
}

pub(crate) trait DeadLetters {
    /// All are durable when it returns. If it fails, they are all sent again.
    fn send(&mut self, letters: &[Letter<'_>]) -> Result<(), SinkError>;
}

pub(crate) struct Letter<'a> {
    pub(crate) row: &'a Row,
    /// The record as it came, unless that is null or the row is redacted.
    pub(crate) value: Option<&'a [u8]>,
}

/// Sends the rows that these records have been given, which must be durable.
pub(super) fn send(
    to: &mut dyn DeadLetters,
    errors: &ErrorTable,
    batch: &Batch,
    records: Range<usize>,
) -> Result<(), SinkError> {
    let recorded = |index| match batch.dispositions[index] {
        Disposition::Recorded(row) => Some((row, index)),
        _ => None,
    };
    let recorded: BTreeMap<_, _> = records.filter_map(recorded).collect();
    let rows = rows_by_id(errors, recorded.keys().copied())?;
    let mut letters = Vec::new();
    for row in &rows {
        let index = recorded[&row.id];
        let value = match batch.envelopes[index].parts() {
            _ if row.redacted => row.payload.as_deref(),
            Some(parts) if parts.is_tombstone => None,
            parts => {
                parts.and_then(|it| it.encoded.as_deref()).or(Some(batch.records.original(index)))
            }
        };
        letters.push(Letter { row, value });
    }
    if letters.is_empty() { Ok(()) } else { to.send(&letters) }
}
