//! What the host did about a failure.

use std::fmt;
use std::time::Duration;

use remand_abi::Edit;

use crate::RowId;

/// What became of a failure.
///
/// It has these four variants for ever, so match them all: a wildcard arm would lose records.
///
/// ```
/// use remand::{Attempts, Class, Engine, Failure, Outcome};
///
/// # let (scratch, mut config) = (tempfile::tempdir()?, remand::Config::default());
/// # config.store.path = scratch.path().join("errors");
/// let orders = Engine::open(config)?.table("orders")?;
/// let failure = Failure::new(Class::Fatal, "sink.missing", "there is no such table");
/// let next_step = match orders.handle(&failure, &mut Attempts::new())? {
///     Outcome::Dropped | Outcome::Recorded(_) => "go on with the next record",
///     Outcome::Retry(_) => "wait, and try this one again",
///     Outcome::Escalated(_) => "stop the job",
/// };
/// assert_eq!(next_step, "stop the job");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use = "a retry or an escalation that is ignored loses the record"]
pub enum Outcome {
    /// The record was counted and forgotten.
    Dropped,
    /// The record is in the error table, and durable after the next
    /// [`Engine::sync`](crate::Engine::sync).
    Recorded(RowId),
    /// Try the record again, and pass the same [`Attempts`](crate::Attempts) if it fails again.
    Retry(Retry),
    /// Stop the job, and do not commit this record. Its row is already durable, unless it came
    /// from an [`Operator`](crate::Operator), which never waits.
    Escalated(Escalation),
}

/// When and how to try a record again.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Retry {
    pub(crate) after: Duration,
    pub(crate) edits: Vec<Edit>,
    pub(crate) parks: bool,
}

impl Retry {
    /// How long to wait first. The table's caps and jitter are in it.
    pub fn after(&self) -> Duration {
        self.after
    }

    /// The changes to make to the record first. Empty unless the [`Attempts`](crate::Attempts) accept edits.
    pub fn edits(&self) -> &[Edit] {
        &self.edits
    }

    /// Whether to hand the record to [`Parking::park`](crate::Parking::park) and go on, rather than
    /// to edit it and wait. Only [`Parking::handle`](crate::Parking::handle) ever says so.
    pub fn parks(&self) -> bool {
        self.parks
    }
}

/// Why a job should stop. Its text holds nothing of the record, so it is safe to log.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Escalation {
    pub(crate) kind: EscalationKind,
    pub(crate) row: RowId,
    pub(crate) table: String,
    pub(crate) code: String,
    pub(crate) reason: String,
}

/// What led to an [`Escalation`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum EscalationKind {
    /// The policy asked for it.
    Decided,
    /// The failure's class is `fatal`.
    Fatal,
    /// The policy wanted to drop or record a failure that is no single record's.
    NoPayload,
    /// The failure outlasted its retries.
    RetriesExhausted,
    /// The policy faulted.
    PolicyFault,
    /// The table's error budget is spent.
    OverBudget,
}

impl Escalation {
    /// What led to it.
    pub fn kind(&self) -> EscalationKind {
        self.kind
    }

    /// The row that holds the failure.
    pub fn row(&self) -> RowId {
        self.row
    }

    /// The policy's reason, and the host's where it overruled the policy.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

impl fmt::Display for Escalation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Escalation { table, code, reason, row, .. } = self;
        let colon = if reason.is_empty() { "" } else { ": " };
        write!(f, "table `{table}` escalated {code}{colon}{reason} (error row {row})")
    }
}

impl std::error::Error for Escalation {}
