//! From an error row back to the way in which its record is read.

use std::sync::Arc;

use remand::Row;

use crate::batch::Provenance;
use crate::pipeline::Pipeline;
use crate::read::{Dialect, Layout};
use crate::saved::{self, READING};
use crate::settings::Format;

/// Why a row is skipped.
pub(crate) type Skip = String;

pub(crate) struct Finder<'a> {
    pipeline: &'a Pipeline,
    /// For the rows read alike that came last.
    provenance: Option<(Row, Result<Arc<Provenance>, Skip>)>,
}

pub(crate) fn are_read_alike(one: &Row, other: &Row) -> bool {
    one.source == other.source && one.attributes.get(READING) == other.attributes.get(READING)
}

impl<'a> Finder<'a> {
    pub(crate) fn new(pipeline: &'a Pipeline) -> Finder<'a> {
        Finder { pipeline, provenance: None }
    }

    /// One of a row's records, as `from` can decode it.
    pub(crate) fn as_text(&self, record: &[u8], from: &Provenance) -> Vec<u8> {
        // A record that failed as UTF-8 is read in the encoding that has been declared since.
        let declared = self
            .pipeline
            .settings
            .encoding
            .map(|charset| charset.0)
            .filter(|it| it.is_ascii_compatible());
        let undecoded = from.decoder.layout.encoding == encoding_rs::UTF_8.name()
            && str::from_utf8(record).is_err();
        let decoded = declared
            .filter(|_| undecoded)
            .and_then(|it| it.decode_without_bom_handling_and_without_replacement(record));
        decoded.map_or_else(|| record.to_vec(), |text| text.as_bytes().to_vec())
    }

    /// The row's values in these columns, if it holds its whole record and that has them all.
    pub(crate) fn key(
        &mut self,
        row: &Row,
        columns: &[String],
    ) -> Option<(Arc<Provenance>, Vec<String>)> {
        let (record, from) = (row.replay_payload()?, self.provenance(row).ok()?);
        let key = from.decoder.key(&self.as_text(record, &from), &[], columns)?;
        Some((from, key))
    }

    pub(crate) fn provenance(&mut self, row: &Row) -> Result<Arc<Provenance>, Skip> {
        if let Some((_, known)) =
            self.provenance.as_ref().filter(|(like, _)| are_read_alike(like, row))
        {
            return known.clone();
        }
        let provenance = self.layout(row).and_then(|layout| {
            Ok(Arc::new(Provenance {
                decoder: self
                    .pipeline
                    .decoder(layout)
                    .map_err(|problem| format!("in their file, {problem}"))?,
                source: row.source.clone().unwrap_or_default(),
                is_stream: row.sequence.is_some(),
                reading: row.attributes.get(READING).cloned(),
            }))
        });
        self.provenance.insert((row.clone(), provenance)).1.clone()
    }

    fn layout(&self, row: &Row) -> Result<Layout, Skip> {
        let settings = &self.pipeline.settings;
        let unknown = || "the header that they were read with is not known".to_owned();
        let Some(reading) = row.attributes.get(READING) else {
            let format =
                settings.format.filter(|_| row.sequence.is_none()).unwrap_or(Format::Jsonl);
            let needs_header = format == Format::Csv && settings.header;
            return if needs_header {
                Err(unknown())
            } else {
                Ok(Layout::declared(settings, format))
            };
        };
        let saved = saved::layout(&self.pipeline.store(), reading).ok_or_else(unknown)?;
        // These keys are how a user mends the failures that the layout caused.
        Ok(Layout {
            header: saved.header.filter(|_| settings.header),
            trailing_delimiter: settings.trailing_delimiter.unwrap_or(saved.trailing_delimiter),
            trim: settings.trim.unwrap_or(saved.trim),
            dialect: Dialect { quote: settings.quote.0.and(saved.dialect.quote), ..saved.dialect },
            ..saved
        })
    }
}
