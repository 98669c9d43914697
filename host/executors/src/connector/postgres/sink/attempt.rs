//! What each call on the server gives.

use remand::Class;

use crate::connector::postgres::connection;
use crate::delivery::{SinkError, SinkFailure};

pub(super) type Attempt<T> = Result<T, SinkError>;

impl From<tokio_postgres::Error> for SinkError {
    fn from(error: tokio_postgres::Error) -> SinkError {
        connection::failure(&error).into()
    }
}

/// A wrong set-up, in our own words.
pub(super) fn fatal(code: &'static str, message: impl Into<String>) -> SinkError {
    SinkFailure::new(Class::Fatal, code, message).into()
}
