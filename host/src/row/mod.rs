//! A row of the error table.

mod json;
mod stored;

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use remand_abi::{Class, DecisionKind, Pair, Severity};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::store::{Parked, id_millis};
use crate::text::hex;
use crate::{Context, Envelope, Failure, Fingerprint, Origin, Repair};

/// A row's key: a UUIDv7, so ids sort by time and need no coordination.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RowId(Uuid);

impl RowId {
    /// When the row was recorded, to the millisecond.
    pub fn time(self) -> SystemTime {
        UNIX_EPOCH + Duration::from_millis(id_millis(self.key()))
    }

    pub(crate) fn from_key(key: u128) -> RowId {
        RowId(Uuid::from_u128(key))
    }

    pub(crate) fn key(self) -> u128 {
        self.0.as_u128()
    }
}

impl From<RowId> for Uuid {
    fn from(id: RowId) -> Uuid {
        id.0
    }
}

impl From<Uuid> for RowId {
    fn from(id: Uuid) -> RowId {
        RowId(id)
    }
}

impl fmt::Display for RowId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for RowId {
    type Err = uuid::Error;

    fn from_str(text: &str) -> Result<RowId, uuid::Error> {
        text.parse().map(RowId)
    }
}

/// Where a row stands. A row changes while it is open or waiting, or if its record
/// [comes back](crate::Attempts::of).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    // Stored rows hold a variant's index, so variants are never reordered.
    /// The record has not reached its sink.
    Open,
    /// The record went through after a policy's edits. The row keeps the original.
    Repaired,
    /// The record was sent again, and went through.
    Resolved,
    /// Someone gave the record up.
    Dismissed,
    /// The record is [parked](crate::Parking) until its next attempt, or behind another of its key.
    Waiting,
}

impl Status {
    /// The word used in JSON and SQL.
    pub fn as_str(self) -> &'static str {
        match self {
            Status::Open => "open",
            Status::Repaired => "repaired",
            Status::Resolved => "resolved",
            Status::Dismissed => "dismissed",
            Status::Waiting => "waiting",
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Status {
    type Err = serde::de::value::Error;

    fn from_str(word: &str) -> Result<Status, Self::Err> {
        Status::deserialize(serde::de::value::StrDeserializer::new(word))
    }
}

/// A column at fault.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Column {
    /// The column's name.
    pub name: String,
    /// Its raw value, or `None` in a redacted row.
    pub value: Option<String>,
    /// Whether the value was cut at 1 KiB.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
}

/// One failed record in the error table. It serializes as `remand errors list --json` prints it,
/// and [`Field`](crate::Field) reads the same fields by name. Read back from that JSON, it lacks
/// only what a waiting row needs to go on, and the time and counts of its [`context`](Self::context).
///
/// ```
/// use remand::{Filter, Status};
///
/// # let (scratch, mut config) = (tempfile::tempdir()?, remand::Config::default());
/// # config.store.path = scratch.path().join("errors");
/// # let engine = remand::Engine::open(config.clone())?;
/// # let failure = remand::Failure::new(remand::Class::Data, "cast.invalid", "not a number");
/// # let failure = failure.payload("7,n/a").column("amount", "n/a");
/// # let _ = engine.table("orders")?.handle(&failure, &mut remand::Attempts::new())?;
/// let row = engine.errors().rows(&Filter::new()).next().expect("one is recorded")?;
/// assert_eq!((row.code.as_str(), row.status), ("cast.invalid", Status::Open));
/// assert_eq!(row.whole_payload(), Some(&b"7,n/a"[..]));
/// assert_eq!(serde_json::to_value(&row)?["columns"][0]["name"], "amount");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Row {
    /// The key, which also holds the time.
    pub id: RowId,
    /// The table that the record was meant for.
    pub table: String,
    /// The job, if the executor named one.
    pub job: Option<String>,
    /// The operator, if the executor named one.
    pub operator: Option<String>,
    /// Where it failed.
    pub stage: String,
    /// Whose fault it was.
    pub class: Class,
    /// The failure's stable name. After a failed replay, the row tells of the newest failure.
    pub code: String,
    /// How much attention it deserves.
    pub severity: Severity,
    /// What went wrong, for people.
    pub message: String,
    /// Every column at fault.
    pub columns: Vec<Column>,
    /// The executor's own facts.
    pub attributes: BTreeMap<String, String>,
    /// The file or stream that the record came from.
    pub source: Option<String>,
    /// The physical line of a file on which it starts.
    pub line: Option<u64>,
    /// Its sequence number in a stream, or its offset in a partition.
    pub sequence: Option<u64>,
    /// That partition.
    pub partition: Option<u32>,
    /// The key and headers of its message.
    pub envelope: Option<Envelope>,
    /// The record's bytes: exactly the original ones unless `truncated` or `redacted`.
    pub payload: Option<Vec<u8>>,
    /// The length of the whole original.
    pub payload_len: u64,
    /// Whether `payload` is only the start of the original.
    pub truncated: bool,
    /// Whether the policy replaced the payload, or the host withheld it.
    pub redacted: bool,
    /// A correction from [`ErrorTable::correct`](crate::ErrorTable::correct).
    pub edited_payload: Option<Vec<u8>>,
    /// How many attempts failed: none, for a record that has only waited behind another.
    pub attempts: u32,
    /// The policy, as the config names it.
    pub policy: String,
    /// The SHA-256 of its module, in hex.
    pub policy_sha256: String,
    /// What the policy said, or `None` if it faulted.
    pub decision: Option<DecisionKind>,
    /// The policy's reason, and the host's where it overruled the policy.
    pub reason: String,
    /// The policy's fault.
    pub fault: Option<String>,
    /// Where the row stands.
    pub status: Status,
    /// How often the record was sent again.
    pub replays: u32,
    /// When the row last changed.
    pub updated: Option<SystemTime>,
    /// Why it was dismissed.
    pub note: Option<String>,
    /// When a waiting row is due, unless it waits behind another.
    pub next_attempt: Option<SystemTime>,
    /// The row of its key that a waiting row comes after.
    pub behind: Option<RowId>,
    /// What a policy changed in the record, if it went through or waits after edits.
    pub repair: Option<Box<Repair>>,
    pub(crate) parked: Option<Box<Parked>>,
    fingerprint: Fingerprint,
    sha256_of_whole: Option<[u8; 32]>,
    sha256_of_policy: [u8; 32],
    context: Context<'static>,
}

