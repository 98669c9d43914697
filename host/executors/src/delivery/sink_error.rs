//! How a call on a sink fails.

use remand::{Class, Failure};

use crate::error::Error;
use crate::section::Section;

#[derive(Debug)]
pub(crate) enum SinkError {
    /// For the policy.
    Failed(Box<SinkFailure>),
    /// Past any policy's help.
    Broken(Error),
    /// Someone else has committed under the key. Unless its source expects that, it is the error within.
    Overtaken(Box<SinkError>),
}

impl SinkError {
    /// For a caller who does not expect to be overtaken.
    pub(crate) fn into_failure(self) -> Result<SinkFailure, Error> {
        match self {
            SinkError::Failed(failed) => Ok(*failed),
            SinkError::Broken(error) => Err(error),
            SinkError::Overtaken(otherwise) => otherwise.into_failure(),
        }
    }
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
    /// What failed, which may also be something that the sink's records need.
    pub(crate) stage: &'static str,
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
            stage: "sink",
            is_safe_to_show: true,
            attributes: Vec::new(),
            columns: Vec::new(),
            row: None,
        }
    }

    /// Adds what may quote a record to the message, which is then not safe to show.
    pub(crate) fn add_detail(&mut self, detail: Option<&str>) {
        self.is_safe_to_show = false;
        self.message.extend(detail.into_iter().flat_map(|detail| [": ", detail]));
    }

    pub(crate) fn attribute(&self, wanted: &str) -> Option<&str> {
        self.attributes.iter().find(|(key, _)| *key == wanted).map(|(_, value)| &**value)
    }

    /// What `check` says of it, for the setting `key`.
    pub(crate) fn of_check(self, section: &Section, key: &str) -> Error {
        match self.class {
            Class::Transient => Error::environment(section.key(key), self.message),
            _ => section.error(key, self.message),
        }
    }

    pub(crate) fn failure(&self) -> Failure<'_> {
        let failure = Failure::new(self.class, self.code, &self.message).stage(self.stage);
        self.attributes.iter().fold(failure, |failure, (key, value)| failure.attribute(*key, value))
    }
}
