//! What a load or a worker is asked to do.

use std::path::PathBuf;
use std::time::Duration;

use remand_executors::LoadOptions;

/// Files to load into a table's sink.
#[derive(Debug, Default)]
pub struct LoadRequest<'a> {
    /// A table with a `[load]` section.
    pub table: &'a str,
    /// In order; `-` is standard input.
    pub files: &'a [PathBuf],
    /// How to load them.
    pub options: LoadOptions<'a>,
    /// Count the run's error rows by cause once it ends, which takes a pass over their index.
    pub with_causes: bool,
}

/// A stream to work on.
#[derive(Debug, Default)]
pub struct ConsumeRequest<'a> {
    /// A table with a `source` in its `[load]` section.
    pub table: &'a str,
    /// Workers that share a store need a name each. By default, it is the table's.
    pub worker: Option<&'a str>,
    /// The job that error rows name.
    pub job: &'a str,
    /// End once it has caught up, and nothing has come for this long.
    pub until_idle: Option<Duration>,
    /// As in a [`LoadRequest`].
    pub with_causes: bool,
}
