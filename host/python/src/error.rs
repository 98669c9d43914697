//! The library's errors as the exceptions of `remand._exceptions`.

use pyo3::{PyErr, import_exception};
use remand::{Escalation, EscalationKind};

import_exception!(remand._exceptions, Error);
import_exception!(remand._exceptions, ConfigError);
import_exception!(remand._exceptions, StoreError);
import_exception!(remand._exceptions, NotForwarded);
import_exception!(remand._exceptions, Escalated);

pub(crate) fn raise(error: impl Into<remand_service::Error>) -> PyErr {
    use remand::Error as Library;
    let error = error.into();
    let message = error.to_string();
    let remand_service::Error::Engine(error) = error else { return Error::new_err(message) };
    match error {
        Library::Escalated(escalation) => escalated(&escalation),
        Library::Config { .. } => ConfigError::new_err(message),
        Library::NotForwarded { .. } => NotForwarded::new_err(message),
        Library::StoreFull { .. }
        | Library::DiskFull { .. }
        | Library::StoreBusy { .. }
        | Library::StoreUnreadable { .. }
        | Library::Io { .. } => StoreError::new_err(message),
        _ => Error::new_err(message),
    }
}

pub(crate) fn escalated(escalation: &Escalation) -> PyErr {
    let kind = match escalation.kind() {
        EscalationKind::Fatal => "fatal",
        EscalationKind::NoPayload => "no_payload",
        EscalationKind::RetriesExhausted => "retries_exhausted",
        EscalationKind::PolicyFault => "policy_fault",
        EscalationKind::OverBudget => "over_budget",
        _ => "decided",
    };
    Escalated::new_err((escalation.to_string(), kind, escalation.row().to_string()))
}

pub(crate) fn closed() -> PyErr {
    Error::new_err("the engine is closed; use its tables inside its `with` block")
}
