//! The ways in which a policy itself can break.

use std::fmt;

use wasmtime::Trap;

/// A policy broke instead of deciding. The record is kept all the same.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    kind: FaultKind,
    detail: String,
    /// A panic's own words, which may quote the record.
    quote: String,
}

/// How a policy broke.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum FaultKind {
    /// It ran past `limits.fuel`.
    Fuel,
    /// It asked for more than `limits.memory`, or for too large a table.
    Memory,
    /// It recursed past its 256 KiB of stack.
    Stack,
    /// It panicked.
    Panic,
    /// It hit any other WebAssembly trap.
    Trap,
    /// What it returned does not follow the ABI.
    BadAnswer,
    /// It logged more than 1,000 lines in one call.
    LogFlood,
    /// It was not asked, because it has faulted on every recent record.
    Suspended,
}

impl FaultKind {
    /// The word that starts the fault's text.
    pub fn as_str(self) -> &'static str {
        match self {
            FaultKind::Fuel => "fuel",
            FaultKind::Memory => "memory",
            FaultKind::Stack => "stack",
            FaultKind::Panic => "panic",
            FaultKind::Trap => "trap",
            FaultKind::BadAnswer => "bad_answer",
            FaultKind::LogFlood => "log_flood",
            FaultKind::Suspended => "suspended",
        }
    }
}

impl Fault {
    /// How the policy broke.
    pub fn kind(&self) -> FaultKind {
        self.kind
    }

    pub(super) fn new(kind: FaultKind, detail: impl fmt::Display) -> Fault {
        Fault { kind, detail: detail.to_string(), quote: String::new() }
    }

    pub(super) fn panic(text: String, place: &str) -> Fault {
        Fault { quote: text, ..Fault::new(FaultKind::Panic, format_args!("at {place}")) }
    }

    /// The fault's text without anything that may come from the record.
    pub(crate) fn without_quote(&self) -> String {
        format!("{}: {}", self.kind.as_str(), self.detail)
    }

    #[cold]
    pub(super) fn from_wasmtime(error: wasmtime::Error) -> Fault {
        error.downcast().unwrap_or_else(|error| match error.downcast_ref() {
            Some(Trap::OutOfFuel) => Fault::new(FaultKind::Fuel, "it ran past limits.fuel"),
            Some(Trap::StackOverflow) => Fault::new(FaultKind::Stack, "it recursed past 256 KiB"),
            Some(trap) => Fault::new(FaultKind::Trap, trap),
            None => Fault::new(FaultKind::Trap, format_args!("{error:#}")),
        })
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.without_quote())?;
        if self.quote.is_empty() { Ok(()) } else { write!(f, ": {}", self.quote) }
    }
}

impl std::error::Error for Fault {}
