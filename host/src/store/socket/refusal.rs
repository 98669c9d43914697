//! An [`Error`] on its way to another process.

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::store::directory::WriterDir;
use crate::store::lock;
use crate::store::request::Response;

pub(super) type Reply = Result<Response, Refusal>;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Refusal {
    pub(super) kind: RefusalKind,
    /// The file or key at fault; empty if `problem` says it all.
    pub(super) place: String,
    pub(super) problem: String,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum RefusalKind {
    Config,
    Damage,
    UnknownRequest,
    #[serde(other)]
    Other,
}

impl Refusal {
    pub(super) fn new(kind: RefusalKind, problem: String) -> Refusal {
        Refusal { kind, place: String::new(), problem }
    }

    /// What the reader makes of this refusal by the owner of `dir`.
    pub(super) fn into_error(self, dir: &WriterDir) -> Error {
        let Refusal { kind, place, problem } = self;
        match kind {
            RefusalKind::Config => Error::Config { place, problem },
            RefusalKind::Damage => Error::StoreUnreadable { path: dir.path.clone(), problem },
            RefusalKind::UnknownRequest => lock::busy(
                dir,
                format!(
                    "is held by an older release of Remand, which cannot do this ({problem}); \
                     upgrade that process, or wait for it to end"
                ),
            ),
            RefusalKind::Other => lock::busy(dir, format!("reports: {problem}")),
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Refusal {
        match error {
            Error::Config { place, problem } => {
                Refusal { kind: RefusalKind::Config, place, problem }
            }
            Error::StoreUnreadable { path, problem } => {
                Refusal { kind: RefusalKind::Damage, place: path.display().to_string(), problem }
            }
            other => Refusal::new(RefusalKind::Other, other.to_string()),
        }
    }
}
