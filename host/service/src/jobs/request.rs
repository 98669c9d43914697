//! What a load, a worker or a replay is asked to do.

use std::path::PathBuf;
use std::time::Duration;

use remand_executors::{LoadOptions, ReplayOptions, Selection};

/// Files to load into a table's sink.
#[derive(Debug, Default)]
pub struct LoadRequest<'a> {
    /// A table with a `[load]` section.
    pub table: &'a str,
    /// In order; `-` is standard input.
    pub files: &'a [PathBuf],
    /// How to load them.
    pub options: LoadOptions<'a>,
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
}

/// Open rows to send again.
#[derive(Debug, Default)]
pub struct ReplayRequest<'a> {
    /// A table with a `[load]` section.
    pub table: &'a str,
    /// It takes the place of the options' filter. Its own table and status are passed over.
    pub selection: Selection,
    /// How to send them.
    pub options: ReplayOptions,
    /// Who asks, for the history.
    pub by: &'a str,
}
