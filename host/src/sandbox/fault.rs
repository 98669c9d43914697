//! The ways in which a policy itself can break, and how they are told from the host's failures.

use std::{fmt, io};

use wasmtime::{OutOfMemory, Trap};

use crate::Error;

/// How the panics of the standard library and of jiff begin.
const ASKS_FOR_THE_TIME: [&str; 2] = ["time not implemented", "getting the current time"];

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
    /// The policy did not break: the host lacked the memory or the mappings to run it. No row has
    /// this kind, as [`Table::handle`](crate::Table::handle) returns an error instead.
    Host,
}

impl FaultKind {
    /// The kinds that are the policy's doing.
    pub(crate) const OF_POLICIES: [FaultKind; 8] = {
        use FaultKind::*;
        [Fuel, Memory, Stack, Panic, Trap, BadAnswer, LogFlood, Suspended]
    };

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
            FaultKind::Host => "host",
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
        let advice = match ASKS_FOR_THE_TIME.iter().any(|words| text.starts_with(words)) {
            true => " (a policy has no clock; use `Failure::elapsed`, or a time from the record)",
            false => "",
        };
        Fault { quote: text, ..Fault::new(FaultKind::Panic, format_args!("at {place}{advice}")) }
    }

    pub(crate) fn of_host(cause: impl fmt::Display) -> Fault {
        let detail = format_args!(
            "this process lacks the resources to run a policy ({cause}); raise its limit on memory \
             (ulimit -v), mappings (vm.max_map_count), threads (ulimit -u) or files (ulimit -n)"
        );
        Fault::new(FaultKind::Host, detail)
    }

    /// The error to return in place of a fault of the kind [`FaultKind::Host`].
    #[cold]
    pub(crate) fn host_error(&self, policy: &str) -> Error {
        let cause = io::Error::new(io::ErrorKind::OutOfMemory, self.detail.clone());
        Error::io(policy.as_ref(), cause)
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
            None if is_hosts(&error) => Fault::of_host(format_args!("{error:#}")),
            None => Fault::new(FaultKind::Trap, format_args!("{error:#}")),
        })
    }
}

/// Whether the system refused something. A policy makes no system calls, and its limits are
/// checked before the host makes any for it.
pub(super) fn is_hosts(error: &wasmtime::Error) -> bool {
    error.is::<OutOfMemory>()
        || error.chain().any(|cause| cause.is::<io::Error>() || cause.is::<rustix::io::Errno>())
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.without_quote())?;
        if self.quote.is_empty() { Ok(()) } else { write!(f, ": {}", self.quote) }
    }
}

impl std::error::Error for Fault {}
