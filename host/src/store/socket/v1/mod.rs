//! Protocol 1, that of release 0.1.0: the live types to and from its [`frozen`] ones.
//!
//! Each type is taken apart in full, so that a new field or variant does not compile until this
//! says what becomes of it. Leave out what only informs, and refuse a request that would mean
//! something else without it.

mod frozen;

use std::collections::BTreeMap;

use super::refusal::{Refusal, RefusalKind, Reply};
use crate::row::Status;
use crate::status::{Counts, TableStatus, WriterStatus};
use crate::store::change::Change;
use crate::store::database::Amended;
use crate::store::digest::{Digest, Group, Tally};
use crate::store::entry::{Undecodable, decode, encode};
use crate::store::id::IdRange;
use crate::store::pack::Pack;
use crate::store::query::Query;
use crate::store::request::{Request, Response};

/// What a request holds that the release does not know.
type Unknown = &'static str;

pub(super) fn encode_request(request: &Request) -> Result<Vec<u8>, Unknown> {
    Ok(encode(&match request {
        Request::Page { query, allowance } => {
            frozen::Request::Page { query: freeze_query(query.clone())?, allowance: *allowance }
        }
        Request::Count { query } => frozen::Request::Count(freeze_query(query.clone())?),
        Request::Purge { query } => frozen::Request::Purge(freeze_query(query.clone())?),
        // The table is only a check on the caller.
        Request::Amend { changes, table: _ } => {
            let changes = changes.iter().map(|(id, change)| Ok((*id, freeze(change.clone())?)));
            frozen::Request::Amend(changes.collect::<Result<_, Unknown>>()?)
        }
        Request::Status {} => frozen::Request::Status,
        Request::Reload {} => frozen::Request::Reload,
    }))
}

pub(super) fn decode_request(body: &[u8]) -> Result<Request, Undecodable> {
    Ok(match decode(body)? {
        frozen::Request::Page { query, allowance } => {
            Request::Page { query: thaw_query(query), allowance }
        }
        frozen::Request::Count(query) => Request::Count { query: thaw_query(query) },
        frozen::Request::Purge(query) => Request::Purge { query: thaw_query(query) },
        frozen::Request::Amend(changes) => Request::Amend {
            changes: changes.into_iter().map(|(id, change)| (id, thaw(change))).collect(),
            table: None,
        },
        frozen::Request::Status => Request::Status {},
        frozen::Request::Reload => Request::Reload {},
    })
}

pub(super) fn encode_reply(reply: Reply) -> Vec<u8> {
    let response = |response| match response {
        Response::Page { rows, rest } => frozen::Response::Page(rows.into_frames(), rest.convert()),
        Response::Count { digest, rest } => {
            frozen::Response::Count(digest.convert(), rest.convert())
        }
        Response::Purged { rows, rest } => frozen::Response::Purged(rows, rest.convert()),
        Response::Amended(Amended { rows, stranger: _ }) => frozen::Response::Amended(rows),
        Response::Status(status) => frozen::Response::Status(status.convert()),
        Response::Reloaded { is_running } => frozen::Response::Reloaded(is_running),
    };
    let refusal = |Refusal { kind, place, problem }| match kind {
        RefusalKind::Config => frozen::Refusal::Config { place, problem },
        RefusalKind::Damage => frozen::Refusal::Other(format!("{place}: {problem}")),
        RefusalKind::UnknownRequest | RefusalKind::Other => frozen::Refusal::Other(problem),
    };
    encode(&reply.map(response).map_err(refusal))
}

pub(super) fn decode_reply(body: &[u8]) -> Result<Reply, Undecodable> {
    let response = |response| match response {
        frozen::Response::Page(frames, rest) => {
            Response::Page { rows: Pack::from_frames(frames), rest: rest.convert() }
        }
        frozen::Response::Count(digest, rest) => {
            Response::Count { digest: digest.convert(), rest: rest.convert() }
        }
        frozen::Response::Purged(rows, rest) => Response::Purged { rows, rest: rest.convert() },
        frozen::Response::Amended(rows) => Response::Amended(Amended { rows, stranger: None }),
        frozen::Response::Status(status) => Response::Status(status.convert()),
        frozen::Response::Reloaded(is_running) => Response::Reloaded { is_running },
    };
    let refusal = |refusal| match refusal {
        frozen::Refusal::Config { place, problem } => {
            Refusal { kind: RefusalKind::Config, place, problem }
        }
        frozen::Refusal::Other(mut message) => match message.find(frozen::DAMAGED) {
            Some(start) => Refusal::new(RefusalKind::Damage, message.split_off(start)),
            None => Refusal::new(RefusalKind::Other, message),
        },
    };
    Ok(decode::<frozen::Reply>(body)?.map(response).map_err(refusal))
}

fn freeze_query(query: Query) -> Result<frozen::Query, Unknown> {
    let Query {
        ids,
        tables,
        statuses,
        codes,
        columns,
        sources,
        operators,
        from_position,
        newest_first,
        fingerprints,
        texts,
        by_cause,
        spares_waiting: _,
        partition: _,
        only: _,
    } = query;
    if !operators.is_empty() {
        return Err("it cannot choose rows by operator");
    } else if !texts.is_empty() {
        return Err("it cannot search");
    } else if by_cause || !fingerprints.is_empty() {
        return Err("it does not know causes");
    }
    // Such an owner has no waiting row.
    let ids = if statuses.contains(&Status::Waiting) { IdRange::EMPTY } else { ids };
    let (ids, statuses) = (ids.convert(), statuses.convert());
    Ok(frozen::Query {
        ids,
        tables,
        statuses,
        codes,
        columns,
        sources,
        from_position,
        newest_first,
    })
}

