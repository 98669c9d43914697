//! PostgreSQL, as a sink and as the home of the fleet's table.

mod connection;
mod fleet;
mod sink;

pub use connection::sqlstate_class;
pub(crate) use fleet::ForwardSettings;
pub use fleet::{Asked, Fleet, Note, Part, check_forward, forward};
pub(crate) use sink::{PostgresSettings, TableColumn, describe};