impl Row {
    /// The whole original record, if the row holds it. A tombstone's is empty.
    pub fn whole_payload(&self) -> Option<&[u8]> {
        self.kept_payload().filter(|_| !self.truncated && !self.redacted)
    }

    fn kept_payload(&self) -> Option<&[u8]> {
        let is_tombstone = self.envelope.as_ref().is_some_and(|it| it.is_tombstone);
        self.payload.as_deref().or(is_tombstone.then_some(&[]))
    }

    /// The record to send again: its correction, or else the whole original.
    pub fn replay_payload(&self) -> Option<&[u8]> {
        self.edited_payload.as_deref().or(self.whole_payload())
    }

    /// The SHA-256 of the whole original in hex, whatever the row kept of it.
    pub fn payload_sha256(&self) -> Option<String> {
        let sha256 = self.whole_payload().map(|whole| Sha256::digest(whole).into());
        sha256.or(self.sha256_of_whole).map(|sha256| hex(&sha256))
    }

    /// Whether `record`, read from its source again, is this row's original.
    pub fn is_original(&self, record: &[u8]) -> bool {
        self.payload_sha256() == Some(hex(&Sha256::digest(record)))
    }

    /// Names its cause.
    pub fn fingerprint(&self) -> Fingerprint {
        self.fingerprint
    }

    /// Where its record was read.
    pub fn origin(&self) -> Option<Origin<'_>> {
        let source = self.source.as_deref().unwrap_or_default();
        let line = self.line.map(|line| Origin::line(source, line));
        let origin = line.or(self.sequence.map(|sequence| Origin::sequence(source, sequence)))?;
        Some(Origin { partition: self.partition, ..origin })
    }

    /// The failure as its policy saw it, as far as the row kept it.
    pub fn failure(&self) -> Failure<'_> {
        let mut failure = Failure::new(self.class, &self.code, &self.message)
            .stage(&self.stage)
            .job(self.job.as_deref().unwrap_or_default())
            .operator(self.operator.as_deref().unwrap_or_default());
        if self.kept_payload().is_some() || self.redacted {
            let kept = self.payload.as_deref().unwrap_or_default();
            failure = failure.payload_prefix(kept, self.payload_len, self.sha256_of_whole);
        }
        failure.origin = self.origin();
        failure.envelope = self.envelope.as_ref();
        failure.columns.extend(self.columns.iter().map(|column| Pair {
            name: column.name.as_str().into(),
            value: column.value.as_deref().unwrap_or_default().into(),
            cut: column.truncated || column.value.is_none(),
        }));
        self.attributes.iter().fold(failure, |failure, (key, value)| failure.attribute(key, value))
    }

    /// What the host told the policy beside the failure.
    pub fn context(&self) -> Context<'_> {
        Context { table: &self.table, ..self.context }
    }
}