fn thaw_query(query: frozen::Query) -> Query {
    let frozen::Query {
        ids,
        tables,
        statuses,
        codes,
        columns,
        sources,
        from_position,
        newest_first,
    } = query;
    let (ids, statuses) = (ids.convert(), statuses.convert());
    Query {
        ids,
        tables,
        statuses,
        codes,
        columns,
        sources,
        from_position,
        newest_first,
        ..Query::default()
    }
}

fn freeze(change: Change) -> Result<frozen::Change, Unknown> {
    Ok(match change {
        Change::Resolve { replayed, repair: _ } => frozen::Change::Resolve { replayed },
        Change::Dismiss { note } => frozen::Change::Dismiss { note },
        Change::Correct { payload } => frozen::Change::Correct { payload },
        Change::FailAgain { entry, dropped } => frozen::Change::FailAgain { entry, dropped },
        Change::Park { .. } | Change::Return(_) | Change::GiveUp {} | Change::Hasten {} => {
            return Err("it has no waiting rows");
        }
        Change::Reopen {} => return Err("it cannot take a dismissal back"),
        Change::Repair => return Err("it cannot mark a row as repaired"),
    })
}

fn thaw(change: frozen::Change) -> Change {
    match change {
        frozen::Change::Resolve { replayed } => Change::Resolve { replayed, repair: None },
        frozen::Change::Dismiss { note } => Change::Dismiss { note },
        frozen::Change::Correct { payload } => Change::Correct { payload },
        frozen::Change::FailAgain { entry, dropped } => Change::FailAgain { entry, dropped },
    }
}

/// From a live type to its frozen one, or back. Unlike `From`, it reaches into collections.
trait Convert<T> {
    fn convert(self) -> T;
}

impl<A: Convert<B>, B> Convert<Vec<B>> for Vec<A> {
    fn convert(self) -> Vec<B> {
        self.into_iter().map(A::convert).collect()
    }
}

impl<K: Convert<L>, V: Convert<W>, L: Ord, W> Convert<BTreeMap<L, W>> for BTreeMap<K, V> {
    fn convert(self) -> BTreeMap<L, W> {
        self.into_iter().map(|(key, value)| (key.convert(), value.convert())).collect()
    }
}

/// Converts a type that has not changed since the release, both ways. A struct's fields after the
/// semicolon are converted in turn.
macro_rules! unchanged {
    ($kind:ident $name:ident $parts:tt) => {
        unchanged!($kind $name => frozen::$name, $parts);
        unchanged!($kind frozen::$name => $name, $parts);
    };
    (struct $from:ty => $to:ty, { $($plain:ident),+ $(; $($nested:ident),+)? }) => {
        impl Convert<$to> for $from {
            fn convert(self) -> $to {
                type To = $to;
                let Self { $($plain,)+ $($($nested,)+)? } = self;
                To { $($plain,)+ $($($nested: $nested.convert(),)+)? }
            }
        }
    };
}

impl Convert<Status> for frozen::Status {
    fn convert(self) -> Status {
        match self {
            frozen::Status::Open => Status::Open,
            frozen::Status::Repaired => Status::Repaired,
            frozen::Status::Resolved => Status::Resolved,
            frozen::Status::Dismissed => Status::Dismissed,
        }
    }
}

/// The release refuses a store that has waiting rows, so it asks about them only if it was reading
/// already when the first one came.
impl Convert<frozen::Status> for Status {
    fn convert(self) -> frozen::Status {
        match self {
            Status::Open | Status::Waiting => frozen::Status::Open,
            Status::Repaired => frozen::Status::Repaired,
            Status::Resolved => frozen::Status::Resolved,
            Status::Dismissed => frozen::Status::Dismissed,
        }
    }
}

impl Convert<frozen::TableStatus> for TableStatus {
    fn convert(self) -> frozen::TableStatus {
        let TableStatus { table, policy, policy_sha256, shadow, budget_used, counts, lag: _ } =
            self;
        frozen::TableStatus {
            table,
            policy,
            policy_sha256,
            shadow,
            budget_used,
            counts: counts.convert(),
        }
    }
}

impl Convert<TableStatus> for frozen::TableStatus {
    fn convert(self) -> TableStatus {
        let frozen::TableStatus { table, policy, policy_sha256, shadow, budget_used, counts } =
            self;
        TableStatus {
            table,
            policy,
            policy_sha256,
            shadow,
            budget_used,
            counts: counts.convert(),
            lag: None,
        }
    }
}

impl Convert<frozen::Digest> for Digest {
    fn convert(self) -> frozen::Digest {
        frozen::Digest { tallies: self.tallies.convert(), bytes: self.bytes }
    }
}

impl Convert<Digest> for frozen::Digest {
    fn convert(self) -> Digest {
        Digest { tallies: self.tallies.convert(), bytes: self.bytes, causes: None }
    }
}

unchanged!(struct IdRange { first, last });
unchanged!(struct Group { table, code, columns; status });
unchanged!(struct Tally { rows; ids });
unchanged!(struct WriterStatus {
    writer, pid, rows, bytes, disk_bytes, evicted, expired, unforwarded; tables
});
unchanged!(struct Counts {
    records, dropped, recorded, retried, escalated, repaired, faults, shadow_compared,
    shadow_disagreed
});
