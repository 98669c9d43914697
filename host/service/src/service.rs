//! The handle that calls are made on. Each of the other modules adds its own calls to it.

use std::sync::OnceLock;

use remand::{Config, ErrorTable};
use serde::Serialize;

use crate::error::{Error, Result};

/// A config, and the error table that it names.
///
/// Its answers go on past a writer that cannot be read, and [`missing`](Self::missing) lists those
/// for as long as it lives. So make one for each command or request, which costs nothing.
#[derive(Debug)]
pub struct Service {
    pub(crate) config: Config,
    errors: OnceLock<ErrorTable>,
}

/// A writer whose rows an answer lacks.
#[derive(Debug, Serialize)]
pub struct Missing {
    /// Its name.
    pub writer: String,
    /// Why it cannot be read.
    pub problem: String,
}

impl Service {
    /// The store is opened by the first call that needs it.
    pub fn new(config: Config) -> Service {
        Service { config, errors: OnceLock::new() }
    }

    /// The writers that the answers so far have gone on without.
    pub fn missing(&self) -> Vec<Missing> {
        let skipped = self.errors.get().into_iter().flat_map(ErrorTable::skipped);
        skipped.map(|(writer, error)| Missing { writer, problem: error.to_string() }).collect()
    }

    /// Fails with [`Error::Incomplete`] if any writer is [`missing`](Self::missing).
    pub fn require_whole(&self) -> Result<()> {
        self.errors.get().map_or(Ok(()), require_whole)
    }

    pub(crate) fn errors(&self) -> Result<&ErrorTable> {
        if let Some(errors) = self.errors.get() {
            return Ok(errors);
        }
        let errors = ErrorTable::open(self.config.resolve(&self.config.store.path))?;
        Ok(self.errors.get_or_init(|| errors.skipping_damage()))
    }
}

pub(crate) fn require_whole(errors: &ErrorTable) -> Result<()> {
    let writers: Vec<_> = errors.skipped().into_iter().map(|(writer, _)| writer).collect();
    if writers.is_empty() { Ok(()) } else { Err(Error::Incomplete(writers)) }
}
