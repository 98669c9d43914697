//! Why a whole input cannot be read.

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why a whole input cannot be read. The message goes on from the input's name.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It is not what the settings say.
    #[error("{0}")]
    Mismatch(String),
    /// Reading it failed.
    #[error(transparent)]
    Unreadable(#[from] std::io::Error),
}
