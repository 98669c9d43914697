//! Runs policies within their limits. The only code that names wasmtime.
//!
//! There is one type for each lifetime: a [`Module`] is compiled once and shared by every table
//! that names it, an [`Instance`] belongs to one table and is thrown away after any fault, and a
//! [`Pool`] holds a table's instances so that threads decide in parallel. [`Residents`] bounds
//! the instances of all an engine's pools together.

mod compiler;
mod fault;
mod gauge;
mod imports;
mod instance;
mod module;
mod pool;
mod residents;
mod secrets;

pub use compiler::leave_signals_alone;
pub use fault::{Fault, FaultKind};
pub(crate) use instance::{Instance, Program, StartError};
pub(crate) use module::{Module, Unusable, inspect};
pub(crate) use pool::Pool;
pub(crate) use residents::Residents;
pub(crate) use secrets::Secrets;

/// The native stack that a policy may use.
const STACK: usize = 256 << 10;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) fuel: u64,
    pub(crate) setup_fuel: u64,
    pub(crate) memory: usize,
    pub(crate) answer: usize,
}
