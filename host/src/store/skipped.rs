//! The writers that a reader has passed over, because they cannot be read.

use std::collections::BTreeMap;
use std::io::ErrorKind;

use parking_lot::Mutex;
use rustix::io::Errno;

use super::Link;
use crate::error::{Error, Result};

#[derive(Default)]
pub(crate) struct Skipped(Mutex<BTreeMap<String, Error>>);

impl Skipped {
    /// Notes the writer behind `link` as missing, or hands back an error that is no reason to.
    pub(crate) fn skip(&self, link: &Link, error: Error) -> Result<()> {
        if !Skipped::may_skip(link, &error) {
            return Err(error);
        }
        let writer = &link.dir().name;
        if self.0.lock().insert(writer.clone(), error.clone()).is_none() {
            tracing::warn!(?writer, %error, "going on without this writer's error rows");
        }
        Ok(())
    }

    /// A failure that may pass, such as a lack of descriptors, is never a reason to leave rows out.
    fn may_skip(link: &Link, error: &Error) -> bool {
        let lasts = match error {
            Error::StoreUnreadable { .. } => true,
            Error::Io { cause, .. } => {
                cause.kind() == ErrorKind::PermissionDenied
                    || Errno::from_io_error(cause) == Some(Errno::IO)
            }
            _ => false,
        };
        lasts && !link.is_local()
    }

    pub(crate) fn list(&self) -> Vec<(String, Error)> {
        self.0.lock().clone().into_iter().collect()
    }
}
