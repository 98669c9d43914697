//! The wire format between Remand and its policies, defined once for both sides.
//!
//! This crate is an implementation detail. Policies use `remand-policy`, executors use `remand`,
//! and what stays stable is the bytes, which `docs/abi.md` describes.

mod answer;
mod backoff;
mod decision;
mod failure;
mod input;
mod pattern;
mod shape;
mod words;

pub use answer::{BadAnswer, Setup, decode_decision, encode_decision};
pub use backoff::Backoff;
pub use decision::{Decision, Edit};
pub use failure::{Column, Failure, FailureBuilder, failure_buffer};
pub use input::{Input, Pair};
pub use pattern::matches_pattern;
pub use shape::shape_of;
pub use words::{Class, DecisionKind, Severity, UnknownWord};

/// The version of the ABI that this crate speaks.
pub const VERSION: u32 = 1;

/// The names of a policy's exports and imports.
pub mod names {
    /// A module states its ABI by exporting this name followed by the version.
    pub const VERSION_PREFIX: &str = "remand_abi_v";
    /// The module's linear memory.
    pub const MEMORY: &str = "memory";
    /// `(len: i32) -> i32`: the address at which the host may write `len` bytes.
    pub const BUFFER: &str = "remand_buffer";
    /// `(len: i32) -> i64`: reads the settings.
    pub const CONFIGURE: &str = "remand_configure";
    /// `(len: i32) -> i64`: decides one failure.
    pub const DECIDE: &str = "remand_decide";
    /// The module name of both imports.
    pub const HOST: &str = "remand";
    /// `(text: i32, len: i32)`: logs a line.
    pub const LOG: &str = "log_line";
    /// `(text: i32, len: i32, place: i32, len: i32)`: reports a panic, and does not return.
    pub const PANIC: &str = "report_panic";
}
