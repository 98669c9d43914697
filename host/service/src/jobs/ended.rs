//! The end of a job.

use crate::error::Error;

/// How a job went, once it had begun. What it reports is done, even if it then failed.
#[derive(Debug)]
#[must_use = "the job may have stopped early"]
pub struct Ended<T> {
    /// What it did.
    pub report: T,
    /// Why it stopped early, that every record failed, or else why the report lacks a part.
    pub error: Option<Error>,
}
