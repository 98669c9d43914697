//! A file's checkpoint, and where a load starts given that.

use remand::{Mark, Row};
use serde::{Deserialize, Serialize};

use super::{IfLoaded, InputFile, Watcher};
use crate::error::{Error, Result};
use crate::pipeline::Pipeline;
use crate::read::Record;
use crate::sink::Saved;

/// Kept by the sink, as JSON.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    /// The hash of the file's bytes.
    pub(super) content: String,
    #[serde(flatten)]
    pub(super) place: Place,
    pub(super) has_written: bool,
    pub(super) finished: bool,
    /// Error rows after this, from `place.line` on, are not committed.
    pub(super) mark: Mark,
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
        let prefix = xxhash_rust::xxh3::xxh3_64(record.bytes)
            ^ self.prefix.rotate_left(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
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
        !self.finished && !self.mark.covers(row.id) && row.line >= Some(self.place.line)
    }
}

pub(super) struct Start {
    pub(super) content: String,
    /// Records that start before this line are passed over.
    pub(super) line: u64,
    pub(super) has_written: bool,
    /// The rows to take back first.
    pub(super) rewind: Option<(Mark, u64)>,
}

/// `None` if there is nothing to load.
pub(super) fn plan(
    file: &InputFile,
    saved: Option<Saved>,
    if_loaded: IfLoaded,
    pipeline: &Pipeline,
    watcher: &mut dyn Watcher,
) -> Result<Option<Start>> {
    let name = &file.name;
    let fresh = Start { content: file.content()?, line: 0, has_written: false, rewind: None };
    let Some(saved) = saved else { return Ok(Some(fresh)) };
    let last = Checkpoint::read(&saved, name);
    let rewind =
        last.as_ref().ok().filter(|last| !last.finished).map(|last| (last.mark, last.place.line));
    if if_loaded == IfLoaded::Force {
        return Ok(Some(Start { rewind, ..fresh }));
    }
    let Checkpoint { content, place, has_written, finished, .. } = last?;
    let refuse = |why: &str| {
        let Place { records, .. } = place;
        Err(Error::Mismatch(format!(
            "{name}: {why}; --continue goes on after the {records} records already loaded, and --force loads all of it again"
        )))
    };

    let line = if content == fresh.content {
        if finished {
            watcher.note(&format!("{name} is already loaded; --force loads it again"));
            return Ok(None);
        } else if saved.is_detached && has_written && if_loaded == IfLoaded::Resume {
            return refuse("the sink's file was replaced since this load stopped");
        }
        place.line
    } else {
        match (line_after_same_prefix(file, place, pipeline)?, if_loaded) {
            (Some(_), _) if place.records == 0 => 0,
            (Some(line), IfLoaded::Continue) => line,
            (Some(_), _) => {
                return refuse(
                    "it has changed since it was last loaded, though not in the part that was loaded",
                );
            }
            (None, IfLoaded::Continue) => {
                return Err(Error::Mismatch(format!(
                    "{name}: the part already loaded has changed, so it cannot be continued"
                )));
            }
            (None, _) => {
                watcher.note(&format!("{name} is not the file that was loaded under this name; loading it from its start"));
                return Ok(Some(fresh));
            }
        }
    };
    if place.records > 0 {
        watcher.note(&format!("{name}: going on from line {line}"));
    }
    Ok(Some(Start { line, has_written, rewind, ..fresh }))
}

fn line_after_same_prefix(
    file: &InputFile,
    loaded: Place,
    pipeline: &Pipeline,
) -> Result<Option<u64>> {
    let (mut records, mut place) = (file.open(&pipeline.settings)?.records, Place::default());
    while place.records < loaded.records {
        match records.next().map_err(|cause| file.unreadable(cause))? {
            Some(record) if record.is_blank() && pipeline.settings.skip_blank_rows => {}
            Some(record) => place.pass(&record),
            None => return Ok(None),
        }
    }
    Ok((place.prefix == loaded.prefix).then_some(place.line))
}
