//! From a record's bytes to its row, and from a changed value back to a record.

mod cell;
mod decoder;
mod event;
mod object;
mod rewrite;
mod source;

pub use decoder::Decoder;
pub(crate) use decoder::{Body, Edit};
pub use source::{At, Source};
