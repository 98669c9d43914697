//! A row from and to the form in which it is stored, by us or by an embedder.

use std::borrow::Cow;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use remand_abi::Pair;

use super::{Column, Row, RowId};
use crate::error::Error;
use crate::failure::{Context, Failure};
use crate::saved::Kind;
use crate::store::{Bytes, Change, Entry, LastFailure, Message, Record, State};
use crate::text::hex;

impl Row {
    /// For keeping the row in your own storage.
    pub fn to_bytes(&self) -> Vec<u8> {
        Kind::Row.save(&(self.id.key(), self.entry()))
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave, on any node and in any later release.
    pub fn from_bytes(bytes: &[u8]) -> Result<Row, Error> {
        Kind::Row.restore(bytes).map(|(id, entry)| Row::new(id, &entry))
    }

    /// What its cause's values or messages look like, such as `9.9,9` for `1.234,50`. A redacted row
    /// has no shape, and neither has one that broke a constraint.
    pub fn shape(&self) -> Option<String> {
        self.entry().traits().shape()
    }

    /// `None` if the change leaves it as it is.
    pub(crate) fn changed_by(&self, change: &Change) -> Option<Row> {
        let (mut sha256, mut entry) = ([0; 32], self.entry());
        let changed = change.apply(&mut entry, &mut sha256, 0) == Ok(true);
        changed.then(|| Row::new(self.id.key(), &entry))
    }

    pub(crate) fn entry(&self) -> Entry<'_> {
        let Failure { job, operator, origin, mut columns, attributes, .. } = self.failure();
        // A policy is told that a withheld value is cut, and the row is not.
        columns
            .iter_mut()
            .zip(&self.columns)
            .for_each(|(pair, column)| pair.cut = column.truncated);
        let since_epoch = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default();
        let record = Record {
            table: &self.table,
            job,
            operator,
            source: self.source.as_deref().unwrap_or_default(),
            is_stream: self.sequence.is_some(),
            position: origin.map(|origin| origin.position),
            payload: self.kept_payload().map(Bytes),
            payload_len: self.payload_len,
            sha256: self.sha256_of_whole.as_ref().map(|sha256| Bytes(sha256)),
            truncated: self.truncated,
            redacted: self.redacted,
        };
        let failure = LastFailure {
            columns: columns.into(),
            values_withheld: self.columns.iter().any(|column| column.value.is_none()),
            message: &self.message,
            elapsed_ms: self.context.elapsed_ms(),
            recent_failures: self.context.recent_failures,
            recent_records: self.context.recent_records,
            attempt: self.attempts,
            replay: self.context.replay,
            accepts_edits: self.context.accepts_edits,
            stage: &self.stage,
            class: self.class,
            code: &self.code,
            severity: self.severity,
            attributes: attributes.into(),
            policy: &self.policy,
            policy_sha256: Bytes(&self.sha256_of_policy),
            decision: self.decision,
            reason: &self.reason,
            fault: self.fault.as_deref(),
        };
        let state = State {
            status: self.status,
            replays: self.replays,
            updated_ms: self.updated.map(|time| since_epoch(time).as_millis() as u64),
            note: self.note.as_deref().unwrap_or_default(),
            edited_payload: self.edited_payload.as_deref().map(Bytes),
        };
        let message = Message::new(self.partition, self.envelope.as_ref().map(Cow::Borrowed));
        let (parked, repair) = (self.parked.as_deref().cloned(), self.repair.clone());
        Entry { record, failure, state, parked, message, repair }
    }

    pub(crate) fn new(id: u128, entry: &Entry<'_>) -> Row {
        let name = |name: &str| (!name.is_empty()).then(|| name.to_owned());
        let column = |pair: &Pair<'_>| Column {
            name: pair.name.to_string(),
            value: (!entry.failure.values_withheld).then(|| pair.value.to_string()),
            truncated: pair.cut,
        };
        let Entry { record, failure, state, parked, message, repair } = entry;
        let envelope = message.as_ref().and_then(|it| it.envelope.as_deref());
        let is_tombstone = envelope.is_some_and(|it| it.is_tombstone);
        let time = |ms| UNIX_EPOCH.checked_add(Duration::from_millis(ms));
        Row {
            id: RowId::from_key(id),
            table: record.table.to_owned(),
            job: name(record.job),
            operator: name(record.operator),
            stage: failure.stage.to_owned(),
            class: failure.class,
            code: failure.code.to_owned(),
            severity: failure.severity,
            message: failure.message.to_owned(),
            columns: failure.columns.iter().map(column).collect(),
            attributes: failure
                .attributes
                .iter()
                .map(|it| (it.name.to_string(), it.value.to_string()))
                .collect(),
            source: name(record.source),
            line: record.position.filter(|_| !record.is_stream),
            sequence: record.position.filter(|_| record.is_stream),
            partition: message.as_ref().and_then(|it| it.partition),
            envelope: envelope.cloned(),
            payload: record.payload.filter(|_| !is_tombstone).map(|bytes| bytes.0.to_vec()),
            payload_len: record.payload_len,
            truncated: record.truncated,
            redacted: record.redacted,
            edited_payload: state.edited_payload.map(|bytes| bytes.0.to_vec()),
            attempts: failure.attempt,
            policy: failure.policy.to_owned(),
            policy_sha256: hex(failure.policy_sha256.0),
            decision: failure.decision,
            reason: failure.reason.to_owned(),
            fault: failure.fault.map(str::to_owned),
            status: state.status,
            replays: state.replays,
            updated: state.updated_ms.and_then(time),
            note: name(state.note),
            next_attempt: parked
                .iter()
                .find(|it| it.behind.is_none())
                .and_then(|it| time(it.due_ms)),
            behind: parked.as_ref().and_then(|it| it.behind).map(RowId::from_key),
            repair: repair.clone(),
            parked: parked.clone().map(Box::new),
            fingerprint: entry.traits().fingerprint(),
            sha256_of_whole: record.sha256.and_then(|bytes| bytes.0.try_into().ok()),
            sha256_of_policy: failure.policy_sha256.0.try_into().unwrap_or_default(),
            context: Context {
                table: "",
                attempt: failure.attempt,
                elapsed: Duration::from_millis(failure.elapsed_ms),
                replay: failure.replay,
                accepts_edits: failure.accepts_edits,
                recent_failures: failure.recent_failures,
                recent_records: failure.recent_records,
            },
        }
    }
}
