//! Why a command failed, and the exit code for it.

use std::fmt::Display;
use std::io;
use std::process::ExitCode;

use crate::text::tell;

/// How a command, or a step of one, went.
pub type Result<T = ()> = std::result::Result<T, Exit>;

/// Why a command ends early, with the message for its user.
#[derive(Debug)]
pub enum Exit {
    /// The store, a file, a service or a query failed.
    Failed(String),
    /// Wrong usage, SQL or config.
    Usage(String),
    /// A failure escalated.
    Escalated(String),
    /// The signal with this number asked us to stop.
    Signalled(u8, &'static str),
    /// Whoever read our output has seen enough.
    PipeClosed,
}

/// Tells the user what went wrong, if anything did.
pub fn report(result: Result) -> ExitCode {
    let (code, message) = match result {
        Ok(()) | Err(Exit::PipeClosed) => return ExitCode::SUCCESS,
        Err(Exit::Failed(message)) => (1, message),
        Err(Exit::Usage(message)) => (2, message),
        Err(Exit::Escalated(message)) => (3, message),
        Err(Exit::Signalled(signal, message)) => (128 + signal, message.into()),
    };
    tell(format_args!("error: {message}"));
    ExitCode::from(code)
}

impl Exit {
    /// `what` is the file, the flag or the step that failed.
    pub fn failed(what: impl Display, cause: impl Display) -> Exit {
        Exit::Failed(format!("{what}: {cause}"))
    }

    /// A write to standard output failed.
    pub fn of_standard_output(cause: io::Error) -> Exit {
        match cause.kind() {
            io::ErrorKind::BrokenPipe => Exit::PipeClosed,
            _ => Exit::failed("standard output", cause),
        }
    }
}

impl From<remand::Error> for Exit {
    fn from(error: remand::Error) -> Exit {
        match error {
            remand::Error::Config { .. } => Exit::Usage(error.to_string()),
            remand::Error::Escalated(cause)
                if cause.kind() == remand::EscalationKind::PolicyFault =>
            {
                let next = "`remand errors show` has the fault's full text; correct the policy, and run this again";
                Exit::Escalated(format!("{cause}; {next}"))
            }
            remand::Error::Escalated(_) => Exit::Escalated(error.to_string()),
            _ => Exit::Failed(error.to_string()),
        }
    }
}
