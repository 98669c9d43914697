//! From an error row back to the way in which its record is read.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use remand::{ErrorTable, Filter, Row, RowId};
use remand_formats::{Decoder, Layout};

use super::batch::{GROUP, Provenance, TENURE};
use super::reading;
use crate::error::Error;
use crate::section::Section;

/// Rows made within this of each other are read in one pass.
const NEAR: Duration = Duration::from_millis(5);

/// Why a row is skipped.
pub(crate) type Skip = String;

pub(crate) struct Readback<'a> {
    section: &'a Section,
    store: ErrorTable,
    /// For the rows read alike that came last.
    last: Option<(Row, Result<Arc<Provenance>, Skip>)>,
}

pub(crate) fn are_read_alike(one: &Row, other: &Row) -> bool {
    one.source == other.source
        && reading::of(one) == reading::of(other)
        && one.attributes.get(GROUP) == other.attributes.get(GROUP)
}

/// Whether the sink has a copy of this waiting row for its partition's next owner. One that a replay
/// has parked stays with its writer.
pub(crate) fn follows_partition(row: &Row) -> bool {
    row.replays == 0 && row.attributes.contains_key(GROUP)
}

pub(crate) fn position(row: &Row) -> Option<u64> {
    row.line.or(row.sequence)
}

/// Otherwise the whole sink failed at the row's position.
pub(crate) fn has_record(row: &Row) -> bool {
    row.payload.is_some() || row.redacted || row.envelope.is_some()
}

/// Those of these rows that exist, in the order of their ids.
pub fn rows_by_id(
    errors: &ErrorTable,
    ids: impl Iterator<Item = RowId>,
) -> Result<Vec<Row>, Error> {
    let (ids, mut rows) = (ids.collect::<BTreeSet<_>>(), Vec::new());
    let is_near = |one: &RowId, next: &RowId| next.time() <= one.time() + NEAR;
    for run in ids.iter().copied().collect::<Vec<_>>().chunk_by(is_near) {
        for row in errors.rows(&Filter::new().ids(run[0], run[run.len() - 1])) {
            rows.extend(Some(row?).filter(|row| ids.contains(&row.id)));
        }
    }
    Ok(rows)
}

/// Reads a row's record as its file was read. `saved` gives the layout of a name.
pub(crate) fn decoder_of(
    section: &Section,
    row: &Row,
    saved: impl FnOnce(&str) -> Option<Vec<u8>>,
) -> Result<Arc<Decoder>, Skip> {
    let format = &section.format;
    let layout = match reading::layout_name(row) {
        Some(name) => saved(name)
            .and_then(|json| serde_json::from_slice::<Layout>(&json).ok())
            .map(|layout| layout.amended(format)),
        None if row.sequence.is_some() => Some(Layout::of_messages(format)),
        None => Layout::assumed(format),
    };
    let layout = layout.ok_or("the header that they were read with is not known")?;
    let (source, load) =
        (row.source.as_deref().unwrap_or_default(), reading::of(row).map(reading::load_of));
    section.decoder(layout, source, load).map_err(|why| format!("in their file, {why}"))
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
        let key = match row
            .envelope
            .as_ref()
            .filter(|it| it.is_tombstone && row.edited_payload.is_none())
        {
            Some(tombstone) => from.decoder.key_of_tombstone(tombstone.key.as_ref()?, columns),
            None => from.decoder.key(&from.decoder.as_text(record), columns),
        }?;
        Some((from, key))
    }

    pub(crate) fn provenance(&mut self, row: &Row) -> Result<Arc<Provenance>, Skip> {
        if let Some((_, known)) = self.last.as_ref().filter(|(like, _)| are_read_alike(like, row)) {
            return known.clone();
        }
        self.last.insert((row.clone(), self.work_out(row))).1.clone()
    }

    fn work_out(&self, row: &Row) -> Result<Arc<Provenance>, Skip> {
        let saved = |name: &str| reading::layouts(&self.store).get(name).ok()?;
        Ok(Arc::new(Provenance {
            decoder: decoder_of(self.section, row, saved)?,
            source: row.source.clone().unwrap_or_default(),
            is_stream: row.sequence.is_some(),
            reading: reading::of(row).map(str::to_owned),
            group: row.attributes.get(GROUP).cloned(),
            tenure: row.attributes.get(TENURE).cloned(),
        }))
    }
}
