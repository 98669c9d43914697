//! All that a reader can ask of a writer's database, whether it is in this process or another.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::database::{Database, Removal};
use super::{Change, Digest, IdRange, Pack, Query};
use crate::error::Result;
use crate::{TableStatus, WriterStatus};

/// Each is one short step; those that take a query answer with the ids that are left.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    Page { query: Query, allowance: u64 },
    Count(Query),
    Purge(Query),
    Amend(BTreeMap<u128, Change>),
    Status,
    Reload,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Response {
    Page(Pack, IdRange),
    Count(Digest, IdRange),
    Purged(u64, IdRange),
    Amended(u64),
    Status(WriterStatus),
    /// False where no process runs.
    Reloaded(bool),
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
                Response::Page(rows, rest)
            }
            Request::Count(query) => {
                let (counts, rest) = self.count(query)?;
                Response::Count(counts, rest)
            }
            Request::Purge(query) => {
                let (removed, rest) = self.remove(query, Removal::Purge)?;
                if rest.is_empty() {
                    self.sync()?;
                    self.give_room_back()?;
                }
                Response::Purged(removed, rest)
            }
            Request::Amend(changes) => Response::Amended(self.amend_durably(changes)?),
            Request::Status => Response::Status(self.status()?),
            Request::Reload => Response::Reloaded(false),
        })
    }
}
