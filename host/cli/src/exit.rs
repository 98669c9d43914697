//! Why the command failed, and the exit code for it.

use std::fmt::Display;
use std::io;
use std::process::ExitCode;

use remand_terminal::tell;

pub(crate) type Result<T = ()> = std::result::Result<T, Exit>;

#[derive(Debug)]
pub(crate) enum Exit {
    /// The store, a file or a service failed.
    Failed(String),
    /// Wrong usage or config.
    Usage(String),
    Escalated(String),
    Signalled(u8),
    /// Whoever read our output has seen enough.
    PipeClosed,
}

pub(crate) fn report(result: Result) -> ExitCode {
    let (code, message) = match result {
        Ok(()) | Err(Exit::PipeClosed) => return ExitCode::SUCCESS,
        Err(Exit::Failed(message)) => (1, message),
        Err(Exit::Usage(message)) => (2, message),
        Err(Exit::Escalated(message)) => (3, message),
        Err(Exit::Signalled(signal)) => (
            128 + signal,
            "interrupted; unless it reads a pipe, the same command goes on from here".into(),
        ),
    };
    tell(format_args!("error: {message}"));
    ExitCode::from(code)
}

impl Exit {
    pub(crate) fn failed(what: impl Display, cause: impl Display) -> Exit {
        Exit::Failed(format!("{what}: {cause}"))
    }
}

impl From<remand::Error> for Exit {
    fn from(error: remand::Error) -> Exit {
        match error {
            remand::Error::Config { .. } => Exit::Usage(error.to_string()),
            remand::Error::Escalated(_) => Exit::Escalated(error.to_string()),
            _ => Exit::Failed(error.to_string()),
        }
    }
}

impl From<remand_executors::Error> for Exit {
    fn from(error: remand_executors::Error) -> Exit {
        use remand_executors::Error;
        match error {
            Error::Engine(error) => error.into(),
            Error::SinkEscalated { .. } | Error::Verdict(_) => Exit::Escalated(error.to_string()),
            Error::Mismatch(message) => Exit::Usage(message),
            Error::Environment(message) => Exit::Failed(message),
        }
    }
}

/// An I/O error that was given no other context is one of standard output.
impl From<io::Error> for Exit {
    fn from(cause: io::Error) -> Exit {
        match cause.kind() {
            io::ErrorKind::BrokenPipe => Exit::PipeClosed,
            _ => Exit::failed("standard output", cause),
        }
    }
}
