//! What the caller of a load says, and is told.

use crate::delivery::Counts;

/// How to run a load.
#[derive(Debug, Clone, Copy, Default)]
pub struct LoadOptions<'a> {
    /// The job that error rows name.
    pub job: &'a str,
    /// What to do with a file that was loaded before, wholly or in part.
    pub if_loaded: IfLoaded,
    /// Forget what earlier runs have spent of the budget on a file.
    pub new_budget: bool,
    /// Make again the error rows of the part already loaded that the store does not have.
    pub recover: bool,
    /// Stay until none of the table's rows waits.
    pub wait: bool,
    /// Let nothing last in the sink. The engine should then have a store that is thrown away.
    pub dry_run: bool,
}

/// What to do with a file that was loaded before.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum IfLoaded {
    /// Go on where it stopped if it is unchanged, which for a finished file means nothing.
    #[default]
    Resume,
    /// Go on even if it has changed, as long as the records already loaded have not.
    Continue,
    /// If it has changed at all, take it for another file.
    New,
    /// Load it from its start.
    Force,
}

/// Told of a load's progress.
pub trait Watcher {
    /// A file's turn has come. A pipe has no size.
    fn started(&mut self, file: &str, size: Option<u64>);
    /// Something that the user should know.
    fn note(&mut self, note: &str);
    /// A batch has committed, and this much of the file is read.
    fn progress(&mut self, bytes: u64, counts: &Counts);
}
