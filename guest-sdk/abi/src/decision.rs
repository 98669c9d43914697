//! What a policy answers.

use std::borrow::Cow;

use crate::{Backoff, DecisionKind, Severity};

/// What a policy wants done with a failed record.
///
/// [`truncate`](Self::truncate), [`with_severity`](Self::with_severity) and the two redactions
/// shape the error row. They apply to every kind of decision, because every kind can end in one:
/// an escalation is recorded first, retries run out, and a drop can break the budget.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Decision {
    pub(crate) kind: DecisionKind,
    pub(crate) reason: Cow<'static, str>,
    pub(crate) backoff: Option<Backoff>,
    pub(crate) keep_bytes: Option<u32>,
    pub(crate) severity: Option<Severity>,
    pub(crate) changes: Option<Box<Changes>>,
}

/// What few decisions have. It is boxed so that the others are cheap to move and to drop.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Changes {
    pub(crate) edits: Vec<Edit>,
    pub(crate) payload: Option<Vec<u8>>,
    pub(crate) message: Option<String>,
}

/// A change to one field of a record before it is tried again.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Edit {
    pub(crate) field: String,
    pub(crate) value: Option<String>,
}

impl Edit {
    /// The field to change.
    pub fn field(&self) -> &str {
        &self.field
    }

    /// Its new raw value, or `None` for null.
    pub fn value(&self) -> Option<&str> {
        self.value.as_deref()
    }
}

impl Decision {
    #[inline]
    pub(crate) fn new(kind: DecisionKind) -> Decision {
        Decision {
            kind,
            reason: Cow::Borrowed(""),
            backoff: None,
            keep_bytes: None,
            severity: None,
            changes: None,
        }
    }

    pub(crate) fn changes(&mut self) -> &mut Changes {
        self.changes.get_or_insert_default()
    }

    /// Forgets the record. It is counted, and it spends the table's error budget.
    pub fn drop(reason: impl Into<Cow<'static, str>>) -> Decision {
        Decision::new(DecisionKind::Drop).because(reason)
    }

    /// Tries the record again. When the host's caps end the retries, a `data` failure is recorded
    /// and a `transient` one escalates.
    pub fn retry(backoff: Backoff) -> Decision {
        Decision { backoff: Some(backoff), ..Decision::new(DecisionKind::Retry) }
    }

    /// Keeps the record in the error table, and lets the job go on.
    pub fn record() -> Decision {
        Decision::new(DecisionKind::Record)
    }

    /// Keeps the record in the error table, and stops the job.
    pub fn escalate(reason: impl Into<Cow<'static, str>>) -> Decision {
        Decision::new(DecisionKind::Escalate).because(reason)
    }

    /// Says why, for whoever reads the error row. The host keeps the first 1 KiB.
    pub fn because(mut self, reason: impl Into<Cow<'static, str>>) -> Decision {
        self.reason = reason.into();
        self
    }

    /// Keeps at most `bytes` of the payload. The row still has the true length and a hash of the
    /// whole.
    pub fn truncate(mut self, bytes: usize) -> Decision {
        self.keep_bytes = Some(u32::try_from(bytes).unwrap_or(u32::MAX));
        self
    }

    /// Sets the row's severity. Without it, an escalation is `critical`, a repair `warn`, and any
    /// other row `error`.
    pub fn with_severity(mut self, severity: Severity) -> Decision {
        self.severity = Some(severity);
        self
    }

    /// Stores `payload` instead of the record's own bytes. The columns' values and the failure's
    /// message, which may quote them, are then left out too.
    pub fn redact_payload(mut self, payload: impl Into<Vec<u8>>) -> Decision {
        self.changes().payload = Some(payload.into());
        self
    }

    /// Stores `message` instead of the failure's own.
    pub fn redact_message(mut self, message: impl Into<String>) -> Decision {
        self.changes().message = Some(message.into());
        self
    }

    /// On a retry, gives `field` the raw value `value` first.
    pub fn set(mut self, field: impl Into<String>, value: impl Into<String>) -> Decision {
        self.changes().edits.push(Edit { field: field.into(), value: Some(value.into()) });
        self
    }

    /// On a retry, makes `field` null first.
    pub fn set_null(mut self, field: impl Into<String>) -> Decision {
        self.changes().edits.push(Edit { field: field.into(), value: None });
        self
    }

    /// Which of the four decisions this is.
    #[inline]
    pub fn kind(&self) -> DecisionKind {
        self.kind
    }

    /// The reason, which may be empty.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The backoff of a retry.
    pub fn backoff(&self) -> Option<Backoff> {
        self.backoff
    }

    /// The edits, in the order in which they apply.
    pub fn edits(&self) -> &[Edit] {
        self.changes.as_ref().map_or(&[], |changes| &changes.edits)
    }

    /// The limit set by [`truncate`](Self::truncate).
    pub fn keep_bytes(&self) -> Option<usize> {
        self.keep_bytes.map(|bytes| bytes as usize)
    }

    /// The severity set by [`with_severity`](Self::with_severity).
    pub fn severity(&self) -> Option<Severity> {
        self.severity
    }

    /// The payload set by [`redact_payload`](Self::redact_payload).
    pub fn redacted_payload(&self) -> Option<&[u8]> {
        self.changes.as_ref()?.payload.as_deref()
    }

    /// The message set by [`redact_message`](Self::redact_message).
    pub fn redacted_message(&self) -> Option<&str> {
        self.changes.as_ref()?.message.as_deref()
    }
}
