//! What the scenarios ask of a source.

use std::process::Stdio;

use remand_tests::Project;
use remand_tests::support::counts;
use serde_json::Value;

use super::record::Record;

/// What holds when a job is cut off, as in `docs/guarantees.md`. Until then, every source delivers
/// each record once and in order.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Promise {
    /// The next run goes on where the last commit ended.
    ExactlyOnce,
    /// The next run may repeat records, in any order.
    AtLeastOnce,
    /// What was committed stays, and no run can go on with the rest.
    CommittedStays,
}

/// What a run says that it did.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Counts {
    pub(super) read: u64,
    pub(super) written: u64,
    /// Recorded or dropped.
    pub(super) failed: u64,
    /// `None` if the command does not tell those apart.
    pub(super) dropped: Option<u64>,
}

pub(super) trait Source {
    fn promise(&self) -> Promise;

    /// Forgets any earlier trial, holds each record at the line or sequence number of its `id`, and
    /// adds itself to the project's config.
    fn fill(&mut self, project: &mut Project, records: &[Record]);

    /// The arguments of the command that reads it.
    fn arguments(&self) -> &'static str;

    /// The standard input of the next run.
    fn input(&mut self) -> Stdio {
        Stdio::null()
    }

    fn counts(&self, report: &Value) -> Counts {
        let [read, written, recorded, dropped] = counts(report);
        Counts { read, written, failed: recorded + dropped, dropped: Some(dropped) }
    }

    /// Whether its records are open error rows, so that each run reads those that are still open.
    fn is_the_error_table(&self) -> bool {
        false
    }

    /// The server that it is read from. A job on such a source runs until it is stopped.
    fn broker(&mut self) -> Option<&mut dyn Broker> {
        None
    }
}

pub(super) trait Broker {
    /// Whether it has been told that every record is safe.
    fn is_drained(&self) -> bool;

    /// Ends the wait for a job that may have lost records, so that they are delivered again.
    fn give_up_waiting(&mut self);

    /// Goes down, and comes back.
    fn restart(&mut self);
}
