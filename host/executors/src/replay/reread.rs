//! A row's record from its file or stream, when the row does not hold all of it.

use remand::{Row, Size};
use remand_formats::{Layout, Records};

use crate::connector::file::InputFile;
use crate::delivery::{Archive, Archived, Skip};
use crate::pipeline::Pipeline;

pub(super) struct Rereader<'a> {
    pipeline: &'a Pipeline,
    /// A file being read again, and the last line taken from it. Rows come in order of line, so
    /// one pass finds them all.
    reread: Option<(String, Records, u64)>,
    /// Connected when first needed. After a failure it is not tried for each row again.
    archive: Option<Result<Box<dyn Archive>, Skip>>,
}

impl<'a> Rereader<'a> {
    pub(super) fn new(pipeline: &'a Pipeline) -> Rereader<'a> {
        Rereader { pipeline, reread: None, archive: None }
    }

    /// A cut or redacted payload is never sent as it is: a cut `12345` still parses as `123`.
    pub(super) fn read_again(&mut self, row: &Row, layout: &Layout) -> Result<Archived, Skip> {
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
            match records.read() {
                Ok(Some(record)) if record.line < line => {}
                Ok(Some(record)) if record.line == line => match record.whole() {
                    Some(whole) if whole.len == row.payload_len => {
                        let max = Size::from(self.pipeline.section.format.max_record);
                        break Err(format!("they are still larger than max_record ({max})"));
                    }
                    _ if row.is_original(record.bytes) => break Ok((record.bytes.to_vec(), None)),
                    _ => break Err(gone()),
                },
                _ => break Err(gone()),
            }
        };
        self.reread = Some((name.clone(), records, line));
        found
    }

    fn fetch(&mut self, row: &Row, sequence: u64) -> Result<Archived, Skip> {
        let Pipeline { section, stream, .. } = self.pipeline;
        let stream = stream.as_ref().filter(|it| row.source.as_deref() == Some(it.name()));
        let stream = stream.ok_or("their stream is not this table's source")?;
        let unreadable = |cause| format!("their stream cannot be read: {cause}");
        let archive = self.archive.take();
        let mut archive = archive.unwrap_or_else(|| stream.archive(section).map_err(unreadable));
        let message = match &mut archive {
            Ok(archive) => archive.message(row.partition, sequence).map_err(unreadable),
            Err(why) => Err(why.clone()),
        };
        self.archive = Some(message.as_ref().map_err(Skip::clone).and(archive));
        let original = message?.filter(|(payload, _)| row.is_original(payload));
        original.ok_or_else(|| format!("{} no longer has their message", stream.name()))
    }

    fn open(&self, name: &str, layout: &Layout) -> Option<Records> {
        let section = &self.pipeline.section;
        let file = InputFile::unplaced(&section.config.resolve(name)).ok()?;
        file.size.and_then(|_| file.reopen(layout, &section.format).ok())
    }
}
