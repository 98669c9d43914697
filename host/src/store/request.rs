//! All that a reader can ask of a writer's database, whether it is in this process or another.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::database::{Database, Removal};
use super::{Change, Digest, IdRange, Pack, Query};
use crate::error::Result;
use crate::{TableStatus, WriterStatus};

/// Each is one short step; those that take a query answer with the ids that are left.
///
/// This and all that it holds cross the socket by name, so change them only by the rules in
/// `socket/protocol.rs`. Every variant has braces, so that it can gain a field.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    Page { query: Query, allowance: u64 },
    Count { query: Query },
    Purge { query: Query },
    Amend { changes: BTreeMap<u128, Change> },
    Status {},
    Reload {},
}

/// It crosses the socket as a [`Request`] does.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Response {
    Page { rows: Pack, rest: IdRange },
    Count { digest: Digest, rest: IdRange },
    Purged { rows: u64, rest: IdRange },
    Amended { rows: u64 },
    Status(WriterStatus),
    Reloaded { is_running: bool },
}

/// The running engine behind a writer.
pub(crate) trait Owner: Send + Sync {
    fn tables(&self) -> Vec<TableStatus>;
    fn reload(&self) -> Result<()>;
}

impl Database {
    pub(super) fn answer(&mut self, request: &Request) -> Result<Response> {
        Ok(match request {
            Request::Page { query, allowance } => {
                let (rows, rest) = self.page(query, *allowance)?;
                Response::Page { rows, rest }
            }
            Request::Count { query } => {
                let (digest, rest) = self.count(query)?;
                Response::Count { digest, rest }
            }
            Request::Purge { query } => {
                let (rows, rest) = self.remove(query, Removal::Purge)?;
                if rest.is_empty() {
                    self.sync()?;
                    self.give_room_back()?;
                }
                Response::Purged { rows, rest }
            }
            Request::Amend { changes } => Response::Amended { rows: self.amend_durably(changes)? },
            Request::Status {} => Response::Status(self.status()?),
            Request::Reload {} => Response::Reloaded { is_running: false },
        })
    }
}
