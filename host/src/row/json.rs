//! A row back from its JSON.

use std::collections::BTreeMap;
use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use remand_abi::{Class, DecisionKind, Severity};
use serde::{Deserialize, Deserializer, de};

use super::{Column, Row, RowId, Status};
use crate::store::Parked;
use crate::text::{rfc3339, unhex};
use crate::{Context, Envelope, Fingerprint, Header, Repair};

/// A field that is left out counts as null.
#[derive(Deserialize)]
struct Shown {
    id: RowId,
    table: String,
    job: Option<String>,
    operator: Option<String>,
    stage: Option<String>,
    class: Class,
    code: String,
    severity: Severity,
    message: Option<String>,
    columns: Option<Vec<Column>>,
    attributes: Option<BTreeMap<String, String>>,
    source: Option<String>,
    line: Option<u64>,
    sequence: Option<u64>,
    payload: Option<String>,
    payload_base64: Option<Base64>,
    payload_sha256: Option<String>,
    payload_len: u64,
    truncated: bool,
    redacted: bool,
    edited_payload: Option<String>,
    edited_payload_base64: Option<Base64>,
    attempts: u32,
    policy: String,
    policy_sha256: String,
    decision: Option<DecisionKind>,
    reason: Option<String>,
    fault: Option<String>,
    status: Status,
    replays: u32,
    note: Option<String>,
    updated: Option<Time>,
    next_attempt: Option<Time>,
    behind: Option<RowId>,
    partition: Option<u32>,
    key: Option<String>,
    key_base64: Option<Base64>,
    headers: Option<Vec<ShownHeader>>,
    encoded_base64: Option<Base64>,
    fingerprint: Option<Fingerprint>,
    repair: Option<Box<Repair>>,
}

#[derive(Deserialize)]
struct ShownHeader {
    name: String,
    value: Option<String>,
    value_base64: Option<Base64>,
}

#[derive(Deserialize)]
struct Time(#[serde(with = "rfc3339")] SystemTime);

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Base64(Vec<u8>);

impl TryFrom<String> for Base64 {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Base64, base64::DecodeError> {
        BASE64_STANDARD.decode(text).map(Base64)
    }
}

/// Where there are both, the text is a likeness.
fn bytes(text: Option<String>, exact: Option<Base64>) -> Option<Vec<u8>> {
    exact.map(|it| it.0).or(text.map(String::into_bytes))
}

impl<'de> Deserialize<'de> for Row {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Row, D::Error> {
        let it = Shown::deserialize(from)?;
        let sha256 = |hex: &str| unhex(hex).ok_or_else(|| de::Error::custom("expected a SHA-256"));
        let payload = bytes(it.payload, it.payload_base64);
        let header =
            |it: ShownHeader| Header { name: it.name, value: bytes(it.value, it.value_base64) };
        let envelope = Envelope {
            key: bytes(it.key, it.key_base64),
            headers: it.headers.into_iter().flatten().map(header).collect(),
            timestamp_ms: None,
            // A failure of the whole sink has no hash either.
            is_tombstone: payload.is_none() && it.payload_len == 0 && it.payload_sha256.is_some(),
            encoded: it.encoded_base64.map(|it| it.0),
        };
        let is_message = it.partition.is_some() && it.payload_sha256.is_some();
        let of_whole = it.payload_sha256.filter(|_| it.truncated || it.redacted);
        let mut row = Row {
            id: it.id,
            table: it.table,
            job: it.job,
            operator: it.operator,
            stage: it.stage.unwrap_or_default(),
            class: it.class,
            code: it.code,
            severity: it.severity,
            message: it.message.unwrap_or_default(),
            columns: it.columns.unwrap_or_default(),
            attributes: it.attributes.unwrap_or_default(),
            source: it.source,
            line: it.line,
            sequence: it.sequence,
            partition: it.partition,
            envelope: is_message.then_some(envelope),
            payload,
            payload_len: it.payload_len,
            truncated: it.truncated,
            redacted: it.redacted,
            edited_payload: bytes(it.edited_payload, it.edited_payload_base64),
            attempts: it.attempts,
            policy: it.policy,
            decision: it.decision,
            reason: it.reason.unwrap_or_default(),
            fault: it.fault,
            status: it.status,
            replays: it.replays,
            updated: it.updated.map(|it| it.0),
            note: it.note,
            next_attempt: it.next_attempt.map(|it| it.0),
            behind: it.behind,
            repair: it.repair,
            parked: (it.status == Status::Waiting).then(Box::<Parked>::default),
            fingerprint: Fingerprint(0),
            sha256_of_whole: of_whole.as_deref().map(sha256).transpose()?,
            sha256_of_policy: sha256(&it.policy_sha256)?,
            policy_sha256: it.policy_sha256,
            context: Context {
                attempt: it.attempts,
                replay: it.replays > 0,
                accepts_edits: true,
                ..Context::new("")
            },
        };
        row.fingerprint = it.fingerprint.unwrap_or_else(|| row.entry().traits().fingerprint());
        Ok(row)
    }
}
