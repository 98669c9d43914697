//! A place among one writer's rows.

use serde::{Deserialize, Serialize};

use crate::row::RowId;

/// How far one writer's rows went at some [`Engine::sync`](crate::Engine::sync) or
/// [`Engine::mark`](crate::Engine::mark). Once it is durable, keep it in your checkpoint, and give
/// it to [`Table::rewind`](crate::Table::rewind) under the same writer when you resume from there.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Mark(RowId);

impl Mark {
    /// Whether one of this writer's rows was recorded before the mark.
    pub fn covers(self, row: RowId) -> bool {
        row <= self.0
    }

    pub(crate) fn at(last_id: u128) -> Mark {
        Mark(RowId::from_key(last_id))
    }

    pub(crate) fn last_id(self) -> u128 {
        self.0.key()
    }
}
