//! What the scenarios ask of a sink.

use std::process::Command;

use remand_tests::Project;

use super::record::Written;

/// A moment in a run: on one side of its `nth` commit, counted from 1.
#[derive(Debug, Clone, Copy)]
pub(super) struct Point {
    pub(super) side: Side,
    pub(super) nth: u32,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Side {
    /// The job has asked for the commit, and the sink has not heard it.
    Before,
    /// The commit is durable, and the job has not heard that.
    After,
}

/// What a sink does with the records of one key.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Keeps {
    All,
    LastWritten,
    HighestVersion,
}

pub(super) trait Sink {
    /// Forgets any earlier trial, and returns the config's `sink`. `may_repeat` is whether the source
    /// can bring an old record after a newer one.
    fn empty(&mut self, project: &mut Project, may_repeat: bool) -> String;

    fn keeps(&self) -> Keeps {
        Keeps::All
    }

    /// Whether it refuses a record that has a `remark`.
    fn refuses(&self) -> bool;

    /// Each record that it has taken, in that order, also those that were replaced since.
    fn taken(&self, project: &Project) -> Vec<Written>;

    /// How many of those are committed, while it holds a run.
    fn committed(&self, project: &Project) -> usize {
        self.taken(project).len()
    }

    /// Arranges that this run waits at `point`, with the product unchanged.
    fn hold_at(&mut self, point: Point, command: &mut Command);

    fn is_holding(&self, project: &Project) -> bool;

    /// Lets the run that it holds go on.
    fn let_go(&mut self, project: &Project);

    /// Fails under the run that it holds.
    fn go_down(&mut self, project: &Project);

    fn come_back(&mut self);

    /// Whether a job waits for it to come back. Otherwise the job exits 1, and is run again.
    fn is_waited_for(&self) -> bool;
}
