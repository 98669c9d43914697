//! All that a reader can ask of a writer's database, whether it is in this process or another.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::database::{Database, Removal};
use super::outline::Outline;
use super::{Amended, Change, Digest, IdRange, Pack, Query};
use crate::error::Result;
use crate::{TableStatus, WriterStatus};

/// Each is one short step; those that take a query answer with the ids that are left.
///
/// This and all that it holds cross the socket by name, so change them only by the rules in
/// `socket/protocol.rs`. Every variant has braces, so that it can gain a field.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    Page {
        query: Query,
        allowance: u64,
    },
    Count {
        query: Query,
    },
    Purge {
        query: Query,
    },
    Amend {
        changes: BTreeMap<u128, Change>,
        /// Rows of other tables stay as they are.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        table: Option<String>,
    },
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
    Amended(Amended),
    Status(WriterStatus),
    Reloaded { is_running: bool },
}

impl Request {
    /// The answer, unless it takes the database itself.
    pub(super) fn answer_from(&self, outline: &Outline) -> Option<Response> {
        let (rest, ids) = (IdRange::EMPTY, outline.digest.ids());
        Some(match self {
            Request::Page { query, .. } => Response::Page { rows: outline.page(query)?, rest },
            // The first count by cause adds what release 0.1.0 left out of the index.
            Request::Count { query } if query.by_cause && outline.digest.causes.is_none() => {
                return None;
            }
            Request::Count { query } => Response::Count { digest: outline.count(query)?, rest },
            Request::Status {} => Response::Status(outline.status.clone()),
            Request::Amend { changes, .. } if !changes.keys().any(|id| ids.contains(*id)) => {
                Response::Amended(Amended::default())
            }
            Request::Amend { .. } | Request::Purge { .. } | Request::Reload {} => return None,
        })
    }
}

/// The running engine behind a writer.
pub(crate) trait Owner: Send + Sync {
    fn tables(&self) -> Vec<TableStatus>;
    fn reload(&self) -> Result<()>;
}

/// A way to a database that may let others in between the steps of a long request.
pub(super) trait Access {
    fn step<T>(&mut self, work: impl FnOnce(&mut Database) -> Result<T>) -> Result<T>;

    fn answer(&mut self, request: &Request) -> Result<Response> {
        Ok(match request {
            Request::Page { query, allowance } => {
                let (rows, rest) = self.step(|database| database.page(query, *allowance))?;
                Response::Page { rows, rest }
            }
            Request::Count { query } => {
                // All of them, as only then is it known that they are done.
                let mut left = if query.by_cause { IdRange::default() } else { IdRange::EMPTY };
                while !left.is_empty() {
                    left = self.step(|database| database.index_causes(left))?;
                }
                let (digest, rest) = self.step(|database| database.count(query))?;
                Response::Count { digest, rest }
            }
            Request::Purge { query } => {
                let (rows, rest) = self.step(|database| database.remove(query, Removal::Purge))?;
                if rest.is_empty() {
                    self.step(Database::sync)?;
                    self.compact_if_worthwhile()?;
                    self.step(Database::give_room_back)?;
                }
                Response::Purged { rows, rest }
            }
            Request::Amend { changes, table } => {
                Response::Amended(self.amend(changes, table.as_deref())?)
            }
            Request::Status {} => Response::Status(self.step(|database| database.status())?),
            Request::Reload {} => Response::Reloaded { is_running: false },
        })
    }

    /// Applies the changes whose rows are here and can take them, durably.
    fn amend(&mut self, changes: &BTreeMap<u128, Change>, table: Option<&str>) -> Result<Amended> {
        let (mut total, mut left) = (Amended::default(), IdRange::default());
        while !left.is_empty() {
            left = self.step(|database| database.amend(changes, table, left, &mut total))?;
        }
        self.step(Database::sync)?;
        self.step(Database::begin_compaction_if_worthwhile).map(|()| total)
    }

    /// Removes rows that were never committed, durably, and returns how many.
    fn rewind(&mut self, mut query: Query) -> Result<u64> {
        let mut total = 0;
        while !query.ids.is_empty() {
            let (removed, rest) = self.step(|database| database.remove(&query, Removal::Rewind))?;
            (total, query.ids) = (total + removed, rest);
        }
        self.step(Database::sync).map(|()| total)
    }

    /// Returns once the old file's room is free.
    fn compact_if_worthwhile(&mut self) -> Result<()> {
        self.step(Database::begin_compaction_if_worthwhile)?;
        while self.step(Database::compact_some)? {}
        self.step(|database| Ok(database.take_disposals())).map(drop)
    }
}

impl Access for Database {
    fn step<T>(&mut self, work: impl FnOnce(&mut Database) -> Result<T>) -> Result<T> {
        work(self)
    }
}
