//! `[store.forward]`: one PostgreSQL table for the error rows of every writer on every machine.
//!
//! Workers write it through `forward`. People read it through `rows` and `counts`, and what they
//! ask of it goes back to the workers through `actions`.

mod actions;
mod conditions;
mod counts;
mod delivery;
mod document;
mod forward;
mod handle;
mod notes;
mod rows;
mod schema;

pub use actions::{Asked, Part};
pub use forward::{check_forward, forward};
pub use handle::Fleet;
pub(crate) use handle::ForwardSettings;
pub use notes::Note;
