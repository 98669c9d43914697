//! Files with the bytes of one that was loaded under another name.

use std::collections::HashMap;

use super::checkpoint::Checkpoint;
use crate::delivery::Job;
use crate::error::Result;

/// The name of a file that is in the sink, by its hash. They are read when first needed.
#[derive(Default)]
pub(super) struct Repeats(Option<HashMap<String, String>>);

impl Repeats {
    pub(super) fn find(
        &mut self,
        job: &mut Job<'_>,
        name: &str,
        hash: &str,
    ) -> Result<Option<String>> {
        if self.0.is_none() {
            let prefix = Checkpoint::key_prefix(&job.section.table);
            let saved = job.with_sink(|sink| sink.saved_under(&prefix))?;
            let loaded =
                saved.iter().filter(|(_, saved)| !saved.is_detached).filter_map(|(key, saved)| {
                    let last = Checkpoint::read(saved, key).ok()?;
                    let name = key.strip_prefix(&prefix)?.to_owned();
                    (last.finished && last.place.records > 0).then_some((last.content, name))
                });
            self.0 = Some(loaded.collect());
        }
        Ok(self.0.iter().find_map(|known| known.get(hash)).filter(|other| *other != name).cloned())
    }

    pub(super) fn add(&mut self, name: &str, hash: &str) {
        self.0.iter_mut().for_each(|known| _ = known.insert(hash.to_owned(), name.to_owned()));
    }
}
