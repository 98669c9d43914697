//! Why an executor stopped.

use std::fmt::Display;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an executor stopped. No message holds a record's data or a password.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The config is wrong, the store failed, a failure escalated, or the engine shut down.
    #[error(transparent)]
    Engine(#[from] remand::Error),

    /// A sink's failure escalated, and its cause is safe to show.
    #[error("{escalation}: {cause}")]
    SinkEscalated {
        /// What the engine said.
        escalation: remand::Escalation,
        /// What the sink said.
        cause: String,
    },

    /// An earlier run's verdict on a file still stands.
    #[error("{0}")]
    Verdict(String),

    /// The input is not what the config or the command says.
    #[error("{0}")]
    Mismatch(String),

    /// An input cannot be read.
    #[error("{0}")]
    Unreadable(String),

    /// The sink failed while it held all of a file so far in one transaction.
    #[error("the sink failed in the middle of a file, and has none of that file; load it again")]
    Undone,

    /// A file or a service failed.
    #[error("{0}")]
    Environment(String),
}

impl Error {
    /// The escalation of a record, if that is what this is.
    pub(crate) fn escalation(&self) -> Option<&remand::Escalation> {
        match self {
            Error::Engine(remand::Error::Escalated(escalation)) => Some(escalation),
            _ => None,
        }
    }

    /// Why the input called `name` cannot be read.
    pub(crate) fn of_input(name: &str, cause: remand_formats::Error) -> Error {
        match cause {
            remand_formats::Error::Mismatch(why) => Error::Mismatch(format!("{name}: {why}")),
            remand_formats::Error::Unreadable(cause) => Error::unreadable(name, cause),
        }
    }

    pub(crate) fn unreadable(name: impl Display, cause: impl Display) -> Error {
        Error::Unreadable(format!("{name}: {cause}"))
    }

    pub(crate) fn environment(what: impl Display, cause: impl Display) -> Error {
        Error::Environment(format!("{what}: {cause}"))
    }
}
