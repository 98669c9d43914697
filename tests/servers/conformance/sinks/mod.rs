//! The sinks.

mod json_lines;
mod postgres;
mod relay;

pub(super) use json_lines::JsonLines;
pub(super) use postgres::Table;
