//! One line of a cases file: a failure, and the decision expected for it.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use remand::{
    Class, Context, Decision, DecisionKind, Failure, FieldChange, Origin, Policy, Row, Severity,
    Trial,
};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Case {
    pub(super) name: Option<String>,
    class: Class,
    pub(super) code: String,
    #[serde(default)]
    message: String,
    #[serde(default)]
    stage: String,
    table: Option<String>,
    job: Option<String>,
    operator: Option<String>,
    /// Empty if it is left out; null means a failure without a payload.
    #[serde(default = "empty_payload")]
    payload: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload_base64: Option<String>,
    #[serde(default)]
    payload_len: u64,
    #[serde(default)]
    columns: Vec<Column>,
    #[serde(default)]
    attributes: BTreeMap<String, String>,
    source: Option<String>,
    position: Option<u64>,
    attempt: Option<u32>,
    #[serde(default)]
    elapsed_ms: u64,
    #[serde(default)]
    replay: bool,
    accepts_edits: Option<bool>,
    #[serde(default)]
    recent_failures: u64,
    #[serde(default)]
    recent_records: u64,

    /// Without it, any decision passes, and only a fault fails.
    expect: Option<DecisionKind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expect_reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expect_keep_bytes: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expect_severity: Option<Severity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expect_edits: Option<BTreeMap<String, Option<String>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expect_payload: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Column {
    name: String,
    value: String,
}

fn empty_payload() -> Option<String> {
    Some(String::new())
}

impl Case {
    pub(crate) fn from_row(row: &Row) -> Case {
        let context = row.context();
        let payload = row.payload.as_deref().or(row.redacted.then_some(&[]));
        let text = payload.and_then(|bytes| str::from_utf8(bytes).ok());
        let column = |it: &remand::Column| Column {
            name: it.name.clone(),
            value: it.value.clone().unwrap_or_default(),
        };
        Case {
            name: Some(row.id.to_string()),
            class: row.class,
            code: row.code.clone(),
            message: row.message.clone(),
            stage: row.stage.clone(),
            table: Some(row.table.clone()),
            job: row.job.clone(),
            operator: row.operator.clone(),
            payload: text.map(str::to_owned),
            payload_base64: payload
                .filter(|_| text.is_none())
                .map(|bytes| BASE64_STANDARD.encode(bytes)),
            payload_len: row.payload_len,
            columns: row.columns.iter().map(column).collect(),
            attributes: row.attributes.clone(),
            source: row.source.clone(),
            position: row.line.or(row.sequence),
            attempt: Some(context.attempt),
            elapsed_ms: context.elapsed.as_millis() as u64,
            replay: context.replay,
            accepts_edits: Some(context.accepts_edits),
            recent_failures: context.recent_failures,
            recent_records: context.recent_records,
            expect: row.decision,
            expect_reason: None,
            expect_keep_bytes: None,
            expect_severity: None,
            expect_edits: None,
            expect_payload: None,
        }
    }

    pub(super) fn changes(&self, decision: &Decision) -> Vec<FieldChange> {
        let failure = Failure::new(self.class, &self.code, "");
        let failure = self.columns.iter().fold(failure, |it, bad| it.column(&bad.name, &bad.value));
        FieldChange::all(&failure, decision)
    }

    pub(super) fn try_on(
        &self,
        policy: &Policy,
        default_table: &str,
    ) -> Result<Trial, &'static str> {
        let binary =
            self.payload_base64.as_ref().map(|text| BASE64_STANDARD.decode(text)).transpose();
        let binary = binary.map_err(|_| "payload_base64 is not base64")?;
        let mut failure = Failure::new(self.class, &self.code, &self.message)
            .stage(&self.stage)
            .job(self.job.as_deref().unwrap_or_default())
            .operator(self.operator.as_deref().unwrap_or_default());
        if let Some(payload) = binary.as_deref().or(self.payload.as_deref().map(str::as_bytes)) {
            failure = failure.payload_prefix(payload, self.payload_len, None);
        }
        if let Some(source) = &self.source {
            failure = failure.origin(Origin::line(source, self.position.unwrap_or(1)));
        }
        failure =
            self.columns.iter().fold(failure, |failure, it| failure.column(&it.name, &it.value));
        failure = self
            .attributes
            .iter()
            .fold(failure, |failure, (key, value)| failure.attribute(key, value));

        let mut context = Context::new(self.table.as_deref().unwrap_or(default_table));
        context.attempt = self.attempt.unwrap_or(1);
        context.elapsed = Duration::from_millis(self.elapsed_ms);
        context.replay = self.replay;
        context.accepts_edits = self.accepts_edits.unwrap_or(true);
        (context.recent_failures, context.recent_records) =
            (self.recent_failures, self.recent_records);
        Ok(policy.trial(&failure, &context))
    }

    /// The first expectation that `decision` misses.
    pub(super) fn mismatch(&self, decision: &Decision) -> Option<String> {
        fn differs<T: PartialEq + Serialize>(
            what: &str,
            expected: Option<T>,
            found: Option<T>,
        ) -> Option<String> {
            let json = |value| serde_json::to_string(&value).unwrap_or_default();
            (expected.is_some() && expected != found)
                .then(|| format!("{what} is {}, expected {}", json(found), json(expected)))
        }
        let edits = decision
            .edits()
            .iter()
            .map(|edit| (edit.field().to_owned(), edit.value().map(str::to_owned)));
        let payload = decision.redacted_payload().map(String::from_utf8_lossy);
        differs("the decision", self.expect, Some(decision.kind()))
            .or_else(|| {
                differs("the reason", self.expect_reason.as_deref(), Some(decision.reason()))
            })
            .or_else(|| differs("keep_bytes", self.expect_keep_bytes, decision.keep_bytes()))
            .or_else(|| differs("the severity", self.expect_severity, decision.severity()))
            .or_else(|| {
                differs("the list of edits", self.expect_edits.clone(), Some(edits.collect()))
            })
            .or_else(|| {
                differs("the redacted payload", self.expect_payload.as_deref(), payload.as_deref())
            })
    }
}
