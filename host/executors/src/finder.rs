//! From an error row back to its whole record, and to the way in which that is read.

use std::borrow::Cow;
use std::sync::Arc;

use remand::Row;

use crate::batch::Provenance;
use crate::input_file::InputFile;
use crate::pipeline::Pipeline;
use crate::read::{Dialect, Flaw, Layout, Records};
use crate::saved::{self, READING};
use crate::settings::{Charset, Format, Settings};

/// Why a row is skipped.
pub(crate) type Skip = String;

pub(crate) struct Finder<'a> {
    pipeline: &'a Pipeline,
    /// For the rows read alike that came last.
    provenance: Option<(Row, Result<Arc<Provenance>, Skip>)>,
    /// A file being read again, and the last line taken from it. Rows come in order of line, so
    /// one pass finds them all.
    reread: Option<(String, Records, u64)>,
}

pub(crate) fn are_read_alike(one: &Row, other: &Row) -> bool {
    one.source == other.source && one.attributes.get(READING) == other.attributes.get(READING)
}

impl<'a> Finder<'a> {
    pub(crate) fn new(pipeline: &'a Pipeline) -> Finder<'a> {
        Finder { pipeline, provenance: None, reread: None }
    }

    pub(crate) fn find(
        &mut self,
        row: &Row,
        edited: Option<&[u8]>,
    ) -> Result<(Arc<Provenance>, Vec<u8>), Skip> {
        if row.payload.is_none() && !row.redacted {
            return Err("they are failures of the sink, not of a record; dismiss them".into());
        }
        let from = self.provenance(row)?;
        let record = match edited.or(row.replay_payload()) {
            Some(record) => Cow::Borrowed(record),
            None => Cow::Owned(self.read_again(row, &from.decoder.layout)?),
        };
        // A record that failed as UTF-8 is read in the encoding that has been declared since.
        let declared = self
            .pipeline
            .settings
            .encoding
            .map(|charset| charset.0)
            .filter(|it| it.is_ascii_compatible());
        let undecoded = from.decoder.layout.encoding == encoding_rs::UTF_8.name()
            && str::from_utf8(&record).is_err();
        let decoded = declared
            .filter(|_| undecoded)
            .and_then(|it| it.decode_without_bom_handling_and_without_replacement(&record));
        Ok((from, decoded.map_or_else(|| record.to_vec(), |text| text.as_bytes().to_vec())))
    }

    fn provenance(&mut self, row: &Row) -> Result<Arc<Provenance>, Skip> {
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

    /// A cut or redacted payload is never sent as it is: a cut `12345` still parses as `123`.
    fn read_again(&mut self, row: &Row, layout: &Layout) -> Result<Vec<u8>, Skip> {
        let kept = if row.redacted { "redacted" } else { "truncated" };
        let (Some(name), Some(line)) = (&row.source, row.line) else {
            return Err(format!("their payload is {kept}, and they have no file to read again"));
        };
        let gone = || format!("their payload is {kept}, and {name} is gone or has changed");
        let mut records = match self.reread.take() {
            Some((open, records, last)) if open == *name && last < line => records,
            _ => self.open(name, layout).ok_or_else(gone)?,
        };
        let found = loop {
            match records.next() {
                Ok(Some(record)) if record.line < line => {}
                Ok(Some(record)) if record.line == line => match record.flaw {
                    Some(Flaw::TooLarge { len, .. }) if len == row.payload_len => {
                        let max = self.pipeline.settings.max_record;
                        break Err(format!("they are still larger than max_record ({max})"));
                    }
                    _ if row.is_original(record.bytes) => break Ok(record.bytes.to_vec()),
                    _ => break Err(gone()),
                },
                _ => break Err(gone()),
            }
        };
        self.reread = Some((name.clone(), records, line));
        found
    }

    fn open(&self, name: &str, layout: &Layout) -> Option<Records> {
        let file = InputFile::unplaced(&self.pipeline.config.resolve(name))
            .ok()
            .filter(|file| file.size.is_some())?;
        let encoding = Charset::try_from(layout.encoding.clone()).ok();
        let settings =
            Settings { encoding, compression: None, ..Settings::clone(&self.pipeline.settings) };
        Some(Records::in_layout(file.text(&settings).ok()?, layout, &settings))
    }
}
