//! How a call on a sink fails.

use remand::{Class, Failure};

use crate::error::Error;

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
