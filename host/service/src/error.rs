//! Why a call failed.

use std::io;
use std::path::{Path, PathBuf};

use remand::{Escalation, Fault, Fingerprint, RowId};

/// The result of a call.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed. Where the way out depends on the way in, such as a flag to give, the caller
/// adds it to the message.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The config is wrong, the store failed, a failure escalated, or the job was asked to stop.
    #[error(transparent)]
    Engine(#[from] remand::Error),

    /// A sink's failure escalated.
    #[error("{escalation}: {cause}")]
    SinkEscalated {
        /// What the engine said.
        escalation: Box<Escalation>,
        /// What the sink said, which is safe to show.
        cause: String,
    },

    /// A file is judged to be bad as a whole, by this run or an earlier one.
    #[error("{0}")]
    Verdict(String),

    /// A job's input is not what the config or the request says.
    #[error("{0}")]
    Mismatch(String),

    /// A job's source or sink failed.
    #[error("{0}")]
    Environment(String),

    /// The job's [`Supervisor`](crate::Supervisor) could not do its part.
    #[error(transparent)]
    Supervisor(Box<dyn std::error::Error + Send + Sync>),

    /// A file that the request names cannot be read or written.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// The system's error.
        cause: io::Error,
    },

    /// An export's destination failed.
    #[error("the export cannot be written: {0}")]
    Output(io::Error),

    /// [`init`](crate::init) only ever adds a table.
    #[error("{} exists, and is left as it is", .0.display())]
    ConfigExists(PathBuf),

    /// [`new_policy`](crate::new_policy) overwrites nothing.
    #[error("{} is not empty; name a new directory", .0.display())]
    NotEmpty(PathBuf),

    /// This text was given as a row's id.
    #[error("`{0}` is not a row's id, or the start of one; `remand errors list` shows the ids")]
    NotAnId(String),

    /// Every writer was read, and none has a row whose id starts with this.
    #[error("no row's id starts with `{0}`")]
    NoSuchRow(String),

    /// No row has this fingerprint.
    #[error(
        "no row has the cause {0}; its rows may have been purged, or have failed in another way since"
    )]
    NoSuchCause(Fingerprint),

    /// The start of an id fits more than one row.
    #[error("`{prefix}` starts several ids, such as {} and {}; give more of it", ids[0], ids[1])]
    AmbiguousId {
        /// What was given.
        prefix: String,
        /// The first two that it fits.
        ids: [RowId; 2],
    },

    /// An answer lacks the rows of these writers. The log has said why.
    #[error("incomplete: this leaves out the rows of {}, which cannot be read", writers(.0))]
    Incomplete(Vec<String>),

    /// Some of a writer's rows have not reached the target of `store.forward`.
    #[error("{writer}: {cause}")]
    NotForwarded {
        /// The writer's name.
        writer: String,
        /// What went wrong.
        cause: remand::Error,
    },

    /// A line of a cases file is no case.
    #[error("{}:{line}: {problem}", path.display())]
    BadCase {
        /// The file.
        path: PathBuf,
        /// The line, counted from 1.
        line: usize,
        /// What is wrong there.
        problem: String,
    },

    /// The host could not run a policy, so its trial says nothing of it.
    #[error(transparent)]
    Inconclusive(Fault),
}

impl Error {
    /// Whether a job ended because a policy, a budget or its supervisor said so. Any other error
    /// is something that went wrong.
    pub(crate) fn is_deliberate(&self) -> bool {
        use remand::Error::{Escalated, Shutdown};
        matches!(
            self,
            Error::Engine(Escalated(_) | Shutdown)
                | Error::SinkEscalated { .. }
                | Error::Verdict(_)
        )
    }

    pub(crate) fn file(path: &Path, cause: io::Error) -> Error {
        Error::File { path: path.to_owned(), cause }
    }
}

/// Flattened, so that the engine's errors look the same whichever way they came.
impl From<remand_executors::Error> for Error {
    fn from(error: remand_executors::Error) -> Error {
        use remand_executors::Error as Executor;
        match error {
            Executor::Engine(error) => Error::Engine(error),
            Executor::SinkEscalated { escalation, cause } => {
                Error::SinkEscalated { escalation: escalation.into(), cause }
            }
            Executor::Verdict(message) => Error::Verdict(message),
            Executor::Mismatch(message) => Error::Mismatch(message),
            undone @ Executor::Undone => Error::Environment(undone.to_string()),
            Executor::Environment(message) | Executor::Unreadable(message) => {
                Error::Environment(message)
            }
        }
    }
}

fn writers(names: &[String]) -> String {
    format!("{} `{}`", if names.len() == 1 { "writer" } else { "writers" }, names.join("`, `"))
}
