//! The contract of a sink.

use std::collections::HashMap;
use std::fmt::Debug;
use std::path::PathBuf;

use remand::Engine;
use remand_formats::Settings;

use super::batch::Batch;
use super::sink_error::{SinkError, SinkFailure};
use crate::error::Result;
use crate::section::{Section, Upsert};

/// Where rows go. A sink keeps its sources' checkpoints itself, so that they commit with the rows.
///
/// A transaction is one `begin`, any number of `write`s, and one `commit`. Nothing of it is durable
/// before `commit`, and all of it is once that returns.
///
/// A [`SinkError::Failed`] of class `data`, from `write`, blames one of that write's rows, and the
/// transaction goes on without the write. Any other failure is the whole sink's: the loop calls
/// `abort`, asks the policy, and may start again at `begin`. [`SinkError::Broken`] stops the job.
pub(crate) trait Sink {
    /// The checkpoint last committed under `key`. If someone else commits there after this call,
    /// `begin` must fail as [`SinkError::Overtaken`].
    fn saved(&mut self, key: &str) -> Result<Option<Saved>, SinkError>;

    /// Every checkpoint whose key starts with `prefix`, with that key.
    fn saved_under(&mut self, prefix: &str) -> Result<Vec<(String, Saved)>, SinkError>;

    /// Prepares to commit under a key that others have had, and ends a transaction there that hangs.
    fn take_over(&mut self, _key: &str) -> Result<(), SinkError> {
        Ok(())
    }

    /// Sets or removes entries within the transaction, if the sink [is shared](SinkSettings::is_shared).
    /// [`saved_under`](Self::saved_under) gives them as it gives checkpoints.
    fn keep(&mut self, _entries: &[Entry]) -> Result<(), SinkError> {
        Ok(())
    }

    /// The entries with these names.
    fn kept(&mut self, _names: &[String]) -> Result<HashMap<String, String>, SinkError> {
        Ok(HashMap::new())
    }

    /// For an upsert, whether the sink has a row with each of these keys. A key is the canonical
    /// text of each of its columns. It is called between transactions, or within a dry run's.
    fn has_keys(&mut self, keys: &[Vec<String>]) -> Result<Vec<bool>, SinkError> {
        Ok(vec![false; keys.len()])
    }

    /// Starts a transaction that will commit under `key`. After a `commit` that failed, it first
    /// finds out whether that one went through.
    fn begin(&mut self, key: &str) -> Result<Begun, SinkError>;

    /// Encodes and writes the rows of these records, in order, all or none. Rows that failed may come again.
    fn write(&mut self, batch: &Batch, records: &[usize]) -> Result<(), SinkError>;

    /// Within a transaction, failures that a `write` of these records is sure to meet, whatever is
    /// written before them. Each names its row, and they are in order. It writes nothing, and it may
    /// miss any: those are then searched for.
    fn foresee(
        &mut self,
        _batch: &Batch,
        _records: &[usize],
    ) -> Result<Vec<SinkFailure>, SinkError> {
        Ok(Vec::new())
    }

    /// Hears of a write's refusal, and says whether [`foresee`](Self::foresee) would now find more
    /// than it last did.
    fn learns_from(&mut self, _refusal: &SinkFailure) -> bool {
        false
    }

    /// Whether no call ever ends as [`SinkError::Failed`].
    fn never_asks_the_policy(&self) -> bool {
        false
    }

    /// Makes the rows and the checkpoint durable, together. If it fails, either may be the case.
    fn commit(&mut self, key: &str, checkpoint: &str) -> Result<(), SinkError>;

    /// Gives the transaction up, with its locks. It may be called when there is none.
    fn abort(&mut self);
}

/// A name, and its text or else that it is removed.
pub(crate) type Entry = (String, Option<String>);

/// The `sink` of a `[load]` section.
pub(crate) trait SinkSettings: Debug + Send + Sync {
    /// Tells the format which values the sink cannot keep, and says whether it is an upsert. Fails
    /// with a key of the section, and what is wrong with it.
    fn fit(&self, _format: &mut Settings) -> Result<Option<Upsert>, (String, String)> {
        Ok(None)
    }

    /// Whether workers on any machine see the same checkpoints, and it keeps entries.
    fn is_shared(&self) -> bool {
        false
    }

    /// Whether one transaction can hold any number of batches, and be given up.
    fn can_hold_a_file(&self) -> bool {
        false
    }

    /// The SQL that would create it.
    fn create_table(&self, _section: &Section) -> Result<Option<String>> {
        Ok(None)
    }

    /// The file that it writes, which must not be loaded into itself.
    fn file(&self, _section: &Section) -> Option<PathBuf> {
        None
    }

    /// Verifies the sink as far as that changes nothing, and describes it.
    fn check(&self, section: &Section) -> Result<String>;

    /// A server is not reached yet, so that its outage is the policy's to ride out. The engine's
    /// shutdown must end any wait.
    fn open(&self, section: &Section, mode: Mode, engine: &Engine) -> Result<Box<dyn Sink>>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Write,
    /// Nothing lasts, and nothing is created.
    DryRun,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Saved {
    pub(crate) checkpoint: String,
    /// The sink has been emptied or replaced since, so the rows committed with it may be gone.
    pub(crate) is_detached: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Begun {
    Open,
    /// The last commit went through although it seemed to fail, and no transaction was started.
    AlreadyCommitted,
}
