//! The exit for each of the service's errors, and the way out on the command line.

use remand_service::Error;
use remand_terminal::command::Exit;

pub(crate) fn exit(error: Error) -> Exit {
    match error {
        Error::Engine(error) => error.into(),
        Error::Output(cause) => Exit::of_standard_output(cause),
        Error::SinkEscalated { .. } | Error::Verdict(_) => Exit::Escalated(error.to_string()),
        Error::ConfigExists(_) => {
            Exit::Usage(format!("{error}; to add a table, give a sample of it with --from"))
        }
        Error::NoSuchRow(_) => Exit::Usage(format!(
            "{error}; `remand errors list` shows them, or with --cause those of a fingerprint"
        )),
        Error::NoSuchCause(_) => {
            Exit::Usage(format!("{error}; `remand errors causes` lists today's"))
        }
        Error::Mismatch(_)
        | Error::NotEmpty(_)
        | Error::NotAnId(_)
        | Error::AmbiguousId { .. }
        | Error::BadCase { .. } => Exit::Usage(error.to_string()),
        Error::Environment(_)
        | Error::Supervisor(_)
        | Error::File { .. }
        | Error::Incomplete(_)
        | Error::NotForwarded { .. }
        | Error::Inconclusive(_) => Exit::Failed(error.to_string()),
    }
}
