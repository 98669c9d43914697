//! The library's one error type.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::{Escalation, RowId, Size};

pub(crate) type Result<T> = std::result::Result<T, Error>;

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a call failed. Each message is complete, with its cause and the way out.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The config, or a policy that it names, is wrong.
    #[error("{place}: {problem}")]
    #[non_exhaustive]
    Config {
        /// The file and key.
        place: String,
        /// What is wrong there.
        problem: String,
    },

    /// The writer's rows have reached `store.max_size`. There is room again as soon as some are
    /// purged.
    #[error(
        "the error table is full: writer `{writer}` has reached store.max_size ({max_size}); \
         run `remand errors purge`, raise max_size, or set when_full = \"evict\" (which still \
         keeps rows that are not yet forwarded)"
    )]
    #[non_exhaustive]
    StoreFull {
        /// The writer's name.
        writer: String,
        /// The limit.
        max_size: Size,
    },

    /// A table has as many waiting rows as it may. The record is not settled, so do not commit it.
    #[error(
        "table `{table}` has as many waiting rows as retry.max_waiting allows ({max_waiting}); \
         mend what they wait for, dismiss some, or raise the limit"
    )]
    #[non_exhaustive]
    TooManyWaiting {
        /// The table's name.
        table: String,
        /// The limit.
        max_waiting: u64,
    },

    /// The disk under the error table is full.
    #[error("the disk under {} is full; free some space or run `remand errors purge`", path.display())]
    #[non_exhaustive]
    DiskFull {
        /// Where the write failed.
        path: PathBuf,
    },

    /// Another process has this writer, or its part of the error table is out of reach.
    #[error("writer `{writer}` of the error table {problem}")]
    #[non_exhaustive]
    StoreBusy {
        /// The writer's name.
        writer: String,
        /// Who holds it, and what to do.
        problem: String,
    },

    /// The store is damaged, from a newer release, or no store at all.
    #[error("{}: {problem}", path.display())]
    #[non_exhaustive]
    StoreUnreadable {
        /// The directory.
        path: PathBuf,
        /// What was found there.
        problem: String,
    },

    /// A file of the store could not be read or written, or the host ran out of memory or threads.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file.
        path: PathBuf,
        /// The system's error.
        cause: Arc<io::Error>,
    },

    /// [`Forwarder::finish`](crate::Forwarder::finish) left rows unsent.
    #[error(
        "some error rows are not forwarded yet ({cause}); they stay in the store, and the next run sends them"
    )]
    #[non_exhaustive]
    NotForwarded {
        /// The target's error, or what else went wrong.
        cause: String,
    },

    /// The call needs the store, and the engine was opened without one.
    #[error(
        "this engine has no store; take its rows with `Operator::handle_into`, or open it with \
         `Engine::open`"
    )]
    NoStore,

    /// The embedder's own storage refused a row. The record is not settled, so do not commit it.
    #[error("the error row was not kept: {cause}")]
    #[non_exhaustive]
    NotKept {
        /// The embedder's error.
        cause: Arc<dyn std::error::Error + Send + Sync>,
    },

    /// Something that the embedder has saved is damaged, is from a newer release, or belongs to
    /// another table, writer or store.
    #[error("{problem}")]
    #[non_exhaustive]
    Mismatch {
        /// What does not fit, and what to do.
        problem: String,
    },

    /// A failure escalated, and the job should stop.
    #[error(transparent)]
    Escalated(#[from] Escalation),

    /// [`Engine::shutdown`](crate::Engine::shutdown) interrupted a backoff. The record is not
    /// settled, so do not commit it.
    #[error("shutting down; the record was not settled")]
    Shutdown,
}

impl Error {
    pub(crate) fn damaged(path: &Path, what: impl std::fmt::Display) -> Error {
        let problem = format!(
            "this part of the error table is damaged ({what}); restore it from a backup, or move \
             it out of the store to go on without its rows"
        );
        Error::StoreUnreadable { path: path.to_owned(), problem }
    }

    pub(crate) fn mismatch(problem: impl Into<String>) -> Error {
        Error::Mismatch { problem: problem.into() }
    }

    pub(crate) fn other_table(row: RowId, its_table: &str, replayed: &str) -> Error {
        Error::mismatch(format!(
            "row {row} is of table {its_table:?}, and this is a replay of {replayed:?}; choose the \
             rows with `Filter::table`"
        ))
    }

    /// Damage that was found in a copy is that of the `original`.
    pub(crate) fn found_in_copy_of(self, original: &Path) -> Error {
        match self {
            Error::StoreUnreadable { problem, .. } => {
                Error::StoreUnreadable { path: original.to_owned(), problem }
            }
            other => other,
        }
    }

    pub(crate) fn read_only(path: &Path) -> Error {
        let problem = "it is read-only here, so its rows can be read but not added or changed; \
                       get write access, or copy the store and set store.path to the copy";
        let cause = io::Error::new(io::ErrorKind::ReadOnlyFilesystem, problem);
        Error::Io { path: path.to_owned(), cause: Arc::new(cause) }
    }

    pub(crate) fn io(path: &Path, cause: io::Error) -> Error {
        let path = path.to_owned();
        match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Error::DiskFull { path },
            io::ErrorKind::ReadOnlyFilesystem => Error::read_only(&path),
            _ => Error::Io { path, cause: Arc::new(cause) },
        }
    }
}

/// Gives an I/O error the path that it lacks.
pub(crate) trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::io(path, cause))
    }
}
