//! The messages of release 0.1.0. postcard knows a field or a variant only by its place, so nothing
//! here may ever change, or name a type from another file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(super) type Reply = Result<Response, Refusal>;

/// That release tells of damage only in words, and these are how it is known.
pub(super) const DAMAGED: &str = "this part of the error table is damaged";

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Page { query: Query, allowance: u64 },
    Count(Query),
    Purge(Query),
    Amend(BTreeMap<u128, Change>),
    Status,
    Reload,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Response {
    /// The frames of a pack of version 1.
    Page(#[serde(with = "serde_bytes")] Vec<u8>, IdRange),
    Count(Digest, IdRange),
    Purged(u64, IdRange),
    Amended(u64),
    Status(WriterStatus),
    Reloaded(bool),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Refusal {
    Config { place: String, problem: String },
    Other(String),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Query {
    pub(super) ids: IdRange,
    pub(super) tables: Vec<String>,
    pub(super) statuses: Vec<Status>,
    pub(super) codes: Vec<String>,
    pub(super) columns: Vec<String>,
    pub(super) sources: Vec<String>,
    pub(super) from_position: Option<u64>,
    pub(super) newest_first: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct IdRange {
    pub(super) first: u128,
    pub(super) last: u128,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Status {
    Open,
    Repaired,
    Resolved,
    Dismissed,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Change {
    Resolve { replayed: bool },
    Dismiss { note: String },
    Correct { payload: Vec<u8> },
    FailAgain { entry: Vec<u8>, dropped: bool },
}

#[derive(Serialize, Deserialize)]
pub(super) struct Digest {
    pub(super) tallies: BTreeMap<Group, Tally>,
    pub(super) bytes: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Group {
    pub(super) table: String,
    pub(super) code: String,
    pub(super) columns: Vec<String>,
    pub(super) status: Status,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Tally {
    pub(super) rows: u64,
    pub(super) ids: IdRange,
}

#[derive(Serialize, Deserialize)]
pub(super) struct WriterStatus {
    pub(super) writer: String,
    pub(super) pid: Option<u32>,
    pub(super) rows: u64,
    pub(super) bytes: u64,
    pub(super) disk_bytes: u64,
    pub(super) evicted: u64,
    pub(super) expired: u64,
    pub(super) unforwarded: Option<u64>,
    pub(super) tables: Vec<TableStatus>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct TableStatus {
    pub(super) table: String,
    pub(super) policy: String,
    pub(super) policy_sha256: String,
    pub(super) shadow: Option<String>,
    pub(super) counts: Counts,
    pub(super) budget_used: Option<f64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Counts {
    pub(super) records: u64,
    pub(super) dropped: u64,
    pub(super) recorded: u64,
    pub(super) retried: u64,
    pub(super) escalated: u64,
    pub(super) repaired: u64,
    pub(super) faults: u64,
    pub(super) shadow_compared: u64,
    pub(super) shadow_disagreed: u64,
}
