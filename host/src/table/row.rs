//! What is kept of a failure: truncation and redaction.

use std::borrow::Cow;

use remand_abi::{Decision, Pair, Severity};
use sha2::{Digest, Sha256};

use crate::error::Result;
use crate::failure::MAX_MESSAGE;
use crate::guard::Action;
use crate::profile::ActiveProfile;
use crate::services::Services;
use crate::store::{Bytes, Entry, LastFailure, Message, Parked, Record, State, Wait};
use crate::text::{cut_bytes, cut_str, hex};
use crate::{Context, Envelope, Failure, Fault, FieldChange, Repair, RowId, Status};

const MAX_REASON: usize = 1024;
const WITHHELD: &str = "(withheld)";

/// A failure, with what the policy said and what the host does.
pub(super) struct Verdict<'a> {
    pub(super) active: &'a ActiveProfile,
    pub(super) failure: &'a Failure<'a>,
    pub(super) operator: &'a str,
    pub(super) context: &'a Context<'a>,
    pub(super) decided: &'a std::result::Result<Decision, Fault>,
    pub(super) action: Action,
}

impl Verdict<'_> {
    /// Hands the row to `take`. It borrows nearly everything, so it cannot be returned.
    pub(super) fn with_entry<T>(&self, status: Status, take: impl FnOnce(&Entry<'_>) -> T) -> T {
        let Verdict { active, failure, context, .. } = self;
        let decision = self.decided.as_ref().ok();
        // What the policy hands over in place of the record, if the table may store even that.
        let handed = decision.filter(|_| active.rules.store_values);
        let replacement = handed.and_then(Decision::redacted_payload);
        let redacted = self.withholds_values();

        let limit = match failure.is_only_copy && !redacted {
            true => active.rules.max_only_copy,
            false => active.rules.max_payload,
        };
        let keep = match status {
            Status::Waiting => usize::MAX,
            _ => decision.and_then(Decision::keep_bytes).unwrap_or(usize::MAX).min(limit),
        };
        let original = failure.payload.as_ref();
        let payload = original.and_then(|original| match redacted {
            true => replacement.map(|replacement| cut_bytes(replacement, keep)),
            false => Some(original.start(keep)),
        });
        let payload_len = original.map_or(0, |original| original.len);
        let truncated = !redacted && payload.is_some_and(|kept| (kept.len() as u64) < payload_len);
        let sha256: Option<[u8; 32]> =
            original.filter(|_| truncated || redacted).and_then(|original| {
                original
                    .is_whole()
                    .then(|| Sha256::digest(&original.bytes).into())
                    .or(original.sha256)
            });

        let message = match handed.and_then(Decision::redacted_message) {
            Some(message) => cut_str(message, MAX_MESSAGE),
            None if redacted => WITHHELD,
            None => &failure.message,
        };
        let name_only = |column: &Pair<'_>| Pair {
            name: column.name.to_string().into(),
            value: "".into(),
            cut: false,
        };
        let columns = match redacted {
            true => failure.columns.iter().map(name_only).collect(),
            false => Cow::Borrowed(&failure.columns[..]),
        };
        let fault = self.decided.as_ref().err();
        let fault =
            fault.map(|fault| if redacted { fault.without_quote() } else { fault.to_string() });

        let record = Record {
            table: context.table,
            job: failure.job,
            operator: self.operator,
            source: failure.origin.map_or("", |origin| origin.source),
            is_stream: failure.origin.is_some_and(|origin| origin.is_stream),
            position: failure.origin.map(|origin| origin.position),
            payload: payload.map(Bytes),
            payload_len,
            sha256: sha256.as_ref().map(|sha256| Bytes(sha256)),
            truncated,
            redacted: redacted && original.is_some(),
        };
        let reason = self.reason();
        let last = LastFailure {
            columns,
            values_withheld: redacted,
            message,
            elapsed_ms: context.elapsed_ms(),
            recent_failures: context.recent_failures,
            recent_records: context.recent_records,
            attempt: context.attempt,
            replay: context.replay,
            accepts_edits: context.accepts_edits,
            stage: failure.stage,
            class: failure.class,
            code: &failure.code,
            severity: decision.and_then(Decision::severity).unwrap_or(match self.action {
                Action::Escalate(_) => Severity::Critical,
                Action::Retry(_) | Action::Park(_) => Severity::Warn,
                Action::Record(_) | Action::Drop => Severity::Error,
            }),
            attributes: Cow::Borrowed(&failure.attributes),
            policy: &active.policy.loaded.name,
            policy_sha256: Bytes(&active.policy.loaded.program.module.sha256),
            decision: decision.map(Decision::kind),
            reason: &reason,
            fault: fault.as_deref(),
        };
        let envelope = failure.envelope.map(|whole| match (redacted, truncated) {
            (true, _) => Cow::Owned(whole.redacted()),
            (_, true) => Cow::Owned(Envelope { encoded: None, ..whole.clone() }),
            _ => Cow::Borrowed(whole),
        });
        let message = Message::new(failure.origin.and_then(|origin| origin.partition), envelope);
        let state = State::new(status);
        take(&Entry { record, failure: last, state, parked: None, message, repair: None })
    }

    /// Adds the decision's edits to those that the record has had.
    pub(super) fn trace_edits(&self, trace: &mut Option<Box<Repair>>) {
        let Some(decision) = self.decided.as_ref().ok().filter(|it| !it.edits().is_empty()) else {
            return;
        };
        let (repair, policy) = (trace.get_or_insert_default(), &self.active.policy.loaded);
        repair.policy.clone_from(&policy.name);
        repair.policy_sha256 = hex(&policy.program.module.sha256);
        repair.add(FieldChange::all(self.failure, decision));
        if self.withholds_values() {
            repair.withhold_values();
        }
    }

    pub(super) fn withholds_values(&self) -> bool {
        let redacts = |decision: &Decision| decision.redacted_payload().is_some();
        self.active.is_private() || self.decided.as_ref().is_ok_and(redacts)
    }

    /// Queues the row in the store. `wait` is then what its caller has to wait for.
    pub(super) fn store(&self, services: &Services, wait: &mut Wait) -> Result<RowId> {
        let (id, room) = self.with_entry(Status::Open, |row| services.writer()?.append(row))?;
        *wait = if let Action::Escalate(_) = self.action { Wait::Durable(id) } else { room };
        Ok(RowId::from_key(id))
    }

    /// The row, for keeping until later.
    pub(super) fn encoded(&self, status: Status) -> Vec<u8> {
        self.with_entry(status, |entry| entry.encode())
    }

    /// The waiting row, with the whole record.
    pub(super) fn encoded_as_waiting(&self, parked: Parked) -> Vec<u8> {
        self.with_entry(Status::Waiting, |row| {
            Entry { parked: Some(parked), ..row.clone() }.encode()
        })
    }

    /// The host's reason where it overruled the policy, then the policy's.
    pub(super) fn reason(&self) -> Cow<'_, str> {
        let policys = match self.decided {
            Ok(decision) => Cow::Borrowed(cut_str(decision.reason(), MAX_REASON)),
            Err(fault) => Cow::Owned(fault.without_quote()),
        };
        match self.action {
            Action::Record(Some(why)) | Action::Escalate(Some(why)) => match policys.is_empty() {
                true => why.to_string().into(),
                false => format!("{why}; {policys}").into(),
            },
            _ => policys,
        }
    }
}
