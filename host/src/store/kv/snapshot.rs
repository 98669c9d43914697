//! Keeping sled's snapshot close to the end of its log.
//!
//! sled writes a snapshot only as it opens, after it has read and checked all that was logged since
//! the last one. That takes seconds after a long run. The messages' headers alone say where each page
//! lies, so we bring the snapshot up to date from those, once the log that it names is on disk.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::files::{
    Effect, Header, MAX_MESSAGE_HEADER, SEGMENT, SEGMENT_HEADER, Segment, Snapshot,
};
use crate::error::{AtPath, Error, Result};
use crate::store::directory::{list, sync_dir};

const PREFIX: &str = "snap.";
/// sled would take any name with that prefix for a snapshot.
const DRAFT: &str = "draft";

/// The newest snapshot and its file's name, if there is one.
pub(super) fn newest(dir: &Path) -> Result<Option<(String, Snapshot)>> {
    let Some(name) = names(dir)?.into_iter().max() else { return Ok(None) };
    match Snapshot::decode(&fs::read(dir.join(&name)).at(dir)?) {
        Some(snapshot) => Ok(Some((name, snapshot))),
        None => Err(Error::damaged(dir, "its snapshot cannot be read")),
    }
}

pub(super) fn save(dir: &Path, name: &str, snapshot: &Snapshot) -> Result<()> {
    let draft = dir.join(DRAFT);
    let mut file = File::create(&draft).at(&draft)?;
    file.write_all(&snapshot.encode()).and_then(|()| file.sync_all()).at(&draft)?;
    fs::rename(&draft, dir.join(name)).at(&draft)?;
    sync_dir(dir)
}

/// sled takes a snapshot that it was still writing for its newest, and for damage. Returns whether
/// there was one.
pub(super) fn remove_unfinished(dir: &Path) -> Result<bool> {
    let mut names = names(dir)?;
    names.retain(|name| name.ends_with(".generating"));
    names.iter().try_for_each(|name| fs::remove_file(dir.join(name))).at(dir)?;
    Ok(!names.is_empty())
}

/// Replaces the snapshot by one of the log up to `end`, all of which must be synced. If the log holds
/// anything unexpected, it is left to sled.
pub(super) fn advance(dir: &Path, log: &File, end: u64) -> Result<()> {
    let (older, last) = (names(dir)?, newest(dir)?.map(|(_, last)| last).unwrap_or_default());
    let Some(snapshot) = (last.end < end).then(|| advanced(last, log, end)).flatten() else {
        return Ok(());
    };
    let name = format!("{PREFIX}{end:016X}");
    save(dir, &name, &snapshot)?;
    older.iter().filter(|it| **it != name).try_for_each(|it| fs::remove_file(dir.join(it))).at(dir)
}

fn names(dir: &Path) -> Result<Vec<String>> {
    Ok(list(dir)?.into_iter().filter(|name| name.starts_with(PREFIX)).collect())
}

fn advanced(mut snapshot: Snapshot, log: &File, end: u64) -> Option<Snapshot> {
    let slots = 0..log.metadata().ok()?.len().div_ceil(SEGMENT);
    let segments: BTreeMap<u64, u64> =
        slots.filter_map(|slot| Some((Segment::start_of(log, slot)?, slot))).collect();
    let from = snapshot.end;
    // A segment that is missing from this run had only dead pages, and its slot has been used again.
    for (&start, &slot) in segments.range(from - from % SEGMENT..end) {
        let mut at = from.saturating_sub(start).max(SEGMENT_HEADER);
        while start + at < end && at + MAX_MESSAGE_HEADER <= SEGMENT {
            let header = header_at(log, slot * SEGMENT + at)?;
            if header.segment != start / SEGMENT {
                return None;
            } else if header.effect()? == Effect::EndsSegment {
                break;
            }
            snapshot.apply(&header, start + at, slot * SEGMENT + at)?;
            at += header.message_len;
        }
        (snapshot.end, snapshot.active) = (start + at, Some(slot));
    }
    let goes_on_in_segment =
        (SEGMENT_HEADER..SEGMENT - MAX_MESSAGE_HEADER).contains(&(end % SEGMENT));
    (snapshot.end == end && goes_on_in_segment && snapshot.is_whole()).then_some(snapshot)
}

fn header_at(log: &File, offset: u64) -> Option<Header> {
    // The file may end within this many bytes.
    let mut bytes = [0; MAX_MESSAGE_HEADER as usize];
    let read = log.read_at(&mut bytes, offset).ok()?;
    Header::decode(&bytes[..read])
}
