//! What `remand` and `remand-sql` share, so that they behave as one command. Its API is not stable.

#[cfg(feature = "command")]
pub mod command;
mod text;

pub use text::{counted, defused, escaped, restored, shortened, tell};
