//! Rows out to a file for people to correct, and their payloads back in.

mod read;
mod write;

pub use read::{BadExport, read_edited};
pub use write::ExportFormat;
