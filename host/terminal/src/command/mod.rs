//! What makes a process one of our commands: its flags, its log, its signals and its exit code.

mod exit;
mod flags;
mod log;
mod signals;

pub use exit::{Exit, Result, report};
pub use flags::{DEFAULT_CONFIG, GlobalFlags};
pub use log::log_to_standard_error;
pub use signals::StopSignals;
