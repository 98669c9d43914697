//! The log.

use std::io;

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

/// Logs warnings from now on, and with `verbose` what goes well too. Call it once.
pub fn log_to_standard_error(verbose: bool) {
    // Only our own events: a driver's or DataFusion's may quote records.
    let ours = Targets::new()
        .with_target("remand", if verbose { LevelFilter::INFO } else { LevelFilter::WARN });
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_target(false)
        .with_ansi(false)
        .log_internal_errors(false);
    tracing_subscriber::registry().with(lines).with(ours).init();
}
