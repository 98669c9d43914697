//! A row's record as the columns of its table, for people to read and correct.

use std::sync::Arc;

use remand::Row;
use remand_formats::Decoder;
use serde::Serialize;

use crate::delivery::{decoder_of, reading};
use crate::pipeline::Pipeline;

/// One column of a record.
#[derive(Debug, Serialize)]
pub struct RecordField {
    /// Its name in the config.
    pub name: String,
    /// Its raw value, as a replay would send it.
    pub value: Option<String>,
    /// The same before any correction.
    pub original: Option<String>,
    /// Whether the row's failure names it.
    pub at_fault: bool,
}

/// Splits the records of one table's rows.
#[derive(Debug)]
pub struct FieldReader {
    pipeline: Pipeline,
    /// For the rows that came last.
    last: Option<(ReadAs, Option<Arc<Decoder>>)>,
}

/// The name of a row's layout, and whether it is from a stream.
type ReadAs = (Option<String>, bool);

impl FieldReader {
    /// For the rows of the pipeline's table.
    pub fn new(pipeline: Pipeline) -> FieldReader {
        FieldReader { pipeline, last: None }
    }

    /// The names of the table's columns.
    pub fn columns(&self) -> Vec<String> {
        self.pipeline.section.format.columns.iter().map(|column| column.name.clone()).collect()
    }

    /// `None` unless the row holds a whole record that can be split. `layout` gives the one of a
    /// [name](crate::layout_name).
    pub fn fields(
        &mut self,
        row: &Row,
        layout: impl FnOnce(&str) -> Option<Vec<u8>>,
    ) -> Option<Vec<RecordField>> {
        let (section, names) = (&self.pipeline.section, self.columns());
        let kind = (reading::layout_name(row).map(str::to_owned), row.sequence.is_some());
        self.last.take_if(|(last, _)| *last != kind);
        let last = self.last.get_or_insert_with(|| (kind, decoder_of(section, row, layout).ok()));
        let decoder = last.1.as_ref()?;
        let values_of = |record| decoder.values(&decoder.as_text(record));
        let values = values_of(row.replay_payload()?).filter(|values| !values.is_empty())?;
        let originals = row.whole_payload().and_then(values_of).unwrap_or_else(|| values.clone());
        let field = |(name, (value, original)): (String, _)| {
            let at_fault = row.columns.iter().any(|column| column.name == name);
            RecordField { name, value, original, at_fault }
        };
        Some(names.into_iter().zip(values.into_iter().zip(originals)).map(field).collect())
    }
}
