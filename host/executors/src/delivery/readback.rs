//! From an error row back to the way in which its record is read.

use std::sync::Arc;

use remand::{ErrorTable, Row};
use remand_formats::Layout;

use super::batch::Provenance;
use super::reading;
use crate::section::Section;

/// Why a row is skipped.
pub(crate) type Skip = String;

pub(crate) struct Readback<'a> {
    section: &'a Section,
    store: ErrorTable,
    /// For the rows read alike that came last.
    last: Option<(Row, Result<Arc<Provenance>, Skip>)>,
}

pub(crate) fn are_read_alike(one: &Row, other: &Row) -> bool {
    one.source == other.source && reading::of(one) == reading::of(other)
}

pub(crate) fn position(row: &Row) -> Option<u64> {
    row.line.or(row.sequence)
}

/// Otherwise the whole sink failed at the row's position.
pub(crate) fn has_record(row: &Row) -> bool {
    row.payload.is_some() || row.redacted
}

impl<'a> Readback<'a> {
    pub(crate) fn new(section: &'a Section, store: &ErrorTable) -> Readback<'a> {
        Readback { section, store: store.clone(), last: None }
    }

    /// The row's values in these columns, if it holds its whole record and that has them all.
    pub(crate) fn key(
        &mut self,
        row: &Row,
        columns: &[usize],
    ) -> Option<(Arc<Provenance>, Vec<String>)> {
        let (record, from) = (row.replay_payload()?, self.provenance(row).ok()?);
        let key = from.decoder.key(&from.decoder.as_text(record), columns)?;
        Some((from, key))
    }

    pub(crate) fn provenance(&mut self, row: &Row) -> Result<Arc<Provenance>, Skip> {
        if let Some((_, known)) = self.last.as_ref().filter(|(like, _)| are_read_alike(like, row)) {
            return known.clone();
        }
        self.last.insert((row.clone(), self.work_out(row))).1.clone()
    }

    fn work_out(&self, row: &Row) -> Result<Arc<Provenance>, Skip> {
        let (format, reading) = (&self.section.format, reading::of(row));
        let layout = match reading {
            Some(reading) => reading::layout(&self.store, reading).map(|it| it.amended(format)),
            None if row.sequence.is_some() => Some(Layout::of_messages(format)),
            None => Layout::assumed(format),
        };
        let layout = layout.ok_or("the header that they were read with is not known")?;
        Ok(Arc::new(Provenance {
            decoder: self.section.decoder(layout).map_err(|why| format!("in their file, {why}"))?,
            source: row.source.clone().unwrap_or_default(),
            is_stream: row.sequence.is_some(),
            reading: reading.map(str::to_owned),
        }))
    }
}
