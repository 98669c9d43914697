//! A file's checkpoint, and where a load starts given that.

use remand::{Mark, Row};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{IfLoaded, InputFile, Watcher};
use crate::error::{Error, Result};
use crate::pipeline::Pipeline;
use crate::read::Record;
use crate::settings::SinkSettings;
use crate::sink::Saved;

/// Kept by the sink, as JSON.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    /// The hash of the file's bytes.
    pub(super) content: String,
    #[serde(flatten)]
    pub(super) place: Place,
    #[serde(flatten)]
    pub(super) so_far: SoFar,
    pub(super) finished: bool,
    /// Error rows after this, from `place.line` on, are not committed.
    pub(super) mark: Mark,
}

/// What holds for all the runs of one file's load.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct SoFar {
    /// Error rows up to this are those of other loads.
    pub(super) began: Option<Mark>,
    /// The hash of the first record in the sink. People mend only bad records, so this one tells a
    /// mended file from a new one.
    pub(super) first_written: Option<u64>,
}

/// A point between two records.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Place {
    /// Every record that starts before this line is settled.
    pub(super) line: u64,
    pub(super) records: u64,
    /// A hash of those records, which tells a file that grew from one that was replaced.
    pub(super) prefix: u64,
}

impl Place {
    #[inline]
    pub(super) fn pass(&mut self, record: &Record<'_>) {
        let prefix =
            xxh3_64(record.bytes) ^ self.prefix.rotate_left(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        *self = Place { line: record.line + 1, records: self.records + 1, prefix };
    }
}

impl Checkpoint {
    pub(crate) fn key(pipeline: &Pipeline, file: &str) -> String {
        format!("load {} {file}", pipeline.table)
    }

    pub(crate) fn read(saved: &Saved, file: &str) -> Result<Checkpoint> {
        let unknown = |_| {
            Error::environment(
                file,
                "its checkpoint is damaged or from a newer release; --force loads it from its start",
            )
        };
        serde_json::from_str(&saved.checkpoint).map_err(unknown)
    }

    /// Whether going on with this load reads the row's record again.
    pub(crate) fn will_read_again(&self, row: &Row) -> bool {
        let is_pipe = self.content.is_empty();
        !is_pipe && !self.finished && !self.mark.covers(row.id) && row.line >= Some(self.place.line)
    }
}

#[derive(Default)]
pub(super) struct Start {
    pub(super) content: String,
    /// Records that start before this line are passed over.
    pub(super) line: u64,
    pub(super) so_far: SoFar,
    /// The rows to take back first.
    pub(super) rewind: Option<(Mark, u64)>,
    /// The file's open rows after this are those of records that will now be read again.
    pub(super) supersedes: Option<Mark>,
}

/// How a file compares with the one that was loaded under its name.
enum Likeness {
    Same,
    /// It differs only from this line on, which was not loaded.
    SameUntil(u64),
    /// What was loaded has changed, but not all of it.
    Mended,
    Other,
}

/// `None` if there is nothing to load.
pub(super) fn plan(
    file: &InputFile,
    saved: Option<Saved>,
    if_loaded: IfLoaded,
    pipeline: &Pipeline,
    watcher: &mut dyn Watcher,
) -> Result<Option<Start>> {
    let (name, fresh) = (&file.name, Start { content: file.content()?, ..Start::default() });
    let Some(saved) = saved else { return Ok(Some(fresh)) };
    let last = match Checkpoint::read(&saved, name) {
        Err(_) if if_loaded == IfLoaded::Force => return Ok(Some(fresh)),
        last => last?,
    };
    let likeness = if last.content == fresh.content {
        Likeness::Same
    } else {
        compare(file, &last, pipeline)?
    };
    let Checkpoint { place, so_far, finished, mark, .. } = last;
    let rewind = (!finished).then_some((mark, place.line));
    let refuse = |why: &str| Err(Error::Mismatch(format!("{name}: {why}")));
    let ask = |why: &str| {
        let records = place.records;
        refuse(&format!(
            "{why}; --continue goes on after the {records} records already loaded, and --force \
             loads all of it again"
        ))
    };
    let upserts =
        matches!(&pipeline.settings.sink, SinkSettings::Postgres(sink) if !sink.key.is_empty());

    let line = match (likeness, if_loaded) {
        // With nothing loaded, any file is the same so far, and its rows may be all that is left.
        (Likeness::SameUntil(_), IfLoaded::Resume | IfLoaded::Force) if place.records == 0 => {
            return Ok(Some(fresh));
        }
        (Likeness::Other, IfLoaded::Force) => return Ok(Some(fresh)),
        (_, IfLoaded::Force) => {
            return Ok(Some(Start { rewind, supersedes: so_far.began, ..fresh }));
        }
        (Likeness::Same, _) if finished => {
            let gone = if saved.is_detached {
                ", but its sink has been emptied or replaced since"
            } else {
                ""
            };
            watcher.note(&format!("{name} is already loaded{gone}; --force loads it again"));
            return Ok(None);
        }
        (Likeness::Same, IfLoaded::Resume)
            if saved.is_detached && so_far.first_written.is_some() =>
        {
            return ask("its sink has been emptied or replaced since this load stopped");
        }
        (Likeness::Same, _) => place.line,
        (Likeness::SameUntil(line), IfLoaded::Continue) => line,
        (Likeness::SameUntil(_), _) => {
            return ask("it has changed, though not in the part that was loaded");
        }
        (Likeness::Mended | Likeness::Other, IfLoaded::Continue) => {
            return refuse("the part already loaded has changed, so it cannot be continued");
        }
        (Likeness::Mended, _) if !upserts => {
            return refuse(
                "it has changed since it was loaded, and still has records that are in the sink; \
                 `remand replay --edited` sends corrections alone, and --force loads all of it again",
            );
        }
        (Likeness::Mended | Likeness::Other, _) => {
            watcher.note(&format!(
                "{name} is not the file that was loaded under this name; loading it from its start"
            ));
            return Ok(Some(fresh));
        }
    };
    if place.records > 0 {
        watcher.note(&format!("{name}: going on from line {line}"));
    }
    Ok(Some(Start { line, so_far, rewind, ..fresh }))
}

/// Reads as many records as were loaded.
fn compare(file: &InputFile, last: &Checkpoint, pipeline: &Pipeline) -> Result<Likeness> {
    let (mut records, mut place) = (file.open(&pipeline.settings)?.records, Place::default());
    let mut likeness = Likeness::Other;
    while place.records < last.place.records {
        match records.next().map_err(|cause| file.unreadable(cause))? {
            Some(record) if record.is_blank() && pipeline.settings.skip_blank_rows => {}
            Some(record) => {
                place.pass(&record);
                if Some(xxh3_64(record.bytes)) == last.so_far.first_written {
                    likeness = Likeness::Mended;
                }
            }
            None => return Ok(likeness),
        }
    }
    Ok(if place.prefix == last.place.prefix { Likeness::SameUntil(place.line) } else { likeness })
}
