//! A row's record from its file or stream, when the row does not hold all of it.

use remand::Row;

use crate::connector::jetstream::Archive;
use crate::finder::Skip;
use crate::input_file::InputFile;
use crate::pipeline::Pipeline;
use crate::read::{Flaw, Layout, Records};
use crate::settings::{Charset, Settings, SourceSettings};

pub(super) struct Rereader<'a> {
    pipeline: &'a Pipeline,
    /// A file being read again, and the last line taken from it. Rows come in order of line, so
    /// one pass finds them all.
    reread: Option<(String, Records, u64)>,
    /// Connected when first needed. After a failure it is not tried for each row again.
    archive: Option<Result<Archive, Skip>>,
}

impl<'a> Rereader<'a> {
    pub(super) fn new(pipeline: &'a Pipeline) -> Rereader<'a> {
        Rereader { pipeline, reread: None, archive: None }
    }

    /// A cut or redacted payload is never sent as it is: a cut `12345` still parses as `123`.
    pub(super) fn read_again(&mut self, row: &Row, layout: &Layout) -> Result<Vec<u8>, Skip> {
        let kept = if row.redacted { "redacted" } else { "truncated" };
        if let Some(sequence) = row.sequence {
            return self
                .fetch(row, sequence)
                .map_err(|why| format!("their payload is {kept}, and {why}"));
        }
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

    fn fetch(&mut self, row: &Row, sequence: u64) -> Result<Vec<u8>, Skip> {
        let pipeline = self.pipeline;
        let stream = match &pipeline.settings.source {
            Some(SourceSettings::Jetstream(it)) if row.source.as_ref() == Some(&it.stream) => it,
            _ => return Err("their stream is not this table's source".into()),
        };
        let unreadable = |cause| format!("their stream cannot be read: {cause}");
        let archive = self.archive.take();
        let mut archive =
            archive.unwrap_or_else(|| Archive::connect(pipeline, stream).map_err(unreadable));
        let message = match &mut archive {
            Ok(archive) => archive.message(sequence).map_err(unreadable),
            Err(why) => Err(why.clone()),
        };
        self.archive = Some(message.as_ref().map_err(Skip::clone).and(archive));
        let original = message?.filter(|message| row.is_original(message));
        original.ok_or_else(|| format!("{} no longer has their message", stream.stream))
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
