//! From a replay's fixes, and the cells of an export, to a row's corrected record.

use remand::{FieldChange, Row};
use remand_formats::Decoder;

use super::correction::changed_cell;
use super::fix::Fixes;
use super::options::ReplayOptions;
use crate::delivery::Skip;
use crate::error::{Error, Result};
use crate::section::Section;

const UNSPLIT: &str = "the record cannot be split into columns; correct it as a whole, on the page or in a csv or jsonl export";

/// A new record, and how it differs.
type Mended = (Vec<u8>, Vec<FieldChange>);

pub(super) struct Mender<'a> {
    section: &'a Section,
    fixes: Fixes,
    /// The only columns whose cells count, if the user has named any.
    taken: Vec<usize>,
}

impl<'a> Mender<'a> {
    pub(super) fn new(section: &'a Section, options: &ReplayOptions) -> Result<Mender<'a>> {
        if options.edited.is_some() && !options.fixes.is_empty() {
            let problem =
                "a replay takes either corrected records or fixes; make one after the other";
            return Err(Error::Mismatch(problem.into()));
        }
        let taken = options.take.iter().map(|name| section.column(name)).collect::<Result<_>>()?;
        Ok(Mender { section, fixes: Fixes::new(section, &options.fixes)?, taken })
    }

    /// `None` if `record` stays as it is.
    pub(super) fn mend(
        &self,
        row: &Row,
        decoder: &Decoder,
        record: &[u8],
        cells: &[(String, String)],
    ) -> Result<Option<Mended>, Skip> {
        if self.fixes.is_empty() && cells.is_empty() {
            return Ok(None);
        }
        let values_of = |record| decoder.values(&decoder.as_text(record));
        let (exported, values) = (row.replay_payload().and_then(values_of), values_of(record));
        // Such a record was exported with empty cells.
        if values.is_none() && cells.iter().any(|(_, cell)| !cell.is_empty()) {
            return Err(UNSPLIT.into());
        }
        let mut new = self.changed_cells(row, exported, cells)?;
        if self.fixes.is_empty() && new.is_empty() {
            return Ok(None);
        }
        let values = values.ok_or(UNSPLIT)?;
        let original = match row.edited_payload {
            Some(_) => row.whole_payload().and_then(values_of),
            None => Some(values.clone()),
        };
        new.extend(self.fixes.new_values(row, &values, original.as_deref()));

        let (mut record, mut changes) = (decoder.as_text(record).into_owned(), Vec::new());
        for (index, value) in new.into_iter().filter(|(index, value)| values[*index] != *value) {
            record = decoder.rewrite(&record, index, value.as_deref())?;
            let name = &self.section.format.columns[index].name;
            changes.push(FieldChange::new(name, values[index].as_deref(), value.as_deref()));
        }
        Ok((!changes.is_empty()).then_some((record, changes)))
    }

    /// A spreadsheet respells dates and numbers that nobody has touched. So unless the user names
    /// the columns, only a bad one may have changed.
    fn changed_cells(
        &self,
        row: &Row,
        exported: Option<Vec<Option<String>>>,
        cells: &[(String, String)],
    ) -> Result<Vec<(usize, Option<String>)>, Skip> {
        let mut changed = Vec::new();
        for (name, cell) in cells {
            let index = self.section.column(name).map_err(|why| why.to_string())?;
            let old = exported.as_ref().and_then(|values| values[index].as_deref());
            if !self.taken.is_empty() && !self.taken.contains(&index) {
                continue;
            }
            let Some(new) = changed_cell(cell, old)? else { continue };
            if self.taken.is_empty() && !row.columns.iter().any(|it| it.name == *name) {
                return Err(format!(
                    "`{name}` has changed, though it was not at fault, as when a spreadsheet respells \
                     dates or numbers; name each column whose cells count with --take"
                ));
            }
            changed.push((index, Some(new).filter(|it| !it.is_empty())));
        }
        Ok(changed)
    }
}
