//! Where rows go. A sink keeps its sources' checkpoints itself, so that they commit with the rows.

use remand::{Class, Failure};

use crate::error::Error;

pub(crate) trait Sink {
    /// The checkpoint last committed under `key`.
    fn saved(&mut self, key: &str) -> Result<Option<Saved>, SinkError>;

    /// Every checkpoint whose key starts with `prefix`, with that key.
    fn saved_under(&mut self, prefix: &str) -> Result<Vec<(String, Saved)>, SinkError>;

    /// For an upsert, whether the sink has a row with each of these keys. A key is the canonical
    /// text of each of its columns. It is called between transactions, or within a dry run's.
    fn has_keys(&mut self, keys: &[Vec<String>]) -> Result<Vec<bool>, SinkError> {
        Ok(vec![false; keys.len()])
    }

    /// Starts a transaction that will commit under `key`.
    fn begin(&mut self, key: &str) -> Result<Begun, SinkError>;

    /// Writes `count` encoded rows, all or none. After a `data` failure the transaction goes on.
    fn write(&mut self, rows: &[u8], count: usize) -> Result<(), SinkError>;

    /// Makes the rows and the checkpoint durable, together.
    fn commit(&mut self, key: &str, checkpoint: &str) -> Result<(), SinkError>;

    /// Gives the transaction up.
    fn abort(&mut self) {}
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

#[derive(Debug)]
pub(crate) enum SinkError {
    /// For the policy.
    Failed(Box<SinkFailure>),
    /// Past any policy's help.
    Broken(Error),
}

impl From<Error> for SinkError {
    fn from(error: Error) -> SinkError {
        SinkError::Broken(error)
    }
}

impl From<SinkFailure> for SinkError {
    fn from(failure: SinkFailure) -> SinkError {
        SinkError::Failed(Box::new(failure))
    }
}

#[derive(Debug)]
pub(crate) struct SinkFailure {
    pub(crate) class: Class,
    pub(crate) code: &'static str,
    pub(crate) message: String,
    /// Whether the message is sure to quote no record.
    pub(crate) is_safe_to_show: bool,
    pub(crate) attributes: Vec<(&'static str, String)>,
    pub(crate) columns: Vec<String>,
    /// Which of the write's rows is to blame, if the sink says.
    pub(crate) row: Option<usize>,
}

impl SinkFailure {
    /// A failure in our own words.
    pub(crate) fn new(class: Class, code: &'static str, message: impl Into<String>) -> SinkFailure {
        let message = message.into();
        SinkFailure {
            class,
            code,
            message,
            is_safe_to_show: true,
            attributes: Vec::new(),
            columns: Vec::new(),
            row: None,
        }
    }

    pub(crate) fn failure(&self) -> Failure<'_> {
        let failure = Failure::new(self.class, self.code, &self.message).stage("sink");
        self.attributes.iter().fold(failure, |failure, (key, value)| failure.attribute(*key, value))
    }
}
