//! Why the command failed, and the exit code for it.

use std::fmt::Display;
use std::io;
use std::process::ExitCode;

use datafusion::common::DataFusionError;
use remand_datafusion::engine_error;
use remand_terminal::tell;
use tokio::signal::unix::{SignalKind, signal};

use crate::sql::SqlError;

pub(crate) type Result<T = ()> = std::result::Result<T, Exit>;

#[derive(Debug)]
pub(crate) enum Exit {
    /// The store, a file or the query failed.
    Failed(String),
    /// Wrong usage, SQL or config.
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
        Err(Exit::Signalled(signal)) => (128 + signal, "interrupted".into()),
    };
    tell(format_args!("error: {message}"));
    ExitCode::from(code)
}

/// Listens from now on for SIGINT and SIGTERM, and gives the number of the first to come.
pub(crate) fn stop_signal() -> Result<impl Future<Output = u8>> {
    let (interrupt, terminate) = (SignalKind::interrupt(), SignalKind::terminate());
    let listen = |kind| signal(kind).map_err(|cause| Exit::failed("signals", cause));
    let (mut interrupts, mut terminations) = (listen(interrupt)?, listen(terminate)?);
    Ok(async move {
        tokio::select! {
            _ = interrupts.recv() => interrupt.as_raw_value() as u8,
            _ = terminations.recv() => terminate.as_raw_value() as u8,
        }
    })
}

impl Exit {
    pub(crate) fn failed(what: impl Display, cause: impl Display) -> Exit {
        Exit::Failed(format!("{what}: {cause}"))
    }

    pub(crate) fn of_standard_output(cause: io::Error) -> Exit {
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
            remand::Error::Escalated(_) => Exit::Escalated(error.to_string()),
            _ => Exit::Failed(error.to_string()),
        }
    }
}

impl From<SqlError> for Exit {
    fn from(error: SqlError) -> Exit {
        match &error {
            SqlError::Failed(cause) => match engine_error(cause) {
                Some(own) => own.clone().into(),
                None => Exit::Failed(error.to_string()),
            },
            SqlError::OutOfMemory(_) | SqlError::TimedOut(_) => Exit::Failed(error.to_string()),
            SqlError::Syntax(_)
            | SqlError::TooLarge
            | SqlError::NotAQuery
            | SqlError::NotOneStatement
            | SqlError::Invalid(_) => Exit::Usage(error.to_string()),
        }
    }
}

impl From<DataFusionError> for Exit {
    fn from(error: DataFusionError) -> Exit {
        SqlError::from(error).into()
    }
}
